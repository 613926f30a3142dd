"""Deviations and amendments in words."""

from prereg.report.summary.structs import DeviationSummary
from prereg.report.wording.entries import describe_time
from prereg.report.wording.verdicts import describe_effects, describe_waivers
from prereg.words import listing

DEVIATION_COLUMNS = ("Kind", "Planned", "Done", "When", "Why", "Verdicts, registered → current")


def deviation_row(deviation: DeviationSummary) -> list[str]:
    """Return a deviation as a row of a table, under DEVIATION_COLUMNS."""
    return [
        describe_kind(deviation),
        deviation.planned,
        deviation.done,
        describe_origin(deviation),
        deviation.reason,
        describe_effects(deviation.effects) or "none",
    ]


def describe_kind(deviation: DeviationSummary) -> str:
    """Return a deviation's kind, and whether it is flagged. An amendment never is."""
    if deviation.kind == "amendment":
        return deviation.kind
    if deviation.awaiting and not deviation.flagged:
        return f"{deviation.kind}, awaiting reproduction"
    flag = "flagged" if deviation.flagged else "not flagged"
    return f"{deviation.kind}, {flag}"


def describe_origin(deviation: DeviationSummary) -> str:
    """Return in which entry a deviation was made, when, and after which results."""
    parts = []
    if deviation.entry:
        parts.append(f"entry {deviation.entry}")
    parts.append(describe_time(deviation.time))
    if deviation.known:
        parts.append(f"after attempts at {listing(deviation.known)}")
    return ", ".join(parts)


def deviation_details(deviation: DeviationSummary) -> dict[str, str]:
    """Return all that is said of a deviation below its list of changes, by label."""
    details = {}
    if not deviation.changes:  # a list of changes already says what was planned and done
        details["planned"] = deviation.planned
        details["done"] = deviation.done
    details["but"] = "; ".join(deviation.remarks)
    if deviation.awaiting:
        details["awaits"] = f"the same rows again from {listing(deviation.awaiting)}, or else it is flagged"
    details["waived"] = describe_waivers(deviation.waivers)
    details["revises"] = listing(deviation.revises)
    details["why"] = deviation.reason
    details["marks"] = describe_effects(deviation.effects)
    return {label: text for label, text in details.items() if text}
