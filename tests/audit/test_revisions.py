"""A verdict is `revised` if what no plan can fix differed between the attempts behind it."""

import pytest
from msgspec import Raw, json

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.ledger.record import Record
from prereg.registry.format.graph import GATES, Node
from prereg.registry.format.reads import SECRET, UNSET, Reads
from prereg.registry.format.records import KINDS, AttemptRecord, PlanEntry, Result
from prereg.registry.registration import read_plan

PLAN = """\
title: Warmth
phases:
  scores:
    run: COMMAND
    matrix: {arm: [base, warm, spare], size: [small, large]}
    table: scores.csv
    columns: {score: number}
estimates:
  lift: {from: scores, mean: score, compare: {arm: [warm, base]}, by: [size]}
gates:
  warm_enough: {pass: lift >= 0.15}
"""
GATE = Node(GATES, "warm_enough")


class History:
    """A ledger in memory, whose attempts read what a test says."""

    def __init__(self, folder, command="python score.py"):
        (folder / "plan.yaml").write_text(PLAN.replace("COMMAND", command))
        plan, _ = read_plan(folder / "plan.yaml", "plan.yaml")
        self.records = []
        self.append(PlanEntry(plan=plan, path="plan.yaml", text=""), entry="1")

    def append(self, body, entry=None):
        parents = [record.hash for record in self.records[-1:]]
        fields = {"format": 2, "time": "", "author": "", "hash": f"{len(self.records):064}"}
        stored = Raw(json.encode(body))
        self.records.append(
            Record(kind=KINDS[type(body)], entry=entry, parents=parents, body=stored, **fields)
        )
        return fields["hash"]

    def attempt(self, arm, reads, size="small", status="done", output=None, **facts):
        cell = {"arm": arm, "size": size}
        attempt = self.append(AttemptRecord(version=self.records[0].hash, phase="scores", cell=cell, job=""))
        output = (output or attempt) if status == "done" else None
        self.append(Result(attempt=attempt, status=status, output=output, reads=reads, **facts))

    def audit(self):
        replay = Replay(self.records)
        return LineageAudit(replay, replay.lineages[self.records[0].hash])


def variable(digest, key="here"):
    return Reads(variables={"JUDGE": digest}, variable_key=key)


@pytest.mark.parametrize(
    ("base", "warm", "names"),
    [
        (variable("a"), variable("b"), ["JUDGE"]),
        (variable(UNSET, ""), variable("b"), ["JUDGE"]),
        (Reads(other_files={".env": "a"}), Reads(other_files={".env": "b"}), [".env"]),
        (Reads(files={"rubric": "a"}), Reads(other_files={"rubric": "b"}), ["rubric"]),
        (Reads(other_files={"data/": "x:a"}), Reads(other_files={"data/": "x:b"}), ["data/"]),
        (Reads(packages={"torch": "2.1"}), Reads(packages={"torch": "2.2"}), ["torch"]),
        (variable("a"), Reads(), []),
        (variable("a"), variable("b", "another clone"), []),
        (variable(SECRET), variable("b"), []),
        (Reads(other_files={"base.txt": "a"}), Reads(other_files={"warm.txt": "b"}), []),
        (Reads(other_files={"data/": "x:a"}), Reads(other_files={"data/": "y:b"}), []),
        (Reads(packages={"torch": "2.1+cpu"}), Reads(packages={"torch": "2.1+cu121"}), []),
    ],
)
def test_only_what_both_arms_read_and_found_different_revises_the_verdict(tmp_path, base, warm, names):
    history = History(tmp_path)
    history.attempt("base", base)
    history.attempt("warm", warm)
    audit = history.audit()
    assert [revision.name for revision in audit.revisions(GATE)] == names
    assert audit.standing(GATE) == ("revised" if names else "confirmatory")
    assert audit.flags == []


def test_cells_behind_other_verdicts_are_not_compared(tmp_path):
    history = History(tmp_path)
    for arm in ("base", "warm"):
        history.attempt(arm, variable("a"))
    history.attempt("spare", variable("b"))
    history.attempt("base", variable("c"), size="large")
    assert history.audit().standing(GATE) == "confirmatory"
    history.attempt("warm", variable("d"), size="large")
    assert history.audit().standing(GATE, {"size": "large"}) == "revised"
    assert history.audit().standing(GATE, {"size": "small"}) == "confirmatory"


def test_arms_that_the_plan_gives_their_own_pythons_may_have_other_packages(tmp_path):
    history = History(tmp_path, "envs/{arm}/bin/python score.py")
    history.attempt("base", Reads(packages={"torch": "2.1"}))
    history.attempt("warm", Reads(packages={"torch": "2.2"}))
    assert history.audit().standing(GATE) == "confirmatory"


@pytest.mark.parametrize(
    ("first", "standing"),
    [
        ({"status": "interrupted", "wrote_rows": False}, "revised"),
        ({"status": "crashed"}, "revised"),
        ({"status": "crashed", "wrote_rows": False, "silent": True}, "confirmatory"),
        ({"output": "the same"}, "confirmatory"),
    ],
)
def test_an_earlier_attempt_counts_unless_it_was_silent_or_was_reproduced(tmp_path, first, standing):
    history = History(tmp_path)
    history.attempt("base", variable("a"), **first)
    history.attempt("base", variable("b"), output="the same")
    assert history.audit().standing(GATE) == standing


def test_every_view_names_the_difference_and_none_has_the_value(lab):
    lab.write("effects.py", "import os\nLIFT = 0.3\nos.environ.get('JUDGE')\n")
    lab.add()
    lab.run("--cell", "arm=base", JUDGE="unforgiving")
    lab.run(JUDGE="indulgent")
    assert lab.verdicts("warm_enough") == ("passed", "passed", "revised")
    views = [lab("audit", "--strict").out, lab("show", 1).out, lab.read("PREREG.md")]
    views.append(lab("sql", "select text from revisions").out)
    views += [lab("report", "--format", name).out for name in ("model-card", "osf", "aspredicted")]
    lab("report")
    for view in [*views, lab.read("report.html")]:
        assert "the variable JUDGE differed" in " ".join(view.split())
    assert "effects.py" in lab("sql", "select reads from runs", "--json").out
    assert "indulgent" not in lab.everything_in_git()
