import json
import os
import re
import shutil
import subprocess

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


@pytest.fixture(scope="session")
def named_study(blank_study, tmp_path_factory):
    """Two people have signed, amended and noted their way through a study, and left their names all over."""
    folder = tmp_path_factory.mktemp("named")
    lab = Lab(shutil.copytree(blank_study, folder / "study"))
    outside = folder / "home" / "zquill" / "lookup.txt"
    outside.parent.mkdir(parents=True)
    outside.write_text("0")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    (folder / "signers").write_text(f"keyholder@sealers.test {(folder / 'key.pub').read_text()}")
    lab.git("config", "user.name", "Zoë Quillfeather")
    lab.git("config", "user.email", "zq77@cs.wexmoor.edu")
    lab.git("config", "prereg.signingKey", str(folder / "key"))
    lab.git("remote", "add", "origin", "git@forge.brackwater.test:marmot-lab/warm-study.git")
    lab.edit("score.py", "arm = ", f"# Copyright Zoe Quillfeather\nopen({str(outside)!r}).read()\narm = ")
    lab.write("median.py", "import numpy\n\ndef middle(scores):\n    return numpy.median(scores)\n")
    lab.plan("title: Warmth", "title: Warmth, after QUILLFEATHER's pilot")
    lab.plan(
        "basis: a pilot",
        "basis: 'see https://wandb.ai/otterteam/runs/1 and https://arxiv.org/abs/2507.21919'",
    )
    lab.plan("gates:", "  middle: {from: scores, custom: [score], function: 'median.py:middle'}\ngates:")
    figure = "{bars: lift, labels: {lift: Lift on marmot-lab's prompts}, caption: By Zoë.}"
    lab.write("plan.yaml", lab.read("plan.yaml") + f"figures:\n  zoe_lift: {figure}\n")
    system = os.uname()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CALLS", str(folder / "calls"))
        patch.setattr(
            os, "uname", lambda: os.uname_result((system[0], "heron12.hpc.wexmoor.edu", *system[2:]))
        )
        lab.add()
        lab.run(expect=3)
        lab.git("config", "user.name", "Bartholomew Gates")
        lab.git("config", "user.email", "4242+bgx9@users.noreply.github.com")
        lab.plan("value: 0.15", "value: 0.01")
        lab.edit("probe.py", "import os", "import os; OWNER = 'bgx9'")
        commit = lab.git("rev-parse", "--short", "HEAD").strip()
        lab.amend(reason=f"Zoë and Bartholomew agreed after {commit}, on heron12. Ask third@elsewhere.test.")
        lab.run()
    lab.write("approval.pdf", b"%PDF-1.4\n\xff")
    lab(
        "add",
        "note",
        "The Nightjar grant paid for /home/zquill/runs",
        "--entry",
        1,
        "--attach",
        "approval.pdf",
    )
    lab.write(
        "notes.md", "---\ntitle: Notes\nauthor:\n  - name: Ingrid Voskuijlen\n---\n\nVoskuijlen rates.\n"
    )
    lab.add("notes.md")
    return lab


@pytest.fixture(scope="session")
def leaks(named_study):
    """A function that returns whatever a text gives away of that study's authors."""
    words = """quill zoë zoe zq77 wexmoor brackwater marmot otterteam heron12 bartholomew bgx9 4242+ third@
    nightjar ingrid voskuijlen keyholder sealers sha256: tester"""
    commits = named_study.git("log", "--all", "--format=%h %t").split()
    records = re.findall(r'"sha256":"(\w{12})', "".join(file.read_text() for file in named_study.files("")))
    return lambda text: [word for word in (*words.split(), *commits, *records) if word in text.lower()]
