"""The rendering of any kind of figure as a file's bytes."""

from prereg.report.figures.canvas import Canvas
from prereg.report.figures.flow import Flow
from prereg.report.figures.flow_plot import draw_flow
from prereg.report.figures.forest_plot import ForestPlot
from prereg.report.figures.forests import Forest
from prereg.report.figures.promised.contents import PromisedFigure
from prereg.report.figures.promised.plots import render_promised


def render(subject: Flow | Forest | PromisedFigure, file_format: str) -> bytes:
    """Return a figure as a `png`, `svg` or `pdf` file. Call this within `canvas.drawing`."""
    if isinstance(subject, PromisedFigure):
        return render_promised(subject, file_format)
    canvas = Canvas()
    height = draw_flow(canvas, subject) if isinstance(subject, Flow) else ForestPlot(canvas, subject).draw()
    return canvas.render(height, file_format)
