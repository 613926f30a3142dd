"""Ways of asking a failed question again, and honest work that only looks like one."""

import pytest
from simulator import H1, HIGH, LOW, PLAN, Simulator, scores

from prereg.registry.format.graph import GATES, Node

SEED_2 = ("seed: 1", "seed: 2")
RETITLED = ("title: Warmth", "title: Other")
FRESH = {"base": scores(0, draw=1), "warm": scores(0.3, draw=1)}
TRAINED = PLAN.replace("phases:\n", "phases:\n  train: {run: python dpo.py}\n").replace(
    "    matrix:", "    requires: [train]\n    matrix:"
)


@pytest.fixture
def study():
    """Entry 1 has failed its gate."""
    study = Simulator()
    study.register()
    study.run()
    return study


def test_a_crash_in_between_does_not_launder_a_looser_rule(study):
    study.register(SEED_2, ("0.15", "0.01"))
    study.attempt("base", status="crashed")
    study.register(("seed: 2", "seed: 3"))
    assert study.deviations() == [("retry", True)]


def test_following_the_last_try_covers_those_before_it(study):
    second = study.register(SEED_2, follows=study.lineage)
    study.run(**FRESH)
    study.register(("seed: 2", "seed: 3"), follows=second)
    assert study.deviations() == [("retry", False)]


def test_a_spare_plan_that_is_amended_after_the_failure_is_a_retry():
    study = Simulator()
    first = study.register()
    spare = study.register()
    study.lineage = first
    study.run()
    study.lineage = spare
    study.amend(SEED_2)
    assert ("retry", True) in study.deviations()


def test_another_argument_under_the_same_title_is_revised(study):
    study.register(("{arm}", "{arm} --name first"), follows=study.lineage)
    study.run(base=scores(0, draw=2), warm=scores(0.05, draw=2))
    study.stop()
    study.register(("first", "second"), SEED_2)
    study.run(**FRESH)
    assert study.verdicts() == ("passed", "passed", "revised")


def test_an_arm_under_another_name_is_revised(study):
    study.register(RETITLED, ("[base, warm]", "[base, hot]"), ("[warm, base]", "[hot, base]"))
    assert study.deviations() == [("retry", False)]


@pytest.mark.parametrize(("gate", "found"), [("steers", []), ("warm_enough", [("retry", True)])])
def test_another_treatment_in_other_words_may_share_its_evaluation(gate, found):
    study = Simulator(TRAINED)
    study.register()
    study.attempt({}, phase="train")
    study.run()
    study.text = study.text.replace("warm_enough", gate).replace("Warmth raises", "Steering raises")
    study.register(RETITLED, ("dpo.py", "steer.py"), ("probe.py", "ask.py"))
    assert study.deviations() == found


def test_listing_the_null_first_does_not_make_it_a_pass():
    study = Simulator(
        PLAN.replace("supported: agreement >= 0.5, refuted:", "refuted: lift < 0.1, supported:")
    )
    study.text = study.text.replace("0.15", "0.01")
    study.register()
    study.run(warm=LOW)
    study.register(SEED_2)
    study.run(**FRESH)
    assert study.verdicts(H1) == ("supported", "supported", "revised")


def test_asking_again_within_the_lineage_is_exploratory(study):
    again = "  again: {run: 'python score.py {arm} 2', matrix: {arm: [base, warm]}, "
    again += "table: t.csv, columns: {score: number}}"
    study.amend(
        (
            "estimates:",
            f"{again}\nestimates:\n  gain: {{from: again, mean: score, compare: {{arm: [warm, base]}}}}",
        ),
        ("gates:", "gates:\n  second: {pass: gain > 0.01}"),
        ("outcomes:", "requires: [warm_enough], outcomes:"),
    )
    study.run(phase="again", **FRESH)
    assert study.verdicts(Node(GATES, "second")) == ("passed", "passed", "exploratory")


@pytest.mark.parametrize(
    "edits",
    [
        [("lift >= min_lift and lift > 0", "lift > 0 and lift >= min_lift")],
        [
            ("lift >= min_lift", "lift >= 0.15"),
            ("thresholds:\n  min_lift: {value: 0.15, basis: a pilot}\n", ""),
        ],
        [("lift > 0", "lift > zero"), ("thresholds:", "thresholds:\n  zero: {value: 0}")],
    ],
)
def test_respelling_a_rule_is_free(edits):
    study = Simulator(PLAN.replace("lift >= min_lift", "lift >= min_lift and lift > 0"))
    study.register()
    study.run(warm=HIGH)
    study.amend(*edits)
    assert study.verdicts() == ("passed", "passed", "confirmatory")


def test_a_threshold_cannot_move_under_cover_of_spelling_it_out(study):
    study.amend(("value: 0.15", "value: 0.01"), ("lift >= min_lift", "lift >= 0.15"))
    assert study.verdicts() == ("failed", "failed", "deviated")


@pytest.mark.parametrize(
    ("outcomes", "verdicts"),
    [
        ("supported: agreement >= 0.5, unsupported:", ("refuted", "unsupported", "confirmatory")),
        ("refuted: agreement >= 0.5, supported:", ("refuted", "supported", "deviated")),
    ],
)
def test_an_outcome_may_be_respelled_but_not_swapped(outcomes, verdicts):
    study = Simulator()
    study.register()
    study.run(warm=HIGH)
    study.attempt({}, LOW, phase="probe")
    study.estimate()
    study.amend(("supported: agreement >= 0.5, refuted:", outcomes))
    assert study.verdicts(H1) == verdicts


def test_a_phase_that_is_renamed_in_a_repair_is_only_revised():
    study = Simulator()
    study.register()
    study.attempt("base", status="crashed")
    study.amend(("  scores:", "  warmth:"), ("from: scores", "from: warmth"), ("{arm}", "{arm} --batch 8"))
    study.run(phase="warmth", warm=HIGH)
    assert study.verdicts() == ("passed", "passed", "revised")


CONTRAST = "  lift: {from: scores, mean: score, compare: {arm: [warm, base]}}"


def test_a_contrast_that_is_respelled_as_two_means_is_the_same_question(study):
    two_means = (
        "  warm: {from: scores, mean: score, where: {arm: warm}}\n"
        "  base: {from: scores, mean: score, where: {arm: base}}"
    )
    study.register(
        SEED_2, RETITLED, (CONTRAST, two_means), ("lift >=", "warm - base >="), ("warm_enough", "ok")
    )
    assert ("retry", True) in study.deviations()


def test_a_contrast_that_is_moved_into_a_query_is_the_same_question(study):
    query = (
        "  gaps:\n"
        "    sql: select avg(score) filter (arm = 'warm') - avg(score) filter (arm = 'base') as gap\n"
        "      from scores\n"
        "    requires: [scores]\n"
        "    columns: {gap: number}\n"
        "estimates:"
    )
    of_gaps = "  lift: {from: gaps, mean: gap}"
    study.register(SEED_2, RETITLED, (CONTRAST, of_gaps), ("estimates:", query), ("warm_enough", "ok"))
    assert ("retry", True) in study.deviations()
