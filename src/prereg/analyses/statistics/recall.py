"""The share of positives that are found."""

from prereg.analyses.statistics.classifier import ClassifierScore


class Recall(ClassifierScore):
    """It is TP / (TP + FN)."""

    help = "Share of positives that are found: [prediction, label]."
    phrase = "recall of {estimate.columns[0]} against {estimate.columns[1]}"
    false_positive_cost = 0.0
    false_negative_cost = 1.0
