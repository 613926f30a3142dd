"""The drawing of a forest plot.

From the top down it has a row for each group, a row for each anchor, the axis, the legend and the verdict
strips. Thresholds are vertical lines through the rows. No text stands among them, so none is crossed, and
a long text goes on in further lines. Lengths are in points.
"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate, cycle, pairwise

from matplotlib.ticker import MaxNLocator

from prereg.analyses.estimate import Value
from prereg.analyses.rules.reference_lines import ReferenceLine
from prereg.report.figures.canvas import (
    BLUE,
    FAINT,
    GREY,
    INK,
    LINE_HEIGHT,
    MARGIN,
    RED,
    WIDTH,
    Canvas,
)
from prereg.report.figures.forests import Forest, ForestRow, VerdictStrip
from prereg.report.figures.lettering import width_of, wrap_text
from prereg.words import figure

_ROW_HEIGHT = 18
_LEGEND_ROW_HEIGHT = 14
_STRIP_HEIGHT = 12
_WIDEST_LABEL = 160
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
        self._fills: dict[str, str] = {}
        self._unused_fills = cycle(_OUTCOME_FILLS)
        # Each text of the legend, with the function that draws its sample at x and y.
        self._legend: dict[str, Callable[[float, float], None]] = {}

    def draw(self) -> float:
        """Draw the plot, and return its height."""
        forest = self._forest
        heights = [self._height_of(row) for row in forest.rows]
        anchor_heights = [self._height_of_label(name) for name in forest.anchors]
        tops = list(accumulate([*heights, *anchor_heights], initial=float(MARGIN)))
        middles = [(top + bottom) / 2 for top, bottom in pairwise(tops)]
        axis_y = tops[-1] + 4
        if self._low < 0 < self._high:
            self._canvas.line([(self._x(0), MARGIN), (self._x(0), axis_y)], FAINT)
        for (name, span), y in zip(forest.anchors.items(), middles[len(heights) :], strict=True):
            self._draw_anchor(name, span, y)
        for line in forest.registered_lines:
            self._draw_threshold(line, axis_y, is_moved=False)
        for line in forest.moved_lines:
            self._draw_threshold(line, axis_y, is_moved=True)
        for row, y, height in zip(forest.rows, middles, heights, strict=False):
            self._draw_row(row, y, min(height, _ROW_HEIGHT))
        bottom = self._draw_legend(self._draw_axis(axis_y), self._legend)
        for strip in forest.strips:
            bottom = self._draw_strip(strip, bottom + 8)
        swatches = {}
        for verdict, fill in self._fills.items():
            swatches["groups differ" if verdict == "mixed" else verdict] = partial(self._draw_swatch, fill)
        return self._draw_legend(bottom, swatches) + 4

    def _labels_width(self) -> float:
        labels = list(self._forest.anchors)
        if self._names_rows:
            labels += map(_label_of, self._forest.rows)
        return min(_WIDEST_LABEL, max(map(width_of, labels), default=0))

    def _label_lines(self, text: str) -> list[str]:
        return wrap_text(text, self._left - MARGIN - 7)

    def _height_of_label(self, text: str) -> float:
        return _ROW_HEIGHT + LINE_HEIGHT * (len(self._label_lines(text)) - 1)

    def _height_of(self, row: ForestRow) -> float:
        if self._names_rows:
            return self._height_of_label(_label_of(row))
        return _HEIGHT_OF_UNNAMED_ROWS / len(self._forest.rows)

    def _x(self, number: float) -> float:
        """Return where a number is on the axis. One that is out of range is put at the axis's end."""
        within_range = min(max(number, self._low), self._high)
        share = (within_range - self._low) / (self._high - self._low)
        return self._left + share * (self._right - self._left)

    def _draw_label(self, text: str, y: float, colour: str = INK) -> None:
        self._canvas.lines((self._left - 8, y), self._label_lines(text), colour, "right")

    def _draw_row(self, row: ForestRow, y: float, row_height: float) -> None:
        offset = row_height / 5 if row.registered and row.current else 0
        if self._names_rows:
            self._draw_label(_label_of(row), y)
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
            return
        if value.has_interval:  # an end that is unknown runs off the plot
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

    def _draw_strip(self, strip: VerdictStrip, top: float) -> float:
        """Draw a strip below its heading, with a notch at the threshold's own place. Return its bottom."""
        heading = wrap_text(strip.label, WIDTH - 2 * MARGIN)
        height = LINE_HEIGHT * len(heading)
        self._canvas.lines((MARGIN, top + height / 2), heading)
        top += height + 5
        for stretch in strip.sweep.stretches:
            start = self._x(stretch.low)
            end = self._x(stretch.high)
            if end > start:
                self._canvas.box((start, top), (end, top + _STRIP_HEIGHT), self._fill_of(stretch.verdict))
            if self._left < start < self._right:  # Stretches in which groups differ have one colour.
                self._canvas.line([(start, top), (start, top + _STRIP_HEIGHT)], GREY, 0.5)
        x = self._x(strip.sweep.cutoff.value)
        self._canvas.line([(x, top - 2), (x, top + _STRIP_HEIGHT + 2)], INK, 1.2)
        return top + _STRIP_HEIGHT + 4

    def _fill_of(self, verdict: str) -> str:
        """Return a verdict's colour, which is the same in every strip of this plot."""
        if verdict not in self._fills:
            self._fills[verdict] = _VERDICT_FILLS.get(verdict) or next(self._unused_fills)
        return self._fills[verdict]

    def _draw_swatch(self, fill: str, x: float, y: float) -> None:
        self._canvas.box((x, y - 5), (x + 14, y + 5), fill)

    def _draw_axis(self, y: float) -> float:
        """Draw the axis with its numbers and its title, and return the bottom of that."""
        self._canvas.line([(self._left, y), (self._right, y)], GREY, 0.8)
        free_from = 0.0
        for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(self._low, self._high):
            if not self._low <= tick <= self._high:
                continue
            x, text = self._x(tick), self._tick_text(tick)
            self._canvas.line([(x, y), (x, y + 3)], GREY, 0.8)
            half = width_of(text) / 2
            if free_from <= x - half and x + half <= WIDTH:  # a number without room is left out
                self._canvas.text((x, y + 11), text, GREY, "center")
                free_from = x + half + 6
        title = wrap_text(self._title(), self._right - self._left)
        height = LINE_HEIGHT * len(title)
        self._canvas.lines(((self._left + self._right) / 2, y + 19 + height / 2), title, INK, "center")
        return y + 22 + height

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
        if any(value.has_interval for value in _row_values(forest)):
            levels = ", then ".join(f"{level * 100:g}%" for level in forest.levels)
            title += f", with {levels} intervals"
        if not self._names_rows:
            title += f", in {len(forest.rows):,} groups"
        return title

    def _draw_legend(self, top: float, samples: Mapping[str, Callable[[float, float], None]]) -> float:
        """Draw a legend in as many lines as it needs, and return its bottom."""
        x, bottom = float(MARGIN), top
        for text, draw_sample in samples.items():
            lines = wrap_text(text, WIDTH - 2 * MARGIN - 18)
            width = max(map(width_of, lines))
            if x > MARGIN and x + 18 + width > WIDTH - MARGIN:
                x, top = MARGIN, bottom
            height = _LEGEND_ROW_HEIGHT + LINE_HEIGHT * (len(lines) - 1)
            draw_sample(x, top + _LEGEND_ROW_HEIGHT / 2)
            self._canvas.lines((x + 18, top + height / 2), lines, GREY)
            x += 26 + width
            bottom = max(bottom, top + height)
        return bottom


def _label_of(row: ForestRow) -> str:
    """Return a row's name, and say there what is unknown, since that has no place on the axis."""
    unknown = [value.value is None for value in (row.registered, row.current) if value]
    if all(unknown):
        return f"{row.label} (unknown)"
    if any(unknown):
        return f"{row.label} (unknown {'as registered' if unknown[0] else 'now'})"
    return row.label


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
