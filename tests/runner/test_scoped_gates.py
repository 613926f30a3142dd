"""A gate that is decided by group, and claims that stand or fall group by group."""

import pytest

SCRIPT = """\
import os, sys
phase, family, seed = sys.argv[1:]
print(phase, family, seed, file=open(os.environ["CALLS"], "a"))
score = float(os.environ.get("LUCK", phase == "measure" or family != "b"))
open(os.environ["PREREG_OUT"] + "/t.csv", "w").write(f"x\\n{score}\\n")
"""
PLAN = """\
title: t
phases:
  check: &phase
    run: python s.py check {family} {seed}
    matrix: {family: [a, b], seed: [0, 1]}
    table: t.csv
    columns: {x: number}
  measure: {<<: *phase, run: "python s.py measure {family} {seed}", requires: [works]}
  summary: {requires: [works], run: python s.py summary all all}
estimates:
  level: {from: check, mean: x, by: [family]}
  effect: {from: measure, mean: x, by: [family]}
  pooled: {from: measure, mean: x}
gates:
  works: {pass: level > 0.5}
hypotheses:
  each: {outcomes: {yes: effect > 0.5, no: otherwise}}
  whole: {outcomes: {yes: pooled > 0.5, no: otherwise}}
"""
CLEAN = ("yes", "yes", "confirmatory")


@pytest.fixture
def scoped(lab):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run(expect=3)
    return lab


def groups(lab, name="each"):
    found = lab.audit()["hypotheses"][name]["groups"]
    return [(item["registered"], item["current"], item["standing"]) for item in found]


def override(lab, cell):
    lab("add", "override", "--gate", "works", "--cell", cell, "--reason", "r")


def test_a_failed_group_blocks_its_own_cells_and_whatever_is_not_by_group(scoped):
    assert scoped.calls[4:] == ["measure a 0", "measure a 1"]
    assert groups(scoped) == [CLEAN, ("untested", "untested", "confirmatory")]
    assert scoped.verdicts("whole")[:2] == ("untested", "untested")
    assert scoped.states() == {"check": "done", "measure": "blocked", "summary": "blocked"}
    assert scoped.audit()["estimates"]["pooled"] == []
    scoped.run("--cell", "family=b", "--phase", "measure", expect=3)
    scoped("gate", "works", "--cell", "family=a")
    scoped("gate", "works", "--cell", "family=b", expect=3)
    scoped("gate", "works", expect=3)
    assert len(scoped.calls) == 6


@pytest.mark.slow
def test_an_override_of_some_cells_runs_only_those_and_tests_nothing(scoped):
    override(scoped, "family=b,seed=0")
    scoped.run(expect=3)
    assert scoped.calls[6:] == ["measure b 0"]
    assert groups(scoped) == [CLEAN, ("untested", "untested", "deviated")]
    assert (
        "has passed"
        in scoped("add", "override", "--gate", "works", "--cell", "family=a", "--reason", "r", expect=2).err
    )


@pytest.mark.slow
def test_an_override_of_a_group_marks_that_group_and_all_that_pools_it(scoped):
    override(scoped, "family=b")
    scoped.run()
    assert groups(scoped) == [CLEAN, ("untested", "yes", "deviated")]
    assert scoped.verdicts("whole") == ("untested", "yes", "deviated")


@pytest.mark.slow
def test_a_rerun_marks_its_own_group_only(scoped):
    scoped.run("--rerun", "check", "--cell", "family=b", "--reason", "r", LUCK=1)
    assert groups(scoped) == [CLEAN, ("untested", "yes", "deviated")]


@pytest.mark.slow
def test_a_flag_is_on_every_group_of_a_rule_that_mixes_them(lab):
    lab.write("s.py", SCRIPT)
    lab.write(
        "plan.yaml",
        PLAN.replace("level > 0.5", "level > -1").replace("effect > 0.5", "effect >= mean(effect)"),
    )
    lab.add()
    lab.run()
    lab.run("--rerun", "measure", "--cell", "family=b", "--reason", "r", LUCK=5)
    assert groups(lab) == [("yes", "no", "deviated"), ("yes", "yes", "deviated")]


