"""A matplotlib figure that is laid out in points, from the top left.

It has no Axes. Building one takes three times as long as all the rest, and a report may hold hundreds.
"""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from prereg.report.terminal.screen import plain

Point = tuple[float, float]

WIDTH = 360
INK, GREY, FAINT, PAPER = "#1c2330", "#5d6675", "#d5d9e0", "#ffffff"
GREEN, RED, AMBER, BLUE = "#17794a", "#b42318", "#a15c07", "#1f5fbf"
_SIZE = 9
_SETTINGS = {
    "font.size": _SIZE,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "prereg",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}
_UNDATED: dict[str, dict[str, Any]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


@contextmanager
def drawing() -> Iterator[None]:
    """Whatever the user's own settings of matplotlib are."""
    with style.context(["default", _SETTINGS]):
        yield


def width_of(text: str) -> float:
    """Generous, since an SVG's reader chooses the font. East Asian characters are twice as wide."""
    return sum(_SIZE * (1.05 if char >= "\u2e80" else 0.6) for char in text)


def fitted(text: str, width: float) -> str:
    """On one line, with its middle cut out if need be: names often differ only at their ends."""
    text = " ".join(plain(text).split())
    if width_of(text) <= width:
        return text
    half = int((width / width_of(text) * len(text) - 1) / 2)
    return f"{text[:half]}…{text[-half:]}" if half > 0 else ""


class Canvas:
    def __init__(self) -> None:
        self._figure = Figure()
        self._place = Affine2D()
        self._transform = self._place + self._figure.dpi_scale_trans
        self._shapes: list[tuple[Path, str, str, float, Any]] = []

    def text(
        self, at: Point, text: str, colour: str = INK, align: str = "left", *, bold: bool = False
    ) -> None:
        """`at` is level with the middle of its small letters."""
        weight = "bold" if bold else "normal"
        self._figure.text(
            at[0], at[1] + _SIZE / 3, text, transform=self._transform, color=colour, ha=align, weight=weight
        )

    def line(self, points: Sequence[Point], colour: str, weight: float = 1, *, dashed: bool = False) -> None:
        """Straight between two points, and a Bézier curve through four."""
        codes = [Path.MOVETO, *[Path.CURVE4] * 3] if len(points) == 4 else None
        self._shapes.append((Path(points, codes), "none", colour, weight, (0, (3, 2)) if dashed else "solid"))

    def box(self, corner: Point, opposite: Point, colour: str) -> None:
        shape = Affine2D().scale(opposite[0] - corner[0], opposite[1] - corner[1]).translate(*corner)
        self._shapes.append((shape.transform_path(Path.unit_rectangle()), colour, "none", 0, "solid"))

    def mark(self, at: Point, shape: str, colour: str, size: float = 6, *, hollow: bool = False) -> None:
        marker = MarkerStyle(shape)
        path = marker.get_path().transformed(marker.get_transform() + Affine2D().scale(size).translate(*at))
        self._shapes.append((path, PAPER if hollow else colour, colour, 1.2, "solid"))

    def rendered(self, height: float, kind: str) -> bytes:
        self._figure.set_size_inches(WIDTH / 72, height / 72)
        self._place.set_matrix(Affine2D.from_values(1 / 72, 0, 0, -1 / 72, 0, height / 72).get_matrix())
        paths, faces, edges, weights, dashes = map(list, zip(*self._shapes, strict=True))
        self._figure.add_artist(
            PathCollection(
                paths,
                facecolors=faces,
                edgecolors=edges,
                linewidths=weights,
                linestyles=dashes,
                transform=self._transform,
            )
        )
        with warnings.catch_warnings():
            if kind == "svg":  # its text stays text, so matplotlib's own font does not matter
                warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self._figure.savefig(file := io.BytesIO(), format=kind, dpi=300, metadata=_UNDATED.get(kind))
        return file.getvalue()
