"""The slope of a logistic regression."""

from prereg.analyses.statistics.regression import Logistic
from prereg.analyses.statistics.slope import Slope


class LogOddsSlope(Logistic, Slope):
    """How much the log odds of a yes rise for one more of the predictor, with the covariates held fixed."""

    help = "Logistic regression's slope, in log odds: [yes/no outcome, predictor]."
    phrase = "slope of the log odds of {estimate.columns[0]} on {estimate.columns[1]}"
    is_slope = False
