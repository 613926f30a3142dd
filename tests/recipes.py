"""The recipes of docs/how-to/pipelines.md, and work for them to guard."""

import re

from manual import ROOT

STEPS = ("train", "evaluate")
WORK = """\
import os, pathlib, sys
print(pathlib.Path(sys.argv[0]).stem, file=open(os.environ["CALLS"], "a"))
pathlib.Path(sys.argv[-1]).write_text("done")
"""


def recipe(heading):
    section = (ROOT / "docs/how-to/pipelines.md").read_text().split(f"\n## {heading}\n")[1]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


def add_work(lab):
    for step in STEPS:
        lab.write(f"{step}.py", WORK)


def work_done(lab):
    return [call for call in lab.calls if call in STEPS]


def shut_gate(lab):
    lab.plan("value: 0.15", "value: 0.9")
    lab.amend()
    lab("gate", "warm_enough", expect=3)
