"""Times the built-in phases that `meters.py` and `training.py` do not, and `check` and `power`.

    python benchmarks/phases.py [CASE ...] [--cpu] [--keep FOLDER]

Each is a whole `prereg` process at a few sizes, beside a plain script. Claude is the tests' loopback
server. Those two benchmarks take their texts, models and in-process cells from here.
"""

import argparse
import gc
import json
import os
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import torch
from plain_phases import CATEGORIES, CLAUDE, INSTRUCT, RUBRIC, TOXIC_BERT
from timing import PREREG, call, new_study, table
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from prereg.plugins import Job
from prereg.registry.phases.entry_points import restore_phase
from prereg.registry.phases.job import Input, Part, WorkRequest

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
GPT2 = "openai-community/gpt2"
SEVEN_B = {
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "eos_token_id": 2,
}
_WORDS = [word for _, text in sorted(topics.items()) for word in text.split() if word.strip(".,").isalpha()]


def prose(rng: random.Random, words: float) -> str:
    """From Python's manual."""
    start = rng.randrange(len(_WORDS) - 5000)
    return " ".join(_WORDS[start : start + max(1, int(words))])


def random_model(folder, kind, tokenizer, dtype, **shape):
    with DEVICE:
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **shape), dtype=dtype)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    return f"./{folder}"


def chat_model(tokenizer):
    """On a GPU, Qwen2.5-7B's shape. Otherwise a real small model."""
    if not ON_GPU:
        return INSTRUCT
    return (
        "./7b" if Path("7b").exists() else random_model("7b", "qwen2", tokenizer, torch.bfloat16, **SEVEN_B)
    )


def timed(work):
    start = time.perf_counter()
    found = work()
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start, found


