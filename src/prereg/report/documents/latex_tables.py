"""A results table as LaTeX floats that need no package.

Guarantee: each float fits the text block of a plain `article`. Long names wrap, and a table that is too wide
or too long goes on in further floats. Sizes are estimates in points, for Computer Modern at `\\small`.
"""

import math
import re
from collections.abc import Iterator, Sequence

from prereg.report.documents.latex import escape_latex
from prereg.report.documents.result_tables import ResultTable

_PAGE_WIDTH = 340
_COLUMN_WIDTH = 215
"""A table that is wider than one column of two is a `table*`."""
_PADDING = 8
_LEAST_NAME_WIDTH = 75
_MOST_LINES = 44
_CAPTION_LINE = 70
"""How many characters a line of a caption holds."""


def latex_floats(table: ResultTable) -> list[str]:
    """Return a table's floats. The first has the label `tab:results-NAME`."""
    floats: list[str] = []
    for columns in _columns_that_fit(table):
        widths = _widths(table, columns)
        for rows in _rows_that_fit(table, columns, widths):
            label = re.sub(r"[^A-Za-z0-9_-]", "-", table.name)
            heading = rf"\caption{{{escape_latex(table.caption)}}}\label{{tab:results-{label}}}"
            if floats:
                heading = rf"\caption{{Table~\ref{{tab:results-{label}}}, continued.}}"
            floats.append(_float(table, heading, columns, widths, rows))
    return floats


def _width_of(text: str) -> float:
    """Return a generous guess at a text's width."""
    width = 0.0
    for character in text:
        if character in " .,[]()il":
            width += 3.2
        elif character in "MWm" or character > "\u2e80":
            width += 9.6
        else:
            width += 7.3 if character.isupper() or character in "−<%&" else 5
    return width


def _natural_width(table: ResultTable, column: int) -> float:
    """Return the width of a column in which only a number column's heading wraps."""
    heading = _width_of(table.header[column])
    if column >= table.name_columns:
        heading = min(heading, _LEAST_NAME_WIDTH)
    return max(heading, *(_width_of(row[column]) for row in table.rows))


def _columns_that_fit(table: ResultTable) -> Iterator[list[int]]:
    """Yield the columns of each float: all that name a row, and as many of the others as have room."""
    names = list(range(table.name_columns))
    room = _PAGE_WIDTH - sum(min(_natural_width(table, at), _LEAST_NAME_WIDTH) + _PADDING for at in names)
    numbers: list[int] = []
    for column in range(table.name_columns, len(table.header)):
        if numbers and sum(_natural_width(table, at) + _PADDING for at in (*numbers, column)) > room:
            yield names + numbers
            numbers = []
        numbers.append(column)
    yield names + numbers


def _widths(table: ResultTable, columns: list[int]) -> list[float]:
    """Return each column's width. The names share what the numbers leave, the narrowest taking first."""
    widths = [_natural_width(table, column) for column in columns]
    room = _PAGE_WIDTH - _PADDING * len(columns) - sum(widths[table.name_columns :])
    waiting = sorted(range(table.name_columns), key=widths.__getitem__)
    for taken, column in enumerate(waiting):
        widths[column] = min(widths[column], room / (len(waiting) - taken))
        room -= widths[column]
    return widths


def _rows_that_fit(table: ResultTable, columns: list[int], widths: list[float]) -> Iterator[list[list[str]]]:
    """Yield the rows of each float."""
    rows: list[list[str]] = []
    lines = len(table.caption) / _CAPTION_LINE + 3
    for row in table.rows:
        height = 1
        for column in range(table.name_columns):
            if _width_of(row[column]) > widths[column]:  # A line that wraps is seldom full.
                height = max(height, math.ceil(_width_of(row[column]) / widths[column] * 1.25))
        if rows and lines + height > _MOST_LINES:
            yield rows
            rows, lines = [], 4
        rows.append([row[column] for column in columns])
        lines += height
    yield rows


def _escape_name(name: str) -> str:
    """Return a name that wraps between its parts, so that no line ends in the 7 of 70B."""
    words = [re.split(r"(?<=[-/_])(?=[^\W_])(?<!^-)", word) for word in name.split()]
    return " ".join(r"\allowbreak{}".join(map(escape_latex, parts)) for parts in words)


def _float(
    table: ResultTable, heading: str, columns: list[int], widths: list[float], rows: list[list[str]]
) -> str:
    def line(cells: Sequence[str]) -> str:
        aligned = []
        for at, cell in enumerate(cells):
            if at < table.name_columns:
                aligned.append(rf"\raggedright\hspace{{0pt}}{_escape_name(cell)}")
            else:
                aligned.append(rf"\raggedleft {escape_latex(cell)}")
        return " & ".join(aligned) + r" \tabularnewline"

    kind = "table*" if sum(widths) + _PADDING * len(widths) > _COLUMN_WIDTH else "table"
    layout = "".join(f"p{{{width:.0f}pt}}" for width in widths)
    lines = [
        rf"\begin{{{kind}}}[tp]\centering",
        heading,
        rf"\smallskip\small\setlength{{\tabcolsep}}{{{_PADDING // 2}pt}}",
        rf"\begin{{tabular}}{{{layout}}}",
        rf"\hline {line([table.header[column] for column in columns])} \hline",
        *map(line, rows),
        r"\hline\end{tabular}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines)
