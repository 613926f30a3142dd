"""The chance that at least one of k samples solves a problem, by the estimator of Chen and others (2021)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Unknown, Value
from prereg.analyses.statistics.base import SHARE, Misfit, RowCheck, Statistic, StatisticOption

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Sample


class PassAtK(Statistic):
    """A problem with c right samples of n scores 1 − C(n − c, k) / C(n, k), and the scores make a rate."""

    help = "Chance that one of `k` samples is right. The innermost `cluster` is the problem."
    phrase = "pass@{estimate.k} of {columns}"
    options = (
        StatisticOption("k", "k", int, "How many samples pass@k tries.", example="1", between=(0, 1e6)),
    )
    row_check = RowCheck("x0 IN (0, 1)", "pass@k needs a yes or a no for each sample")
    allows_ratio = True
    least = 0.0
    most = 1.0
    kind = SHARE
    allows_averaging = False
    depends_on_ties = True
    needs_spread = False

    def misfits(self) -> Iterator[Misfit]:
        if not self.estimate.cluster:
            advice = "Give cluster: [COLUMN] that names the problem."
            yield Misfit("pass_at_k", f"pass@k needs to know which samples go together. {advice}")

    def infer(self, sample: Sample, standard: Callable[[Estimate, Sample], Value]) -> Value:
        import numpy as np

        from prereg.analyses.inference.design import Design, Sample, joint_codes, shared_by, sums_by

        design = sample.design
        k = self.estimate.k or 1
        problem = joint_codes(design.arm, *(level.codes for level in design.levels))
        samples = np.bincount(problem)
        if samples.min() < k:
            too_few = int((samples < k).sum())
            raise Unknown(f"{too_few:,} of {len(samples):,} problems have fewer than k = {k:,} samples")
        wrong = sums_by(problem, 1 - sample.columns[0]).astype(int)
        kinds, kind_of_problem = np.unique(np.column_stack([samples, wrong]), axis=0, return_inverse=True)
        scores = np.array([1 - math.comb(bad, k) / math.comb(total, k) for total, bad in kinds])

        units = [shared_by(problem, level.codes) for level in design.levels]
        problems = Design(shared_by(problem, design.arm), units)
        rate = replace(self.estimate, statistic="rate", k=None, weight="units")
        return standard(rate, Sample(problems, [scores[kind_of_problem.ravel()]]))
