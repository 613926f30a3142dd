"""Excel workbooks. A sheet is converted to CSV, with each cell's value and not its formatting."""

import csv
from itertools import islice
from pathlib import Path
from typing import Any

from prereg.artifacts.tables.delimited.frame_headers import refuse_stacked_header
from prereg.artifacts.tables.delimited.headers import MOST_TITLE_LINES
from prereg.artifacts.tables.files.stages import Request, Tidy
from prereg.artifacts.tables.formats.csv import Csv, header_of
from prereg.artifacts.tables.lookup.candidates import Candidate, choose, has_rivals
from prereg.errors import FileFault, TableError
from prereg.words import suggestion


class Workbook(Csv):
    is_text = False
    has_several_tables = True
    stacked_suffix = ".csv"

    def tidy(self, path: Path, request: Request) -> Tidy:
        sheets = _sheets(path)
        if not sheets:
            raise FileFault("is empty: no sheet has any cells.")
        rows_at = request.layout.rows_at
        named = [sheet for sheet in sheets if rows_at in (None, sheet.place)]
        if not named:
            hint = suggestion(rows_at or "", [sheet.place for sheet in sheets])
            raise TableError(f"there is no sheet {rows_at} with any cells in it. {hint}")
        sheet = choose(named, request)
        copy = request.temporary("sheet.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(sheet.rows())
        refuse_stacked_header(copy, header_of(copy, request), is_guess=request.columns is None)
        return Tidy(copy, rows_at=sheet.place, needs_rows_at=has_rivals(sheet, sheets))


def _sheets(path: Path) -> list[Candidate]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    sheets = []
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for about in book.sheets_metadata:
                if about.typ != SheetTypeEnum.WorkSheet:
                    continue
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
                if sheet.height:
                    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                    sheets.append(_candidate(about.name, cells, sheet.merged_cell_ranges or []))
    except CalamineError as error:
        raise FileFault(f"is not a workbook that can be read ({error}). Save it again as .xlsx.") from None
    return sheets


def _candidate(name: str, cells: list[list[Any]], merged: list[Any]) -> Candidate:
    """pandas merges the labels of an index down their rows, and those of a header across their columns."""
    for (top, left), (bottom, right) in merged:
        last = right if left else left  # a merge from the first column is a title, and stays one cell
        for row in cells[top : bottom + 1]:
            for at in range(left, min(last + 1, len(row))):
                row[at] = cells[top][left]
    names = {_text(cell) for row in islice(cells, MOST_TITLE_LINES) for cell in row if cell != ""}
    numbers = sum(isinstance(cell, int | float) for row in cells for cell in row)
    return Candidate(name, names, numbers, lambda: (map(_text, row) for row in cells))


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))  # Excel has only one kind of number
    text = str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has its text as its value
    return text.replace("\r\n", "\n").replace("\r", "\n")


FORMAT = Workbook()