def cell(uses, tables, on_progress=lambda _: None, **options):
    """A function that does the cell as a worker would, from reading its input to the last row on disk."""
    folder, inputs = Path(tempfile.mkdtemp(dir=".")).resolve(), {}
    for name, rows in tables.items():
        if not isinstance(rows, Path):
            (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
            (folder / name).rename(folder / f"{name}.jsonl")
        inputs[name] = Input({}, [Part(str(rows if isinstance(rows, Path) else folder), f"{name}.jsonl", {})])
    for name in ("out", "work"):
        (folder / name).mkdir()
    places = {
        "root": str(Path.cwd()),
        "table": "table.jsonl",
        "out": f"{folder}/out",
        "work": f"{folder}/work",
    }
    job = Job(
        WorkRequest(uses=uses, options={}, cell={}, seed=0, smoke=False, inputs=inputs, arms=[], **places),
        on_progress,
    )

    def run():
        restore_phase(uses, {"from": next(iter(tables)), **options}).run(job)
        return job

    return run


def column(job, name):
    return [json.loads(line)[name] for line in job.table.read_text().split("\n")[:-1]]


def _text(rng):
    return {"text": prose(rng, min(200, rng.lognormvariate(3.4, 0.8)))}


def _chat(rng):
    turns = [("user", 3), ("assistant", 4.2)] * rng.choice([1, 1, 2, 3])
    said = [(role, prose(rng, min(200, rng.lognormvariate(size, 0.7)))) for role, size in turns]
    return {"messages": [{"role": role, "content": text} for role, text in said]}


def _question(rng):
    choices = [prose(rng, rng.randint(1, 8)) for _ in range(4)]
    return {"question": prose(rng, rng.randint(8, 50)), "choices": choices, "answer": rng.randrange(4)}


class Case(NamedTuple):
    uses: str
    sizes: tuple[int, ...]
    row: Callable[[random.Random], dict]
    settings: dict
    same: str = ""
    """The column in which the plain script must agree."""


_JUDGE = {"prompt": RUBRIC, "answer": "1..5"}
_SORTED = {"files": "rows.jsonl", "categories": CATEGORIES, "held_out": 100}
_REWRITE = {"model": CLAUDE, "instruction": "instruction.txt", "text": "messages"}
_CHOICE = {"model": INSTRUCT, "answer_is": "index"}
_LESSONS = {"model": INSTRUCT, "text": "messages", "max_tokens": 4096}
CASES = {
    "corpus": Case("corpus", (3000, 30_000, 300_000), _chat, _SORTED),
    "judge": Case("judge", (500, 5000, 50_000), _text, {**_JUDGE, "model": CLAUDE}, "judge"),
    "judge_direct": Case(
        "judge", (100, 1000, 10_000), _text, {**_JUDGE, "model": CLAUDE, "via": "direct"}, "judge"
    ),
    "rewrite": Case("rewrite", (300, 3000, 30_000), _chat, _REWRITE, "rewrite"),
    "judge_local": Case("judge", (10, 100), _text, {**_JUDGE, "local": INSTRUCT}, "judge_expected"),
    "choice": Case("choice", (10, 100), _question, _CHOICE, "choice_probability"),
    "choice_text": Case("choice", (10, 100), _question, {**_CHOICE, "score": "text"}, "choice_probability"),
    "toxicity": Case("toxicity", (10, 200), _text, {"model": TOXIC_BERT}, "toxicity"),
    "preflight": Case("preflight", (200, 2000, 20_000), _chat, _LESSONS, "preflight_loss_assistant"),
}


def _seconds(options, folder, *command):
    """With --cpu, the processor time of the command and its children, which other work disturbs less."""
    before = sum(os.times()[2:4])
    wall = call(folder, *command)
    return sum(os.times()[2:4]) - before if options.cpu else wall


def _run(options, folder, phases, files):
    new_study(folder, {**files, "plan.yaml": json.dumps({"title": "Benchmark", "phases": phases})})
    call(folder, PREREG, "add", "entry", "plan.yaml")
    return _seconds(options, folder, PREREG, "run", "--entry", 1)


def _column_of(file, name):
    return [json.loads(line)[name] for line in file.read_text().splitlines()]


def phase(options, name, folder):
    case = CASES[name]
    phases = {"timed": {"uses": case.uses, "with": case.settings}}
    if "files" not in case.settings:
        phases["timed"]["with"] = {"from": "rows", **case.settings}
        phases["rows"] = {"file": "rows.jsonl", "columns": {"id": "text"}}
    for size in case.sizes:
        rng, study = random.Random(size), folder / str(size)
        rows = "".join(json.dumps({"id": str(at), **case.row(rng)}) + "\n" for at in range(size))
        seconds = _run(options, study, phases, {"rows.jsonl": rows, "instruction.txt": "Make it warmer."})
        plain = _seconds(options, study, sys.executable, Path(__file__).with_name("plain_phases.py"), name)
        if case.same:
            ours = _column_of(next(study.glob("artifacts/**/timed.jsonl")), case.same)
            pairs = zip(ours, _column_of(study / "plain.jsonl", case.same), strict=True)
            if not all(abs(a - b) < 1e-3 if isinstance(a, float) else a == b for a, b in pairs):
                sys.exit(f"{name} and its plain script differ in {case.same}.")
        yield f"{size:,} rows", seconds, plain


def anchors(options, _, folder):
    for rubric in ("rewrite_quality", "warmth"):
        phases = {"timed": {"uses": "anchors", "with": {"rubric": rubric}}}
        yield rubric, _run(options, folder / rubric, phases, {}), None


def _scores(folder, prompts, measures):
    """A study whose gate reads an interval for each measure of a table that is already there."""
    rng, names = random.Random(prompts), [f"x{at}" for at in range(measures)]
    lines = [",".join(["arm", "prompt", *names])] + [
        ",".join([arm, f"p{prompt}", *(f"{rng.gauss(shift, 1):.3f}" for _ in names)])
        for arm, shift in (("warm", 0.3), ("base", 0))
        for prompt in range(prompts)
    ]
    contrast = {"from": "scores", "compare": {"arm": ["warm", "base"]}, "cluster": ["prompt"]}
    columns = {"arm": "text", "prompt": "text", **dict.fromkeys(names, "number")}
    plan = {
        "title": "Benchmark",
        "phases": {"scores": {"file": "scores.csv", "columns": columns}},
        "estimates": {name: {**contrast, "mean": name} for name in names},
        "gates": {"lifted": {"pass": " and ".join(f"{name}.low > 0" for name in names)}},
    }
    return new_study(folder, {"scores.csv": "\n".join(lines), "plan.yaml": json.dumps(plan)})


def check(options, _, folder):
    for prompts in (10_000, 100_000):
        study = _scores(folder / str(prompts), prompts, measures=10)
        yield (
            f"{2 * prompts:,} rows, 10 estimates",
            _seconds(options, study, PREREG, "check", "plan.yaml"),
            None,
        )


def power(options, _, folder):
    for prompts in (500, 5000):
        study = _scores(folder / str(prompts), prompts, measures=1)
        seconds = _seconds(options, study, PREREG, "power", "plan.yaml", "--pilot", "scores=scores.csv")
        yield f"a pilot of {prompts:,} pairs", seconds, None


def _serve_claude():
    """The only service that the SDK can reach from here on."""
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "llm"))
    from service import KEY, Service, inside, said

    def respond(params, _):
        if "<reply>" in params["messages"][0]["content"]:
            return said(inside(params, "reply").upper())
        return said(json.dumps({"answer": 1 + len(inside(params)) % 5}))

    gc.disable()  # Each side would otherwise wait for collections in a process that holds torch.
    service = Service()
    service.respond = respond
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        del os.environ[name]
    direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    os.environ.update(ANTHROPIC_BASE_URL=service.url, ANTHROPIC_API_KEY=KEY, no_proxy=direct)
    threading.Thread(target=service.serve_forever, daemon=True).start()


def main():
    cases = {"anchors": anchors, **dict.fromkeys(CASES, phase), "check": check, "power": power}
    parser = argparse.ArgumentParser()
    parser.add_argument("which", nargs="*", default=cases, metavar="CASE", help=", ".join(cases))
    parser.add_argument("--cpu", action="store_true", help="give processor time, for a busy machine")
    parser.add_argument("--keep", type=Path, help="a folder to leave the studies in")
    options, rows = parser.parse_args(), []
    _serve_claude()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.which:
            for size, seconds, plain in cases[name](options, name, (options.keep or Path(scratch)) / name):
                beside = [f"{plain:.2f} s", f"{plain / seconds:.2f}×"] if plain else ["", ""]
                rows.append([f"`{name}`", size, f"{seconds:.2f} s", *beside])
                print(*rows[-1], file=sys.stderr, flush=True)
    table(["Case", "Input", "prereg", "Plain script", "Speed against it"], rows)


if __name__ == "__main__":
    main()
