"""In a plan with no gate and no hypothesis, the estimates are the claims."""

import pytest
from lab import PLAN

from prereg.words import figure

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


def run_plan(lab, entry, plan):
    lab.write(f"plan{entry}.yaml", plan.replace("seed: 1", f"seed: {entry}"))
    lab.add(f"plan{entry}.yaml")
    lab.run(entry=entry)


def test_an_estimate_that_is_tried_with_seed_after_seed_is_shown_with_the_others_in_every_export(lab):
    for entry in (1, 2, 3):
        run_plan(lab, entry, ONLY_ESTIMATES.replace("lift:", f"lift{entry}:"))
    first, second = (lab.audit(entry)["estimates"][f"lift{entry}"] for entry in (1, 2))
    tried = lab.audit(3)["estimate_tries"]["lift3"]
    assert (tried["try"], tried["tries"]) == (3, 3)
    assert [other["values"] for other in tried["other_tries"]] == [first, second]
    assert (lab.audit(3)["standing"], lab.deviations(3)) == ("confirmatory", [])
    assert lab.audit(1)["estimate_tries"]["lift1"]["try"] == 1

    told = f"Other tries: entry 1 estimated lift1 at {figure(first[0]['value'])}; entry 2"
    views = [lab("audit", "--entry", 3).out, lab.read("PREREG.md")]
    views += [lab("report", "--entry", 3, "--format", form).out for form in ("markdown", "latex")]
    assert all(told in " ".join(view.split()) for view in views)
    assert "PREREG.md" not in lab("verify").text


def test_dropping_the_gate_that_failed_and_only_estimating_does_not_hide_it(failed):
    run_plan(failed, 2, ONLY_ESTIMATES)
    told = "This is try 2 of 2 at the estimate lift. Other tries: entry 1 failed."
    assert told in failed("report", "--entry", 2, "--format", "markdown").out
    assert failed.audit(1)["gates"]["warm_enough"]["tries"] == 1


def test_a_pilot_that_only_estimates_is_no_try_of_the_gate_after_it(lab):
    lab.edit("effects.py", "LIFT = 0.05", "LIFT = 0.3")
    run_plan(lab, 1, ONLY_ESTIMATES)
    run_plan(lab, 2, PLAN)
    assert lab.verdicts("warm_enough", entry=2) == ("passed", "passed", "confirmatory")
    assert lab.audit(2)["gates"]["warm_enough"]["tries"] == 1


def test_an_estimate_of_other_rows_is_no_try(lab):
    for entry, arm in enumerate(["base", "warm"], 1):
        level = f"lift: {{from: scores, mean: score, where: {{arm: {arm}}}"
        run_plan(lab, entry, ONLY_ESTIMATES.replace(LIFT, level))
    assert "lift" not in lab.audit(2)["estimate_tries"]


TRIVIAL_GATE = "  level: {from: probe, mean: agreed}\ngates:\n  sane: {pass: level > 0}\n"


def opening_of(lab, entry=1):
    return lab("report", "--entry", entry, "--format", "markdown").out


def test_the_opening_gives_an_estimate_as_registered_before_the_one_that_replaced_it(registered):
    registered.run()
    [before] = registered.audit()["estimates"]["lift"]
    registered.run("--rerun", "scores", "--reason", "again", LUCK=0.3)
    [after] = registered.audit()["estimates"]["lift"]
    text = opening_of(registered)
    assert f"As registered, lift is {figure(before['value'])}" in text
    assert f"With the changes since, lift is {figure(after['value'])}." in text
    assert "| lift deviated |" in text


def test_adding_a_gate_after_results_does_not_free_the_estimates(registered):
    registered.run()
    [before] = registered.audit()["estimates"]["lift"]
    registered.write("plan.yaml", ONLY_ESTIMATES + TRIVIAL_GATE)
    registered.amend()
    registered.run()
    assert registered.deviations() == [("extension", False)]
    registered.plan(LIFT, LIFT.replace("warm, base", "base, warm"))
    registered.amend()
    registered.run()
    audit = registered.audit()
    assert (audit["standing"], audit["registered_estimates"]["lift"]) == ("deviated", [before])


def test_adding_a_gate_before_any_run_leaves_the_other_estimates_on_the_side(registered):
    registered.write("plan.yaml", ONLY_ESTIMATES + TRIVIAL_GATE)
    registered.amend()
    registered.run()
    assert "The estimate lift" not in opening_of(registered)
    registered.plan(LIFT, LIFT.replace("warm, base", "base, warm"))
    registered.amend()
    registered.run()
    assert (registered.audit()["standing"], registered.deviations()) == (
        "confirmatory",
        [("extension", False)],
    )
    assert "Added or changed after work had begun: lift." in opening_of(registered)


def test_a_trivial_gate_does_not_hide_that_the_estimate_beside_it_failed_before(failed):
    run_plan(failed, 2, ONLY_ESTIMATES + TRIVIAL_GATE)
    assert "at the estimate lift. Other tries: entry 1 failed." in opening_of(failed, 2)
    assert (failed.audit(2)["standing"], failed.deviations(2)) == ("confirmatory", [])


def test_an_estimate_that_the_registered_plan_cannot_give_is_not_called_registered(registered):
    registered.run(EXIT=1, expect=None)
    registered.plan("[base, warm]", "[cold, warm]")
    registered.plan("[warm, base]}, cluster", "[warm, cold]}, cluster")
    registered.amend()
    registered.run()
    [now] = registered.audit()["estimates"]["lift"]
    text = opening_of(registered)
    assert f"With the changes since, lift is {figure(now['value'])}" in text
    assert f"As registered, lift is {figure(now['value'])}" not in text
