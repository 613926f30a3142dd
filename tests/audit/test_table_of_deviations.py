"""What counts as exposure, and what each kind of change costs at each exposure, on simulated ledgers."""

import pytest
from simulator import BASE, GATE, H1, HIGH, LOW, Simulator, scores

NEW_CODE = {"score.py": "other code"}
SMOKE_BOTH_ARMS = (
    "    table: scores.csv",
    "    smoke: {cells: [{arm: base}, {arm: warm}]}\n    table: scores.csv",
)

UNSEEN = {"nothing has run": lambda study: None}
GLIMPSED = {
    "a crash without rows": lambda study: study.attempt("warm", status="crashed"),
    "under a tenth of the rows": lambda study: study.attempt("warm", LOW[:1], "crashed"),
    "a smoke run without an estimate": lambda study: study.attempt("warm", LOW, smoke=True),
    "a smoke estimate from few rows": lambda study: study.run(scores(0, 1)[:1], LOW[:1], smoke=True),
}
SEEN = {
    "a tenth of the rows": lambda study: study.attempt("warm", LOW[:2], "crashed"),
    "a finished cell": lambda study: study.attempt("warm", LOW),
    "a verdict": lambda study: study.run(),
    "a smoke estimate from a tenth": lambda study: study.run(BASE[:2], LOW[:2], smoke=True),
}
MOMENTS = UNSEEN | GLIMPSED | SEEN

DECISIONS = {
    "threshold": ("0.15", "0.01"),
    "rule": ("lift >= min_lift", "lift >= min_lift / 10"),
    "estimate": ("mean: score", "median: score"),
    "expect": ("columns: {score: number}", "columns: {score: number}\n    expect: {rows_per_cell: 20}"),
    "requires": ("    requires: [warm_enough]\n", ""),
}
WORK = {
    "code": lambda study: study.amend(files=NEW_CODE),
    "settings": lambda study: study.amend(("score.py {arm}", "score.py {arm} --batch 2")),
    "seed": lambda study: study.amend(("seed: 1", "seed: 2")),
}
WORDING = {
    "title": ("title: Warmth", "title: Kindness"),
    "claim": ("raises agreement", "makes a model agree"),
    "basis": ("a pilot", "two pilots"),
}


def study_after(moment):
    study = Simulator()
    study.register(SMOKE_BOTH_ARMS)
    MOMENTS[moment](study)
    return study


@pytest.mark.parametrize("decision", DECISIONS)
def test_a_decision_is_free_to_change_while_unseen(decision):
    study = study_after("nothing has run")
    study.amend(DECISIONS[decision])
    study.run(warm=HIGH)
    assert study.deviations() == [("amendment", False)]
    assert study.verdicts() == ("passed", "passed", "confirmatory")


@pytest.mark.parametrize(
    ("moment", "decision"),
    [
        *((moment, "threshold") for moment in GLIMPSED | SEEN),
        *(
            (moment, decision)
            for moment in ("a crash without rows", "a verdict")
            for decision in [*DECISIONS][1:]
        ),
    ],
)
def test_a_decision_that_changes_once_glimpsed_or_seen_is_a_flagged_recalibration(moment, decision):
    study = study_after(moment)
    study.amend(DECISIONS[decision])
    assert study.deviations() == [("recalibration", True)]
    assert study.audit().standing(H1 if decision == "requires" else GATE) == "deviated"


def test_a_loosened_threshold_leaves_the_registered_verdict_and_reaches_what_waits():
    study = study_after("a verdict")
    study.amend(DECISIONS["threshold"])
    study.attempt({}, scores(0.9), phase="probe")
    study.estimate()
    assert study.verdicts(GATE) == ("failed", "passed", "deviated")
    assert study.verdicts(H1) == ("untested", "supported", "deviated")
    study.amend(("0.01", "0.15"))
    assert study.verdicts(GATE) == ("failed", "failed", "deviated")


