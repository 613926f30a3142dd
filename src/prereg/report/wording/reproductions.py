"""The one sentence in which every view gives the outcome of a reproduction."""

from prereg.audit.reproductions import ReproductionSummary, VerdictPair
from prereg.words import plural

_HEADLINES = {
    "agrees": "Reproduced",
    "holds": "Verdicts reproduced",
    "differs": "Not reproduced",
    "unfinished": "Reproduction unfinished",
}


def describe_reproduction(summary: ReproductionSummary) -> str:
    """Return the outcome, who found it and when, and the counts that it rests on."""
    parts = [f"{summary.cells_reproduced:,} of {plural(summary.cells_finished, 'finished cell')} ran again"]
    if summary.rows:
        parts.append(f"{summary.same_rows:,} of {plural(summary.rows, 'row')} agreed")
    if summary.uncompared_rows:
        parts.append(f"{plural(summary.uncompared_rows, 'row')} could not be compared")
    if summary.outputs:
        outputs = plural(summary.outputs, "output")
        parts.append(f"{summary.same_outputs:,} of {outputs} without a table had the same bytes")
    held = sum(pair.holds for pair in summary.verdicts.values())
    if summary.verdicts:
        parts.append(f"{held:,} of {plural(len(summary.verdicts), 'verdict')} held")
    else:
        parts.append("no verdict was tested")
    parts += [_describe_change(name, pair) for name, pair in summary.verdicts.items() if not pair.holds]
    return f"{_HEADLINES[summary.outcome]} ({summary.time[:10]}, {summary.author}): {'; '.join(parts)}."


def _describe_change(name: str, pair: VerdictPair) -> str:
    if pair.original == pair.reproduced:
        return f"{name} changed in some group"
    return f"{name} went from {pair.original} to {pair.reproduced}"
