"""What a smoke run has shown: it cannot be used to tune for free, and debugging with it is not flagged."""

import pytest
from lab import FILE_PLAN

pytestmark = pytest.mark.slow

BOTH_ARMS = "    smoke: {cells: [{arm: [base, warm]}]SETTINGS}\n    table: scores.csv"
FEWER_ROWS = 'range(10 if os.environ.get("PREREG_SMOKE") else 20)'


def smoke_both_arms(lab, settings=""):
    lab.plan("    table: scores.csv", BOTH_ARMS.replace("SETTINGS", settings))
    lab.add()
    lab.run("--smoke")


def table(lift):
    rows = [
        f"{arm},p{n},{n / 100 + lift * (arm == 'warm') + (n % 3) * lift / 10}"
        for arm in ("base", "warm")
        for n in range(20)
    ]
    return "\n".join(["arm,prompt,score", *rows])


def test_a_fix_after_a_smoke_run_with_other_samples_is_not_flagged_if_the_smoke_run_repeats(lab):
    lab.edit("effects.py", "0.05", "0.3")
    lab.edit("score.py", "{arm} {os", "{arm} {os.environ.get('PREREG_SMOKE')} {os")
    smoke_both_arms(lab)
    lab.edit("score.py", "sys.exit", "print('finished')\nsys.exit")
    lab.amend()
    assert "Repeating the smoke run" in lab.run().err
    assert lab.deviations() == [("repair", False)]
    assert lab.verdicts("warm_enough") == ("passed", "passed", "revised")
    lab("verify", "--recompute")


def test_tuning_on_a_smoke_run_with_other_samples_is_flagged(lab):
    lab.edit("score.py", "{arm} {os", "{arm} {os.environ.get('PREREG_SMOKE')} {os")
    smoke_both_arms(lab)
    lab.edit("effects.py", "0.05", "0.3")
    lab.amend()
    lab.run()
    assert lab.deviations() == [("method", True)]
    assert lab.verdicts("warm_enough")[2] == "deviated"


def test_a_change_is_not_free_where_the_smoke_run_did_other_work(lab):
    """The change only shows in rows that the smoke run did not make."""
    lab.edit("score.py", 'range(int(os.environ.get("ROWS", 20)))', FEWER_ROWS)
    smoke_both_arms(lab)
    lab.edit("score.py", "{lift + ", "{lift * (1 + 9 * (prompt >= 10)) + ")
    lab.amend()
    lab.run()
    assert lab.verdicts("warm_enough") == ("passed", "passed", "revised")


def test_tuning_a_variable_on_smoke_runs_is_revised(lab):
    smoke_both_arms(lab)
    lab.run(LUCK=0.2)
    assert lab.verdicts("warm_enough") == ("passed", "passed", "revised")
    assert "a smoke run of" in lab("audit", "--entry", 1).out


def test_swapping_a_late_file_after_a_smoke_run_has_read_it_is_a_flagged_rerun(lab):
    lab.write("plan.yaml", FILE_PLAN)
    lab.add()
    lab.write("scores.csv", table(0.05))
    lab.run("--smoke")
    lab.write("scores.csv", table(0.3))
    lab.run()
    assert ("rerun", True) in lab.deviations()


def test_skipping_an_earlier_phase_does_not_make_real_scores_a_toy(lab):
    lab.plan("phases:\n", "phases:\n  prepare: {run: python probe.py, smoke: {run: 'true'}}\n")
    lab.plan("    matrix:", "    requires: [prepare]\n    matrix:")
    smoke_both_arms(lab)
    lab.plan("0.15", "0.01")
    lab.amend()
    assert lab.deviations() == [("recalibration", True)]
