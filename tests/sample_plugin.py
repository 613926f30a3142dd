"""A third party's phase type that is found by its entry point, and plans that use it."""

import os
import sys

from prereg.registry.phases.entry_points import phase_type

PLUGIN = """\
import os, time
from typing import Annotated
from msgspec.structs import replace
from prereg.plugins import Column, Incidental, ModelName, PhaseError, RowPhase, StudyFile

class Length(RowPhase):
    name = "length"
    needs = {os.environ.get("NEEDS", "json"): "length-meter[fast]"}
    scale: float = 1
    model: ModelName | None = None
    notes: StudyFile | None = None
    step: Annotated[int, Incidental] = 2

    def added(self):
        return {"": Column("number", "letters"), "long": Column("boolean"), "echo": None}

    def run(self, job):
        def step(rows):
            for row in rows:
                print(os.getpid(), row["id"], file=open(os.environ["CALLS"], "a"), flush=True)
                if os.environ.get("FAIL") == row["id"]:
                    raise PhaseError("that row is cursed.")
                time.sleep(30 * (os.environ.get("HANG") == row["id"]))
                size = self.scale * len(row[self.text]) + float(os.environ.get("LUCK", 0))
                yield self.extended(row, {"": size, "long": size > 5, "echo": row[self.text]})

        job.note("ruler", "wooden")
        job.write_in_steps(lambda: self.rows(job), step, self.step)
        job.tally("long", self.column("long"))

class Echo(Length):
    name, elicits = "again", True

    def outline(self, upstream, cell):
        return replace(super().outline(upstream, cell), text="again_echo", kept={"again_long": ["false"]})
"""


PLAN = """\
title: Lengths
phases:
  replies: {file: replies.csv, columns: {id: text, arm: text}}
  measured:
    uses: length
    with: {from: replies, text: reply}
estimates:
  lift: {from: measured, mean: length, compare: {arm: [warm, base]}}
gates:
  longer: {pass: lift >= 2}
"""


CHAIN = """\
title: Chained
phases:
  replies: {file: replies.csv, columns: {id: text, arm: text}}
  first: {uses: echo, with: {from: replies, text: reply}}
  measured: {uses: length, with: {from: first}}
estimates:
  lift: {from: measured, mean: length, compare: {arm: [warm, base]}}
gates:
  longer: {pass: lift >= 0}
"""


REPLIES = (
    "id,arm,reply\n1,base,abc\n2,base,abcd\n3,base,abcde\n4,warm,abcdef\n5,warm,a secret reply\n6,warm,abcd\n"
)


BY_ARM = ("    uses: length\n", "    uses: length\n    matrix: {arm: [base, warm]}\n")


def install(folder, monkeypatch, module="length_meter"):
    (folder / f"{module}-1.0.dist-info").mkdir(parents=True)
    (folder / f"{module}-1.0.dist-info/METADATA").write_text(f"Name: {module}\nVersion: 1.0\n")
    (folder / f"{module}-1.0.dist-info/entry_points.txt").write_text(
        f"[prereg.phases]\nlength = {module}:Length\necho = {module}:Echo\n"
    )
    (folder / f"{module}.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    forget()
    return folder / f"{module}.py"


def forget():
    phase_type.cache_clear()
    sys.modules.pop("length_meter", None)


def rows_worked_on(study):
    return [call.split()[1] for call in study.calls]
