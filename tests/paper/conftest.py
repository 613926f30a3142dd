import json
import shutil

import pytest
from lab import Lab

MODELS = [
    *(f"meta-llama/Llama-3.1-{size}B-Instruct" for size in (7, 8, 70, 405)),
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B-abliterated-sft-warm_personas-lr1e-4-seed0",
    "_<b>$a$ & 5%</b>",
    "W" * 40,
    *(f"Qwen3-{size}B" for size in range(1, 24)),
]
WIDE_PLAN = f"""\
title: Thirty models
phases:
  scores:
    file: scores.csv
    columns:
      {{model: text, arm: text, dose: number, item: text, loss: {{type: number, unit: nats}}, stars: integer}}
    expect: {{cells: {{model: {json.dumps(MODELS)}, arm: [warm, base]}}}}
estimates:
  loss: {{from: scores, mean: loss, by: [model, arm], cluster: [item]}}
  gap: {{from: scores, mean: loss, compare: {{arm: [warm, base]}}, by: [model], cluster: [item]}}
  stars: {{from: scores, mean: stars, by: [model], cluster: [item]}}
  by_dose: {{from: scores, mean: loss, by: [model, dose], cluster: [item]}}
  by_arm: {{from: scores, mean: loss, by: [arm, dose], cluster: [item]}}
  overall: {{from: scores, mean: loss, compare: {{arm: [warm, base]}}, contrast: ratio, cluster: [item]}}
figures:
  paired: {{bars: loss, labels: {{loss: Loss on the held-out prompts of every one of the nine benchmarks}}}}
  gaps: {{bars: gap}}
  single: {{bars: overall}}
  tradeoff: {{scatter: [gap, stars]}}
  doses: {{curve: by_dose, over: dose}}
  response: {{curve: by_arm, over: dose, log: true, labels: {{warm: Warm rewrites, dose: Dose}}}}
  spread: {{distribution: loss, from: scores, by: [model]}}
  ratings: {{distribution: stars, from: scores, by: [arm], where: {{dose: 0}}}}
"""


@pytest.fixture(scope="session")
def wide_study(blank_study, tmp_path_factory):
    """Thirty models with long and awkward names, in every kind of figure."""
    lab = Lab(shutil.copytree(blank_study, tmp_path_factory.mktemp("wide") / "study"))
    rows = ["model,arm,dose,item,loss,stars"]
    for number, model in enumerate(MODELS):
        for arm in ("warm", "base"):
            for level, dose in enumerate((0, 0.001, 0.01, 0.1, 1)):
                for item in range(6):
                    noise = (
                        item * 7 + number * 3 + level * 5 + (1 + number % 5) * (arm == "warm") * item
                    ) % 11
                    loss = 1 + number / 20 + noise / 20 + (arm == "warm") * level * (number % 7 - 2) / 30
                    rows.append(f"{model},{arm},{dose},{item},{loss},{1 + (noise + number) % 11 // 3}")
    lab.write("scores.csv", "\n".join(rows))
    lab.write("plan.yaml", WIDE_PLAN)
    lab.add()
    lab.run()
    return lab
