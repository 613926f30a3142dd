"""The logs of evaluation harnesses as rows: one for each thing that was scored, and none left out."""

import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from prereg.artifacts.fields import field_of
from prereg.artifacts.formats import table_format
from prereg.errors import TableError
from prereg.words import listing, plural

Row = dict[str, Any]

GRADES = {"C": "1", "I": "0", "N": "0", "P": "0.5", "yes": "1", "true": "1", "no": "0", "false": "0"}
"""What Inspect's metrics make of a score. They also make 0 of any other word, which prereg refuses."""

_INSPECT_START = re.compile(rb'\W*"version": ?\d+,\s*"status": ?"\w+",\s*"eval": ?\{')
_TRANSCRIPT = ("events", "events_data", "attachments", "timelines")
_HARNESS_KEYS = (b'"doc_id":', b'"filtered_resps":', b'"filter":', b'"metrics":')


def is_inspect_log(path: Path) -> bool:
    if (kind := table_format(path)) != "json":
        return kind == "inspect"
    with path.open("rb") as file:
        return bool(_INSPECT_START.match(file.read(200)))


def inspect_rows(path: Path, *, partial: bool = False) -> Iterator[Row]:
    """One for each sample and epoch. All must be there, unless `partial` asks for those with a score."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:  # Inspect compresses with Zstandard
        from backports.zstd import ZstdError, zipfile

    try:
        if table_format(path) == "json":
            log = json.loads(path.read_bytes())
            yield from _samples(log, log.get("samples") or [], partial)
            return
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is in the archive twice, and Inspect too takes the later.
            names = dict.fromkeys(archive.namelist())
            header = "header.json" if "header.json" in names else "_journal/start.json"
            samples = (json.loads(archive.read(name)) for name in names if re.match(r"samples/.*json$", name))
            yield from _samples(json.loads(archive.read(header)), samples, partial)
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, ValueError) as error:
        raise TableError(f"is not a whole Inspect log: {error}.") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise TableError(f"is not laid out as an Inspect log is: {error}.") from None


def _samples(log: Row, samples: Iterable[Row], partial: bool) -> Iterator[Row]:
    if not partial and (status := log.get("status", "started")) != "success":
        raise TableError(
            f"is the log of an evaluation that did not finish: its status is {status!r}. "
            "Finish it with `inspect eval-retry`."
        )
    if not partial and log.get("invalidated"):
        raise TableError("is a log with invalidated samples. Run them again with `inspect eval-retry`.")
    spec, count = log["eval"], 0
    for sample in samples:
        count += 1
        kept = {key: value for key, value in sample.items() if key not in _TRANSCRIPT}
        if not partial or sample.get("scores"):
            yield {"task": spec["task"], "model": spec["model"], **kept}
    planned = max(
        len(spec["dataset"].get("sample_ids") or ()) * (spec["config"].get("epochs") or 1),
        (log.get("results") or {}).get("total_samples", 0),
    )
    if count < planned and not partial:
        raise TableError(
            f"is a log with {count:,} of its {plural(planned, 'sample')}. Run the evaluation to its end, "
            "without early stopping or --no-log-samples."
        )


def is_score(path: list[str]) -> bool:
    """Whether a path in an Inspect sample leads to a score, and not to its answer or explanation."""
    return path[0] == "scores" and path[2:3] == ["value"]


def is_harness_samples(path: Path) -> bool:
    """Whether lm-evaluation-harness wrote it."""
    if table_format(path) != "jsonl":
        return False
    with path.open("rb") as file:
        first = next((line for line in file if line.strip()), b"")
    return all(key in first for key in _HARNESS_KEYS)


def harness_rows(path: Path) -> Iterator[Row]:
    """One for each document, with what each filter made of it under the filter's name.

    The file has a line for each document and filter, and a mean over those would mix the filters.
    """
    starts: dict[tuple[str, str], dict[str, int]] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            row = json.loads(line)
            if not (isinstance(row, dict) and "filter" in row and isinstance(row.get("metrics"), list)):
                raise TableError(f"line {number}: this is not a sample of lm-eval's, as the first line is.")
            own = starts.setdefault((str(row.get("doc_id")), str(row.get("doc_hash"))), {})
            if (name := str(row["filter"])) in own:
                raise TableError(
                    f"line {number}: document {row.get('doc_id')} has the filter {name} twice. "
                    "Keep each run in a file of its own, and read them with a `matrix`."
                )
            own[name] = file.tell() - len(line)
        for own in starts.values():
            shared, filtered = {}, {}
            for name, start in own.items():
                file.seek(start)
                shared = json.loads(file.readline())
                keys = ("filter", "filtered_resps", "metrics", *map(str, shared["metrics"]))
                filtered[name] = {key: shared.pop(key, None) for key in keys}
            yield {**shared, **filtered}


def refuse_unfiltered(rows: Path, fields: Mapping[str, str]) -> None:
    """Given a file of `harness_rows`, say which filters there are to a plan that names none."""
    with rows.open("rb") as file:
        row = json.loads(file.readline())
    filters = {key: own for key, own in row.items() if isinstance(own, dict) and own.get("filter") == key}
    for name, field in fields.items():
        if paths := [field_of([key, field]) for key, own in filters.items() if field in own]:
            raise TableError(
                f"the task has several filters, so give {name} a `field` that names one: {listing(paths)}."
            )
