"""One change to a plan, in the words that would follow its author's name."""

from prereg.audit.plans.changes import PLAN, Change
from prereg.audit.wording import sides
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, PHASES, THRESHOLDS

_NOUNS = {
    PHASES: "phase",
    THRESHOLDS: "threshold",
    ESTIMATES: "estimate",
    GATES: "gate",
    HYPOTHESES: "hypothesis",
}


def change_in_words(change: Change) -> str:
    """Return a phrase such as `loosened the threshold min_lift from 0.15 to 0.01`, or `edited score.py`."""
    if change.field == "pins":
        if change.before is None:
            return f"began to use {change.detail}"
        return f"stopped using {change.detail}" if change.after is None else f"edited {change.detail}"
    if change.field == "prose":
        return "edited the plan's prose"
    before, after = sides(change)
    if change.field == "listed":
        return f"changed the cells of {change.node.name} (removed: {before}; added: {after})"
    if change.adds_an_item:
        return f"added {_part(change)}"
    if not change.field and change.after is None:
        return f"removed {_part(change)}"
    return f"{change.direction or 'changed'} {_part(change)} from {before} to {after}"


def _part(change: Change) -> str:
    section, name = change.node
    if change.node == PLAN:
        return f"the plan's {change.subject}"
    if change.field in ("", "value") and section in _NOUNS:
        return f"the {_NOUNS[section]} {name}"
    if change.field in ("rule", "outcomes"):
        return f"the rule of {name}" + (f" for {change.detail}" if change.detail else "")
    return change.subject
