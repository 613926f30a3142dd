"""What the slopes and adjusted contrasts share. Each is one number from a regression with covariates."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from prereg.analyses.contrasts import without_rounding
from prereg.analyses.estimate import ROUNDING, SINGLE_ROUNDING, Estimate, Unknown
from prereg.analyses.statistics.base import NumberKind, RowCheck, Statistic, StatisticOption
from prereg.artifacts.columns import Column

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Floats, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.regression import Fit
    from prereg.analyses.inference.weighted import Weighted

_MOST_CATEGORIES = 100
"""The work grows with the cube of the number of terms."""


class Regression(Statistic):
    """Its columns are the outcome, the predictor if it has one, and the covariates.

    A subclass gives `terms`. The errors assume only that the units are independent, and not that the model
    is right: the number is then that of the best-fitting such model.
    """

    options = (
        StatisticOption(
            "covariates",
            "covariates",
            list,
            "The columns that a regression holds fixed. One of text is a set of categories.",
            example="[length]",
            is_required=False,
        ),
    )
    needs_spread = False

    def terms(self, sample: Sample) -> tuple[Floats, Floats]:
        """Return the model's terms, a column each, and the weight that each coefficient has in the value."""
        raise NotImplementedError

    def fit(self, terms: Floats, outcome: Floats, contrast: Floats, counts: Floats) -> Fit:
        """Return the fit with each row counted so many times. Raises Unknown if there is none."""
        from prereg.analyses.inference.regression import fit_linear

        # Every model here has an intercept, so centring changes nothing but the rounding error.
        fit = fit_linear(terms, outcome - outcome.mean(), contrast, counts)
        magnitude = math.sqrt((fit.direction**2).sum() * (counts * outcome**2).sum())
        return fit._replace(value=without_rounding(fit.value, magnitude))

    def measured_columns(self) -> list[str]:
        return [*self.estimate.columns[: self.column_count], *sorted(self.estimate.covariates)]

    def for_columns(self, columns: Mapping[str, Column]) -> Estimate:
        covariates = sorted(self.estimate.covariates)
        categories = [name for name in covariates if columns[name].type == "text"]
        return replace(self.estimate, covariates=covariates, categories=categories)

    def text_columns(self) -> list[str]:
        return self.estimate.covariates

    def category_columns(self) -> list[str]:
        return self.estimate.categories

    def describe(self) -> str:
        if not self.estimate.covariates:
            return super().describe()
        return f"{super().describe()} adjusted for {' and '.join(self.estimate.covariates)}"

    def covariate_terms(self, columns: Sequence[Floats]) -> list[Floats]:
        """Return the terms for an intercept and the covariates, given all of the estimate's columns."""
        import numpy as np

        terms = [np.ones(len(columns[0]))]
        for name, values in zip(self.estimate.covariates, columns[self.column_count :], strict=True):
            if name not in self.estimate.categories:
                terms.append(standardised(values)[0])
                continue
            categories = np.unique(values)
            if len(categories) > _MOST_CATEGORIES:
                raise Unknown(f"the covariate {name} has over {_MOST_CATEGORIES} categories")
            terms += [standardised((values == category) * 1.0)[0] for category in categories[1:]]
        return terms

    def _fit_to(self, sample: Sample) -> Fit:
        import numpy as np

        terms, contrast = self.terms(sample)
        return self.fit(terms, sample.columns[0], contrast, np.ones(len(terms)))

    def value(self, sample: Sample) -> float:
        return self._fit_to(sample).value

    def weighted(self, sample: Sample) -> Weighted:
        import numpy as np

        terms, contrast = self.terms(sample)

        def value_with(counts: Floats) -> float:
            try:
                return self.fit(terms, sample.columns[0], contrast, counts).value
            except Unknown:
                return math.nan

        def evaluate(weights: Floats) -> Any:
            return np.array([value_with(counts) for counts in weights])

        return evaluate

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        from prereg.analyses.inference import regression

        rounding = SINGLE_ROUNDING * float(abs(sample.columns[0]).max())
        return regression.interval(self._fit_to(sample), sample.design, rounding)


class Logistic(Regression):
    """A regression of a yes or no, whose value is in log odds."""

    row_check = RowCheck("x0 IN (0, 1)", "the outcome of a logistic regression must hold only 0 and 1")
    kind: NumberKind | None = NumberKind("in log odds", ("log odds", "logit", "log odds ratio"))
    allows_averaging = False
    depends_on_ties = True

    def fit(self, terms: Floats, outcome: Floats, contrast: Floats, counts: Floats) -> Fit:
        from prereg.analyses.inference.regression import fit_logistic

        fit = fit_logistic(terms, outcome, contrast, counts)
        magnitude = math.sqrt((fit.direction**2).sum() * counts.sum())
        return fit._replace(value=without_rounding(fit.value, magnitude))


def standardised(values: Floats) -> tuple[Floats, float]:
    """Return a column's z-scores and its standard deviation. Raises Unknown if it is constant."""
    from prereg.analyses.inference.regression import COLLINEAR

    deviation = float(values.std())
    if not ROUNDING * abs(values).max() < deviation < math.inf:
        raise Unknown(COLLINEAR)
    return (values - values.mean()) / deviation, deviation
