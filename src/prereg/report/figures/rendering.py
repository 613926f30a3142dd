"""Drawing the forest plots and the phase graph."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle

from matplotlib.ticker import MaxNLocator

from prereg.analyses.estimate import Value
from prereg.analyses.rules.reference_lines import ReferenceLine
from prereg.audit.sensitivity import Sweep
from prereg.registry.format.graph import GATES, HYPOTHESES
from prereg.report.figures.canvas import (
    AMBER,
    BLUE,
    FAINT,
    GREEN,
    GREY,
    INK,
    RED,
    WIDTH,
    Canvas,
    fitted,
    width_of,
)
from prereg.report.figures.flow import Flow
from prereg.report.figures.forests import Forest
from prereg.report.wording import phrases
from prereg.words import figure

_ROW, _KEY_ROW, _EDGE = 18, 14, 8
_MOST_NAMED_ROWS = 60
_TONES = {"good": GREEN, "bad": RED, "held": AMBER, "idle": GREY, "plain": BLUE}
_FILLS = {"passed": "#bfe5cd", "failed": "#f6cdc8", "undecidable": "#e4e6eb", "untested": "#e4e6eb"}
_OUTCOME_FILLS = ("#c9dcf8", "#fbe3b5", "#e2d4f3", "#c5e9e8", "#f3d3e6")
_ANCHOR_FILL = "#dde5f1"


def render(subject: Flow | Forest, kind: str) -> bytes:
    """Call it within `canvas.drawing`."""
    canvas = Canvas()
    height = _draw_flow(canvas, subject) if isinstance(subject, Flow) else _ForestPlot(canvas, subject).draw()
    return canvas.rendered(height, kind)


def _draw_flow(canvas: Canvas, flow: Flow) -> float:
    """A row for each stage, as in git's graph of commits, so that no line can cross a name."""
    stages, step = flow.stages, 24
    longest = max((at - need for at, stage in enumerate(stages) for need in stage.needs), default=1)
    bulge = min(12.0, 90 / longest)
    x = _EDGE + 6 + 0.75 * bulge * longest * (longest > 1)
    names = min(150, max(width_of(stage.name) * 1.15 for stage in stages))
    for at, stage in enumerate(stages):
        for need in stage.needs:
            top, bottom, out = (
                step * (need + 0.5),
                step * (at + 0.5),
                x - bulge * (at - need) * (at - need > 1),
            )
            colour = RED if stages[need].is_shut else GREY
            canvas.line(
                [(x, top), (out, top), (out, bottom), (x, bottom)],
                colour,
                dashed=stages[need].section == GATES,
            )
    for at, stage in enumerate(stages):
        y, tone = step * (at + 0.5), phrases.tone(stage.state)
        shape = {GATES: "D", HYPOTHESES: "s"}.get(stage.section, "o")
        canvas.mark((x, y), shape, _TONES[tone], 7 if shape == "D" else 8, hollow=tone in ("held", "idle"))
        canvas.text((x + 12, y), fitted(stage.name, names / 1.15), bold=True)
        canvas.text((x + 22 + names, y), fitted(stage.text, WIDTH - x - names - 22), _TONES[tone])
    return step * len(stages)


