"""The tables of a matrix's cells as one file, undeclared columns included, for later phases to read."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from prereg.artifacts.columns import Column, Label, label_text
from prereg.artifacts.engine import identifier, literal, parquet
from prereg.artifacts.formats import delimiter_of, table_format
from prereg.artifacts.headers import csv_rows
from prereg.artifacts.sources import header_of
from prereg.artifacts.tidying import json_rows, tidied

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Parts = Sequence[tuple[Path, Mapping[str, Label]]]
"""Each cell's table, with the cell's labels."""


def stack(connection: DuckDBPyConnection, parts: Parts, declared: Mapping[str, Column], target: Path) -> None:
    """The samples of `.eval` logs become JSON Lines, and `target` gets that suffix."""
    kind = table_format(target)
    if kind == "csv":
        _stack_csv(parts, declared, target)
    elif kind == "parquet":
        selects = " UNION ALL BY NAME ".join(_labelled(connection, path, cell) for path, cell in parts)
        connection.execute(f"COPY ({selects}) TO {literal(str(target))} (FORMAT parquet)")
    else:
        with (target.with_suffix(".jsonl") if kind == "inspect" else target).open(
            "w", encoding="utf-8"
        ) as file:
            rows = _json_objects(connection, parts)
            if kind == "json":
                json.dump(list(rows), file)
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)


def _stack_csv(parts: Parts, declared: Mapping[str, Column], target: Path) -> None:
    headers = [header_of(path, declared, cell) for path, cell in parts]
    names = dict.fromkeys([*parts[0][1], *(name for header in headers for name in header.names)])
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(names), delimiter=delimiter_of(target))
        writer.writeheader()
        for (path, cell), header in zip(parts, headers, strict=True):
            labels = {name: label_text(label) for name, label in cell.items()}
            rows = islice(csv_rows(path, header.delimiter), header.rows_above + 1, None)
            writer.writerows(
                {**dict(zip(header.names, row, strict=False)), **labels} for _, row in rows if row
            )


def _labelled(connection: DuckDBPyConnection, path: Path, cell: Mapping[str, Label]) -> str:
    own = {row[0] for row in connection.execute(f"DESCRIBE FROM {parquet([path])}").fetchall()}
    labels = "".join(
        f"{literal(label) if isinstance(label, str) else label_text(label)} AS {identifier(name)}, "
        for name, label in cell.items()
        if name not in own
    )
    return f"SELECT {labels}* FROM {parquet([path])}"


def _json_objects(connection: DuckDBPyConnection, parts: Parts) -> Iterator[dict[str, object]]:
    for path, cell in parts:
        with tidied(connection, path) as file:
            connection.execute(f"FROM {json_rows(file.path)}")
            while batch := connection.fetchmany(1000):
                for (text,) in batch:
                    yield {**json.loads(text), **cell}
