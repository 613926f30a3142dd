"""Excel workbooks. A sheet is converted to CSV, with each cell's value and not its formatting."""

import csv
from pathlib import Path
from typing import Any

from prereg.artifacts.tables.delimited.frame_headers import refuse_stacked_header
from prereg.artifacts.tables.delimited.headers import MOST_TITLE_LINES, header_of
from prereg.artifacts.tables.files.stages import PreparedFile, ReadRequest
from prereg.artifacts.tables.formats.csv import Csv
from prereg.artifacts.tables.lookup.candidates import TableCandidate, choose_table, shares_a_column
from prereg.errors import FileFault, TableError
from prereg.words import suggestion

Grid = list[list[Any]]
Corner = tuple[int, int]


class Workbook(Csv):
    """The table is the sheet that `rows_at` names, or else the one with the declared columns."""

    is_text = False
    has_several_tables = True
    stacked_suffix = ".csv"

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        sheets = _filled_sheets(path)
        sheet = _choose_sheet(sheets, request)
        copy = request.temporary_path("sheet.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(sheet.rows())
        refuse_stacked_header(copy, header_of(copy, request), is_guess=request.is_draft)
        return PreparedFile(copy, rows_at=sheet.place, needs_rows_at=shares_a_column(sheet, sheets))


def _choose_sheet(sheets: list[TableCandidate], request: ReadRequest) -> TableCandidate:
    if not sheets:
        raise FileFault("is empty: no sheet has any cells.")
    rows_at = request.layout.rows_at
    if rows_at is None:
        return choose_table(sheets, request)
    for sheet in sheets:
        if sheet.place == rows_at:
            return sheet
    hint = suggestion(rows_at, [sheet.place for sheet in sheets])
    raise TableError(f"there is no sheet {rows_at} with any cells in it. {hint}")


def _filled_sheets(path: Path) -> list[TableCandidate]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    sheets = []
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for metadata in book.sheets_metadata:
                if metadata.typ != SheetTypeEnum.WorkSheet:
                    continue
                sheet = book.get_sheet_by_name(metadata.name, load_merged_cells=True)
                if sheet.height:
                    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                    _fill_merged_cells(grid, sheet.merged_cell_ranges or [])
                    sheets.append(_as_candidate(metadata.name, grid))
    except CalamineError as error:
        raise FileFault(f"is not a workbook that can be read ({error}). Save it again as .xlsx.") from None
    return sheets


def _fill_merged_cells(grid: Grid, merges: list[tuple[Corner, Corner]]) -> None:
    """Repeat each merged value. pandas merges an index's labels down, and a header's across."""
    for (top, left), (bottom, right) in merges:
        last_column = right if left else 0  # A merge across from the first column is a title.
        for row in grid[top : bottom + 1]:
            for column in range(left, min(last_column + 1, len(row))):
                row[column] = grid[top][left]


def _as_candidate(name: str, grid: Grid) -> TableCandidate:
    """Describe a sheet. Any text in its first rows could be the name of a column."""
    names: set[str] = set()
    for row in grid[:MOST_TITLE_LINES]:
        names.update(_as_text(value) for value in row if value != "")
    numbers = 0
    for row in grid:
        numbers += sum(isinstance(value, int | float) for value in row)
    return TableCandidate(name, names, numbers, lambda: (map(_as_text, row) for row in grid))


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))  # Excel has only one kind of number.
    text = str(getattr(value, "value", value))  # An error, such as #DIV/0!, has its text as its value.
    return text.replace("\r\n", "\n").replace("\r", "\n")


FORMAT = Workbook()