def test_waiting_behind_a_gate_is_not_reading():
    study = study_after("nothing has run")
    study.run(warm=HIGH)
    study.amend(("agreement >= 0.5", "agreement >= 0.2"), files={"probe.py": "other code"})
    study.attempt({}, scores(0.3), phase="probe")
    study.estimate()
    assert study.deviations() == [("amendment", False)]
    assert study.verdicts(H1) == ("supported", "supported", "confirmatory")


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("moment", MOMENTS)
def test_changed_work_costs_what_its_exposure_says(moment, work):
    study = study_after(moment)
    WORK[work](study)
    study.run(warm=HIGH)
    if moment in UNSEEN:
        assert study.deviations() == [("amendment", False)]
        assert study.verdicts() == ("passed", "passed", "confirmatory")
    elif moment in GLIMPSED:
        assert [found for found in study.deviations() if found[0] != "amendment"] == [("repair", False)]
        assert study.verdicts() == ("passed", "passed", "revised")
    else:
        assert [found for found in study.deviations() if found[0] != "amendment"] == [("method", True)]
        # A partial table, or a smoke run's, is never a registered output.
        registered = "failed" if moment in ("a finished cell", "a verdict") else "passed"
        assert study.verdicts() == (registered, "passed", "deviated")


def test_a_cell_that_a_verdict_reads_cannot_be_added_once_its_scores_are_seen():
    study = Simulator()
    study.register(("{arm: [base, warm]}", "{arm: [base, warm], part: [a]}"))
    study.attempt({"arm": "warm", "part": "a"}, LOW)
    study.amend(("part: [a]", "part: [a, b]"))
    assert study.deviations() == [("method", True)]


def test_an_arm_that_no_verdict_reads_is_a_free_extension():
    study = study_after("a verdict")
    study.amend(("arm: [base, warm]}\n", "arm: [base, warm, cold]}\n"))
    assert study.deviations() == [("extension", False)]
    assert study.verdicts() == ("failed", "failed", "confirmatory")


def test_scores_that_match_a_known_table_were_seen():
    study = Simulator()
    study.register()
    known = study.run()
    study.register(("0.15", "0.01"), ("score.py", "rescale.py"))
    study.run(scores(0, 1), scores(0.05, 1), overlaps=known)
    assert [flag.kind for flag in study.audit().flags] == ["prior_results"]
    assert study.verdicts()[2] == "deviated"


@pytest.mark.parametrize(
    ("rows", "status", "deviations", "verdicts"),
    [
        ([], "crashed", [], ("passed", "passed", "confirmatory")),
        (LOW[:1], "crashed", [], ("passed", "passed", "confirmatory")),
        (HIGH[:10], "crashed", [], ("passed", "passed", "confirmatory")),
        (LOW[:2], "crashed", [("rerun", True)], ("passed", "passed", "deviated")),
        (LOW[:2], "interrupted", [("rerun", True)], ("passed", "passed", "deviated")),
        (LOW, "crashed", [("rerun", True)], ("failed", "passed", "deviated")),
        (LOW, "done", [("rerun", True)], ("failed", "passed", "deviated")),
        (LOW[:10], "preempted", [("rerun", False)], ("passed", "passed", "revised")),
        (HIGH[:10], "preempted", [], ("passed", "passed", "confirmatory")),
    ],
)
def test_a_cell_that_runs_again_is_counted_and_costs_what_it_had_shown(rows, status, deviations, verdicts):
    study = study_after("nothing has run")
    study.attempt("warm", rows, status)
    study.run(warm=HIGH)
    assert study.deviations() == deviations
    assert study.verdicts() == verdicts
    assert study.audit().attempts(GATE) == 2


def test_partial_rows_that_were_never_compared_revise_the_verdict():
    study = study_after("nothing has run")
    study.attempt("warm", HIGH[:10], "crashed")
    study.attempt("warm", HIGH, compared=False)
    assert study.deviations() == [("rerun", False)]
    assert study.audit().standing(GATE) == "revised"


@pytest.mark.parametrize("wording", WORDING)
@pytest.mark.parametrize("moment", ["nothing has run", "a crash without rows", "a verdict"])
def test_wording_is_always_free(moment, wording):
    study = study_after(moment)
    study.amend(WORDING[wording])
    study.run()
    assert study.audit().flags == []
    assert study.verdicts() == ("failed", "failed", "confirmatory")


def test_the_registered_wording_stays_in_front_once_its_verdict_is_exposed():
    study = study_after("nothing has run")
    study.run(warm=HIGH)
    study.attempt({}, scores(0.9), phase="probe")
    study.amend(WORDING["claim"])
    assert study.deviations() == [("wording", False)]
    assert study.audit().registered(H1).plan.hypotheses["H1"].claim == "Warmth raises agreement."
