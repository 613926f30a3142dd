"""The rendering of either kind of figure as a file's bytes."""

from prereg.report.figures.canvas import Canvas
from prereg.report.figures.flow import Flow
from prereg.report.figures.flow_plot import draw_flow
from prereg.report.figures.forest_plot import ForestPlot
from prereg.report.figures.forests import Forest


def render(subject: Flow | Forest, file_format: str) -> bytes:
    """Return a figure as a `png`, `svg` or `pdf` file. Call this within `canvas.drawing`."""
    canvas = Canvas()
    height = draw_flow(canvas, subject) if isinstance(subject, Flow) else ForestPlot(canvas, subject).draw()
    return canvas.render(height, file_format)
