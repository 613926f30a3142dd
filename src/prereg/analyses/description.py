"""An estimate in words."""

from prereg.analyses.estimate import Estimate
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import label_text


def describe_estimate(estimate: Estimate) -> str:
    """Return a phrase such as "mean of score, warm minus baseline, by persona"."""
    statistic = statistic_of(estimate)
    clauses = [statistic.describe()]

    relation = "over" if estimate.contrast == "ratio" else "minus"
    if statistic.compares_arms:
        relation = "against"
    for first, second in estimate.compare.values():
        subject = label_text(first)
        if estimate.versus:
            subject = "each of " + ", ".join(map(label_text, estimate.versus))
        clauses.append(f"{subject} {relation} {label_text(second)}")

    for column, labels in estimate.where.items():
        clauses.append(f"where {column} is {' or '.join(map(label_text, labels))}")
    if estimate.by:
        clauses.append(f"by {' and '.join(estimate.by)}")
    if estimate.parts:
        clauses.append(f"across {' and '.join(estimate.parts[0].by)}")
    return ", ".join(clauses)
