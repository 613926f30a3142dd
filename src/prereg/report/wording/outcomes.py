"""Verdicts that may differ from group to group, and the turn from one verdict to another, in words."""

from collections import Counter
from collections.abc import Mapping

from prereg.report.summary.structs import Decision, Effect, Outcome, Turn
from prereg.report.wording.estimates import group_name
from prereg.report.wording.sentences import series
from prereg.words import listing

_MOST_NAMED_GROUPS = 4


def turn_of(decision: Decision) -> Turn:
    """Return a decision's verdict as registered, and its verdict now."""
    groups = {group_name(group.group): group for group in decision.groups or []}
    # A group that one plan lacks is `removed` in it. As registered, it had simply not been added yet.
    registered = {name: group.registered for name, group in groups.items() if group.registered != "removed"}
    current = {name: group.current for name, group in groups.items()}
    return Turn(Outcome(decision.registered, registered), Outcome(decision.current, current))


def is_split(outcome: Outcome) -> bool:
    """Return whether an outcome's groups have more than one verdict among them."""
    return len(set(outcome.groups.values())) > 1


def describe_outcome(outcome: Outcome, remarks: Mapping[str, str] | None = None) -> str:
    """Return the verdict or, if groups differ, `supported for a; untested for b`. `remarks` are by group."""
    if not is_split(outcome):
        return outcome.verdict
    names_by_ending: dict[tuple[str, str], list[str]] = {}
    for name, verdict in outcome.groups.items():
        names_by_ending.setdefault((verdict, (remarks or {}).get(name, "")), []).append(name)
    parts = []
    for verdict, remark in sorted(names_by_ending, key=lambda ending: _rank(ending[0], outcome)):
        names = names_by_ending[verdict, remark]
        who = series(names) if len(names) <= _MOST_NAMED_GROUPS else f"{len(names):,} groups"
        parts.append(f"{verdict} for {who}{remark}")
    return "; ".join(parts)


def count_outcome(outcome: Outcome) -> str:
    """Return the verdict or, if groups differ, `supported in 3 of 5 groups and refuted in 2`."""
    if not is_split(outcome):
        return outcome.verdict
    counts = Counter(outcome.groups.values())
    first, *others = sorted(counts, key=lambda verdict: _rank(verdict, outcome))
    parts = [f"{first} in {counts[first]:,} of {len(outcome.groups):,} groups"]
    return series(parts + [f"{verdict} in {counts[verdict]:,}" for verdict in others], len(counts))


def _rank(verdict: str, outcome: Outcome) -> tuple[bool, bool]:
    """The verdict of the whole comes first, and groups without one come last."""
    return verdict != outcome.verdict, verdict in ("untested", "pending", "removed")


def describe_turn(turn: Turn) -> str:
    """Return `failed → passed`, `1 of 3 supported, now 2 of 3`, or the one outcome if it is unchanged."""
    before, after = turn.before, turn.after
    if not has_turned(turn):
        return describe_outcome(before)
    if not (before.groups and after.groups) or not (is_split(before) or is_split(after)):
        return f"{describe_outcome(before)} → {describe_outcome(after)}"
    return _describe_turn_of_groups(before, after)


def has_turned(turn: Turn) -> bool:
    """Return whether the verdict differs, or that of any group."""
    return turn.before.verdict != turn.after.verdict or bool(_turned_groups(turn.before, turn.after))


def _turned_groups(before: Outcome, after: Outcome) -> dict[str, tuple[str, str]]:
    if not (before.groups and after.groups):
        return {}
    turned = {}
    for name in {**before.groups, **after.groups}:
        verdicts = before.groups.get(name, "not planned"), after.groups.get(name, "removed")
        if verdicts[0] != verdicts[1]:
            turned[name] = verdicts
    return turned


def _describe_turn_of_groups(before: Outcome, after: Outcome) -> str:
    """Count the verdict that most groups turned to, and name those groups."""
    turned = _turned_groups(before, after)
    if not turned:
        return f"{before.verdict} → {after.verdict}"
    [(verdict, _)] = Counter(new for _, new in turned.values()).most_common(1)
    then, now = (
        f"{list(outcome.groups.values()).count(verdict):,} of {len(outcome.groups):,}"
        for outcome in (before, after)
    )
    names = listing((f"{name}: {old} → {new}" for name, (old, new) in turned.items()), _MOST_NAMED_GROUPS)
    return f"{then} {verdict}, now {now} ({names})"


def describe_verdict_pair(registered: str, current: str, turn: Turn | None) -> str:
    """Return the turn from a registered verdict to the current one, with their groups if those are known."""
    return describe_turn(turn or Turn(Outcome(registered), Outcome(current)))


def describe_verdicts_of(effects: list[Effect]) -> str:
    """Return each name with both its verdicts, such as `warm_enough failed → passed; H1 supported`."""
    return "; ".join(
        f"{item.name} {describe_verdict_pair(item.registered, item.current, item.turn)}" for item in effects
    )


def describe_effects(effects: list[Effect]) -> str:
    """Return what one deviation did to each verdict, such as `warm_enough stays passed`."""
    return "; ".join(f"{effect.name} {describe_effect(effect.turn)}".rstrip() for effect in effects)


def describe_effect(turn: Turn | None) -> str:
    """Return what one deviation did to one verdict, or an empty text if it is of a kind that turns none."""
    if turn is None:
        return ""
    if turn.after.verdict == "pending":
        return "has not been decided under it"
    return describe_turn(turn) if has_turned(turn) else f"stays {count_outcome(turn.after)}"
