"""How far a verdict can be trusted, in a word and in a sentence.

A standing speaks of results. Until there are some, `confirmatory` and `external_data` read `no results`.
"""

from prereg.audit.standing import PROSE_ONLY, STANDINGS
from prereg.report.summary.structs import AuditSummary, Decision
from prereg.words import join_present, plural

NO_RESULTS = "no results"
_NEED_RESULTS = ("confirmatory", "external_data")
MEANINGS = {
    NO_RESULTS: "There is nothing to judge yet.",
    "confirmatory": "The plan was registered before the results, and was followed.",
    "revised": "The rules came before the results, but the work was changed or tried again on the way.",
    "external_data": "It rests on a table that was made elsewhere, so the data may be older than the plan.",
    "existing_data": "The data existed before the plan did, so this was not predicted in advance.",
    "exploratory": "It was added after results, or went on past a failed gate, so it confirms nothing.",
    "deviated": "The study left its plan in a way that could change a verdict.",
    PROSE_ONLY: "This entry is prose alone, and prereg has not checked that it was followed.",
}


def standing_of(decision: Decision) -> str:
    """Return a decision's standing. To be left untested by a gate is a result of following the plan."""
    has_numbers = decision.registered_readings or decision.current_readings
    was_stopped_as_planned = decision.standing == "confirmatory" and decision.shut_gates
    if decision.standing not in _NEED_RESULTS or has_numbers or was_stopped_as_planned:
        return decision.standing
    return NO_RESULTS


def standing_of_plan(audit: AuditSummary) -> str:
    """Return a plan's standing, going only by the verdicts that have results."""
    if audit.standing not in _NEED_RESULTS:
        return audit.standing
    if not audit.decisions:
        has_output = not audit.estimates and any(phase.cells_done for phase in audit.phases.values())
        return audit.standing if has_output or any(audit.estimates.values()) else NO_RESULTS
    # What was added on existing results stands lower than its plan, and does not count.
    possible = STANDINGS[: STANDINGS.index(audit.standing) + 1]
    standings = {standing_of(decision) for _, decision in audit.decisions}
    return next((standing for standing in reversed(possible) if standing in standings), NO_RESULTS)


def explain_standing(standing: str) -> str:
    """Return a standing with its meaning, such as `Existing data: the data existed before…`."""
    meaning = MEANINGS[standing]
    return f"{standing.replace('_', ' ').capitalize()}: {meaning[0].lower()}{meaning[1:]}"


def describe_standing(decision: Decision) -> str:
    """Return a standing with what must stand beside it, such as `revised, try 2 of 2, 3 attempts`."""
    parts = [standing_of(decision)]
    if decision.awaiting:
        parts.append("awaiting reproduction")
    if decision.tries > 1:
        parts.append(f"try {decision.try_number} of {decision.tries}")
    parts += [look.describe() for look in decision.held_out]
    if decision.attempts:
        parts.append(plural(decision.attempts, "attempt"))
    return join_present(*parts)
