"""Excel workbooks. A sheet is converted to CSV, with each cell's value and not its formatting."""

import csv
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from prereg.artifacts.tables.delimited.frame_headers import refuse_stacked_header
from prereg.artifacts.tables.delimited.headers import MOST_TITLE_LINES, header_of
from prereg.artifacts.tables.files.sheet_surveys import SheetSurvey, UncalculatedCell, survey_sheet
from prereg.artifacts.tables.files.stages import CsvHeader, PreparedFile, ReadRequest
from prereg.artifacts.tables.formats.csv import Csv
from prereg.artifacts.tables.lookup.candidates import TableCandidate, choose_table, names_elsewhere
from prereg.artifacts.tables.lookup.fields import locate_columns
from prereg.errors import FileFault, TableError
from prereg.words import suggestion

Grid = list[list[Any]]
Corner = tuple[int, int]

_MOST_EMPTY_CELLS = 10_000_000
"""Each cell from A1 to a sheet's last row and column takes about 40 bytes, even if it is empty."""


class _Sheet(NamedTuple):
    """A sheet is a table, in which each formula that has no result stands as its own text."""

    table: TableCandidate
    uncalculated: list[UncalculatedCell]


class Workbook(Csv):
    """The table is the sheet that `rows_at` names, or else the one with the declared columns."""

    is_text = False
    has_several_tables = True
    stacked_suffix = ".csv"

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        sheets = _filled_sheets(path, request.layout.rows_at)
        tables = [sheet.table for sheet in sheets.values()]
        table = choose_table(tables, request)
        copy = request.temporary_path("sheet.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(table.rows())
        header = header_of(copy, request)
        refuse_stacked_header(copy, header, is_guess=request.is_draft)
        _refuse_uncalculated(sheets[table.place].uncalculated, header, request)
        return PreparedFile(copy, rows_at=table.place, names_elsewhere=names_elsewhere(table, tables))


def _filled_sheets(path: Path, rows_at: str | None) -> dict[str, _Sheet]:
    """Return the sheets that have cells, by name. Given `rows_at`, only that one is read."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    sheets = {}
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            for name in _sheets_to_read(names, rows_at):
                survey = survey_sheet(path, name)
                _refuse_distant_cells(name, survey)
                sheet = book.get_sheet_by_name(name, load_merged_cells=True)
                grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                _put_in_formulas(grid, survey)
                _fill_merged_cells(grid, sheet.merged_cell_ranges or [])
                if grid:
                    sheets[name] = _Sheet(_as_candidate(name, grid), survey.uncalculated)
    except (CalamineError, BadZipFile, zlib.error, ParseError, KeyError, ValueError) as error:
        raise FileFault(f"is not a workbook that can be read ({error}). Save it again as .xlsx.") from None
    if not sheets:
        raise FileFault(f"has no cells in {rows_at}." if rows_at else "is empty: no sheet has any cells.")
    return sheets


def _sheets_to_read(names: list[str], rows_at: str | None) -> list[str]:
    if rows_at is None:
        return names
    if rows_at not in names:
        raise TableError(f"there is no sheet {rows_at}. {suggestion(rows_at, names)}")
    return [rows_at]


def _refuse_distant_cells(name: str, survey: SheetSurvey) -> None:
    if survey.height * survey.width - survey.filled > _MOST_EMPTY_CELLS:
        raise TableError(
            f"the sheet {name} reaches row {survey.height:,} and column {survey.width:,}, but only "
            f"{survey.filled:,} of its cells are filled. Delete any stray cell far from the table, name "
            "another sheet with `rows_at`, or save the table as CSV."
        )


def _put_in_formulas(grid: Grid, survey: SheetSurvey) -> None:
    """Put each uncalculated formula in its cell. pandas saves any text that starts with = as a formula."""
    if not survey.uncalculated:
        return
    grid.extend([] for _ in range(survey.height - len(grid)))
    for row in grid:
        row.extend([""] * (survey.width - len(row)))
    for cell in survey.uncalculated:
        grid[cell.row][cell.column] = cell.formula


def _refuse_uncalculated(cells: list[UncalculatedCell], header: CsvHeader, request: ReadRequest) -> None:
    """Raise FileFault if a declared column has a formula with no result."""
    if not cells or not request.columns:
        return
    places = locate_columns(header.names, request.columns, request.optional, header.rows_above + 1)
    name_by_position = {place.position: name for name, place in places.items()}
    for cell in cells:
        if cell.row > header.rows_above and cell.column in name_by_position:
            raise FileFault(
                f"line {cell.row + 1}: {name_by_position[cell.column]} is a formula that was never "
                "calculated. Write its value, or recalculate the workbook in a spreadsheet and save it."
            )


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
