"""Random histories of a staged design, on simulated ledgers.

PREREG_SEQUENCES sets how many are tried.
"""

import os
import random
from statistics import mean

import pytest
from simulator import H1, Simulator, scores

from prereg.audit.readiness import cell_readiness

SEEDS = range(int(os.environ.get("PREREG_SEQUENCES", 2)))
STEPS = 12
PLAN = """\
title: Stages
thresholds: {bar: 0.6}
stages: {over: batch, after: [1, 2, 4], stop: {success: level >= bar, futility: level < 0.3}}
phases:
  scores:
    run: python score.py {batch}
    matrix: {batch: [a, b, c, d]}
    table: scores.csv
    columns: {score: number}
estimates:
  level: {from: scores, mean: score}
hypotheses:
  H1: {outcomes: {supported: level >= 0.6, refuted: otherwise}}
"""
SWAPS = [
    ("bar: 0.6", "bar: 0.9"),
    ("< 0.3", "< 0.01"),
    ("[1, 2, 4]", "[3, 4]"),
    ("[a, b, c, d]", "[d, c, b, a]"),
]


def verdict_as_registered(first_levels):
    """Return what the first plan makes of each batch's first scores, worked out apart from the audit."""
    for batches in ("a", "ab", "abcd"):
        if not first_levels.keys() >= set(batches):
            return None
        level = mean(mean(scores(first_levels[batch])) for batch in batches)
        if level >= 0.6:
            return "supported"
        if level < 0.3:
            return "refuted"
    return "refuted"


@pytest.mark.parametrize("seed", SEEDS)
def test_the_registered_verdict_stops_where_the_first_rules_stop_on_the_first_scores(seed):
    rng = random.Random(seed)
    study = Simulator(PLAN)
    study.register()
    first_levels = {}
    has_departed = False
    for _ in range(STEPS):
        audit = study.audit()
        is_rerun = rng.random() < 0.15
        ready = [
            batch
            for batch in "abcd"
            if cell_readiness(audit, "scores", f"batch={batch}", bool, is_rerun=is_rerun).may_start
        ]
        if first_levels and rng.random() < 0.15:
            one, other = rng.choice(SWAPS)
            study.amend((other, one) if other in study.text else (one, other))
            has_departed = True
        elif ready:
            batch, level = rng.choice(ready), rng.choice([0.1, 0.4, 0.45, 0.5, 0.8])
            study.attempt({"batch": batch}, scores(level))
            has_departed |= first_levels.setdefault(batch, level) != level
        for _ in range(3):  # Each stage's estimate may make the next one's due.
            study.estimate()

        registered, current, standing = study.verdicts(H1)
        assert registered == (verdict_as_registered(first_levels) or "pending")
        assert standing == ("deviated" if has_departed else "confirmatory")
        assert has_departed or current == registered
