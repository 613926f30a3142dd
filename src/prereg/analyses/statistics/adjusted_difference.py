"""The difference between two arms' means, adjusted for covariates: an analysis of covariance."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.analyses.statistics.regression import Regression, standardised

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Floats, Sample


class AdjustedDifference(Regression):
    """It is the coefficient of the first arm, in a model in which both arms share the covariates' slopes."""

    help = "Difference between the compared arms' means, with `covariates` held fixed."
    phrase = "difference in {estimate.columns[0]}"
    compares_arms = True
    keeps_unit = True
    is_location = True

    def terms(self, sample: Sample) -> tuple[Floats, Floats]:
        import numpy as np

        is_first_arm, deviation = standardised((sample.design.arm == 0) * 1.0)
        covariates = self.covariate_terms(sample.columns)
        contrast = [1 / deviation] + [0.0] * len(covariates)
        return np.column_stack([is_first_arm, *covariates]), np.array(contrast)
