"""Each of the five waivers, and where it ends, on simulated ledgers."""

import pytest
from simulator import BASE, GATE, H1, HIGH, LOW, Simulator, scores

NEW_CODE = {"score.py": "other code"}
FINGERPRINT = ("phases:\n", "phases:\n  fingerprint:\n    run: python score.py --fingerprint\n")
ANCHOR = [
    (
        "phases:\n",
        "phases:\n  anchors:\n    run: python anchor.py\n    table: t.csv\n    columns: {score: number}\n",
    ),
    ("estimates:\n", "estimates:\n  span: {from: anchors, mean: score}\n"),
    ("value: 0.15", "fraction: 0.15, anchor: span"),
]


@pytest.fixture
def study():
    study = Simulator()
    study.register()
    return study


def test_a_moved_script_is_the_same_program(study):
    study.run()
    study.amend(("score.py", "src/score.py"), files={"src/score.py": "score.py"})
    study.run()
    assert study.deviations() == [("amendment", False)]
    assert study.audit().amendments_and_deviations[0].waivers == {"same_program"}
    assert study.verdicts() == ("failed", "failed", "confirmatory")


def test_a_script_that_is_moved_and_edited_is_not(study):
    study.run()
    study.amend(("score.py", "src/score.py"), files={"src/score.py": "other code"})
    study.run(warm=HIGH)
    assert study.deviations() == [("method", True)]
    assert study.verdicts() == ("failed", "passed", "deviated")


def test_a_move_does_not_hide_other_scores(study):
    study.run()
    study.amend(("score.py", "src/score.py"), files={"src/score.py": "score.py"})
    study.run(warm=HIGH)
    assert study.verdicts() == ("failed", "passed", "deviated")


def test_a_change_awaits_reproduction_and_is_free_once_every_cell_gives_its_rows_again(study):
    study.run(warm=HIGH)
    study.amend(files=NEW_CODE)
    assert study.deviations() == [("method", "awaiting")]
    study.attempt("base", BASE)
    assert study.deviations() == [("method", "awaiting")]
    assert study.verdicts() == ("passed", "pending", "revised")
    study.attempt("warm", HIGH)
    assert study.deviations() == [("method", False)]
    assert study.verdicts() == ("passed", "passed", "confirmatory")
    assert study.audit().waivers(GATE) == ["reproduced"]


def test_rows_that_are_reproduced_were_only_glimpsed(study):
    study.attempt("base", BASE)
    study.attempt("warm", status="crashed")
    study.amend(files=NEW_CODE)
    study.run(warm=HIGH)
    assert study.deviations() == [("repair", False)]
    assert study.verdicts() == ("passed", "passed", "revised")
    assert study.audit().waivers(GATE) == ["reproduced"]


def test_one_row_that_differs_ends_the_wait_with_a_flag(study):
    study.run()
    study.amend(files=NEW_CODE)
    study.attempt("base", [*BASE[:-1], -9])
    assert study.deviations() == [("method", True)]


def test_a_phase_that_is_kept_whole_has_not_changed(study):
    study.run(warm=HIGH)
    study.amend(files=NEW_CODE, keep=["scores"])
    assert study.deviations() == [("method", False)]
    assert study.verdicts() == ("passed", "passed", "confirmatory")
    assert study.audit().waivers(GATE) == ["kept"]


def test_keeping_one_arm_and_changing_the_other_is_flagged(study):
    study.attempt("base", BASE)
    study.amend(files=NEW_CODE, keep=["scores"])
    study.attempt("warm", HIGH)
    study.estimate()
    assert study.deviations() == [("method", True)]
    assert study.verdicts()[2] == "deviated"


@pytest.mark.parametrize(("fingerprint", "standing"), [("the same", "revised"), ("another", "deviated")])
def test_a_proof_turns_that_flag_into_revised_only_if_it_holds(fingerprint, standing):
    study = Simulator()
    study.register(FINGERPRINT)
    study.attempt({}, phase="fingerprint", output="the same")
    study.attempt("base", BASE)
    study.amend(files=NEW_CODE, keep=["scores"], proof="fingerprint")
    study.attempt({}, phase="fingerprint", output=fingerprint)
    study.attempt("warm", HIGH)
    study.estimate()
    assert study.verdicts() == ("passed", "passed", standing)


def test_an_anchor_exposes_nothing():
    study = Simulator()
    study.register(*ANCHOR)
    study.attempt({}, scores(1), phase="anchors")
    study.estimate()
    study.amend(("fraction: 0.15", "fraction: 0.01"))
    study.run()
    assert study.deviations() == [("amendment", False)]
    assert study.verdicts() == ("passed", "passed", "confirmatory")
    assert study.audit().waivers(GATE) == ["nothing_exposed"]


def test_a_stand_in_exposes_nothing():
    study = Simulator()
    smoke = "    smoke: {inputs: [toy.txt], cells: [{arm: base}, {arm: warm}]}\n    inputs: [real.txt]\n"
    study.register(("    table: scores.csv", f"{smoke}    table: scores.csv"))
    study.run(scores(0, 1), scores(0.05, 1), smoke=True)
    study.amend(("0.15", "0.01"))
    study.run()
    assert study.verdicts() == ("passed", "passed", "confirmatory")
    assert study.audit().waivers(GATE) == ["nothing_exposed"]


def test_an_incidental_setting_is_no_change(study):
    study.run()
    study.amend(("    table: scores.csv", "    resources: {gpus: 2}\n    table: scores.csv"))
    assert study.deviations() == [("amendment", False)]
    assert study.verdicts() == ("failed", "failed", "confirmatory")


def test_a_silent_attempt_leaves_the_work_free_to_change_but_no_decision(study):
    study.attempt("warm", status="interrupted", silent=True)
    study.amend(files=NEW_CODE)
    assert study.audit().standing(GATE) == "confirmatory"
    assert study.audit().waivers(GATE) == ["nothing_exposed"]
    study.amend(("0.15", "0.01"))
    assert study.deviations() == [("amendment", False), ("recalibration", True)]


def test_known_scores_under_a_rule_that_came_before_them_are_existing_data_for_that_verdict_alone(study):
    known = study.run(warm=HIGH)
    study.register(("agreement >= 0.5", "agreement >= 0.6"), ("probe.py", "interview.py"))
    study.run(warm=HIGH, overlaps=known)
    study.attempt({}, scores(0.9), phase="probe")
    study.estimate()
    assert study.verdicts(GATE) == ("passed", "passed", "existing_data")
    assert study.audit().waivers(GATE) == ["earlier_rule"]
    assert study.verdicts(H1) == ("supported", "supported", "confirmatory")


def test_known_scores_under_a_later_rule_are_flagged_unless_declared(study):
    first, known = study.lineage, study.run(warm=LOW)
    study.register(("0.15", "0.01"), reuses=first)
    study.run(overlaps=known)
    assert study.verdicts() == ("passed", "passed", "existing_data")
    study.register(("0.01", "0.02"))
    study.run(overlaps=known)
    assert ("prior_results", True) in study.deviations()


@pytest.mark.parametrize("sequel", ["an amendment", "a crash"])
def test_nothing_that_follows_sheds_the_flag_for_keeping_one_arm(study, sequel):
    study.attempt("warm", LOW)
    study.amend(files=NEW_CODE, keep=["scores"])
    study.attempt("base", BASE)
    study.estimate()
    if sequel == "a crash":
        study.attempt("warm", LOW[:1], "crashed")
    else:
        study.amend(files={"score.py": "yet other code"})
    assert study.deviations()[0] == ("method", True)
    assert study.verdicts() == ("failed", "pending", "deviated")
