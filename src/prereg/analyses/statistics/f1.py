"""The harmonic mean of precision and recall."""

from prereg.analyses.statistics.classifier import ClassifierScore


class F1(ClassifierScore):
    """It is TP / (TP + FP / 2 + FN / 2)."""

    help = "Harmonic mean of precision and recall: [prediction, label]."
    phrase = "F1 of {estimate.columns[0]} against {estimate.columns[1]}"
    false_positive_cost = 0.5
    false_negative_cost = 0.5
