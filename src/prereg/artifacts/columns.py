"""Declared columns and the labels that they hold."""

import unicodedata
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

ColumnType = Literal["text", "number", "integer", "boolean"]
Label = str | bool | int | float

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
    """What a phase says of its table's file, where the file cannot say it."""

    encoding: str | None = None
    rows_at: str | None = None
    """The path to the rows in a JSON document, or the name of a workbook's sheet."""


class Column(Struct, frozen=True, omit_defaults=True):
    type: ColumnType
    unit: str | None = None
    field: str | None = None
    """What the file calls it, if not by its name: a header, or a path into nested values."""
    layout: Layout | None = None
    """That of its phase. Each column has it, so that a change to it is judged as one to `field` is."""

    def reads_as(self, other: "Column") -> bool:
        """Whether the two give the same values from any file."""
        return (self.type, self.field, self.layout) == (other.type, other.field, other.layout)


def layout_of(columns: Mapping[str, Column]) -> Layout | None:
    return next((column.layout for column in columns.values() if column.layout), None)


def typed_label(text: str, kind: ColumnType) -> Label:
    """The value that `text`, as written in a plan, stands for in a column. Raises ValueError."""
    if kind == "text":
        return unicodedata.normalize("NFC", text.replace("\xa0", " ")).strip(" ")
    if kind == "boolean":
        if text.lower() not in TRUE_WORDS + FALSE_WORDS:
            raise ValueError(text)
        return text.lower() in TRUE_WORDS
    return int(text) if kind == "integer" else float(text)


def label_text(label: Label) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)
