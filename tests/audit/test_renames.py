"""A new name is wording: it costs nothing, and it hides nothing."""

import pytest
from simulator import BASE, GATE, H1, HIGH, LOW, Simulator, scores

from prereg.registry.format.graph import Node
from prereg.report.summary.changes import change_in_words

RENAMES = {
    "threshold": [("min_lift", "bar")],
    "estimate": [("  lift:", "  gain:"), ("pass: lift", "pass: gain")],
    "phase": [("  scores:", "  ratings:"), ("from: scores", "from: ratings")],
    "gate": [("warm_enough", "is_warm")],
    "hypothesis": [("H1", "agrees")],
}
RENAMES["everything"] = [edit for edits in RENAMES.values() for edit in edits]


def names_in(study):
    """Return what the latest plan calls the gate, the hypothesis, and the phase that gives the scores."""
    plan = study.audit().plan
    [gate], [hypothesis] = plan.gates, plan.hypotheses
    return Node(GATE.section, gate), Node(H1.section, hypothesis), next(iter(plan.phases))


@pytest.mark.parametrize("part", RENAMES)
def test_a_renamed_part_keeps_its_verdicts(part):
    study = Simulator()
    study.register()
    study.run(warm=HIGH)
    study.attempt({}, scores(0.9), phase="probe")
    study.estimate()
    study.amend(*RENAMES[part])
    gate, hypothesis, phase = names_in(study)
    study.run(warm=HIGH, phase=phase)
    assert study.deviations() == [("wording", False)]
    assert study.audit().decisions() == [gate, hypothesis]
    assert study.verdicts(gate) == ("passed", "passed", "confirmatory")
    assert study.verdicts(hypothesis) == ("supported", "supported", "confirmatory")


@pytest.mark.parametrize("part", RENAMES)
def test_a_rename_does_not_hide_other_scores(part):
    study = Simulator()
    study.register()
    study.run()
    study.amend(*RENAMES[part])
    gate, _, phase = names_in(study)
    study.run(warm=HIGH, phase=phase)
    assert study.verdicts(gate) == ("failed", "passed", "deviated")


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("part", RENAMES)
def test_a_rename_does_not_hide_a_loosened_threshold(part, at_once):
    study = Simulator()
    study.register()
    study.run()
    if at_once:
        study.amend(*RENAMES[part], ("0.15", "0.01"))
    else:
        study.amend(*RENAMES[part])
        study.amend(("0.15", "0.01"))
    gate, _, phase = names_in(study)
    study.run(phase=phase)
    assert study.verdicts(gate) == ("failed", "passed", "deviated")


@pytest.mark.parametrize("name", ["H1", "agrees"])
def test_an_outcome_may_be_respelled_with_or_without_its_hypothesis(name):
    study = Simulator()
    study.register()
    study.run(warm=HIGH)
    study.attempt({}, scores(0.9), phase="probe")
    study.estimate()
    study.amend(("H1", name), ("supported:", "holds:"))
    assert study.deviations() == [("wording", False)]
    assert study.verdicts(names_in(study)[1]) == ("supported", "holds", "confirmatory")


def test_a_renamed_hypothesis_does_not_hide_swapped_outcomes():
    study = Simulator()
    study.register()
    study.run(warm=HIGH)
    study.attempt({}, scores(0.1), phase="probe")
    study.estimate()
    study.amend(
        ("H1", "agrees"), ("supported: agreement", "refuted: agreement"), ("refuted: o", "supported: o")
    )
    assert study.verdicts(names_in(study)[1]) == ("refuted", "supported", "deviated")


@pytest.mark.parametrize(
    ("rows", "verdicts"),
    [(LOW, ("failed", "failed", "confirmatory")), (HIGH, ("failed", "passed", "deviated"))],
)
def test_an_estimate_that_is_renamed_with_its_arm_is_judged_by_its_numbers(rows, verdicts):
    study = Simulator()
    study.register()
    study.run()
    study.amend(*RENAMES["estimate"], ("[base, warm]", "[base, kind]"), ("[warm, base]", "[kind, base]"))
    study.attempt("kind", rows)
    study.estimate()
    assert study.verdicts() == verdicts


@pytest.mark.parametrize(
    ("rule", "standing"),
    [
        ("min_lift <= lift and lift < 1", "confirmatory"),
        ("1.0 > lift and lift >= 0.15", "confirmatory"),
        ("min_lift < lift and lift < 1", "deviated"),
        ("min_lift >= lift and lift < 1", "deviated"),
        ("lift >= min_lift and 1.5 > lift", "deviated"),
    ],
)
def test_a_comparison_may_be_written_from_its_other_side(rule, standing):
    study = Simulator()
    study.register(("lift >= min_lift", "lift >= min_lift and lift < 1"))
    study.run()
    study.amend(("lift >= min_lift and lift < 1", rule))
    assert study.verdicts()[2] == standing


def test_a_script_that_replaces_another_is_not_said_to_be_edited():
    study = Simulator()
    study.register()
    study.run()
    study.amend(("score.py", "rate.py"), files={"rate.py": "new"})
    study.run()
    [deviation] = study.audit().deviations
    told = [change_in_words(change) for change in deviation.changes if change.field == "pins"]
    assert told == ["stopped using score.py", "began to use rate.py"]


@pytest.mark.parametrize("part", RENAMES)
def test_estimates_that_are_on_record_only_under_the_new_names_give_the_registered_verdict(part):
    """The ledgers of format 1 are so."""
    study = Simulator()
    study.register()
    study.amend(*RENAMES[part])
    gate, _, phase = names_in(study)
    study.attempt("base", BASE, phase=phase)
    study.attempt("warm", LOW, phase=phase)
    study.estimate(only_current=True)
    assert study.verdicts(gate) == ("failed", "failed", "confirmatory")


KIND = (("[base, warm]", "[base, kind]"), ("[warm, base]", "[kind, base]"))


@pytest.mark.parametrize(("rows", "standing"), [(LOW, "confirmatory"), (HIGH, "deviated")])
def test_a_renamed_arm_awaits_its_numbers(rows, standing):
    study = Simulator()
    study.register()
    study.run()
    study.amend(*KIND)
    assert study.verdicts() == ("failed", "pending", "revised")
    assert {flag for _, flag in study.deviations()} == {"awaiting"}
    study.attempt("kind", rows)
    study.estimate()
    assert study.verdicts()[::2] == ("failed", standing)


@pytest.mark.parametrize(
    "edits",
    [
        (("[base, warm]", "[base, warm, kind]"), KIND[1]),
        (*KIND, ("0.15", "0.01")),
        (KIND[0], ("[warm, base]", "[base, kind]")),
    ],
)
def test_what_is_more_than_a_new_name_for_an_arm_is_flagged_at_once(edits):
    study = Simulator()
    study.register()
    study.run()
    study.amend(*edits)
    assert study.verdicts()[2] == "deviated"


def test_a_renamed_arm_that_is_dropped_before_it_runs_is_flagged():
    study = Simulator()
    study.register()
    study.run()
    study.amend(*KIND)
    study.amend(("[base, kind]", "[base, hot]"), ("[kind, base]", "[hot, base]"))
    study.attempt("hot", HIGH)
    study.estimate()
    assert study.verdicts() == ("failed", "passed", "deviated")
