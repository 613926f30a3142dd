"""Verdicts in a few words, for a line of a table or of the terminal."""

from typing import NamedTuple

from prereg.report.summary.structs import Decision, GroupVerdicts, Outcome, RuleStep
from prereg.report.wording.estimates import group_name
from prereg.report.wording.outcomes import describe_outcome, has_turned, is_split, turn_of
from prereg.report.wording.sentences import series
from prereg.words import listing


class VerdictTexts(NamedTuple):
    """The two verdicts of a gate or a hypothesis, each with its grounds."""

    registered: str
    current: str


def describe_verdicts(decision: Decision) -> VerdictTexts:
    """Return both verdicts of a decision. The current one also says how work went past a failed gate."""
    turn = turn_of(decision)
    registered = _describe_verdict(
        turn.before,
        remarks_on_groups(decision, current=False),
        decision.registered_steps,
        decision.registered_behind,
    )
    current = _describe_verdict(
        turn.after, remarks_on_groups(decision, current=True), decision.current_steps, decision.current_behind
    )
    if decision.current != "passed" and decision.overridden is True:
        current += ", overridden"
    elif decision.current in ("failed", "undecidable") and decision.if_failed == "exploratory":
        current += "; what follows is exploratory"
    if decision.if_failed == "drop":
        groups = decision.groups or []
        registered += _describe_dropped([group for group in groups if group.registered == "failed"], groups)
        if decision.overridden is not True:
            current += _describe_dropped([group for group in groups if group.current == "failed"], groups)
    return VerdictTexts(registered, current)


def _describe_dropped(failed: list[GroupVerdicts], groups: list[GroupVerdicts]) -> str:
    """Name the groups that a gate leaves out of pooled claims. If all failed, nothing is left to pool."""
    if not 0 < len(failed) < len(groups):
        return ""
    return f"; pooled claims go on without {listing(group_name(group.group) for group in failed)}"


def remarks_on_groups(decision: Decision, *, current: bool) -> dict[str, str]:
    """Return why each untested group is so, such as `, which failed ends_its_turns`, by its name."""
    remarks = {}
    for group in decision.groups or []:
        gates = group.current_behind if current else group.registered_behind
        if gates:
            verb = "failed" if set(gates.values()) == {"failed"} else "did not pass"
            remarks[group_name(group.group)] = f", which {verb} {series(list(gates))}"
    return remarks


def has_changed(decision: Decision) -> bool:
    """Say whether a verdict, that of any group, its rules or their numbers are not those as registered."""
    return (
        has_turned(turn_of(decision))
        or decision.registered_behind != decision.current_behind
        or decision.registered_steps != decision.current_steps
        or decision.registered_readings != decision.current_readings
    )


def _describe_verdict(
    outcome: Outcome, remarks: dict[str, str], steps: list[RuleStep], behind: list[str]
) -> str:
    """Return a verdict with its grounds, such as `0 of 6, artifact` or `untested, behind warm_enough`."""
    verdict = describe_outcome(outcome, remarks)
    if is_split(outcome):
        return verdict
    grounds = _describe_grounds(steps, behind)
    if not grounds:
        return verdict
    return f"{verdict}, {grounds}" if behind else f"{grounds}, {verdict}"


def _describe_grounds(steps: list[RuleStep], behind: list[str]) -> str:
    """Return what is said beside a verdict: the gates that it is behind, or its rules' one tally."""
    if behind:
        return f"behind {listing(behind)}"
    tallies: set[tuple[int, int]] = set()
    for step in steps:
        tallies.update(step.tallies)
    if len(tallies) != 1:
        return ""
    holding, groups = tallies.pop()
    return f"{holding} of {groups}"


def describe_group_verdicts(group: GroupVerdicts, overall_standing: str) -> str:
    """Return a group's verdicts, with its standing where that is not the whole decision's."""
    text = group.registered
    if group.current != group.registered:
        text += f", current: {group.current}"
    if group.standing != overall_standing:
        text += f" ({group.standing})"
    return text
