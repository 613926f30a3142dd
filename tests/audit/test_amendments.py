"""An amendment is classed by what it changes and by what was known, and the registered verdict stands."""

import os

import pytest

FLAGGED, DEVIATED = [("recalibration", True)], ("failed", "passed", "deviated")
H2 = "      refuted: otherwise\n  H2:\n    requires: []\n    outcomes: {yes: RULE, no: otherwise}\n"


def add_hypothesis(lab, rule):
    lab.plan("      refuted: otherwise\n", H2.replace("RULE", rule))


def test_a_recalibration_keeps_the_old_rule_and_verdict_and_reuses_every_cell(failed):
    failed.plan("0.15", "0.01")
    preview = failed("add", "entry", "--amends", 1, "--reason", "r", "--dry-run").out
    assert "recalibration, flagged" in preview and "0.15 → 0.01 (loosened)" in preview
    assert "scores  reuse" in preview and "probe   run" in preview
    assert failed.deviations() == []
    failed.amend(reason="off scale")
    failed.run()
    assert failed.calls == ["scores base", "scores warm", "probe"]
    assert (failed.verdicts("warm_enough"), failed.verdicts("H1")) == (
        DEVIATED,
        ("untested", "supported", "deviated"),
    )
    [deviation] = failed.audit()["deviations"]
    assert (deviation["entry"], deviation["reason"], deviation["planned"]) == (
        "2",
        "off scale",
        "thresholds.min_lift.value: 0.15",
    )
    assert ">= 0.15" in failed("audit", "--strict", expect=5).out


def test_undoing_a_change_erases_no_flag(failed):
    for old, new in (("0.15", "0.01"), ("0.01", "0.15")):
        failed.plan(old, new)
        failed.amend()
    assert failed.deviations() == FLAGGED * 2
    assert failed.verdicts("warm_enough") == ("failed", "failed", "deviated")


def test_registering_the_plan_again_does_not_relabel_the_failure(failed):
    failed.plan("0.15", "0.01")
    assert "--amends 1" in failed.add().out
    failed.run(entry=2)
    assert failed.verdicts("warm_enough") == ("failed", "failed", "confirmatory")
    assert failed.deviations(2) == [("retry", True), ("prior_results", True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pass: lift >= min_lift", "pass: lift.high >= 0"),
        ("pass: lift >= min_lift", "pass: lift >= min_lift\n    if_failed: exploratory"),
        (
            "compare: {arm: [warm, base]}, cluster",
            "where: {prompt: p1}, compare: {arm: [warm, base]}, cluster",
        ),
        ("rows_per_cell: 20", "rows: 40"),
        ("    requires: [warm_enough]\n", ""),
    ],
)
def test_changes_behind_a_decided_gate_are_recalibrations(failed, old, new):
    failed.plan(old, new)
    failed.amend()
    failed.run(expect=None)
    assert failed.deviations() == FLAGGED
    assert failed.verdicts("H1")[::2] == ("untested", "deviated")


def test_a_deleted_gate_stays_in_the_audit(failed):
    failed.plan("    requires: [warm_enough]\n", "")
    failed.plan("gates:\n  warm_enough:\n    pass: lift >= min_lift\n", "")
    failed.amend()
    failed.run()
    assert failed.verdicts("warm_enough") == ("failed", "removed", "deviated")
    assert failed.verdicts("H1") == ("untested", "supported", "deviated")


@pytest.mark.slow
def test_a_hypothesis_that_is_deleted_and_brought_back_keeps_its_registered_outcome(passed):
    plan = passed.read("plan.yaml")
    passed.write("plan.yaml", plan[: plan.index("hypotheses:")])
    passed.amend()
    assert passed.verdicts("H1") == ("supported", "removed", "deviated")
    passed.write("plan.yaml", plan.replace("agreement >= 0.1", "agreement >= 0.9"))
    passed.amend()
    assert passed.verdicts("H1") == ("supported", "refuted", "deviated")


def test_editing_a_helper_is_a_change_of_method_and_the_first_output_stands(failed):
    failed.edit("effects.py", "0.05", "0.30")
    failed.amend()
    failed.run()
    assert (failed.deviations(), failed.verdicts("warm_enough")) == ([("method", True)], DEVIATED)
    assert failed.audit()["gates"]["warm_enough"]["attempts"] == 2
    assert "-LIFT = 0.05\n      +LIFT = 0.30" in failed("diff", 1, 2).out
    assert "+LIFT = 0.30" in failed.clone()("diff", 1).out


