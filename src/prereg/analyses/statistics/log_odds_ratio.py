"""The log of two arms' odds ratio, adjusted for covariates by a logistic regression."""

from prereg.analyses.statistics.adjusted_difference import AdjustedDifference
from prereg.analyses.statistics.regression import Logistic


class LogOddsRatio(Logistic, AdjustedDifference):
    """It is the difference between the arms' log odds of a yes, with the covariates held fixed."""

    help = "Log of the compared arms' odds ratio for a yes/no column, with `covariates` held fixed."
    phrase = "log odds ratio of {estimate.columns[0]}"
    keeps_unit = False
    is_location = False
