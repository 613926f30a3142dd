"""The drawing of the phase graph.

Each stage has a row, as in git's graph of commits, so no line can cross a name. A line between rows that
are not neighbours bulges to the left, further the more rows it spans.
"""

from prereg.registry.format.graph import GATES, HYPOTHESES, PHASES
from prereg.report.figures.canvas import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    MARGIN,
    RED,
    WIDTH,
    Canvas,
    fit_text,
    width_of,
)
from prereg.report.figures.flow import Flow, Stage
from prereg.report.wording.tones import tone_of

_ROW_HEIGHT = 24
_BOLD_WIDENING = 1.15
_WIDEST_NAME = 150
_COLOUR_OF_TONE = {"good": GREEN, "bad": RED, "held": AMBER, "idle": GREY, "plain": BLUE}
_MARKERS = {PHASES: ("o", 8), GATES: ("D", 7), HYPOTHESES: ("s", 8)}


def draw_flow(canvas: Canvas, flow: Flow) -> float:
    """Draw the graph, and return its height."""
    longest_span = _longest_span(flow.stages)
    bulge_per_row = min(12.0, 90 / longest_span)
    marks_x: float = MARGIN + 6
    if longest_span > 1:
        marks_x += 0.75 * bulge_per_row * longest_span  # a Bézier curve gets 3/4 of the way to its handles
    _draw_lines(canvas, flow.stages, marks_x, bulge_per_row)
    _draw_stages(canvas, flow.stages, marks_x)
    return _ROW_HEIGHT * len(flow.stages)


def _longest_span(stages: list[Stage]) -> int:
    longest = 1
    for row, stage in enumerate(stages):
        for needed_row in stage.needs:
            longest = max(longest, row - needed_row)
    return longest


def _middle_of(row: int) -> float:
    return _ROW_HEIGHT * (row + 0.5)


def _draw_lines(canvas: Canvas, stages: list[Stage], x: float, bulge_per_row: float) -> None:
    for row, stage in enumerate(stages):
        for needed_row in stage.needs:
            span = row - needed_row
            handle_x = x - bulge_per_row * span if span > 1 else x
            top = _middle_of(needed_row)
            bottom = _middle_of(row)
            needed = stages[needed_row]
            curve = [(x, top), (handle_x, top), (handle_x, bottom), (x, bottom)]
            canvas.line(curve, RED if needed.is_blocking else GREY, dashed=needed.section == GATES)


def _draw_stages(canvas: Canvas, stages: list[Stage], x: float) -> None:
    names_width = min(_WIDEST_NAME, max(width_of(stage.name) * _BOLD_WIDENING for stage in stages))
    for row, stage in enumerate(stages):
        y = _middle_of(row)
        tone = tone_of(stage.state)
        colour = _COLOUR_OF_TONE[tone]
        shape, size = _MARKERS[stage.section]
        canvas.mark((x, y), shape, colour, size, hollow=tone in ("held", "idle"))
        canvas.text((x + 12, y), fit_text(stage.name, names_width / _BOLD_WIDENING), bold=True)
        canvas.text((x + 22 + names_width, y), fit_text(stage.text, WIDTH - x - names_width - 22), colour)
