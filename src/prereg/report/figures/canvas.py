"""A matplotlib figure that is laid out in points, from the top left.

It has no Axes. Building one takes three times as long as all the rest, and a report may hold hundreds.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import Affine2D

from prereg.report.figures.lettering import FONT_SIZE, width_of

Point = tuple[float, float]

WIDTH = 360
MARGIN = 8
LINE_HEIGHT = 11.5

INK = "#1c2330"
GREY = "#5d6675"
FAINT = "#d5d9e0"
PAPER = "#ffffff"
GREEN = "#17794a"
RED = "#b42318"
AMBER = "#a15c07"
BLUE = "#1f5fbf"

POINTS_PER_INCH = 72
_SETTINGS = {
    "font.size": FONT_SIZE,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "prereg",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
# Without dates, the same ledger gives the same files.
_METADATA: dict[str, dict[str, Any]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


@contextmanager
def drawing() -> Iterator[None]:
    """Put prereg's settings of matplotlib in place of the user's own, while figures are drawn."""
    with style.context(["default", _SETTINGS]):
        yield


class _DrawnPath(NamedTuple):
    path: Path
    fill: str
    edge: str
    weight: float
    dashes: Any = "solid"


class _Line(Text):
    """One line of text. Its width is known, so it skips matplotlib's layout, which is slow."""

    def draw(self, renderer: RendererBase) -> None:
        text = self.get_text()
        share_on_left = {"left": 0, "center": 0.5, "right": 1}[self.get_horizontalalignment()]
        x, y = self.get_position()
        x, y = self.get_transform().transform((x - share_on_left * width_of(text), y))
        if renderer.flipy():
            y = renderer.get_canvas_width_height()[1] - y
        context = renderer.new_gc()
        context.set_foreground(self.get_color())
        # With `mtext`, an SVG anchors the text by its own alignment, whatever font its reader has.
        renderer.draw_text(context, x, y, text, self.get_fontproperties(), 0, mtext=self)
        context.restore()


class Canvas:
    """A figure of a fixed width, whose height is given only when it is rendered."""

    def __init__(self) -> None:
        self._figure = Figure()
        self._points_to_inches = Affine2D()  # this is set once the height is known
        self._transform = self._points_to_inches + self._figure.dpi_scale_trans
        self._shapes: list[_DrawnPath] = []

    def text(
        self, at: Point, text: str, colour: str = INK, align: str = "left", *, bold: bool = False
    ) -> None:
        """Write a text with the middle of its small letters level with `at`."""
        x, y = at
        baseline = y + FONT_SIZE / 3
        weight = "bold" if bold else "normal"
        line = _Line(x, baseline, text, transform=self._transform, color=colour, ha=align, weight=weight)
        self._figure.add_artist(line)

    def lines(
        self, at: Point, lines: Sequence[str], colour: str = INK, align: str = "left", *, bold: bool = False
    ) -> None:
        """Write the lines of a wrapped text, as far above `at` as below it."""
        x, middle = at
        for position, line in enumerate(lines):
            y = middle + LINE_HEIGHT * (position - (len(lines) - 1) / 2)
            self.text((x, y), line, colour, align, bold=bold)

    def line(self, points: Sequence[Point], colour: str, weight: float = 1, *, dashed: bool = False) -> None:
        """Draw a straight line between two points, or a Bézier curve with four control points."""
        codes = [Path.MOVETO, Path.CURVE4, Path.CURVE4, Path.CURVE4] if len(points) == 4 else None
        dashes = (0, (3, 2)) if dashed else "solid"
        self._shapes.append(_DrawnPath(Path(points, codes), "none", colour, weight, dashes))

    def box(self, corner: Point, opposite: Point, colour: str) -> None:
        """Fill the rectangle between two corners."""
        placement = Affine2D().scale(opposite[0] - corner[0], opposite[1] - corner[1]).translate(*corner)
        self._shapes.append(_DrawnPath(placement.transform_path(Path.unit_rectangle()), colour, "none", 0))

    def mark(self, at: Point, shape: str, colour: str, size: float = 6, *, hollow: bool = False) -> None:
        """Draw one of matplotlib's markers, such as `o`."""
        marker = MarkerStyle(shape)
        placement = marker.get_transform() + Affine2D().scale(size).translate(*at)
        fill = PAPER if hollow else colour
        self._shapes.append(_DrawnPath(marker.get_path().transformed(placement), fill, colour, 1.2))

    def render(self, height: float, file_format: str) -> bytes:
        """Return the figure as the bytes of a `png`, `svg` or `pdf` file."""
        height_in_inches = height / POINTS_PER_INCH
        self._figure.set_size_inches(WIDTH / POINTS_PER_INCH, height_in_inches)
        scale = 1 / POINTS_PER_INCH
        from_top_left = Affine2D.from_values(scale, 0, 0, -scale, 0, height_in_inches)
        self._points_to_inches.set_matrix(from_top_left.get_matrix())
        shapes = PathCollection(
            [shape.path for shape in self._shapes],
            facecolors=[shape.fill for shape in self._shapes],
            edgecolors=[shape.edge for shape in self._shapes],
            linewidths=[shape.weight for shape in self._shapes],
            linestyles=[shape.dashes for shape in self._shapes],
            transform=self._transform,
        )
        self._figure.add_artist(shapes)
        return file_bytes(self._figure, file_format, dpi=300)


def file_bytes(figure: Figure, file_format: str, **options: Any) -> bytes:
    """Return a figure as a `png`, `svg` or `pdf` file. The options are those of `savefig`."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        if file_format == "svg":  # Its text stays text, so matplotlib's own font does not matter.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(file, format=file_format, metadata=_METADATA.get(file_format), **options)
    return file.getvalue()