@pytest.mark.slow
def test_an_added_group_is_exploratory_and_has_no_say_in_the_old_verdicts(lab):
    lab.write("s.py", SCRIPT)
    lab.write(
        "plan.yaml",
        PLAN.replace("[a, b]", "[a]")
        .replace("  pooled: {from: measure, mean: x}\n", "")
        .replace("pooled >", "effect >"),
    )
    lab.add()
    lab.run()
    lab.plan("[a]", "[a, b]")
    lab.amend()
    assert groups(lab) == [("yes", "pending", "confirmatory"), ("pending", "pending", "exploratory")]
    lab.run(expect=3)
    assert lab.calls[5:] == ["check b 0", "check b 1"]
    assert (lab.deviations(), groups(lab)) == (
        [("extension", False)],
        [CLEAN, ("untested", "untested", "exploratory")],
    )
    assert (lab.verdicts("each"), lab.verdicts("whole")) == (CLEAN, CLEAN)


def test_adding_a_group_and_never_running_it_hides_no_failure(scoped):
    scoped.plan("[a, b]", "[a, b, c]")
    scoped.plan("  whole: {outcomes: {yes: pooled > 0.5, no: otherwise}}\n", "")
    scoped.amend()
    assert scoped.verdicts("works")[0] == "failed"


@pytest.mark.slow
def test_a_group_added_to_a_count_is_flagged(lab):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN.replace("level > 0.5", "count(level > 0.5) >= 2"))
    lab.add()
    lab.run(expect=3)
    lab.plan("[a, b]", "[a, b, c]")
    lab.amend()
    lab.run()
    assert lab.verdicts("works") == ("failed", "passed", "deviated")


@pytest.mark.slow
def test_a_void_withdraws_current_results_and_leaves_the_registered_ones(scoped):
    override(scoped, "family=b")
    scoped.run()
    scoped("add", "void", "--phase", "measure", "--cell", "family=a,seed=1", "--reason", "a bad template")
    calls = scoped.calls
    scoped.run()
    assert scoped.calls == calls
    assert groups(scoped) == [("yes", "untested", "deviated"), ("untested", "yes", "deviated")]
    assert (scoped.verdicts("whole")[1], scoped.states()["measure"]) == ("untested", "blocked")
    scoped.run("--rerun", "measure", "--cell", "family=a,seed=1", "--reason", "mended")
    assert groups(scoped)[0] == ("yes", "yes", "deviated")


@pytest.mark.slow
def test_voiding_the_evidence_of_a_failed_gate_does_not_open_it(scoped):
    scoped("add", "void", "--phase", "check", "--cell", "family=b", "--reason", "r")
    scoped.run(expect=3)
    assert "measure b 0" not in scoped.calls
    assert groups(scoped)[0] == CLEAN


@pytest.mark.slow
def test_a_void_after_a_stop_leaves_the_other_group_its_verdict(lab):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run(LUCK=1)
    lab("add", "stop", "--reason", "r")
    lab("add", "void", "--phase", "measure", "--cell", "family=b", "--reason", "r")
    assert groups(lab) == [CLEAN, ("yes", "untested", "deviated")]
    assert lab.git("status", "--porcelain", "ledger", "PREREG.md") == ""
    assert "was stopped" in lab("add", "override", "--gate", "works", "--reason", "r", expect=2).err


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("requires: [works]}", "requires: [works], matrix: {family: [a, b, c], seed: [0]}}"),
        ("from: check,", "from: check, where: {family: a},"),
        ("  measure: {", "    exclude: [{family: b}]\n  measure: {exclude: [], "),
    ],
)
def test_a_cell_that_its_gate_does_not_measure_is_refused(lab, old, new):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN)
    lab.plan(old, new)
    assert "works is decided by group, and does not measure family=" in lab.add(expect=2).err
    lab.plan("level > 0.5", "all(level > 0.5)")
    lab.add()


