"""In a plan with no gate and no hypothesis, the estimates are the claims."""

import pytest
from lab import PLAN

pytestmark = pytest.mark.slow

ONLY_ESTIMATES = PLAN[: PLAN.index("gates:")].replace("    requires: [warm_enough]\n", "")
LIFT = "lift: {from: scores, mean: score, compare: {arm: [warm, base]}"


@pytest.fixture
def registered(lab):
    lab.write("plan.yaml", ONLY_ESTIMATES)
    lab.add()
    return lab


def test_an_estimate_that_is_redefined_after_its_results_is_flagged_and_keeps_its_value(registered):
    registered.run()
    [before] = registered.audit()["estimates"]["lift"]
    registered.plan(LIFT, LIFT.replace("warm, base", "base, warm"))
    registered.amend()
    registered.run()

    audit = registered.audit()
    assert (audit["standing"], registered.deviations()) == ("deviated", [("recalibration", True)])
    assert audit["registered_estimates"]["lift"] == [before]
    assert audit["estimates"]["lift"][0]["value"] == pytest.approx(-before["value"])


def test_an_estimate_may_be_redefined_before_its_phase_has_run(registered):
    registered.run("--phase", "probe")
    registered.plan(LIFT, LIFT.replace("warm, base", "base, warm"))
    registered.amend()
    registered.run()
    assert (registered.audit()["standing"], registered.deviations()) == ("confirmatory", [])


def test_an_estimate_that_was_added_after_results_may_be_changed_freely(registered):
    registered.run()
    registered.plan("estimates:\n", "estimates:\n  side: {from: scores, mean: score}\n")
    registered.amend()
    registered.plan("side: {from: scores, mean:", "side: {from: scores, sd:")
    registered.amend()
    registered.run()
    assert registered.audit()["standing"] == "confirmatory"
    assert registered.deviations() == [("extension", False)] * 2


def test_a_shortfall_in_an_estimates_rows_is_flagged(registered):
    registered.run(ROWS=5, expect=None)
    assert (registered.audit()["standing"], registered.deviations()) == ("deviated", [("shortfall", True)])


def test_a_group_that_is_filtered_out_after_its_results_is_flagged(lab):
    by_arm = "lift: {from: scores, mean: score, by: [arm]"
    lab.write("plan.yaml", ONLY_ESTIMATES.replace(LIFT, by_arm))
    lab.add()
    lab.run()
    lab.plan(by_arm, f"{by_arm}, where: {{arm: warm}}")
    lab.amend()
    assert lab.deviations() == [("recalibration", True)]


@pytest.mark.parametrize(("seed", "standing"), [(1, "existing_data"), (2, "confirmatory")])
def test_estimates_of_scores_that_another_plan_held_are_not_confirmatory(lab, seed, standing):
    for entry, plan in enumerate([ONLY_ESTIMATES, ONLY_ESTIMATES.replace("seed: 1", f"seed: {seed}")], 1):
        lab.write(f"plan{entry}.yaml", plan.replace("title: ", f"title: Part {entry} of "))
        lab("add", "entry", f"plan{entry}.yaml")
        lab.run(entry=entry)
    assert lab.audit(1)["standing"] == "confirmatory"
    assert (lab.audit(2)["standing"], lab.deviations(2)) == (standing, [])


def test_scores_that_another_plan_got_after_this_one_was_registered_are_not_known(registered):
    registered.write("other.yaml", ONLY_ESTIMATES.replace("title: ", "title: More on "))
    registered("add", "entry", "other.yaml")
    registered.run(entry=2)
    registered.plan("title: Warmth", "title: Warm replies")
    registered.amend()
    registered.run()
    assert registered.audit()["standing"] == "confirmatory"
