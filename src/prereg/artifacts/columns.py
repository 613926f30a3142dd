"""The columns that a plan declares, and the labels that they hold."""

import unicodedata
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

ColumnType = Literal["text", "number", "integer", "boolean"]
Label = str | bool | int | float
TypedLabels = dict[str, Label]
"""A label for each of some columns, in that column's type. A plan's `Labels` hold them as text."""

INTEGER_LIMIT = 2**63
"""An integer column holds whole numbers whose size is less than this."""

SQL_TYPES: dict[ColumnType, str] = {
    "text": "VARCHAR",
    "number": "DOUBLE",
    "integer": "BIGINT",
    "boolean": "BOOLEAN",
}
TRUE_WORDS = ("true", "yes", "t", "y", "1", "1.0")
FALSE_WORDS = ("false", "no", "f", "n", "0", "0.0")
MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none")


class Layout(Struct, frozen=True, omit_defaults=True):
    """A layout is what a phase says about its table's file, where the file cannot say it."""

    encoding: str | None = None
    rows_at: str | None = None
    """This is the path to the rows in a JSON document, or the name of a workbook's sheet."""


class Column(Struct, frozen=True, omit_defaults=True):
    """A column says which values to take from a table's file, and what type they have."""

    type: ColumnType
    unit: str | None = None
    field: str | None = None
    """This is a header or a path into nested values, if the file does not use the column's own name."""
    layout: Layout | None = None
    """Each column carries its phase's layout, so that a change to it is judged as one to `field` is."""

    def reads_as(self, other: "Column") -> bool:
        """Return whether two columns give the same values from any file."""
        return (self.type, self.field, self.layout) == (other.type, other.field, other.layout)


def layout_of(columns: Mapping[str, Column]) -> Layout | None:
    """Return the layout that a table's columns carry, or None if its phase gave none."""
    for column in columns.values():
        if column.layout:
            return column.layout
    return None


def typed_label(text: str, kind: ColumnType) -> Label:
    """Return the value that a plan's text stands for in a column. Raises ValueError if there is none."""
    if kind == "text":
        # Tables' labels are normalised in the same way when they are read, in `tables.values`.
        return unicodedata.normalize("NFC", text.replace("\xa0", " ")).strip(" ")
    if kind == "boolean":
        if text.lower() not in TRUE_WORDS + FALSE_WORDS:
            raise ValueError(text)
        return text.lower() in TRUE_WORDS
    return int(text) if kind == "integer" else float(text)


def label_text(label: Label) -> str:
    """Return a label as plans and SQL spell it, with `true` and `false` in lower case."""
    return str(label).lower() if isinstance(label, bool) else str(label)