@pytest.mark.slow
def test_a_new_seed_is_a_change_of_method(failed):
    failed.plan("seed: 1", "seed: 2")
    failed.amend()
    assert failed.deviations() == [("method", "awaiting")]
    failed.run(expect=3)
    assert failed.deviations() == [("method", True)]


@pytest.mark.slow
def test_waiting_behind_a_gate_is_not_reading_it(lab):
    lab.edit("effects.py", "0.05", "0.3")
    lab.add()
    lab.run("--phase", "scores")
    lab.write("probe.py", lab.read("probe.py") + "FIXED = True\n")
    lab.plan("agreement >= 0.1", "agreement >= 0.5")
    lab.plan("title: Warmth", "title: Warmth and agreement")
    lab.amend()
    lab.run()
    assert (lab.deviations(), lab.verdicts("H1")) == (
        [("wording", False)],
        ("refuted", "refuted", "confirmatory"),
    )


def test_a_flag_goes_downstream_and_no_further(passed):
    passed.plan("agreement >= 0.1", "agreement >= 0.5")
    passed.amend()
    assert passed.verdicts("H1") == ("supported", "refuted", "deviated")
    assert passed.verdicts("warm_enough") == ("passed", "passed", "confirmatory")


@pytest.mark.slow
def test_an_unflagged_change_after_a_flagged_one_is_still_registered(lab):
    lab.edit("effects.py", "0.05", "0.3")
    lab.add()
    lab.run("--phase", "scores")
    for old, new in (("0.15", "0.2"), ("agreement >= 0.1", "agreement >= 0.5")):
        lab.plan(old, new)
        lab.amend()
    lab.run()
    assert (lab.deviations(), lab.verdicts("H1")) == (FLAGGED, ("refuted", "refuted", "deviated"))


def test_a_filter_added_to_a_query_that_has_not_run_is_flagged(lab):
    lab.plan("  probe:", "  kept: {requires: [scores], sql: select * from scores}\n  probe:")
    lab.plan("from: scores,", "from: kept,")
    lab.add()
    lab.run("--phase", "scores")
    lab.plan("select * from scores", "select * from scores where prompt < 'p5'")
    lab.amend()
    assert (lab.deviations(), lab.verdicts("warm_enough")[2]) == ([("method", True)], "deviated")


@pytest.mark.slow
def test_a_query_that_crashes_on_purpose_earns_no_free_repair(lab):
    lab.plan(
        "  probe:", "  kept: {requires: [scores], sql: select * from scores where prompt::int > 0}\n  probe:"
    )
    lab.plan("from: scores,", "from: kept,")
    lab.add()
    lab.run(expect=1)
    lab.plan("prompt::int > 0", "prompt < 'p5'")
    lab.amend()
    assert lab.deviations() == [("method", True)]


@pytest.mark.slow
def test_a_fix_after_crashes_without_rows_is_a_repair_even_below_training(lab):
    lab.plan("phases:\n", "phases:\n  train: {run: 'true'}\n")
    lab.plan("    matrix:", "    requires: [train]\n    matrix:")
    lab.write("effects.py", "LIFT = 0.3 / 0\n")
    lab.add()
    lab.run(expect=1)
    lab.write("effects.py", "LIFT = 0.3\n")
    lab.amend()
    lab.run()
    assert (lab.deviations(), lab.verdicts("H1")) == (
        [("repair", False)],
        ("supported", "supported", "confirmatory"),
    )
    lab("audit", "--strict")


def test_an_added_arm_runs_alone_and_leaves_the_old_contrast_alone(passed):
    passed.plan("[base, warm]}", "[base, warm, cold]}")
    passed.plan(
        "  agreement:", "  chill: {from: scores, mean: score, compare: {arm: [cold, base]}}\n  agreement:"
    )
    passed.amend()
    assert passed.verdicts("warm_enough") == ("passed", "passed", "confirmatory")
    passed.run()
    assert (passed.calls[3:], passed.deviations()) == (["scores cold"], [("extension", False)])


