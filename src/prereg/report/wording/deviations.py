"""Deviations and amendments in words."""

from prereg.audit.waivers import WAIVER_MEANINGS, Waiver
from prereg.report.summary.structs import DeviationSummary
from prereg.report.wording.entries import describe_time
from prereg.report.wording.outcomes import describe_effects
from prereg.report.wording.sentences import full_stop, person, quoted, series
from prereg.words import join_present, listing, plural

DEVIATION_COLUMNS = ("Kind", "Planned", "Done", "When", "Why", "Its own effect")
HARMLESS_HEADING = "Changes that cost nothing"
_MOST_CHANGES_TOLD = 3
_LONGEST_SUMMARY = 160
_INTRODUCTIONS = {
    "override": "the plan was overridden",
    "rerun": "results were replaced",
    "shortfall": "the work fell short of the plan",
    "prior_results": "the results were known beforehand",
    "retry": "this repeats an earlier try",
    "look": "held-out data were used outside the plan",
    "reported": "its authors reported a deviation",
}
"""What kind of thing happened, for each deviation that is no change to the plan."""
_OTHER_INTRODUCTION = "a flag came with adopted work"


def tell_deviation(deviation: DeviationSummary, *, lower: bool = False) -> str:
    """Return who did what, when and why, in whole sentences. With `lower`, they can follow a colon."""
    if deviation.changes:
        acts = series(list(dict.fromkeys(change.words for change in deviation.changes)), _MOST_CHANGES_TOLD)
        text = f"{_moment(deviation)}, {person(deviation.author)} {acts} (entry {deviation.entry})"
    else:
        introduction = _INTRODUCTIONS.get(deviation.kind, _OTHER_INTRODUCTION)
        if deviation.kind == "look" and not deviation.flagged:
            introduction = "held-out data may have been used outside the plan"
        entry = f"entry {deviation.entry}" if deviation.entry else "a run"
        text = f"{introduction}{_particulars(deviation)} ({entry}, by {person(deviation.author)})"
    text = f"{text if lower else text[0].upper() + text[1:]}."
    return full_stop(f"{text} The reason given: {quoted(deviation.reason)}") if deviation.reason else text


def _moment(deviation: DeviationSummary) -> str:
    if deviation.follows_results:
        return "after results had come in"
    return "after work had begun" if deviation.known else "after registration"


def _particulars(deviation: DeviationSummary) -> str:
    if deviation.kind == "shortfall":
        return f": it promised {deviation.planned}, and delivered {deviation.done}"
    if deviation.kind == "reported" and not deviation.planned:  # only its reason says what it was
        return "" if deviation.flagged else ", as minor"
    return f": {deviation.done}"


def summarise_flags(deviations: list[DeviationSummary]) -> str:
    """Return the flagged deviations in one short sentence, or an empty text if there are none."""
    flags = [deviation for deviation in deviations if deviation.flagged]
    changes = list(dict.fromkeys(change.words for flag in flags for change in flag.changes))
    kinds = [flag.kind for flag in flags if not flag.changes]
    events = list(dict.fromkeys(_INTRODUCTIONS.get(kind, _OTHER_INTRODUCTION) for kind in kinds))
    clauses = [f"its authors {series(changes)}", *events] if changes else events
    if len(changes) + len(events) > _MOST_CHANGES_TOLD or sum(map(len, clauses)) > _LONGEST_SUMMARY:
        return f"It has {plural(len(flags), 'flagged deviation')}."
    return f"Along the way, {series(clauses)}." if clauses else ""


def describe_waivers(waivers: list[str]) -> str:
    return "; ".join(WAIVER_MEANINGS[Waiver(waiver)] for waiver in waivers)


def deviation_row(deviation: DeviationSummary) -> list[str]:
    """Return a deviation as a row of a table, under DEVIATION_COLUMNS."""
    return [
        describe_kind(deviation),
        deviation.planned,
        deviation.done,
        describe_origin(deviation),
        deviation.reason,
        _describe_consequences(deviation) or "none",
    ]


def _describe_consequences(deviation: DeviationSummary) -> str:
    revised = f"{listing(names)} revised" if (names := _only_revised(deviation)) else ""
    waived = f"{_waiver_label(deviation)}: {describe_waivers(deviation.waivers)}" if deviation.waivers else ""
    return join_present(_describe_reach(deviation), revised, waived, separator="; ")


def _describe_reach(deviation: DeviationSummary) -> str:
    estimates = f"{listing(deviation.flagged_estimates)} deviated" if deviation.flagged_estimates else ""
    return join_present(describe_effects(deviation.effects), estimates, separator="; ")


def _waiver_label(deviation: DeviationSummary) -> str:
    """A flagged change is waived only for the groups and verdicts that its flag does not reach."""
    return "waived in part" if deviation.flagged else "waived"


def _only_revised(deviation: DeviationSummary) -> list[str]:
    """Return the verdicts that a deviation revises, less those that its flag reaches as well."""
    flagged = {effect.name for effect in deviation.effects}
    return [name for name in deviation.revises if name not in flagged]


def cost_lines(changes: list[DeviationSummary]) -> list[str]:
    """Return what the changes in an entry would cost, the gravest first. A free change has no line."""
    flagged, awaiting, revising = [], [], []
    for change in changes:
        revised = listing(change.revises)
        if change.flagged:
            deviated = listing(effect.name for effect in change.effects) or "the entry"
            flagged.append(
                f"This is flagged as {change.kind}, which makes {deviated} deviated: {change.done}"
            )
        elif change.awaiting:
            awaiting.append(
                f"This is flagged as {change.kind} unless these give the same rows again: "
                f"{listing(change.awaiting)}. Until then it makes {revised} revised."
            )
        elif revised:
            revising.append(f"This {change.kind} has no flag, but it makes {revised} revised.")
    return [*flagged, *awaiting, *revising]


def describe_kind(deviation: DeviationSummary) -> str:
    """Return a deviation's kind, and whether it is flagged. An amendment never is."""
    if deviation.kind == "amendment":
        return deviation.kind
    if deviation.is_harmless:
        return f"{deviation.kind}, free"
    if deviation.awaiting and not deviation.flagged:
        return f"{deviation.kind}, awaiting reproduction"
    flag = "flagged" if deviation.flagged else "not flagged"
    return f"{deviation.kind}, {flag}"


def describe_origin(deviation: DeviationSummary) -> str:
    """Return in which entry a deviation was made, when, by whom, and after which results."""
    parts = []
    if deviation.entry:
        parts.append(f"entry {deviation.entry}")
    parts.append(f"{describe_time(deviation.time)} by {deviation.author}")
    if deviation.known:
        results = ", with results" if deviation.follows_results else ""
        parts.append(f"after attempts at {listing(deviation.known)}{results}")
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
    details[_waiver_label(deviation)] = describe_waivers(deviation.waivers)
    details["revises"] = listing(_only_revised(deviation))
    details["why"] = deviation.reason
    details["effect"] = _describe_reach(deviation)
    return {label: text for label, text in details.items() if text}
