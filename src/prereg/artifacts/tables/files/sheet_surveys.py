"""What a workbook's XML shows of a sheet, and calamine does not: its size, and formulas with no result.

calamine allocates every cell of the rectangle around a sheet's values, and the process dies if that fails.
It also reads a formula that was never calculated as empty, or as the 0 that stands in for its result.
"""

import posixpath
import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from msgspec import Struct

_REFERENCE = re.compile(r"([A-Z]+)(\d+)")
_LETTERS = 26


class UncalculatedCell(Struct):
    """This cell has a formula, and no result. Rows and columns count from 0."""

    row: int
    column: int
    formula: str


class SheetSurvey(Struct):
    """A survey describes the cells that have a value or a formula."""

    height: int = 0
    width: int = 0
    filled: int = 0
    uncalculated: list[UncalculatedCell] = []


def survey_sheet(path: Path, name: str) -> SheetSurvey:
    """Survey one sheet, a row at a time. A damaged file raises zipfile's or ElementTree's errors."""
    survey = SheetSurvey()
    with ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        has_placeholders = _awaits_calculation(workbook)
        with archive.open(_part_of_sheet(archive, workbook, name)) as file:
            row_number = 0
            for _, element in ElementTree.iterparse(file):
                if element.tag.endswith("}row"):
                    row_number = int(element.get("r", row_number + 1))
                    _survey_row(survey, element, row_number - 1, has_placeholders=has_placeholders)
                    element.clear()
    return survey


def _awaits_calculation(workbook: ElementTree.Element) -> bool:
    """Return whether the workbook asks to be calculated when opened, as those that libraries write do."""
    settings = workbook.find("{*}calcPr")
    return settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")


def _part_of_sheet(archive: ZipFile, workbook: ElementTree.Element, name: str) -> str:
    """Return the member of the archive that holds a sheet's cells. Raises KeyError if there is none."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relationship.get("Id"): relationship.attrib["Target"] for relationship in relationships}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        if sheet.get("name") != name:
            continue
        for attribute, value in sheet.items():
            if attribute.endswith("}id"):
                return posixpath.join("xl", targets[value]).removeprefix("/")
    raise KeyError(name)


def _survey_row(survey: SheetSurvey, cells: ElementTree.Element, row: int, *, has_placeholders: bool) -> None:
    namespace = cells.tag.removesuffix("row")
    column = -1
    for cell in cells:
        reference = _REFERENCE.fullmatch(cell.get("r", ""))
        column = _column_of(reference[1]) if reference else column + 1
        if len(cell) == 0:
            continue  # It has only formatting.
        survey.filled += 1
        survey.height = max(survey.height, row + 1)
        survey.width = max(survey.width, column + 1)
        formula = cell.findtext(f"{namespace}f")
        if formula is None:
            continue
        result = cell.findtext(f"{namespace}v")
        is_absent = not result and cell.get("t") != "str"  # A formula may give an empty text.
        is_placeholder = has_placeholders and result == "0"  # XlsxWriter writes this for every formula.
        if is_absent or is_placeholder:
            survey.uncalculated.append(UncalculatedCell(row, column, f"={formula}"))


def _column_of(letters: str) -> int:
    """Return the position of a column, which is 0 for A and 26 for AA."""
    number = 0
    for letter in letters:
        number = number * _LETTERS + ord(letter) - ord("A") + 1
    return number - 1
