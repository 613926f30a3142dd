"""How much of its evidence an estimate may lack."""

from prereg.analyses.estimate import Estimate, Unknown
from prereg.artifacts.columns import label_text


def check_missing(estimate: Estimate, missing: int, total: int, noun: str, arm: int | None = None) -> None:
    """Raise Unknown if more than `max_missing` of the rows, units, pairs or groups are missing."""
    if missing == total:
        raise Unknown(f"all {total:,} {noun}{for_arm(estimate, arm)} are missing")
    if missing / total > estimate.max_missing:
        raise Unknown(
            f"{missing:,} of {total:,} {noun}{for_arm(estimate, arm)} are missing;"
            f" max_missing is {estimate.max_missing:g}"
        )


def for_arm(estimate: Estimate, arm: int | None) -> str:
    """Return words such as " for arm=warm" that name an arm in a note, or nothing if there is only one."""
    if arm is None or not estimate.compare:
        return ""
    labels = zip(estimate.compare, estimate.sides()[arm], strict=True)
    return " for " + ", ".join(f"{column}={label_text(label)}" for column, label in labels)
