"""The drawing of a forest plot.

From the top down it has a row for each group, a row for each anchor, the verdict strips, the axis and the
legend. Thresholds are vertical lines through all of them. Lengths are in points.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle

from matplotlib.ticker import MaxNLocator

from prereg.analyses.estimate import Value
from prereg.analyses.rules.reference_lines import ReferenceLine
from prereg.report.figures.canvas import (
    BLUE,
    FAINT,
    GREY,
    INK,
    MARGIN,
    RED,
    WIDTH,
    Canvas,
    fit_text,
    width_of,
)
from prereg.report.figures.forests import Forest, ForestRow, VerdictStrip
from prereg.words import figure

_ROW_HEIGHT = 18
_LEGEND_ROW_HEIGHT = 14
_WIDEST_LABEL = 130
_MOST_NAMED_ROWS = 60
_HEIGHT_OF_UNNAMED_ROWS = 20 * _ROW_HEIGHT
_VERDICT_FILLS = {"passed": "#bfe5cd", "failed": "#f6cdc8", "undecidable": "#e4e6eb", "untested": "#e4e6eb"}
_OUTCOME_FILLS = ("#c9dcf8", "#fbe3b5", "#e2d4f3", "#c5e9e8", "#f3d3e6")
_ANCHOR_FILL = "#dde5f1"


class ForestPlot:
    """One forest, laid out on a canvas."""

    def __init__(self, canvas: Canvas, forest: Forest) -> None:
        self._canvas = canvas
        self._forest = forest
        self._names_rows = len(forest.rows) <= _MOST_NAMED_ROWS
        self._left = MARGIN + 8 + self._labels_width()
        self._right = WIDTH - 2 * MARGIN
        self._low, self._high = _axis_range(forest)
        self._fills = dict(_VERDICT_FILLS)
        self._unused_fills = cycle(_OUTCOME_FILLS)
        # Each text of the legend, with the function that draws its sample at x and y.
        self._legend: dict[str, Callable[[float, float], None]] = {}

    def draw(self) -> float:
        """Draw the plot, and return its height."""
        forest = self._forest
        row_height = _ROW_HEIGHT if self._names_rows else _HEIGHT_OF_UNNAMED_ROWS / len(forest.rows)
        anchors_top = MARGIN + row_height * len(forest.rows)
        strips_top = anchors_top + _ROW_HEIGHT * len(forest.anchors) + 4
        axis_y = strips_top + _ROW_HEIGHT * len(forest.strips) + 2
        if self._low < 0 < self._high:
            self._canvas.line([(self._x(0), MARGIN), (self._x(0), axis_y)], FAINT)
        for position, strip in enumerate(forest.strips):
            self._draw_strip(strip, strips_top + _ROW_HEIGHT * (position + 0.5))
        for position, (name, span) in enumerate(forest.anchors.items()):
            self._draw_anchor(name, span, anchors_top + _ROW_HEIGHT * (position + 0.5))
        for line in forest.registered_lines:
            self._draw_threshold(line, axis_y, is_moved=False)
        for line in forest.moved_lines:
            self._draw_threshold(line, axis_y, is_moved=True)
        for position, row in enumerate(forest.rows):
            self._draw_row(row, MARGIN + row_height * (position + 0.5), row_height)
        self._draw_axis(axis_y)
        return self._draw_legend(axis_y + 44)

    def _labels_width(self) -> float:
        labels = [*self._forest.anchors, *(strip.label for strip in self._forest.strips)]
        if self._names_rows:
            labels += [row.label for row in self._forest.rows]
        return min(_WIDEST_LABEL, max(map(width_of, labels), default=0))

    def _x(self, number: float) -> float:
        """Return where a number is on the axis. One that is out of range is put at the axis's end."""
        within_range = min(max(number, self._low), self._high)
        share = (within_range - self._low) / (self._high - self._low)
        return self._left + share * (self._right - self._left)

    def _draw_label(self, text: str, y: float, colour: str = INK) -> None:
        self._canvas.text((self._left - 8, y), fit_text(text, self._left - MARGIN - 7), colour, "right")

    def _draw_row(self, row: ForestRow, y: float, row_height: float) -> None:
        offset = row_height / 5 if row.registered and row.current else 0
        if self._names_rows:
            self._draw_label(row.label, y)
        if row.registered:
            self._draw_value(row.registered, y - offset, BLUE)
        if row.current:
            self._draw_value(row.current, y + offset, RED, hollow=True)
            redefinition = self._forest.redefinition
            current = f"now: {redefinition}" if redefinition else "current"
            self._legend["as registered"] = lambda x, y: self._canvas.mark((x + 7, y), "o", BLUE)
            self._legend[current] = lambda x, y: self._canvas.mark((x + 7, y), "o", RED, hollow=True)

    def _draw_value(self, value: Value, y: float, colour: str, *, hollow: bool = False) -> None:
        if value.value is None:
            if self._names_rows:
                self._canvas.text((self._left + 2, y), "unknown", colour if hollow else GREY)
            return
        if _has_interval(value):  # an end that is unknown runs off the plot
            low = self._low if value.low is None else value.low
            high = self._high if value.high is None else value.high
            weight = 1.6 if self._names_rows else 0.4
            self._canvas.line([(self._x(low), y), (self._x(high), y)], colour, weight)
        size = 5 if self._names_rows else 1
        self._canvas.mark((self._x(value.value), y), "o", colour, size, hollow=hollow)

    def _draw_anchor(self, name: str, span: Value, y: float) -> None:
        self._draw_label(name, y, GREY)
        self._canvas.box((self._x(0), y - 5), (self._x(span.value or 0), y + 5), _ANCHOR_FILL)
        self._draw_value(span, y, GREY)
        self._legend[f"the anchor's span: {figure(span.value)}"] = partial(self._draw_swatch, _ANCHOR_FILL)

    def _draw_threshold(self, line: ReferenceLine, axis_y: float, *, is_moved: bool) -> None:
        stroke = partial(self._canvas.line, colour=RED if is_moved else INK, weight=1.2, dashed=is_moved)
        stroke([(self._x(line.value), MARGIN - 3), (self._x(line.value), axis_y)])
        text = f"{'moved to' if is_moved else 'registered'} {line.value:.4g}"
        if line.label:
            text += f" ({line.label})"
        self._legend[text] = lambda x, y: stroke([(x + 7, y - 5), (x + 7, y + 5)])

    def _draw_strip(self, strip: VerdictStrip, y: float) -> None:
        self._draw_label(strip.label, y, GREY)
        for stretch in strip.sweep.stretches:
            start = self._x(stretch.low)
            end = self._x(stretch.high)
            if end > start:
                fill = self._fill_of(stretch.verdict)
                self._canvas.box((start, y - 7), (end, y + 7), fill)
                self._legend[stretch.verdict] = partial(self._draw_swatch, fill)

    def _fill_of(self, verdict: str) -> str:
        """Return a verdict's colour, which is the same in every strip of this plot."""
        if verdict not in self._fills:
            self._fills[verdict] = next(self._unused_fills)
        return self._fills[verdict]

    def _draw_swatch(self, fill: str, x: float, y: float) -> None:
        self._canvas.box((x, y - 5), (x + 14, y + 5), fill)

    def _draw_axis(self, y: float) -> None:
        self._canvas.line([(self._left, y), (self._right, y)], GREY, 0.8)
        for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(self._low, self._high):
            if self._low <= tick <= self._high:
                self._canvas.line([(self._x(tick), y), (self._x(tick), y + 3)], GREY, 0.8)
                self._canvas.text((self._x(tick), y + 11), self._tick_text(tick), GREY, "center")
        title = fit_text(self._title(), self._right - self._left)
        self._canvas.text(((self._left + self._right) / 2, y + 25), title, INK, "center")

    def _tick_text(self, tick: float) -> str:
        is_zero_but_for_rounding = round(tick / (self._high - self._low), 9) == 0
        if is_zero_but_for_rounding:
            return "0"
        return f"{tick:.8g}".replace("-", "−", 1)

    def _title(self) -> str:
        forest = self._forest
        title = forest.estimate
        if forest.unit:
            title += f" ({forest.unit})"
        if any(_has_interval(value) for value in _row_values(forest)):
            levels = ", then ".join(f"{level * 100:g}%" for level in forest.levels)
            title += f", with {levels} intervals"
        if not self._names_rows:
            title += f", in {len(forest.rows):,} groups"
        return title

    def _draw_legend(self, y: float) -> float:
        """Draw the legend in as many lines as it needs, and return the height of the whole plot."""
        if not self._legend:
            return y - MARGIN
        x = float(MARGIN)
        for full_text, draw_sample in self._legend.items():
            text = fit_text(full_text, WIDTH - 2 * MARGIN - 18)
            if x > MARGIN and x + 18 + width_of(text) > WIDTH:
                x = MARGIN
                y += _LEGEND_ROW_HEIGHT
            draw_sample(x, y)
            self._canvas.text((x + 18, y), text, GREY)
            x += 26 + width_of(text)
        return y + _LEGEND_ROW_HEIGHT


def _has_interval(value: Value) -> bool:
    return value.low is not None or value.high is not None


def _row_values(forest: Forest) -> list[Value]:
    values: list[Value] = []
    for row in forest.rows:
        values.extend(value for value in (row.registered, row.current) if value)
    return values


def _axis_range(forest: Forest) -> tuple[float, float]:
    """Return the ends of an axis that holds every value, interval, threshold and anchor, with a margin."""
    numbers: list[float] = []
    for value in (*_row_values(forest), *forest.anchors.values()):
        numbers.extend(number for number in (value.value, value.low, value.high) if number is not None)
    numbers.extend(line.value for line in forest.registered_lines + forest.moved_lines)
    if forest.anchors or not numbers:  # an anchor's bar starts at zero
        numbers.append(0.0)
    margin = (max(numbers) - min(numbers)) * 0.12
    if not margin:
        margin = abs(numbers[0]) / 2 or 1
    return min(numbers) - margin, max(numbers) + margin
