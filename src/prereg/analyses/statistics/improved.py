"""The share of pairs in which the first arm is higher."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.statistics.base import SHARE, Misfit, Statistic

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Sample


class ShareImproved(Statistic):
    """It is a rate over pairs. A tie did not improve, and a unit that one arm lacks is a missing pair.

    Ties lower the share whichever arm is better, so without a margin the test is of gains against losses.
    """

    help = "Share of pairs in which the first arm is higher. A tie did not improve."
    phrase = "share of pairs with a higher {columns}"
    compares_arms = True
    needs_pairs = True
    least = 0.0
    most = 1.0
    kind = SHARE
    is_share = True
    depends_on_ties = True

    def misfits(self) -> Iterator[Misfit]:
        if self.estimate.alternative == "equivalent":
            advice = "Put bounds on .low and .high in the rule."
            yield Misfit("alternative", f"improved has no test of equivalence. {advice}")

    def normalised(self) -> Estimate:
        """Keep a margin of 0.5, which tests the share of all pairs. No margin tests only the untied ones."""
        return self.estimate

    def no_effect(self) -> float:
        return 0.5

    def exact_test_chance(self) -> float | None:
        is_sign_test = self.estimate.margin is None and len(self.estimate.cluster or ()) == 1
        return 0.5 if is_sign_test else None

    def infer(self, sample: Sample, standard: Callable[[Estimate, Sample], Value]) -> Value:
        import numpy as np

        from prereg.analyses.inference.design import Sample
        from prereg.analyses.inference.exact_rates import sign_tails
        from prereg.analyses.inference.pairs import pairs_of
        from prereg.analyses.inference.significance import p_value

        estimate = self.estimate
        pairs, gains, unpaired = pairs_of(estimate, sample)
        signs = np.sign(gains)
        rate = replace(estimate, statistic="rate", compare={}, margin=self.null())
        result = replace(standard(rate, Sample(pairs, [(signs > 0).astype(float)])), missing=unpaired)
        if estimate.margin is not None or estimate.interval == "none" or pairs.outer.size < 2:
            return result

        if len(pairs.levels) == 1:
            tails = sign_tails(gained=int((signs > 0).sum()), lost=int((signs < 0).sum()))
            return result.with_test(p_value(estimate, lambda _: tails, self.null(), self.no_effect()), "sign")
        # The pairs of one run are not independent, so the design's own test is used, with a tie as half.
        with_half_ties = standard(rate, Sample(pairs, [(signs + 1) / 2]))
        return replace(result, p=with_half_ties.p, note=result.note or with_half_ties.note)
