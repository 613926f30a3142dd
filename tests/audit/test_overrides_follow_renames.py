"""A gate keeps its override under a new name."""

import pytest


def test_a_renamed_gate_is_still_overridden_and_still_flagged(failed):
    failed.override()
    failed.write("plan.yaml", failed.read("plan.yaml").replace("warm_enough", "is_warm"))
    failed.amend()
    failed.run()
    assert failed.verdicts("is_warm") == ("failed", "failed", "deviated")
    assert failed.verdicts("H1") == ("untested", "supported", "deviated")
    assert failed.audit()["gates"]["is_warm"]["overridden"]


@pytest.mark.slow
def test_work_behind_it_can_be_reproduced(failed):
    failed.override()
    failed.run()
    failed.write("plan.yaml", failed.read("plan.yaml").replace("warm_enough", "is_warm"))
    failed.amend()
    failed("reproduce")
    assert failed.calls.count("probe") == 2
