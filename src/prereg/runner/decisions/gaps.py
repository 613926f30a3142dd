"""Planned against delivered: how a finished phase's cells, rows and files fall short of its `expect`.

Gaps go into the ledger and are computed again when it is verified, so their wording is part of the format.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from prereg.artifacts.columns import Label, label_text
from prereg.artifacts.engine import identifier
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.registry.format.cells import combinations
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Expect
from prereg.registry.format.records import Gap, Result
from prereg.words import listing, plural
from prereg.workspace.workspace import Workspace

_MOST_CELLS_RECORDED = 500
_MOST_CELLS_NAMED = 4


class _CellRows(NamedTuple):
    """How many rows were delivered with some labels."""

    labels: dict[str, Label]
    rows: int


class _WrongCount(NamedTuple):
    """A cell that has too few rows or too many."""

    labels: dict[str, Label]
    rows: int
    planned: int


def tally_key(evaluator: Evaluator, name: str) -> str:
    """Return the key of all that decides a phase's gaps, under which they are recorded once."""
    expect = evaluator.plan.phases[name].expect
    upstream = _delivered(evaluator, expect.rows_from) if expect.rows_from else expect.rows_from
    return key_of(name, expect, _delivered(evaluator, name), upstream)


def _delivered(evaluator: Evaluator, name: str) -> dict[str, object]:
    delivered: dict[str, object] = {}
    for label, result in evaluator.outputs.finished(name).items():
        digest = result.table.digest if result.table else None
        delivered[label] = (digest, result.missing_files)
    return delivered


def find_gaps(workspace: Workspace, evaluator: Evaluator, name: str) -> list[Gap]:
    """Return each way in which a settled phase delivered other than it planned."""
    expect = evaluator.plan.phases[name].expect
    gaps = [*_total_gaps(evaluator, name), *_row_loss_gaps(evaluator, name)]
    if expect.cells:
        rows_by_labels = _count_rows_by_labels(workspace, evaluator, name)
        gaps += _unlisted_label_gaps(expect, rows_by_labels)
        counts = []
        for labels in _due_cells(evaluator, name):
            counts.append(_CellRows(labels, rows_by_labels.get(tuple(labels.values()), 0)))
        gaps += _absent_cell_gaps(counts)
        gaps += _cell_size_gaps(expect, [count for count in counts if count.rows])
    else:
        gaps += _cell_size_gaps(expect, list(_rows_of_finished_cells(evaluator, name).values()))
    gaps += _missing_file_gaps(evaluator, name)
    return gaps


def _total_gaps(evaluator: Evaluator, name: str) -> Iterator[Gap]:
    """Check `expect.rows`, unless some cells were held back."""
    planned = evaluator.plan.phases[name].expect.rows
    results = evaluator.outputs.finished(name)
    if planned is None or len(results) != len(evaluator.graph.cells(name)):
        return
    total = sum(map(_rows_of, results.values()))
    if total != planned:
        yield Gap(plural(planned, "row"), _describe_count(total, planned), [{}])


def _row_loss_gaps(evaluator: Evaluator, name: str) -> Iterator[Gap]:
    """Check `expect.rows_from`, holding each cell against the upstream cells that match it."""
    expect = evaluator.plan.phases[name].expect
    source = expect.rows_from
    if not source:
        return
    upstream = evaluator.outputs.finished(source)
    wrong = []
    for label, count in _rows_of_finished_cells(evaluator, name).items():
        matching = evaluator.graph.matching_cells(name, label, source)
        planned = sum(_rows_of(upstream[other]) for other in matching if other in upstream)
        if _has_lost_too_many(expect, count.rows, planned):
            wrong.append(_WrongCount(count.labels, count.rows, planned))
    if wrong:
        allowance = f", less at most {expect.max_loss:.0%}" if expect.max_loss else ""
        yield _gap_of_counts(f"every row of {source}{allowance}", wrong)


def _unlisted_label_gaps(expect: Expect, rows_by_labels: Mapping[tuple[Label, ...], int]) -> Iterator[Gap]:
    """Count the rows with a label that `expect.cells` does not list. The label may be private."""
    for position, (column, labels) in enumerate(expect.cells.items()):
        listed = set(labels)
        rows = sum(count for key, count in rows_by_labels.items() if key[position] not in listed)
        if rows:
            delivered = f"{plural(rows, 'row')} with another {column}"
            yield Gap(f"only the listed labels of {column}", delivered, [{column: None}])


def _absent_cell_gaps(counts: list[_CellRows]) -> Iterator[Gap]:
    absent = [count.labels for count in counts if not count.rows]
    if absent:
        planned = plural(len(counts), "cell")
        names = listing((_cell_name(labels).strip() for labels in absent), _MOST_CELLS_NAMED)
        yield Gap(planned, f"{len(counts) - len(absent):,} of {planned}, without {names}", _to_record(absent))


