"""The drawing of the phase graph.

Each step has a row, as in git's graph of commits, so no line can cross a name. A line between rows that
are not neighbours bulges to the left, further the more rows it spans.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES
from prereg.report.figures.canvas import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    LINE_HEIGHT,
    MARGIN,
    RED,
    WIDTH,
    Canvas,
    Point,
)
from prereg.report.figures.flow import Flow, Step
from prereg.report.figures.lettering import width_of, wrap_text
from prereg.report.wording.tones import tone_of

_ROW_HEIGHT = 24
_BOLD_WIDENING = 1.2
_WIDEST_NAME = 110
_COLOUR_OF_TONE = {"good": GREEN, "bad": RED, "held": AMBER, "idle": GREY, "plain": BLUE}
_MARKERS = {PHASES: ("o", 8), GATES: ("D", 7), HYPOTHESES: ("s", 8)}


class _Row(NamedTuple):
    """A step's name and its text, each in as many lines as it needs."""

    step: Step
    name: list[str]
    text: list[str]

    @property
    def height(self) -> float:
        return _ROW_HEIGHT + LINE_HEIGHT * (max(len(self.name), len(self.text)) - 1)


def draw_flow(canvas: Canvas, flow: Flow) -> float:
    """Draw the graph, and return its height."""
    longest_span = _longest_span(flow.steps)
    bulge_per_row = min(12.0, 90 / longest_span)
    marks_x: float = MARGIN + 6
    if longest_span > 1:
        marks_x += 0.75 * bulge_per_row * longest_span  # a Bézier curve gets 3/4 of the way to its handles
    names_width = min(_WIDEST_NAME, max(width_of(step.name) for step in flow.steps))
    text_x = marks_x + 22 + names_width * _BOLD_WIDENING
    rows = [
        _Row(step, wrap_text(step.name, names_width), wrap_text(step.text, WIDTH - text_x - 2))
        for step in flow.steps
    ]
    tops = list(accumulate((row.height for row in rows), initial=0.0))
    middles = [(top + bottom) / 2 for top, bottom in pairwise(tops)]
    _draw_lines(canvas, flow.steps, middles, marks_x, bulge_per_row)
    for row, y in zip(rows, middles, strict=True):
        _draw_row(canvas, row, (marks_x, y), text_x)
    return tops[-1]


def _longest_span(steps: list[Step]) -> int:
    longest = 1
    for row, step in enumerate(steps):
        for needed_row in step.needs:
            longest = max(longest, row - needed_row)
    return longest


def _draw_lines(
    canvas: Canvas, steps: list[Step], middles: list[float], x: float, bulge_per_row: float
) -> None:
    for row, step in enumerate(steps):
        for needed_row in step.needs:
            span = row - needed_row
            handle_x = x - bulge_per_row * span if span > 1 else x
            top = middles[needed_row]
            bottom = middles[row]
            needed = steps[needed_row]
            curve = [(x, top), (handle_x, top), (handle_x, bottom), (x, bottom)]
            canvas.line(curve, RED if needed.is_blocking else GREY, dashed=needed.section == GATES)


def _draw_row(canvas: Canvas, row: _Row, at: Point, text_x: float) -> None:
    x, y = at
    tone = tone_of(row.step.state)
    colour = _COLOUR_OF_TONE[tone]
    shape, size = _MARKERS[row.step.section]
    canvas.mark(at, shape, colour, size, hollow=tone in ("held", "idle"))
    canvas.lines((x + 12, y), row.name, bold=True)
    canvas.lines((text_x, y), row.text, colour)
