"""Deviations and amendments for the terminal."""

from prereg.report.summary.structs import DeviationSummary
from prereg.report.terminal.marks import FLAG
from prereg.report.terminal.screen import Screen, Styled, TableRow, and_more, dim
from prereg.report.wording.deviations import describe_kind, describe_origin, deviation_details
from prereg.report.wording.outcomes import describe_effects
from prereg.report.wording.sentences import person
from prereg.words import join_present, listing

_MOST_IN_FULL = 10
_MOST_CHANGES = 12


def show_deviations(screen: Screen, deviations: list[DeviationSummary], heading: str) -> None:
    """Show deviations under a heading: in full if they are few, and otherwise a line each."""
    if not deviations:
        return
    screen.heading(heading)
    if len(deviations) > _MOST_IN_FULL:
        _show_briefly(screen, deviations)
        return
    for deviation in deviations:
        _show_in_full(screen, deviation)


def _show_in_full(screen: Screen, deviation: DeviationSummary) -> None:
    origin = dim(f"  ({describe_origin(deviation)})")
    screen.line(_flag(deviation), f" {describe_kind(deviation)}", origin, indent=2)
    screen.table([[change.text] for change in deviation.changes[:_MOST_CHANGES]], indent=6)
    left_out = len(deviation.changes) - _MOST_CHANGES
    if left_out > 0:
        screen.line(and_more(left_out), indent=6)
    for label, text in deviation_details(deviation).items():
        screen.line(dim(f"{label}: "), text, indent=6)


def _show_briefly(screen: Screen, deviations: list[DeviationSummary]) -> None:
    screen.table([_brief_row(deviation) for deviation in deviations])


def _brief_row(deviation: DeviationSummary) -> TableRow:
    entry = f"entry {deviation.entry}" if deviation.entry else ""
    first_change = listing((change.text for change in deviation.changes), 1)
    what = first_change or deviation.done
    why = join_present(person(deviation.author), deviation.reason, separator=": ")
    return [
        _flag(deviation),
        describe_kind(deviation),
        entry,
        what,
        describe_effects(deviation.effects),
        dim(why),
    ]


def _flag(deviation: DeviationSummary) -> Styled:
    return FLAG if deviation.flagged else dim("·")
