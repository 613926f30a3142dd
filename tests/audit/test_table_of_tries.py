"""What a new plan costs after a try that did not pass, on simulated ledgers."""

import pytest
from simulator import GATE, HIGH, Simulator, scores

from prereg.audit.tries import Try

FRESH = (scores(0, 1), scores(0.3, 1))
NEW_SEED = ("seed: 1", "seed: 2")


@pytest.fixture
def study():
    """The first plan has run, and its gate has failed."""
    study = Simulator()
    study.register()
    study.run()
    return study


def tries(study, lineage=None):
    """Return which try a plan's gate is, of how many, and how the others ended."""
    audit = study.audit(lineage)
    own = Try(audit, audit.decisions()[0])
    others = [other.verdicts.verdicts(other.decision)[0].verdict for other in audit.tries.others(own)]
    return *audit.tries.number(own), others


@pytest.mark.parametrize(
    "disguise",
    [
        [],
        [("0.15", "0.01")],
        [("Warmth", "Kindness"), ("warm_enough", "kind_enough"), ("lift", "gain")],
        [("score.py {arm}", "score.py {arm} --batch 2")],
    ],
)
def test_the_same_measuring_code_undeclared_is_a_flagged_retry(study, disguise):
    study.register(NEW_SEED, *disguise)
    assert study.deviations() == [("retry", True)]
    study.run(*FRESH)
    assert study.verdicts(study.audit().decisions()[0]) == ("passed", "passed", "deviated")
    assert tries(study) == (2, 2, ["failed"])


def test_a_copy_of_the_script_is_the_same_code(study):
    study.register(NEW_SEED, ("score.py", "copy.py"), files={"copy.py": "score.py"})
    assert study.deviations() == [("retry", True)]


@pytest.mark.parametrize("declaration", ["follows", "stop"])
def test_the_same_code_on_fresh_data_is_revised_if_declared(study, declaration):
    if declaration == "stop":
        study.stop()
    study.register(NEW_SEED, follows=study.lineage if declaration == "follows" else None)
    study.run(*FRESH)
    assert study.deviations() == [("retry", False)]
    assert study.verdicts() == ("passed", "passed", "revised")
    assert tries(study) == (2, 2, ["failed"])


def test_following_does_not_excuse_known_scores(study):
    known = [attempt.record.hash for attempt in study.audit().lineage.all_attempts()]
    study.register(("0.15", "0.01"), follows=study.lineage)
    study.run(overlaps=known)
    assert study.verdicts() == ("passed", "passed", "deviated")


def test_following_another_try_does_not_excuse_the_last_one(study):
    first = study.lineage
    study.register(NEW_SEED, follows=first)
    study.run(scores(0, 2), scores(0.05, 2))
    study.register(("seed: 2", "seed: 3"), follows=first)
    study.run(*FRESH)
    assert study.verdicts()[2] == "deviated"
    assert tries(study) == (3, 3, ["failed", "failed"])


def test_other_measuring_code_on_fresh_data_is_confirmatory_beside_the_failure(study):
    first = study.lineage
    study.register(NEW_SEED, ("score.py", "judge.py"))
    study.run(*FRESH)
    assert study.verdicts() == ("passed", "passed", "confirmatory")
    assert tries(study) == (2, 2, ["failed"])
    assert tries(study, first) == (1, 2, ["passed"])
    assert study.verdicts(GATE, first) == ("failed", "failed", "confirmatory")


@pytest.mark.parametrize(("edits", "standing"), [([], "revised"), ([("0.15", "0.01")], "deviated")])
def test_after_a_try_that_gave_no_scores_only_the_same_rule_is_unflagged(edits, standing):
    study = Simulator()
    study.register()
    study.attempt("warm", status="crashed")
    study.register(*edits)
    study.run(warm=HIGH)
    assert study.verdicts() == ("passed", "passed", standing)


def test_a_plan_that_was_never_attempted_is_no_try():
    study = Simulator()
    study.register()
    study.register(("0.15", "0.01"))
    study.run()
    assert study.verdicts() == ("passed", "passed", "confirmatory")
    assert tries(study) == (1, 1, [])


def test_amending_a_retry_leaves_its_flag_with_the_entry_that_earned_it(study):
    study.register(NEW_SEED)
    [before] = study.audit().deviations
    study.amend(("0.15", "0.01"))
    [after] = study.audit().deviations
    assert (after.kind, after.flagged, after.record.hash) == ("retry", True, before.record.hash)
