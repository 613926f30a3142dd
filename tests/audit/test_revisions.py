"""A verdict is `revised` if what no plan can fix differed between the attempts behind it."""

import pytest
from simulator import GATE, Simulator

from prereg.registry.format.reads import SECRET, UNSET, Reads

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


def registered(command="python score.py"):
    study = Simulator(PLAN)
    study.register(("COMMAND", command))
    return study


def attempt(study, arm, reads, size="small", **facts):
    study.attempt({"arm": arm, "size": size}, reads=reads, **facts)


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
def test_only_what_both_arms_read_and_found_different_revises_the_verdict(base, warm, names):
    study = registered()
    attempt(study, "base", base)
    attempt(study, "warm", warm)
    audit = study.audit()
    assert [revision.name for revision in audit.revisions(GATE)] == names
    assert audit.standing(GATE) == ("revised" if names else "confirmatory")
    assert audit.flags == []


def test_cells_behind_other_verdicts_are_not_compared():
    study = registered()
    for arm in ("base", "warm"):
        attempt(study, arm, variable("a"))
    attempt(study, "spare", variable("b"))
    attempt(study, "base", variable("c"), size="large")
    assert study.audit().standing(GATE) == "confirmatory"
    attempt(study, "warm", variable("d"), size="large")
    assert study.audit().standing(GATE, {"size": "large"}) == "revised"
    assert study.audit().standing(GATE, {"size": "small"}) == "confirmatory"


def test_arms_that_the_plan_gives_their_own_pythons_may_have_other_packages():
    study = registered("envs/{arm}/bin/python score.py")
    attempt(study, "base", Reads(packages={"torch": "2.1"}))
    attempt(study, "warm", Reads(packages={"torch": "2.2"}))
    assert study.audit().standing(GATE) == "confirmatory"


@pytest.mark.parametrize(
    ("first", "standing"),
    [
        ({"status": "interrupted", "wrote_rows": False}, "revised"),
        ({"status": "crashed"}, "revised"),
        ({"status": "crashed", "wrote_rows": False, "silent": True}, "confirmatory"),
        ({"output": "the same"}, "confirmatory"),
    ],
)
def test_an_earlier_attempt_counts_unless_it_was_silent_or_was_reproduced(first, standing):
    study = registered()
    attempt(study, "base", variable("a"), **first)
    attempt(study, "base", variable("b"), output="the same")
    assert study.audit().standing(GATE) == standing


@pytest.mark.slow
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