class _ForestPlot:
    def __init__(self, canvas: Canvas, forest: Forest) -> None:
        self.canvas, self.forest = canvas, forest
        self.is_named = len(forest.rows) <= _MOST_NAMED_ROWS
        labels = [
            *(row.label for row in forest.rows if self.is_named),
            *forest.anchors,
            *(label for label, _ in forest.strips),
        ]
        self.left, self.right = _EDGE + 8 + min(130, max(map(width_of, labels), default=0)), WIDTH - 2 * _EDGE
        values = [value for row in forest.rows for value in (row.registered, row.current) if value]
        ends = [
            end
            for value in (*values, *forest.anchors.values())
            for end in (value.value, value.low, value.high)
        ]
        ends += [line.value for line in (*forest.registered, *forest.moved)] + [0.0] * bool(forest.anchors)
        known = [end for end in ends if end is not None] or [0.0]
        margin = (max(known) - min(known)) * 0.12 or abs(known[0]) / 2 or 1
        self.low, self.high = min(known) - margin, max(known) + margin
        self.has_intervals = any(value.low is not None or value.high is not None for value in values)
        self.fills = defaultdict(cycle(_OUTCOME_FILLS).__next__, _FILLS)
        self.keys: dict[str, Callable[[float, float], None]] = {}
        """The legend: each text, and how to draw its sample."""

    def x(self, number: float) -> float:
        share = (min(max(number, self.low), self.high) - self.low) / (self.high - self.low)
        return self.left + share * (self.right - self.left)

    def draw(self) -> float:
        forest, canvas = self.forest, self.canvas
        step = _ROW if self.is_named else _ROW * 20 / len(forest.rows)
        strips = _EDGE + step * len(forest.rows) + _ROW * len(forest.anchors) + 4
        axis = strips + _ROW * len(forest.strips) + 2
        if self.low < 0 < self.high:
            canvas.line([(self.x(0), _EDGE), (self.x(0), axis)], FAINT)
        for at, (label, sweep) in enumerate(forest.strips):
            self.strip(label, sweep, strips + _ROW * (at + 0.5))
        for at, (name, span) in enumerate(forest.anchors.items()):
            self.anchor(name, span, _EDGE + step * len(forest.rows) + _ROW * (at + 0.5))
        for line in forest.registered:
            self.threshold(line, "registered", INK, axis)
        for line in forest.moved:
            self.threshold(line, "moved to", RED, axis)
        self.rows(step)
        return self.legend(self.axis(axis))

    def label(self, y: float, text: str, colour: str = INK) -> None:
        self.canvas.text((self.left - 8, y), fitted(text, self.left - _EDGE - 7), colour, "right")

    def rows(self, step: float) -> None:
        for at, row in enumerate(self.forest.rows):
            y, apart = _EDGE + step * (at + 0.5), step / 5 if row.registered and row.current else 0
            if self.is_named:
                self.label(y, row.label)
            if row.registered:
                self.estimate(row.registered, y - apart, BLUE)
            if row.current:
                self.estimate(row.current, y + apart, RED, hollow=True)
                self.keys["as registered"] = lambda x, y: self.canvas.mark((x + 7, y), "o", BLUE)
                current = f"now: {self.forest.redefinition}" if self.forest.redefinition else "current"
                self.keys[current] = lambda x, y: self.canvas.mark((x + 7, y), "o", RED, hollow=True)

    def estimate(self, value: Value, y: float, colour: str, *, hollow: bool = False) -> None:
        if value.value is None:
            if self.is_named:
                self.canvas.text((self.left + 2, y), "unknown", colour if hollow else GREY)
            return
        if value.low is not None or value.high is not None:  # an end that is unknown runs off the plot
            low, high = (
                self.low if value.low is None else value.low,
                self.high if value.high is None else value.high,
            )
            self.canvas.line([(self.x(low), y), (self.x(high), y)], colour, 1.6 if self.is_named else 0.4)
        self.canvas.mark((self.x(value.value), y), "o", colour, 5 if self.is_named else 1, hollow=hollow)

    def anchor(self, name: str, span: Value, y: float) -> None:
        self.label(y, name, GREY)
        self.canvas.box((self.x(0), y - 5), (self.x(span.value or 0), y + 5), _ANCHOR_FILL)
        self.estimate(span, y, GREY)
        self.keys[f"the anchor's span: {figure(span.value)}"] = partial(self.swatch, _ANCHOR_FILL)

    def threshold(self, line: ReferenceLine, role: str, colour: str, bottom: float) -> None:
        stroke = partial(self.canvas.line, colour=colour, weight=1.2, dashed=colour == RED)
        stroke([(self.x(line.value), _EDGE - 3), (self.x(line.value), bottom)])
        text = f"{role} {line.value:.4g}" + (f" ({line.label})" if line.label else "")
        self.keys[text] = lambda x, y: stroke([(x + 7, y - 5), (x + 7, y + 5)])

    def strip(self, label: str, sweep: Sweep, y: float) -> None:
        """The verdict at each place where the threshold could have stood."""
        self.label(y, label, GREY)
        for stretch in sweep.stretches:
            verdict, start, end = stretch.verdict, self.x(stretch.low), self.x(stretch.high)
            if end > start:
                fill = self.fills[verdict]
                self.canvas.box((start, y - 7), (end, y + 7), fill)
                self.keys[verdict] = partial(self.swatch, fill)

    def swatch(self, fill: str, x: float, y: float) -> None:
        self.canvas.box((x, y - 5), (x + 14, y + 5), fill)

    def axis(self, y: float) -> float:
        self.canvas.line([(self.left, y), (self.right, y)], GREY, 0.8)
        for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(self.low, self.high):
            if self.low <= tick <= self.high:
                self.canvas.line([(self.x(tick), y), (self.x(tick), y + 3)], GREY, 0.8)
                text = f"{round(tick / (self.high - self.low), 9) and tick + 0.0:.8g}".replace("-", "−", 1)
                self.canvas.text((self.x(tick), y + 11), text, GREY, "center")
        forest = self.forest
        title = forest.estimate + (f" ({forest.unit})" if forest.unit else "")
        levels = ", then ".join(f"{level * 100:g}%" for level in forest.levels)
        title += f", with {levels} intervals" if self.has_intervals else ""
        title += "" if self.is_named else f", in {len(forest.rows):,} groups"
        self.canvas.text(
            ((self.left + self.right) / 2, y + 25), fitted(title, self.right - self.left), INK, "center"
        )
        return y + 44

    def legend(self, y: float) -> float:
        x = float(_EDGE)
        for text, sample in self.keys.items():
            text = fitted(text, WIDTH - 2 * _EDGE - 18)
            if x > _EDGE and x + 18 + width_of(text) > WIDTH:
                x, y = _EDGE, y + _KEY_ROW
            sample(x, y)
            self.canvas.text((x + 18, y), text, GREY)
            x += 26 + width_of(text)
        return y + _KEY_ROW if self.keys else y - _EDGE
