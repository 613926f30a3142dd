"""The formats in which a report and its figures can be written. The API and `--help` both list these."""

from typing import Literal, get_args

Format = Literal[
    "html", "markdown", "latex", "csv", "results", "results-latex", "model-card", "osf", "aspredicted", "json"
]
REPORT_FORMATS: tuple[Format, ...] = get_args(Format)
FIGURE_FORMATS = ("png", "svg", "pdf")
