"""A table in a form that DuckDB reads strictly: the file itself if it can be, or else a copy."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from prereg.artifacts.engine import file_literal
from prereg.artifacts.eval_logs import (
    harness_rows,
    has_several_filters,
    inspect_rows,
    is_harness_samples,
    is_inspect_log,
)
from prereg.artifacts.formats import table_format

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SPACES_ONLY = re.compile(rb"(?m)^ +\r?$")
_MARK_OR_RETURN = re.compile(rb"^\xef\xbb\xbf|\r[^\n]")


class Tidy(NamedTuple):
    path: Path
    log: Literal["inspect", "harness"] | None = None
    """The kind of log whose rows it holds. Other copies keep their lines where they were."""


@contextmanager
def tidied(connection: DuckDBPyConnection, path: Path, *, partial: bool = False) -> Iterator[Tidy]:
    """`partial` accepts the log of an evaluation that did not finish."""
    with ExitStack() as copies:

        def copy(name: str, lines: Iterable[str]) -> Path:
            from tempfile import TemporaryDirectory

            target = Path(copies.enter_context(TemporaryDirectory(prefix="prereg-")), name)
            with target.open("w", encoding="utf-8", errors="replace") as file:
                file.writelines(lines)
            return target

        if is_inspect_log(path):
            yield Tidy(copy("rows.jsonl", _as_lines(inspect_rows(path, partial=partial))), "inspect")
            return
        if _is_untidy(path):
            with path.open(encoding="utf-8-sig") as file:
                path = copy(path.name, (line if line.strip(" \n") else "\n" for line in file))
        if is_harness_samples(path) and has_several_filters(path):
            yield Tidy(copy("rows.jsonl", _as_lines(harness_rows(path))), "harness")
        else:
            yield Tidy(path)


def json_rows(path: Path) -> str:
    """A table expression with one JSON value a row."""
    with path.open("rb") as file:
        is_array = file.read(4096).lstrip().startswith(b"[")
    layout = "newline_delimited" if table_format(path) == "jsonl" else "array" if is_array else "unstructured"
    return f"read_json_objects({file_literal(path)}, format = '{layout}', hive_partitioning = false)"


def _as_lines(rows: Iterable[object]) -> Iterator[str]:
    return (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _is_untidy(path: Path) -> bool:
    """JSON with a byte-order mark or bare returns, or a CSV with mixed line endings or lines of spaces.

    A header written by hand above rows from `csv.writer` mixes them. DuckDB's strict mode refuses
    that, and its lenient mode drops fields and rows without a word.
    """
    returns = newlines = pairs = 0
    with path.open("rb") as file:
        if table_format(path) != "csv":
            return table_format(path) != "parquet" and bool(_MARK_OR_RETURN.search(file.read(1 << 16)))
        while block := file.read(1 << 20) + file.readline():
            returns, newlines = returns + block.count(b"\r"), newlines + block.count(b"\n")
            pairs += block.count(b"\r\n") if returns else 0
            if b" \n" in block.replace(b"\r", b"") and _SPACES_ONLY.search(block):
                return True
    return bool(returns) and not returns == newlines == pairs
