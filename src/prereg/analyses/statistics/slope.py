"""The slope of a least-squares line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prereg.analyses.statistics.regression import Regression, standardised

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Floats, Sample


class Slope(Regression):
    """How much the outcome rises for one more of the predictor, with the covariates held fixed."""

    help = "Least-squares slope: [outcome, predictor]."
    phrase = "slope of {estimate.columns[0]} on {estimate.columns[1]}"
    column_count = 2
    is_slope = True

    def terms(self, sample: Sample) -> tuple[Floats, Floats]:
        """Each arm has terms of its own, which are 0 in the other arms, so it is as if fitted by itself."""
        import numpy as np

        terms = []
        contrast = []
        for rows, sign in zip(sample.design.arm_rows, self.estimate.signs(), strict=True):
            columns = [column[rows] for column in sample.columns]
            predictor, deviation = standardised(columns[1])
            covariates = self.covariate_terms(columns)
            own_terms = np.zeros((len(sample.design.arm), 1 + len(covariates)))
            own_terms[rows] = np.column_stack([predictor, *covariates])
            terms.append(own_terms)
            contrast += [sign / deviation] + [0.0] * len(covariates)
        return np.hstack(terms), np.array(contrast)