@pytest.mark.slow
def test_seeds_added_to_an_estimate_are_a_change_of_method(lab):
    lab.plan("[base, warm]}", "[base, warm], seed: [1]}")
    lab.plan("cluster: [prompt]", "cluster: [prompt], fixed: [seed]")
    lab.add()
    lab.run(expect=3)
    lab.plan("seed: [1]", "seed: [1, 2]")
    lab.amend()
    lab.run(LUCK=1)
    assert (lab.deviations(), lab.verdicts("warm_enough")) == ([("method", True)], DEVIATED)
    assert len(lab.calls) == 5


def test_a_new_hypothesis_on_existing_results_is_exploratory_and_costs_the_entry_nothing(passed):
    add_hypothesis(passed, "lift > 0.2")
    passed.amend()
    assert (passed.deviations(), passed.verdicts("H2")) == (
        [("extension", False)],
        ("yes", "yes", "exploratory"),
    )
    assert passed.audit()["standing"] == "confirmatory"


@pytest.mark.slow
@pytest.mark.parametrize(("lift", "standing"), [("0.3", "confirmatory"), ("0.05", "exploratory")])
def test_a_new_hypothesis_on_new_data_is_confirmatory_unless_it_avoids_a_failed_gate(lab, lift, standing):
    lab.write("effects.py", f"LIFT = {lift}\n")
    lab.add()
    lab.run(expect=None)
    again = "  again: {run: python score.py other, table: scores.csv, columns: {score: number}}"
    lab.plan("estimates:", f"{again}\nestimates:\n  fresh: {{from: again, mean: score}}")
    add_hypothesis(lab, "fresh < 1")
    lab.amend()
    lab.run(expect=None)
    assert lab.verdicts("H2") == ("yes", "yes", standing)


@pytest.mark.slow
def test_repointing_an_estimate_at_an_ungated_copy_is_flagged(lab):
    lab.plan("    outcomes:", "    requires: []\n    outcomes:")
    lab.add()
    lab.run(expect=3)
    lab.plan(
        "estimates:",
        "  copy: "
        "{run: python probe.py, table: answers.csv, columns: {arm: text, agreed: boolean}}\nestimates:",
    )
    lab.plan("from: probe", "from: copy")
    lab.amend()
    lab.run(expect=3)
    assert lab.verdicts("H1") == ("untested", "supported", "deviated")


@pytest.mark.slow
def test_peeking_through_a_twin_phase_is_flagged(lab):
    lab.add()
    job = "run: 'python score.py {arm}', matrix: {arm: [base, warm]}"
    lab.plan("estimates:", f"  peek: {{{job}, table: scores.csv, columns: {{score: number}}}}\nestimates:")
    lab.amend()
    lab.run("--phase", "peek")
    lab.plan("0.15", "0.01")
    lab.amend()
    lab.run()
    assert (lab.deviations(), lab.verdicts("warm_enough")[2]) == ([("prior_results", True)], "deviated")


@pytest.mark.slow
def test_fixing_a_phase_that_nothing_is_computed_from_is_not_flagged(lab):
    lab.plan("estimates:", "  plot: {requires: [scores], run: echo red}\nestimates:")
    lab.add()
    lab.run(expect=3)
    lab.plan("echo red", "echo blue")
    lab.amend()
    assert lab.deviations() == [("method", False)]


@pytest.mark.slow
def test_declaring_another_column_reads_the_kept_output_again(passed):
    passed.plan("score: number}", "score: number, reply: text}")
    passed.amend()
    passed.run()
    assert (len(passed.calls), passed.deviations()) == (3, [("extension", False)])
    assert passed.verdicts("H1") == ("supported", "supported", "confirmatory")


@pytest.mark.slow
def test_a_long_chain_of_amendments_keeps_the_first_verdict_and_stays_short(failed):
    count = int(os.environ.get("PREREG_AMENDMENTS", 20))
    for step in range(count):
        failed.plan(f"value: {0.15 - step / 1000:.3g},", f"value: {0.149 - step / 1000:.3g},")
        failed.amend()
        if not step:
            lines = len(failed("audit").out.splitlines())
    assert failed.deviations() == FLAGGED * count
    assert failed.verdicts("warm_enough")[0] == "failed"
    assert len(failed("audit").out.splitlines()) < lines + count + 10
    assert len(failed("diff", 1, count + 1, "--json").json["changes"]) == 1
