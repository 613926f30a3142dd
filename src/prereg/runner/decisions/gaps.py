"""Planned against delivered: how a finished phase's cells, rows and files depart from its `expect`."""

from collections.abc import Iterator, Mapping

from prereg.artifacts.columns import Label, label_text
from prereg.artifacts.engine import identifier
from prereg.audit.evaluator import Evaluator
from prereg.registry.format.cells import combinations
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Expect
from prereg.registry.format.records import Gap, Result
from prereg.words import listing, plural
from prereg.workspace.workspace import Workspace

_MOST_CELLS_RECORDED = 500
Labels = dict[str, Label | None]


def tally_key(view: Evaluator, name: str) -> str:
    def delivered(phase: str) -> dict[str, object]:
        results = view.outputs.finished(phase).items()
        return {
            label: (result.table and result.table.digest, result.missing_files) for label, result in results
        }

    expect = view.plan.phases[name].expect
    return key_of(name, expect, delivered(name), expect.rows_from and delivered(expect.rows_from))


def find_gaps(workspace: Workspace, view: Evaluator, name: str) -> list[Gap]:
    phase, results = view.plan.phases[name], view.outputs.finished(name)
    expect, cells = phase.expect, view.graph.cells(name)
    counts = [(phase.labels(cells[label]), _rows(result)) for label, result in results.items()]
    gaps = []
    is_whole = len(results) == len(cells)
    if expect.rows is not None and is_whole and (total := sum(rows for _, rows in counts)) != expect.rows:
        gaps.append(Gap(plural(expect.rows, "row"), _against(total, expect.rows), [{}]))
    if expect.rows_from:
        gaps += _row_loss(view, name, counts)
    if expect.cells:
        table = workspace.table_expression(
            name, [result.table for result in results.values() if result.table]
        )
        keys = ", ".join(map(identifier, expect.cells))
        rows = workspace.engine.execute(f"SELECT {keys}, count(*) FROM {table} GROUP BY ALL").fetchall()
        found = {row[:-1]: row[-1] for row in rows}
        counts = [(cell, found.get(tuple(cell.values()), 0)) for cell in _due(view, name)]
        gaps += _unlisted(expect.cells, found)
    gaps += _cell_gaps(expect, counts)
    if missing := sorted({file for result in results.values() for file in result.missing_files}):
        gaps.append(Gap(f"writes {listing(expect.files)}", f"{listing(missing)} never appeared"))
    return gaps


def _due(view: Evaluator, name: str) -> list[dict[str, Label]]:
    """The expected cells, less those that the matrix leaves out or that are held back."""
    phase, finished = view.plan.phases[name], view.outputs.finished(name)
    keys = [key for key in phase.expect.cells if key in phase.matrix]
    is_whole: dict[tuple[str, ...], bool] = {}
    for label, labels in view.graph.labels(name).items():
        part = tuple(labels[key] for key in keys)
        is_whole[part] = is_whole.get(part, True) and label in finished
    values = [{labels[key] for labels in view.graph.labels(name).values()} for key in keys]

    def is_due(part: tuple[str, ...]) -> bool:
        return is_whole.get(part, any(text not in known for text, known in zip(part, values, strict=True)))

    cells = combinations(phase.expect.cells)
    return [cell for cell in cells if is_due(tuple(label_text(cell[key]) for key in keys))]


def _rows(result: Result) -> int:
    return result.table.rows if result.table else 0


def _name(cell: Mapping[str, Label]) -> str:
    return ",".join(f"{key}={label_text(label)}" for key, label in cell.items())


def _against(found: int, planned: int) -> str:
    lost = f" ({1 - found / planned:.0%} lost)" if found < planned and 1 - found / planned >= 0.005 else ""
    return f"{found:,} of {plural(planned, 'row')}{lost}"


def _recorded(cells: list[dict[str, Label]]) -> list[Labels]:
    """Return the cells to name in a gap. Where there are too many, one with no labels stands for all."""
    return [{**cell} for cell in cells] if len(cells) <= _MOST_CELLS_RECORDED else [{}]


def _gap(planned: str, faults: list[tuple[dict[str, Label], str]]) -> Gap:
    delivered = listing((f"{_name(cell)} {text}".strip() for cell, text in faults), 4)
    return Gap(planned, delivered, _recorded([cell for cell, _ in faults]))


def _cell_gaps(expect: Expect, counts: list[tuple[dict[str, Label], int]]) -> Iterator[Gap]:
    if expect.cells and (absent := [cell for cell, rows in counts if not rows]):
        all_cells = plural(len(counts), "cell")
        names = listing((_name(cell).strip() for cell in absent), 4)
        yield Gap(
            all_cells, f"{len(counts) - len(absent):,} of {all_cells}, without {names}", _recorded(absent)
        )
        counts = [(cell, rows) for cell, rows in counts if rows]
    if planned := expect.rows_per_cell:
        wrong = [
            (cell, f"has {_against(rows, planned)}")
            for cell, rows in counts
            if rows > planned or _has_lost_too_many(expect, rows, planned)
        ]
        if wrong:
            yield _gap(f"{plural(planned, 'row')} a cell", wrong)


def _has_lost_too_many(expect: Expect, rows: int, planned: int) -> bool:
    return rows < planned * (1 - expect.max_loss) - 1e-9


def _unlisted(listed: Mapping[str, list[Label]], found: Mapping[tuple[Label, ...], int]) -> Iterator[Gap]:
    """The labels themselves are not recorded: the table may be private."""
    for position, (column, labels) in enumerate(listed.items()):
        known = set(labels)
        if rows := sum(count for key, count in found.items() if key[position] not in known):
            delivered = f"{plural(rows, 'row')} with another {column}"
            yield Gap(f"only the listed labels of {column}", delivered, [{column: None}])


def _row_loss(view: Evaluator, name: str, counts: list[tuple[dict[str, Label], int]]) -> Iterator[Gap]:
    """Each cell is held against the upstream cells that agree with it on the keys that both matrices have."""
    phase = view.plan.phases[name]
    source = phase.expect.rows_from or ""
    given, faults = view.outputs.finished(source), []
    for (labels, rows), label in zip(counts, view.outputs.finished(name), strict=True):
        planned = sum(
            _rows(given[cell]) for cell in view.graph.matching_cells(name, label, source) if cell in given
        )
        if _has_lost_too_many(phase.expect, rows, planned):
            faults.append((labels, f"has {_against(rows, planned)}"))
    if faults:
        allowance = f", less at most {phase.expect.max_loss:.0%}" if phase.expect.max_loss else ""
        yield _gap(f"every row of {source}{allowance}", faults)
