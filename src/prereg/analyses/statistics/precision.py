"""The share of predicted positives that are right."""

from prereg.analyses.statistics.classifier import ClassifierScore


class Precision(ClassifierScore):
    """It is TP / (TP + FP)."""

    help = "Share of predicted positives that are right: [prediction, label]."
    phrase = "precision of {estimate.columns[0]} against {estimate.columns[1]}"
    false_positive_cost = 1.0
    false_negative_cost = 0.0
