"""The samples that lm-evaluation-harness logs, with a row for each document.

Its file has a line for each document and filter, which is a way of taking an answer from the model's reply.
A mean over those lines would mix the filters, so a file with several is regrouped by document.
"""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from prereg.artifacts.tables.lookup.document_shapes import JsonObject
from prereg.artifacts.tables.lookup.fields import Steps, field_of
from prereg.errors import FileFault, TableError
from prereg.words import listing

_TELLTALE_KEYS = (b'"doc_id"', b'"filtered_resps"')
_DOCUMENT_KEYS = ("doc_id", "doc", "target", "arguments", "resps", "doc_hash", "prompt_hash", "target_hash")
_FILTER_KEYS = ("filter", "filtered_resps", "metrics")
_STANDARD_KEYS = frozenset(_DOCUMENT_KEYS + _FILTER_KEYS)


class _SampleLine(NamedTuple):
    """This is one sample, with the number of its line and the offset at which that starts."""

    number: int
    offset: int
    sample: JsonObject


def is_samples_file(path: Path) -> bool:
    """Return whether lm-eval wrote a file of JSON or JSON Lines."""
    with path.open("rb") as file:
        start = file.read(1 << 20) + file.readline(1 << 26)
    if not all(key in start for key in _TELLTALE_KEYS):
        return False
    try:
        return _is_sample(_first_row(path))
    except (ValueError, RecursionError):
        return False


def has_several_filters(path: Path) -> bool:
    """Return whether a file of samples scores a document in more ways than one."""
    filters = set()
    documents = set()
    with _open_as_lines(path) as file:
        for line in _sample_lines(file):
            if "filter" in line.sample:
                filters.add(str(line.sample["filter"]))
                continue
            # Older versions do not name the filter, so only a document that recurs shows a second one.
            document = _document_key(line.sample)
            if document in documents:
                return True
            documents.add(document)
    return len(filters) > 1


def document_rows(path: Path) -> Iterator[JsonObject]:
    """Yield a row for each document, with what each filter made of it under the filter's name."""
    with _open_as_lines(path) as file:
        for offsets in _offsets_by_document(file).values():
            shared = {}
            by_filter = {}
            for name, offset in offsets.items():
                file.seek(offset)
                shared = json.loads(file.readline())
                # What is left, once the filter's own keys are taken out, is the same for every filter.
                own_keys = [*_FILTER_KEYS, *_metrics_of(shared)]
                by_filter[name] = {key: shared.pop(key, None) for key in own_keys}
                by_filter[name]["filter"] = name
            yield shared | by_filter


def _offsets_by_document(file: BinaryIO) -> dict[bytes, dict[str, int]]:
    """Return where each document's line for each filter starts. The samples may not fit in memory.

    Older versions do not name the filter, but write the filters in the task's order, so they are numbered.
    """
    documents: dict[bytes, dict[str, int]] = {}
    for line in _sample_lines(file):
        offsets = documents.setdefault(_document_key(line.sample), {})
        name = str(line.sample.get("filter", f"filter_{len(offsets) + 1}"))
        if name in offsets:
            raise FileFault(
                f"line {line.number}: document {line.sample['doc_id']} has the filter {name} twice. "
                "Keep each run in a file of its own, and read them with a `matrix`."
            )
        offsets[name] = line.offset
    return documents


def metric_paths(path: Path) -> list[Steps]:
    """Return the steps to each metric, in a file of samples or of `document_rows`."""
    row = _first_row(path)
    if _is_sample(row):
        return [[metric] for metric in _metrics_of(row)]
    paths = []
    for name, filtered in _filters_of(row).items():
        for metric in _metrics_of(filtered):
            paths.append([name, metric])
    return paths


def refuse_field_without_filter(rows: Path, fields: Mapping[str, str]) -> None:
    """Raise TableError if a column needs a filter and names none. `rows` is a file of `document_rows`."""
    filters = _filters_of(_first_row(rows))
    for name, field in fields.items():
        paths = [field_of([key, field]) for key, filtered in filters.items() if field in filtered]
        if paths:
            raise TableError(
                f"the task has several filters, so give {name} a `field` that names one: {listing(paths)}."
            )


def _filters_of(row: JsonObject) -> dict[str, JsonObject]:
    """Return what each filter made of the document, in one of `document_rows`."""
    filters = {}
    for key, value in row.items():
        if isinstance(value, dict) and value.get("filter") == key:
            filters[key] = value
    return filters


def _open_as_lines(path: Path) -> BinaryIO:
    """Open the samples as one JSON object a line. The first versions of lm-eval wrote an array."""
    with path.open("rb") as file:
        is_array = file.read(4096).lstrip().startswith(b"[")
    if not is_array:
        return path.open("rb")
    samples = json.loads(path.read_bytes())
    return io.BytesIO("\n".join(map(json.dumps, samples)).encode())


def _first_row(path: Path) -> Any:
    """Return a file's first row, or None if it has none."""
    with _open_as_lines(path) as file:
        for line in file:
            if line.strip():
                return json.loads(line)
    return None


def _sample_lines(file: BinaryIO) -> Iterator[_SampleLine]:
    """Yield each sample. Raises FileFault at a line that is none."""
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        try:
            sample = json.loads(line)
        except ValueError:
            raise FileFault(f"line {number}: this is not valid JSON. Was the file cut off?") from None
        if not _is_sample(sample):
            raise FileFault(f"line {number}: this is not a sample of lm-eval's, as the first line is.")
        yield _SampleLine(number, file.tell() - len(line), sample)


def _is_sample(row: object) -> bool:
    return isinstance(row, dict) and "doc_id" in row and "filtered_resps" in row


def _metrics_of(sample: JsonObject) -> list[str]:
    """Return the names of a sample's metrics."""
    if isinstance(sample.get("metrics"), list):
        return [str(name) for name in sample["metrics"]]
    # Older versions do not list them. Any other key is one, unless it holds text, as an added label does.
    metrics = []
    for key, value in sample.items():
        if key not in _STANDARD_KEYS and not isinstance(value, str):
            metrics.append(key)
    return metrics


def _document_key(sample: JsonObject) -> bytes:
    """Return what the lines of one document share. An added label, such as the model, tells runs apart."""
    identity = {"doc_id": sample["doc_id"], "doc": sample.get("doc_hash") or sample.get("doc")}
    if "filter" not in sample:
        added_labels = sample.keys() - _STANDARD_KEYS - set(_metrics_of(sample))
        for key in added_labels:
            identity[key] = sample[key]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).digest()
