"""Simulated studies are decided as real ones are, and the same way each time."""

import pytest
from power.plans import STATED, passes

from prereg import api


@pytest.mark.parametrize("if_failed", ["stop", "exploratory"])
def test_hypothesis_is_untested_behind_a_failed_gate_that_stops(power, if_failed):
    more = (
        f"0, if_failed: {if_failed}}}\nhypotheses:\n  H: {{outcomes: {{up: other > 0, not_up: otherwise}}}}"
    )
    found = power(f"{STATED} --effect other=9", ("low > 0}", f"low > {more}"), simulations=50)
    shares = {name: chance["share"] for name, chance in found["hypotheses"]["H"]["effect"].items()}
    stopped = {"up": passes(found), "not_up": 0, "untested": 1 - passes(found)}
    assert shares == pytest.approx(stopped if if_failed == "stop" else {"up": 1, "not_up": 0})


@pytest.mark.slow
def test_same_seed_gives_the_same_answer_here_and_through_the_api(power, tmp_path):
    first, again, other = (
        power(f"{STATED} --seed {seed}", simulations=40, search=True) for seed in (1, 1, 2)
    )
    assert first == again
    assert first["gates"] != other["gates"]
    assumptions = api.Assumptions(effect={"lift": 0.25}, sd={"lift": [0.5]}, seed=1, simulations=40)
    assert api.power(tmp_path / "p.yaml", assumptions).gates["gate"].effect["passed"].share == passes(first)


@pytest.mark.parametrize(("level", "notes"), [(0.05, 1), (0.0005, 0)])
def test_resamples_are_cut_only_as_far_as_the_rules_level_allows(power, level, notes):
    edits = ("interval: t", "test: permutation"), ("lift.low > 0", f"lift.p < {level}")
    found = power("--effect lift=9 --sd lift=1", *edits, simulations=5)
    assert (passes(found), len(found["notes"])) == (1, notes)
