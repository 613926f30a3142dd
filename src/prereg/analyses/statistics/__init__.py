"""The statistics that a plan can name, a file each.

A statistic's file says everything about it. The plan's schema, the checks before launch, the report's
words, `prereg power` and the computation all ask it, and none of them tests for its name.

To add one, write a subclass of `base.Statistic` in a file named for its key in the plan, and add a line
to the table below. Read `base` first, and then `pearson`, which is the smallest example.
`regression`, `bounded`, `classifier` and `agreement` have what several statistics share.
`version_1` has what the statistics did differently for entries that were registered under that version.

Reading a ledger imports these files, so they import numpy, scipy and `analyses.inference` only inside
the methods that compute.
"""

from functools import cache
from importlib import import_module

from prereg.analyses.estimate import Estimate
from prereg.analyses.statistics import version_1
from prereg.analyses.statistics.base import Statistic
from prereg.errors import UsageError

# Each plan key, which is also the file's name, and its class. Messages list them in this order.
_CLASSES = {
    "mean": "Mean",
    "rate": "Rate",
    "median": "Median",
    "quantile": "Quantile",
    "iqm": "InterquartileMean",
    "sd": "StandardDeviation",
    "count": "ExactCount",
    "cohens_d": "CohensD",
    "improved": "ShareImproved",
    "median_difference": "MedianDifference",
    "adjusted_difference": "AdjustedDifference",
    "log_odds_ratio": "LogOddsRatio",
    "slope": "Slope",
    "log_odds_slope": "LogOddsSlope",
    "spearman": "Spearman",
    "pearson": "Pearson",
    "kendall": "Kendall",
    "kappa": "Kappa",
    "weighted_kappa": "WeightedKappa",
    "krippendorff": "KrippendorffAlpha",
    "auc": "Auc",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "pass_at_k": "PassAtK",
    "corrected_rate": "CorrectedRate",
    "custom": "CustomStatistic",
}


def all_statistics() -> dict[str, type[Statistic]]:
    """Return the class of every statistic, by its key in a plan."""
    return {name: _class_of(name) for name in _CLASSES}


def statistic_of(estimate: Estimate) -> Statistic:
    """Return the estimate's statistic. Raises UsageError if it is one that a later release added."""
    class_of = _class_in_version_1 if estimate.is_version_1 else _class_of
    return class_of(estimate.statistic)(estimate)


@cache
def _class_in_version_1(name: str) -> type[Statistic]:
    return version_1.as_it_was(name, _class_of(name))


@cache
def _class_of(name: str) -> type[Statistic]:
    if name not in _CLASSES:
        raise UsageError(f"An estimate uses the statistic {name}, which this prereg lacks. Upgrade prereg.")
    statistic: type[Statistic] = getattr(import_module(f"{__name__}.{name}"), _CLASSES[name])
    return statistic
