"""The logs of evaluation harnesses as rows: one for each thing that was scored, and none left out."""

import hashlib
import io
import json
import mmap
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.harnesses.inspect_reducers import Reduction
from prereg.artifacts.tables.lookup.fields import field_of
from prereg.errors import FileFault, TableError
from prereg.words import listing, plural

Row = dict[str, Any]

_INSPECT_START = re.compile(rb'\W*"version": ?\d+,\s*"status": ?"\w+",\s*"eval": ?\{')
_INSPECT_SPEC = re.compile(rb'"eval"\s*:\s*\{')
_TRANSCRIPT = ("events", "events_data", "attachments", "timelines")
_HARNESS_KEYS = (b'"doc_id"', b'"filtered_resps"')
_DOCUMENT_KEYS = ("doc_id", "doc", "target", "arguments", "resps", "doc_hash", "prompt_hash", "target_hash")
_FILTER_KEYS = ("filter", "filtered_resps", "metrics")


def is_inspect_log(path: Path) -> bool:
    """Say whether Inspect wrote a file, even if a tool such as `jq` has since reordered its keys."""
    if (kind := table_format(path)) != "json":
        return kind == "inspect"
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if _INSPECT_START.match(content):  # This also knows a log that is cut off.
            return True
        if not _INSPECT_SPEC.search(content):
            return False
    try:
        log = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return False
    spec = log.get("eval") if isinstance(log, dict) else None
    return (
        isinstance(spec, dict) and "task" in spec and "model" in spec and bool({"status", "samples"} & {*log})
    )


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
            yield from _samples(log, lambda: log.get("samples") or [], partial)
            return
        with zipfile.ZipFile(path) as archive:
            # A sample that was run again is in the archive twice, and Inspect too takes the later.
            names = dict.fromkeys(archive.namelist())
            header = "header.json" if "header.json" in names else "_journal/start.json"
            log = json.loads(archive.read(header))
            if "reductions.json" in names:
                log["reductions"] = json.loads(archive.read("reductions.json"))
            members = [name for name in names if re.match(r"samples/.*json$", name)]
            yield from _samples(log, lambda: (json.loads(archive.read(name)) for name in members), partial)
    except (zipfile.BadZipFile, zlib.error, ZstdError, EOFError, RuntimeError, ValueError) as error:
        raise FileFault(f"is not a whole Inspect log: {error}.") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise FileFault(f"is not laid out as an Inspect log is: {error}.") from None


def _samples(log: Row, samples: Callable[[], Iterable[Row]], partial: bool) -> Iterator[Row]:
    """`samples` starts a pass over the samples, of which a reducer takes two."""
    if not partial and (status := log.get("status", "started")) != "success":
        raise FileFault(
            f"is the log of an evaluation that did not finish: its status is {status!r}. "
            "Finish it with `inspect eval-retry`."
        )
    if not partial and log.get("invalidated"):
        raise FileFault("is a log with invalidated samples. Run them again with `inspect eval-retry`.")
    reduction = Reduction(log)
    reduces = reduction.is_needed and (not partial or reduction.is_computable())
    if reduces:
        for sample in samples():
            reduction.add(sample)
    spec, count = log["eval"], 0
    for sample in samples():
        count += 1
        if reduces:
            reduction.apply(sample)
        kept = {key: value for key, value in sample.items() if key not in _TRANSCRIPT}
        if not partial or sample.get("scores"):
            yield {"task": spec["task"], "model": spec["model"], **kept}
    planned = max(
        len(spec["dataset"].get("sample_ids") or ()) * (spec["config"].get("epochs") or 1),
        (log.get("results") or {}).get("total_samples", 0),
    )
    if count < planned and not partial:
        raise FileFault(
            f"is a log with {count:,} of its {plural(planned, 'sample')}. Run the evaluation to its end, "
            "without early stopping or --no-log-samples."
        )
    if reduces and not partial:
        reduction.refuse_other_figures()


def is_score(path: list[str]) -> bool:
    """Whether a path in an Inspect sample leads to a score, and not to its answer or explanation."""
    return path[0] == "scores" and len(path) > 2 and path[2] in ("value", "epoch_value", "reduced")


def is_harness_samples(path: Path) -> bool:
    """Say whether lm-evaluation-harness wrote a file. Its first versions wrote an array, and not lines."""
    if table_format(path) not in ("json", "jsonl"):
        return False
    with path.open("rb") as file:
        start = file.read(1 << 20) + file.readline(1 << 26)
    if not all(key in start for key in _HARNESS_KEYS):
        return False
    try:
        return _is_sample(_first_sample(path))
    except (ValueError, RecursionError):
        return False