def _cell_size_gaps(expect: Expect, counts: list[_CellRows]) -> Iterator[Gap]:
    planned = expect.rows_per_cell
    if not planned:
        return
    wrong = []
    for labels, rows in counts:
        if rows > planned or _has_lost_too_many(expect, rows, planned):
            wrong.append(_WrongCount(labels, rows, planned))
    if wrong:
        yield _gap_of_counts(f"{plural(planned, 'row')} a cell", wrong)


def _missing_file_gaps(evaluator: Evaluator, name: str) -> Iterator[Gap]:
    missing: set[str] = set()
    for result in evaluator.outputs.finished(name).values():
        missing.update(result.missing_files)
    if missing:
        planned = listing(evaluator.plan.phases[name].expect.files)
        yield Gap(f"writes {planned}", f"{listing(sorted(missing))} never appeared")


def _rows_of(result: Result) -> int:
    return result.table.rows if result.table else 0


def _rows_of_finished_cells(evaluator: Evaluator, name: str) -> dict[str, _CellRows]:
    phase = evaluator.plan.phases[name]
    cells = evaluator.graph.cells(name)
    results = evaluator.outputs.finished(name)
    return {label: _CellRows(phase.labels(cells[label]), _rows_of(results[label])) for label in results}


def _count_rows_by_labels(
    workspace: Workspace, evaluator: Evaluator, name: str
) -> dict[tuple[Label, ...], int]:
    """Count a phase's rows for each combination of labels in the columns of `expect.cells`."""
    results = evaluator.outputs.finished(name).values()
    table = workspace.table_expression(name, [result.table for result in results if result.table])
    columns = ", ".join(map(identifier, evaluator.plan.phases[name].expect.cells))
    rows = workspace.engine.execute(f"SELECT {columns}, count(*) FROM {table} GROUP BY ALL").fetchall()
    return {row[:-1]: row[-1] for row in rows}


def _due_cells(evaluator: Evaluator, name: str) -> list[dict[str, Label]]:
    """Return the cells that `expect.cells` lists, less those that are excluded or held back."""
    phase = evaluator.plan.phases[name]
    finished = evaluator.outputs.finished(name)
    keys = [key for key in phase.expect.cells if key in phase.matrix]

    # A combination of those keys' labels is complete if every cell of the matrix that has it is finished.
    is_complete: dict[tuple[str, ...], bool] = {}
    matrix_labels: set[tuple[str, str]] = set()
    for label, labels in evaluator.graph.labels(name).items():
        combination = tuple(labels[key] for key in keys)
        is_complete[combination] = is_complete.get(combination, True) and label in finished
        matrix_labels.update(labels.items())

    due = []
    for expected in combinations(phase.expect.cells):
        combination = tuple(label_text(expected[key]) for key in keys)
        if combination in is_complete:
            is_due = is_complete[combination]
        else:
            # If the matrix has each of its labels, it was excluded on purpose. Otherwise it is lacking.
            is_due = not matrix_labels.issuperset(zip(keys, combination, strict=True))
        if is_due:
            due.append(expected)
    return due


def _has_lost_too_many(expect: Expect, rows: int, planned: int) -> bool:
    return rows < planned * (1 - expect.max_loss) - 1e-9  # A loss of exactly the allowance is allowed.


def _gap_of_counts(planned: str, wrong: list[_WrongCount]) -> Gap:
    phrases = []
    for cell in wrong:
        phrases.append(f"{_cell_name(cell.labels)} has {_describe_count(cell.rows, cell.planned)}".strip())
    return Gap(planned, listing(phrases, _MOST_CELLS_NAMED), _to_record([cell.labels for cell in wrong]))


def _cell_name(labels: Mapping[str, Label]) -> str:
    return ",".join(f"{key}={label_text(label)}" for key, label in labels.items())


def _describe_count(rows: int, planned: int) -> str:
    """Return, for example, "90 of 100 rows (10% lost)". A loss that would show as 0% is not mentioned."""
    count = f"{rows:,} of {plural(planned, 'row')}"
    lost = 1 - rows / planned if rows < planned else 0
    return f"{count} ({lost:.0%} lost)" if lost >= 0.005 else count


def _to_record(cells: list[dict[str, Label]]) -> list[dict[str, Label | None]]:
    """Return the cells to name in a gap. Where there are too many, one with no labels stands for all."""
    if len(cells) > _MOST_CELLS_RECORDED:
        return [{}]
    return [{**labels} for labels in cells]
