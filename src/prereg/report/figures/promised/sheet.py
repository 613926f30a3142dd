"""One set of axes, with its labels round it.

Guarantee: no label is cut, and none covers another or the data. The axes have a fixed size, every label lies
outside them, and the file grows to hold whatever is there. Long names are wrapped, and never shortened.
"""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator, NullLocator

from prereg.report.figures.canvas import FAINT, POINTS_PER_INCH, file_bytes
from prereg.report.figures.lettering import width_of, wrap_text

WIDTH = 230
"""The width of the axes, in points."""
NAME_WIDTH = 150
"""The width at which a name beside the axes is wrapped."""
LINE = 11
"""The height of a line of text."""
_GAP = 8
_LEGEND_HANDLE = 34
_MOST_NAMED_ABOVE = 8


def wrapped(text: str, width: float) -> str:
    """Return a text on as many lines as it takes to fit a width."""
    return "\n".join(wrap_text(text, width))


def height_of(text: str) -> float:
    """Return the height of a wrapped text."""
    return LINE * (text.count("\n") + 1)


class Sheet:
    """A figure whose axes are `WIDTH` by `height` points."""

    def __init__(self, height: float) -> None:
        self.height = height
        self._figure = Figure(figsize=(WIDTH / POINTS_PER_INCH, height / POINTS_PER_INCH))
        self.axes = self._figure.add_axes((0, 0, 1, 1))
        self.axes.spines[["top", "right"]].set_visible(False)
        self.axes.set_axisbelow(True)

    def label_across(self, title: str, candidates: Sequence[float] = ()) -> None:
        """Give the horizontal axis its title, and those of some ticks that have room for their numbers."""
        self.axes.set_xlabel(wrapped(title, WIDTH))
        axis = self.axes.xaxis
        ticks = _within(axis, candidates or _round_numbers(axis))
        texts = _numbers(ticks)
        to_axes = self.axes.transData + self.axes.transAxes.inverted()
        places = [to_axes.transform((tick, 0))[0] * WIDTH for tick in ticks]
        kept = _with_room(places, [width_of(text) for text in texts])
        axis.set_ticks([ticks[number] for number in kept], [texts[number] for number in kept])
        axis.set_minor_locator(NullLocator())

    def label_up(self, title: str) -> None:
        """Give the vertical axis its title and its numbers."""
        self.axes.set_ylabel(wrapped(title, self.height))
        ticks = _within(self.axes.yaxis, _round_numbers(self.axes.yaxis))
        self.axes.set_yticks(ticks, _numbers(ticks))

    def grid(self, axis: Any) -> None:
        """Rule faint lines from the ticks of the axis `x` or `y`, or of `both`."""
        self.axes.grid(axis=axis, color=FAINT, linewidth=0.5)

    def legend(self, title: str, handles: Sequence[Artist], names: Sequence[str]) -> None:
        """Name each series: a few above the axes, in as many columns as fit, and more to the right."""
        is_beside = len(names) > _MOST_NAMED_ABOVE
        width = NAME_WIDTH if is_beside else WIDTH
        texts = [wrapped(name, width) for name in names]
        widest = max(width_of(line) for text in texts for line in text.split("\n"))
        columns = int((WIDTH + _LEGEND_HANDLE) // (widest + _LEGEND_HANDLE))
        legend = self.axes.legend(
            handles,
            [" "] * len(texts),  # matplotlib would leave out a name that starts with an underscore.
            title=wrapped(title, width),
            title_fontproperties=FontProperties(weight="bold"),
            alignment="left",
            loc="upper left" if is_beside else "lower left",
            bbox_to_anchor=(1.08, 1) if is_beside else (0, 1.0 + _GAP / self.height),
            ncols=1 if is_beside else max(1, columns),
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            labelspacing=0.3,
            columnspacing=1.2,
            handlelength=1.8,
            handletextpad=0.5,
        )
        for label, text in zip(legend.get_texts(), texts, strict=True):
            label.set_text(text)

    def render(self, file_format: str) -> bytes:
        """Return the figure as the bytes of a `png`, `svg` or `pdf` file."""
        # matplotlib draws no picture with a side of more than 65,536 pixels.
        dpi = min(300, 50_000 * POINTS_PER_INCH / self.height)
        return file_bytes(self._figure, file_format, dpi=dpi, bbox_inches="tight")


def _round_numbers(axis: Axis) -> list[float]:
    low, high = axis.get_view_interval()
    return [float(tick) for tick in MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)]


def _within(axis: Axis, ticks: Sequence[float]) -> list[float]:
    low, high = axis.get_view_interval()
    return [tick for tick in ticks if low <= tick <= high]


def _numbers(ticks: Sequence[float]) -> list[str]:
    """Return ticks in full, so that the axis needs no offset or power of ten beside it."""
    return [f"{tick + 0.0:,.12g}".replace("-", "−") for tick in ticks]


def _with_room(places: Sequence[float], widths: Sequence[float]) -> list[int]:
    """Return the positions of the labels to keep, from the left, so that none touches the one before."""
    kept = []
    edge = float("-inf")
    for number, (place, width) in enumerate(zip(places, widths, strict=True)):
        if place - width / 2 >= edge:
            kept.append(number)
            edge = place + width / 2 + _GAP
    return kept
