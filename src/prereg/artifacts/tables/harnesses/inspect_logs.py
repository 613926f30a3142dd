"""The logs of Inspect, as `.eval` archives or as JSON, with a row for each sample and epoch."""

import json
import mmap
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from prereg.artifacts.columns import ColumnType
from prereg.artifacts.engine import literal
from prereg.artifacts.tables.files.names import format_suffix
from prereg.artifacts.tables.harnesses.inspect_epochs import EpochScores
from prereg.artifacts.tables.harnesses.inspect_reducers import GRADES
from prereg.artifacts.tables.lookup.document_shapes import JsonObject
from prereg.artifacts.tables.lookup.fields import Steps
from prereg.errors import FileFault
from prereg.words import plural

SampleReader = Callable[[], Iterable[JsonObject]]
"""A reader starts a pass over a log's samples. A log with a reducer takes two passes."""

_START_OF_LOG = re.compile(rb'\W*"version": ?\d+,\s*"status": ?"\w+",\s*"eval": ?\{')
_EVAL_KEY = re.compile(rb'"eval"\s*:\s*\{')
_TRANSCRIPT_KEYS = ("events", "events_data", "attachments", "timelines")


def is_inspect_log(path: Path) -> bool:
    """Return whether Inspect wrote a file, even if a tool such as `jq` has since reordered its keys."""
    if format_suffix(path) == ".eval":
        return True
    if format_suffix(path) != ".json" or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if _START_OF_LOG.match(content):  # This also knows a log that is cut off.
            return True
        if not _EVAL_KEY.search(content):
            return False
    try:
        return _has_keys_of_log(json.loads(path.read_bytes()))
    except (ValueError, RecursionError):
        return False


def _has_keys_of_log(document: Any) -> bool:
    if not isinstance(document, dict) or not isinstance(document.get("eval"), dict):
        return False
    names_task_and_model = "task" in document["eval"] and "model" in document["eval"]
    return names_task_and_model and ("status" in document or "samples" in document)


def sample_rows(path: Path, *, partial: bool = False) -> Iterator[JsonObject]:
    """Yield a row for each sample and epoch. Raises FileFault unless all of them are there.

    `partial` accepts a log that did not finish, and yields the samples that have a score.
    """
    # Inspect compresses with Zstandard, which the standard library's zipfile reads from Python 3.14.
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    rows_of = _scored_rows if partial else _all_rows
    try:
        if format_suffix(path) == ".json":
            log = json.loads(path.read_bytes())
            yield from rows_of(log, lambda: log.get("samples") or [])
        else:
            with zipfile.ZipFile(path) as archive:
                yield from rows_of(_header_in(archive), lambda: _samples_in(archive))
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, ValueError) as error:
        raise FileFault(f"is not a whole Inspect log: {error}.") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise FileFault(f"is not laid out as an Inspect log is: {error}.") from None


def _header_in(archive: Any) -> JsonObject:
    """Return all of an archived log but its samples. Only a log that ended has a header.json."""
    names = archive.namelist()
    header_name = "header.json" if "header.json" in names else "_journal/start.json"
    log: JsonObject = json.loads(archive.read(header_name))
    if "reductions.json" in names:
        log["reductions"] = json.loads(archive.read("reductions.json"))
    return log


def _samples_in(archive: Any) -> Iterator[JsonObject]:
    # A sample that was run again is in the archive twice. Its name gives the later, as it does in Inspect.
    for name in dict.fromkeys(archive.namelist()):
        if re.match(r"samples/.*json$", name):
            yield json.loads(archive.read(name))


def _all_rows(log: JsonObject, read_samples: SampleReader) -> Iterator[JsonObject]:
    """Yield the rows of a finished log, and then check that none is missing."""
    _refuse_unfinished(log)
    scores = EpochScores(log)
    samples = scores.reduce(read_samples) if scores.needs_reducing else read_samples()
    count = 0
    for sample in samples:
        count += 1
        yield _as_row(log, sample)
    planned = _planned_samples(log)
    if count < planned:
        raise FileFault(
            f"is a log with {count:,} of its {plural(planned, 'sample')}. Run the evaluation to its end, "
            "without early stopping or --no-log-samples."
        )
    if scores.needs_reducing:
        scores.refuse_other_figures()


def _scored_rows(log: JsonObject, read_samples: SampleReader) -> Iterator[JsonObject]:
    """Yield the rows that have a score, from a log that may not have finished."""
    scores = EpochScores(log)
    is_reduced = scores.needs_reducing and scores.has_only_built_in_reducers
    samples = scores.reduce(read_samples) if is_reduced else read_samples()
    for sample in samples:
        if sample.get("scores"):
            yield _as_row(log, sample)


def _refuse_unfinished(log: JsonObject) -> None:
    status = log.get("status", "started")
    if status != "success":
        raise FileFault(
            f"is the log of an evaluation that did not finish: its status is {status!r}. "
            "Finish it with `inspect eval-retry`."
        )
    if log.get("invalidated"):
        raise FileFault("is a log with invalidated samples. Run them again with `inspect eval-retry`.")


def _planned_samples(log: JsonObject) -> int:
    """Return how many samples a log should have, counting each epoch."""
    sample_ids = log["eval"]["dataset"].get("sample_ids") or ()
    epochs: int = log["eval"]["config"].get("epochs") or 1
    results = log.get("results") or {}
    reported: int = results.get("total_samples", 0)
    return max(len(sample_ids) * epochs, reported)


def _as_row(log: JsonObject, sample: JsonObject) -> JsonObject:
    row = {"task": log["eval"]["task"], "model": log["eval"]["model"]}
    for key, value in sample.items():
        if key not in _TRANSCRIPT_KEYS:
            row[key] = value
    return row


def is_score(steps: Steps) -> bool:
    """Return whether a path in a sample leads to a score, and not to its answer or explanation."""
    return steps[0] == "scores" and len(steps) > 2 and steps[2] in ("value", "epoch_value", "reduced")


def score_text(text: str, kind: ColumnType) -> str:
    """Return SQL that spells a score's grade as its number, unless the column is declared as text.

    Partial credit stays `P` in a column that cannot hold 0.5, and is refused under that name.
    """
    if kind == "text":
        return text
    cases = []
    for grade, number in GRADES.items():
        if kind == "number" or number.isdigit():
            cases.append(f"WHEN {literal(grade)} THEN {literal(number)}")
    word = f"CASE WHEN length({text}) = 1 THEN {text} ELSE lower({text}) END"
    return f"CASE {word} {' '.join(cases)} ELSE {text} END"
