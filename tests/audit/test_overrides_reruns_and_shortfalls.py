"""Overrides, reruns, shortfalls and reported deviations."""

import signal

import pytest

RERUN = ("--rerun", "scores", "--reason", "a flaky node")


def test_an_override_keeps_the_verdict_and_marks_each_claim_downstream(failed):
    failed.override(reason="the meter is off")
    failed("gate", "warm_enough")
    failed.run()
    assert failed.verdicts("warm_enough") == ("failed", "failed", "deviated")
    assert failed.verdicts("H1") == ("untested", "supported", "deviated")
    assert failed.audit()["deviations"][0]["reason"] == "the meter is off"


@pytest.mark.slow
def test_a_gate_that_passes_after_an_override_does_not_erase_it(failed):
    failed.override()
    failed.run()
    failed.run(*RERUN, LUCK=1)
    assert failed.deviations() == [("override", True), ("rerun", True)]
    assert failed.verdicts("warm_enough") == ("failed", "passed", "deviated")


def test_an_override_before_the_check_has_run_leaves_the_claim_untested(lab):
    lab.add()
    lab.override()
    lab.run("--phase", "probe")
    assert lab.verdicts("H1") == ("untested", "supported", "deviated")
    assert "before its check had run" in lab("audit").out


@pytest.mark.slow
def test_an_override_opens_one_gate_only_and_a_passed_gate_needs_none(lab):
    lab.plan("gates:", "gates:\n  second: {pass: lift > 1}\n  third: {pass: lift > 0}")
    lab.plan("[warm_enough]", "[warm_enough, second]")
    lab.add()
    lab.run(expect=3)
    lab.override()
    lab.run(expect=3)
    assert "probe" not in lab.calls
    assert "has passed" in lab("add", "override", "--gate", "third", "--reason", "r", expect=2).err
    lab("add", "override", "--gate", "second", "--reason", " ", expect=2)


@pytest.mark.slow
def test_a_rerun_with_other_output_is_flagged_and_the_first_output_stands(failed):
    failed.run(*RERUN, LUCK=1)
    [deviation] = failed.audit()["deviations"]
    assert (deviation["kind"], deviation["flagged"], deviation["reason"]) == ("rerun", True, "a flaky node")
    assert failed.verdicts("warm_enough") == ("failed", "passed", "deviated")
    assert "2 attempts" in failed("audit").out


def test_a_rerun_with_the_same_output_is_counted_and_not_flagged(passed):
    passed.run(*RERUN)
    assert (passed.deviations(), passed.audit()["phases"]["scores"]["attempts"]) == ([], 4)
    assert passed.calls.count("probe") == 1


@pytest.mark.slow
def test_writing_the_scores_and_then_crashing_is_no_free_try(lab):
    lab.add()
    lab.run(expect=1, EXIT=1)
    assert lab.verdicts("warm_enough")[:2] == ("pending", "pending")
    assert len(list((lab.root / "artifacts/local/attempts").rglob("scores.csv"))) == 2
    lab.run(LUCK=1)
    assert (lab.deviations(), lab.verdicts("warm_enough")) == (
        [("rerun", True)],
        ("failed", "passed", "deviated"),
    )
    assert lab.clone()("verify", "--recompute", "--json").json["not_recomputed"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending", [f"os.kill(os.getpid(), {signal.SIGKILL:d})", "os.rename(out.name, out.name + '.tmp'); 1 / 0"]
)
def test_feigning_preemption_or_hiding_the_table_is_no_free_try(lab, ending):
    lab.edit("score.py", "sys.exit(", f"if 'LUCK' not in os.environ: {ending}\nsys.exit(")
    lab.add()
    lab.run(expect=1)
    lab.run(LUCK=1)
    assert lab.deviations() == [("rerun", True)]


def test_a_change_after_a_crash_that_wrote_rows_is_after_results(lab):
    lab.add()
    lab.run(expect=1, EXIT=1)
    lab.plan("0.15", "0.01")
    lab.amend()
    assert lab.deviations() == [("recalibration", True)]


def test_a_job_that_crashes_midway_and_then_completes_the_same_rows_is_no_rerun(lab):
    lab.add()
    lab.run(expect=1, EXIT=1, ROWS=15)
    lab.run(expect=3)
    assert (lab.deviations(), lab.audit()["estimates"]["lift"][0]["n"]) == ([], 20)


@pytest.mark.slow
def test_a_shortfall_is_logged_unasked_takes_a_reason_and_outlives_its_cure(lab):
    lab.edit("effects.py", "0.05", "0.3")
    lab.add()
    lab.run(ROWS=15)
    lab("add", "deviation", "--shortfall", "scores", "--reason", "five replies were empty")
    [deviation] = lab.audit()["deviations"]
    assert (deviation["kind"], deviation["reason"]) == ("shortfall", "five replies were empty")
    assert "arm=base has 15 of 20 rows (25% lost)" in deviation["done"]
    lab.plan("rows_per_cell: 20", "rows_per_cell: 15")
    lab.amend()
    lab.run()
    assert lab.deviations() == [("shortfall", True), ("recalibration", True)]


def test_a_shortfall_flags_only_the_verdicts_that_read_it(lab):
    lab.plan("{rows_per_cell: 20}", "{rows_per_cell: 20, cells: {arm: [base, warm, cold]}}")
    lab.add()
    lab.run(expect=3)
    assert (lab.deviations(), lab.verdicts("warm_enough")[2]) == ([("shortfall", False)], "confirmatory")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "found"), [(18, []), (17, [("shortfall", True)]), (21, [("shortfall", True)])]
)
def test_a_registered_allowance_for_loss_is_honoured(lab, rows, found):
    lab.plan("{rows_per_cell: 20}", "{rows_per_cell: 20, max_loss: 0.1}")
    lab.add()
    lab.run(expect=3, ROWS=rows)
    assert lab.deviations() == found


@pytest.mark.parametrize(
    ("options", "flagged", "standing"), [([], True, "deviated"), (["--minor"], False, "confirmatory")]
)
def test_a_reported_deviation_is_flagged_unless_minor(passed, options, flagged, standing):
    passed("add", "deviation", "--entry", 1, "--reason", "another GPU", *options)
    assert (passed.deviations(), passed.audit()["standing"]) == ([("reported", flagged)], standing)
    passed("audit", "--strict", expect=5 if flagged else 0)
    assert "| another GPU |" in passed.read("PREREG.md")