@pytest.mark.slow
@pytest.mark.parametrize(("family", "verdict"), [("a", "yes"), ("b", "untested"), ("[a, b]", "untested")])
def test_a_blocked_group_leaves_a_hypothesis_that_does_not_read_it(lab, family, verdict):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN.replace("pooled: {", f"pooled: {{where: {{family: {family}}}, "))
    lab.add()
    lab.run(expect=3)
    assert lab.verdicts("whole") == (verdict, verdict, "confirmatory")


@pytest.mark.slow
def test_stopping_before_the_last_cell_hides_no_verdict_of_a_whole_group(lab):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run("--phase", "check", LUCK=1)
    lab.run("--cell", "family=a", LUCK=0)
    lab("add", "stop", "--reason", "r")
    assert groups(lab) == [("no", "no", "confirmatory"), ("untested", "untested", "confirmatory")]
    assert (lab.verdicts("whole")[:2], lab.deviations()) == (("untested", "untested"), [])
    lab.clone()("verify", "--recompute")


@pytest.mark.slow
def test_an_added_contrast_cannot_unblock_a_claim_about_the_reference_arm_unflagged(lab):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN.replace("by: [family]}", "compare: {family: [b]}, against: a}", 1))
    lab.plan("  pooled: {from: measure, mean: x}\n", "")
    lab.plan("pooled >", "effect >")
    lab.add()
    lab.run(expect=3)
    lab.plan("[a, b]", "[a, b, c]")
    lab.plan("[b]", "[b, c]")
    lab.amend()
    lab.run(LUCK=5, expect=3)
    assert groups(lab)[0] == ("untested", "yes", "deviated")


@pytest.mark.slow
def test_keeping_a_phase_whose_other_cells_are_blocked_is_unflagged_until_they_run(lab):
    lab.write("s.py", SCRIPT)
    lab.write("m.py", SCRIPT)
    lab.write("plan.yaml", PLAN.replace("s.py measure", "m.py measure"))
    lab.add()
    lab.run(expect=3)
    lab.write("m.py", SCRIPT + "pass\n")
    lab("add", "entry", "--amends", 1, "--keep", "measure", "--reason", "r")
    assert lab.deviations() == [("method", False)]
    override(lab, "family=b")
    lab.run()
    assert lab.deviations() == [("method", True), ("override", True)]


@pytest.mark.slow
def test_dropping_a_group_leaves_the_others_their_registered_verdicts(lab):
    lab.write("s.py", SCRIPT)
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run("--cell", "family=a", expect=3)
    lab.plan("[a, b]", "[a]")
    lab.amend()
    lab.run()
    assert groups(lab)[0] == CLEAN
    assert lab.verdicts("works") == ("undecidable", "passed", "deviated")


@pytest.mark.slow
def test_unblocking_a_group_takes_back_no_registered_verdict(scoped):
    scoped.plan("level > 0.5", "level > -1")
    scoped.amend()
    scoped.run("--cell", "family=b,seed=0")
    assert groups(scoped)[0][0] == "yes"


@pytest.mark.slow
def test_a_group_whose_gate_another_process_shuts_during_the_run_does_not_start(lab):
    void = "$PREREG_PYTHON -m prereg add void --phase check --cell family=b --reason broken"
    lab.write(
        "s.py", f"{SCRIPT}if sys.argv[1:] == ['measure', 'a', '0']:\n    assert not os.system({void!r})\n"
    )
    lab.write("plan.yaml", PLAN)
    lab.add()
    lab.run("--phase", "check", "--phase", "measure", LUCK=1, expect=3)
    assert lab.calls[4:] == ["measure a 0", "measure a 1"]
