"""Verdicts and standings in words."""

from typing import NamedTuple

from prereg.analyses.rules.syntax import OTHERWISE
from prereg.audit.waivers import WAIVER_MEANINGS, Waiver
from prereg.report.summary.structs import Decision, Effect, GroupVerdicts, RuleStep
from prereg.report.wording.estimates import group_name
from prereg.words import join_present, listing, plural

MEANINGS = {
    "confirmatory": "The plan came first, and was followed.",
    "revised": "The work changed once it had begun but before its scores were known, or it is a later try.",
    "external_data": "It rests on a table that was made elsewhere, whose age the ledger cannot know.",
    "existing_data": "Its data were already there when the plan was registered.",
    "exploratory": "It was added on existing results, or went on past a gate that failed.",
    "deviated": "Something that could change the verdict was changed after results, or fell short.",
    "prose_only": "It has no rules, so prereg decides none of its claims.",
    "untested": "A gate did not pass, or its data were withdrawn or never made. This is not a null result.",
    "undecidable": "A number that the rule needs is unknown.",
}


class VerdictTexts(NamedTuple):
    """The two verdicts of a gate or a hypothesis, each with its grounds."""

    registered: str
    current: str


def describe_verdicts(decision: Decision) -> VerdictTexts:
    """Return both verdicts of a decision. The current one also says how work went past a failed gate."""
    registered = _describe_verdict(decision.registered, decision.registered_steps, decision.registered_behind)
    current = _describe_verdict(decision.current, decision.current_steps, decision.current_behind)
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


def has_changed(decision: Decision) -> bool:
    """Say whether a decision's verdict, its rules or their numbers now differ from those as registered."""
    verdicts = describe_verdicts(decision)
    return verdicts.registered != verdicts.current or decision.registered_steps != decision.current_steps


def _describe_verdict(verdict: str, steps: list[RuleStep], behind: list[str]) -> str:
    """Return a verdict with its grounds, such as `0 of 6, artifact` or `untested, behind warm_enough`."""
    grounds = describe_grounds(steps, behind)
    if not grounds:
        return verdict
    return f"{verdict}, {grounds}" if behind else f"{grounds}, {verdict}"


def describe_grounds(steps: list[RuleStep], behind: list[str]) -> str:
    """Return what is said beside a verdict: the gates that it is behind, or the one tally that decided it."""
    if behind:
        return f"behind {listing(behind)}"
    # `otherwise` holds because every rule before it did not, so all of those rules decided it.
    fell_through = bool(steps) and steps[-1].rule == OTHERWISE
    deciding_steps = steps if fell_through else steps[-1:]
    tallies: set[tuple[int, int]] = set()
    for step in deciding_steps:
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


def describe_standing(decision: Decision) -> str:
    """Return a standing with all that must stand beside it, such as `revised, try 2 of 2, 3 attempts`."""
    return join_present(decision.standing, describe_qualifiers(decision), separator=", ")


def describe_qualifiers(decision: Decision) -> str:
    """Return what must stand beside a standing, such as `try 2 of 2, 3 attempts`."""
    parts = caveats(decision)
    if decision.attempts:
        parts.append(plural(decision.attempts, "attempt"))
    return ", ".join(parts)


def caveats(decision: Decision) -> list[str]:
    """Return `awaiting reproduction`, `try 2 of 2` and `look 1 of 1 at test`, as far as they apply."""
    parts = ["awaiting reproduction"] if decision.awaiting else []
    if decision.tries > 1:
        parts.append(f"try {decision.try_number} of {decision.tries}")
    return [*parts, *(look.describe() for look in decision.held_out)]


def standing_notes(decision: Decision) -> list[str]:
    """Return the lines that go with a standing: the other tries, what revised it, and its waivers."""
    notes = []
    if decision.tries > 1:
        notes.append(f"Other tries: {_describe_other_tries(decision)}")
    if decision.awaiting:
        notes.append(f"Flagged unless these give the same rows again: {listing(decision.awaiting)}")
    if decision.diffs:
        commands = [f"prereg diff {before} {after}" for before, after in decision.diffs]
        notes.append(f"What was revised: {listing(commands)}")
    if decision.waivers:
        notes.append(f"Waived: {describe_waivers(decision.waivers)}")
    return notes


def _describe_other_tries(decision: Decision) -> str:
    endings = []
    unlisted = decision.tries - 1 - len(decision.other_tries)
    if unlisted:
        endings.append(plural(unlisted, "earlier one"))
    for other in decision.other_tries:
        endings.append(f"entry {other.entry} {describe_turn(other.registered, other.current)}")
    return "; ".join(endings)


def describe_waivers(waivers: list[str]) -> str:
    return "; ".join(WAIVER_MEANINGS[Waiver(waiver)] for waiver in waivers)


def describe_turn(registered: str, current: str) -> str:
    """Return `failed → passed`, or the one verdict if it has not changed."""
    return registered if current == registered else f"{registered} → {current}"


def describe_effects(effects: list[Effect]) -> str:
    """Return each decision's name and verdicts, such as `warm_enough failed → passed; H1 supported`."""
    return "; ".join(f"{item.name} {describe_turn(item.registered, item.current)}" for item in effects)