def metric_paths(path: Path) -> list[list[str]]:
    """Return the keys that lead to each metric, in a file of lm-eval's samples or of `harness_rows`."""
    row = _first_sample(path)
    if _is_sample(row):
        return [[metric] for metric in _metrics_of(row)]
    return [[name, metric] for name, own in _filters_of(row).items() for metric in _metrics_of(own)]


def _filters_of(row: Row) -> dict[str, Row]:
    return {key: own for key, own in row.items() if isinstance(own, dict) and own.get("filter") == key}


def has_several_filters(path: Path) -> bool:
    """Say whether a file of lm-eval's samples scores a document in more ways than one."""
    filters, documents = set(), set()
    with _sample_lines(path) as file:
        for _, _, sample in _numbered_samples(file):
            if "filter" in sample:
                filters.add(str(sample["filter"]))
            elif (document := _document_of(sample)) in documents:
                return True
            else:
                documents.add(document)
    return len(filters) > 1


def harness_rows(path: Path) -> Iterator[Row]:
    """One for each document, with what each filter made of it under the filter's name.

    The file has a line for each document and filter, and a mean over those would mix the filters. Older
    versions do not name the filter, but write the filters in the task's order, so they are numbered.
    """
    starts: dict[bytes, dict[str, int]] = {}
    with _sample_lines(path) as file:
        for number, start, sample in _numbered_samples(file):
            own = starts.setdefault(_document_of(sample), {})
            if (name := str(sample.get("filter", f"filter_{len(own) + 1}"))) in own:
                raise FileFault(
                    f"line {number}: document {sample['doc_id']} has the filter {name} twice. "
                    "Keep each run in a file of its own, and read them with a `matrix`."
                )
            own[name] = start
        for own in starts.values():
            shared, filtered = {}, {}
            for name, start in own.items():
                file.seek(start)
                shared = json.loads(file.readline())
                keys = (*_FILTER_KEYS, *_metrics_of(shared))
                filtered[name] = {key: shared.pop(key, None) for key in keys}
                filtered[name]["filter"] = name
            yield {**shared, **filtered}


def _sample_lines(path: Path) -> BinaryIO:
    """Open the samples as one JSON object a line."""
    with path.open("rb") as file:
        is_array = file.read(4096).lstrip().startswith(b"[")
    if not is_array:
        return path.open("rb")
    return io.BytesIO("\n".join(map(json.dumps, json.loads(path.read_bytes()))).encode())


def _first_sample(path: Path) -> Any:
    with _sample_lines(path) as file:
        return json.loads(next((line for line in file if line.strip()), b""))


def _numbered_samples(file: BinaryIO) -> Iterator[tuple[int, int, Row]]:
    """Yield each sample with its line's number and offset."""
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        try:
            sample = json.loads(line)
        except ValueError:
            raise FileFault(f"line {number}: this is not valid JSON. Was the file cut off?") from None
        if not _is_sample(sample):
            raise FileFault(f"line {number}: this is not a sample of lm-eval's, as the first line is.")
        yield number, file.tell() - len(line), sample


def _is_sample(row: object) -> bool:
    return isinstance(row, dict) and "doc_id" in row and "filtered_resps" in row


def _metrics_of(sample: Row) -> list[str]:
    """Older versions do not list the metrics. Text beside them is a label that someone added."""
    if isinstance(sample.get("metrics"), list):
        return [str(name) for name in sample["metrics"]]
    metrics = []
    for key, value in sample.items():
        if key not in _DOCUMENT_KEYS + _FILTER_KEYS and not isinstance(value, str):
            metrics.append(key)
    return metrics


def _document_of(sample: Row) -> bytes:
    """Return what the lines of one document share. An added label, such as the model, tells runs apart."""
    identity = {"doc_id": sample["doc_id"], "doc": sample.get("doc_hash") or sample.get("doc")}
    if "filter" not in sample:
        for key in sample.keys() - {*_DOCUMENT_KEYS, *_FILTER_KEYS, *_metrics_of(sample)}:
            identity[key] = sample[key]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).digest()


def refuse_unfiltered(rows: Path, fields: Mapping[str, str]) -> None:
    """Given a file of `harness_rows`, say which filters there are to a plan that names none."""
    with rows.open("rb") as file:
        row = json.loads(file.readline())
    filters = _filters_of(row)
    for name, field in fields.items():
        if paths := [field_of([key, field]) for key, own in filters.items() if field in own]:
            raise TableError(
                f"the task has several filters, so give {name} a `field` that names one: {listing(paths)}."
            )
