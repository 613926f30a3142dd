"""What observing adds to a cell, and what a large repository adds to `add entry` and `run`.

Run it as `python benchmarks/observing.py`. The training case needs torch. Each figure is the least of
several, since a busy machine only ever adds time.
"""

import json
import resource
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from timing import PREREG, call, new_study, table

REPEATS = 5
SMALL_FILES = """\
import os
for name in os.listdir("data"):
    with open(f"data/{name}") as file:
        file.read()
"""
TRAINING = """\
import torch
torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
optimizer = torch.optim.AdamW(model.parameters())
rows = torch.utils.data.TensorDataset(torch.randn(6400, 64), torch.randn(6400, 1))
for epoch in range(EPOCHS):
    for inputs, targets in torch.utils.data.DataLoader(rows, batch_size=64, shuffle=True):
        optimizer.zero_grad()
        (model(inputs) - targets).square().mean().backward()
        optimizer.step()
"""


def seconds(folder, *command):
    """Return the elapsed seconds of a command, and the CPU seconds of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    elapsed = call(folder, *command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return elapsed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def least(measure, repeats):
    elapsed, cpu = zip(*(measure(number) for number in range(repeats)), strict=True)
    return min(elapsed), min(cpu)


def study_of(folder, script, *, small_files=0, ignored=""):
    plan = {
        "title": "T",
        "phases": {"work": {"run": "python work.py {n}", "matrix": {"n": [*range(REPEATS)]}}},
    }
    new_study(folder, {"plan.yaml": json.dumps(plan), "work.py": script, ".gitignore": ignored})
    (folder / "data").mkdir()
    for number in range(small_files):
        (folder / "data" / f"{number}.txt").write_text(f"{number}\n" * 100)
    call(folder, "git", "add", "-A")
    call(folder, "git", "commit", "-qm", "Add the code")
    return folder


def run_cell(folder, number):
    return seconds(folder, PREREG, "run", "--cell", f"n={number}")


def added_to_script(folder, fixed_cost, repeats=REPEATS):
    """Return a table's row: the script alone, and what a run adds to it beyond what it adds to any cell."""
    call(folder, PREREG, "add", "entry")
    alone = least(lambda _: seconds(folder, "python", "work.py"), repeats)
    observed = least(lambda number: run_cell(folder, number), repeats)
    shares = [
        (whole - fixed) / base - 1 for whole, fixed, base in zip(observed, fixed_cost, alone, strict=True)
    ]
    return [f"{alone[0]:.2f} s", *(f"{share:+.1%}" for share in shares)]


def main(scratch, epochs):
    empty = study_of(scratch / "empty", "")
    registering = least(lambda _: seconds(empty, PREREG, "add", "entry", "--dry-run"), REPEATS)
    call(empty, PREREG, "add", "entry")
    running = least(lambda number: run_cell(empty, number), REPEATS)
    python = least(lambda _: seconds(empty, "python", "work.py"), REPEATS)
    fixed_cost = [whole - part for whole, part in zip(running, python, strict=True)]

    large = study_of(scratch / "large", "", small_files=20_000)
    registering_large = least(lambda _: seconds(large, PREREG, "add", "entry", "--dry-run"), REPEATS)
    call(large, PREREG, "add", "entry")
    running_large = least(lambda number: run_cell(large, number), REPEATS)
    rows = [
        ["`add entry --dry-run`", f"{registering[1]:.2f}", f"{registering_large[1]:.2f}"],
        ["`run` of one cell", f"{running[1]:.2f}", f"{running_large[1]:.2f}"],
    ]
    table(["CPU seconds", "A small repository", "20,000 files"], rows)

    reader = study_of(scratch / "reader", SMALL_FILES, small_files=100_000, ignored="data")
    rows = [["Reads 100,000 ignored files", *added_to_script(reader, fixed_cost)]]
    if epochs and find_spec("torch"):
        trainer = study_of(scratch / "trainer", TRAINING.replace("EPOCHS", str(epochs)))
        rows.append(["Trains a small model", *added_to_script(trainer, fixed_cost, repeats=2)])
    table(["A script that", "Alone", "Added time", "Added CPU time"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), epochs=int(sys.argv[1]) if sys.argv[1:] else 500)
