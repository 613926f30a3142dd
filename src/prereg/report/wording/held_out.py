"""Held-out sets and their looks, in words."""

from prereg.report.summary.structs import AuditSummary, LookSummary
from prereg.words import listing, plural

_MOST_LOOKS = 10


def held_out_lines(audit: AuditSummary) -> list[str]:
    """Return a line for each set, with every plan's looks at it, and one for each phase that was stopped."""
    lines = []
    for name, held in audit.held_out.items():
        looks = listing(map(_describe_look, held.looks), _MOST_LOOKS)
        taken = f"{len(held.looks)} taken, by {looks}" if held.looks else "none taken"
        lines.append(f"Held out: {name}, with a budget of {plural(held.budget, 'look')}; {taken}")
    for phase, files in audit.sealed_stops.items():
        lines.append(f"Stopped at a held-out file that it does not open: {phase}, at {listing(files, 3)}")
    return lines


def _describe_look(look: LookSummary) -> str:
    remark = "" if look.declared else ", without `opens`"
    return f"entry {look.entry} ({' and '.join(look.phases)}{remark})"
