"""Computing an estimate from stored tables, and looking for its scores in earlier ones."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from prereg.analyses.spec import Estimate, Value
from prereg.artifacts.tables import Table
from prereg.audit.lineage import Try
from prereg.audit.story import Story
from prereg.audit.view import Task
from prereg.errors import PhaseError
from prereg.registry.graph import PHASES, Node
from prereg.registry.records import Overlap
from prereg.runner.books import AbsentError, Books
from prereg.runner.pinning import check_pins, drop_bytecode


def measure(books: Books, story: Story, task: Task) -> list[Value]:
    from prereg.analyses.estimates import compute

    tables = {phase: books.stacked(phase, tables) for phase, tables in task.tables.items()}
    with _custom_statistic(books, story, task) if task.estimate.function else nullcontext() as function:
        return compute(books.engine, task.estimate, tables, task.groups, function)


@contextmanager
def _custom_statistic(books: Books, story: Story, task: Task) -> Iterator[Callable[..., Any]]:
    """The pinned function. Its helpers are forgotten afterwards, as they may change before the next use."""
    import runpy

    check_pins(books.store, story, task.pins)
    drop_bytecode(books.store, task.pins)
    path, _, name = (task.estimate.function or "").rpartition(":")
    file, search = books.root / path, list(sys.path)
    sys.path[:0] = [str(file.parent), str(books.root), str(books.root / "src")]
    try:
        try:
            function = runpy.run_path(str(file))[name]
        except (Exception, SystemExit) as error:
            raise PhaseError(f"The estimate {task.name} cannot load {name} from {path}: {error!r}") from None
        yield function
    finally:
        sys.path[:] = search
        pinned = {os.path.join(books.root, pin) for pin in task.pins}
        for module in [
            key
            for key, module in sys.modules.items()
            if str(getattr(module, "__dict__", {}).get("__file__")) in pinned
        ]:
            del sys.modules[module]


def find_overlaps(books: Books, story: Story, task: Task) -> list[Overlap]:
    """The earlier tables that hold the scores of each table that this estimate reads."""
    found: list[Overlap] = []
    for leaf in task.estimate.leaves():
        shares: dict[object, Overlap | None] = {}
        matches = []
        for tries in _earlier_tables(story, leaf.source):
            identity = tuple(_table(item).digest for item in tries), repr(_estimates_on(tries[0]))
            if not shares.get(identity, True):
                continue
            match = shares[identity] = shares.get(identity) or _overlap(books, story, task, leaf, tries)
            if match:
                matches.append(Overlap(tries[0].record.hash, match.column, match.share))
        if not matches:
            return []
        found += matches
    return list(dict.fromkeys(found))


def _table(item: Try) -> Table:
    assert item.result and item.result.table
    return item.result.table


def _estimates_on(item: Try) -> list[Estimate]:
    leaves = (leaf for estimate in item.version.plan.estimates.values() for leaf in estimate.leaves())
    return [leaf for leaf in leaves if leaf.source == item.attempt.phase]


def _earlier_tables(story: Story, source: str) -> Iterator[list[Try]]:
    """Each phase's tables from before the current plan: its cells' first ones, their second, and so on."""
    order, settled = story.replay.order, story.lineage.current.record.hash
    reads = story.graph.reads(Node(PHASES, source))
    for lineage in story.replay.lineages.values():
        for phase, cells in lineage.tries.items():
            sets: dict[tuple[int, str], list[Try]] = {}
            for tries in cells.values():
                earlier = [item for item in tries if not order.precedes(settled, item.record.hash)]
                for turn, item in enumerate(item for item in earlier if item.result and item.result.table):
                    # Within a lineage, results that an estimate reads are already accounted for.
                    if lineage is not story.lineage or reads.isdisjoint(
                        item.version.graph.reads(Node(PHASES, phase))
                    ):
                        sets.setdefault((turn, repr(_table(item).columns)), []).append(item)
            yield from sets.values()


def _overlap(books: Books, story: Story, task: Task, leaf: Estimate, tries: list[Try]) -> Overlap | None:
    from prereg.analyses.overlap import Scores, held_share

    tables, earlier, estimates = (
        task.tables[leaf.source],
        [_table(item) for item in tries],
        _estimates_on(tries[0]),
    )
    types = earlier[0].columns
    if _is_same_table(story, leaf, tables, tries):
        return Overlap("", ", ".join(leaf.columns), 1.0)
    try:
        new, old = books.stacked(leaf.source, tables), books.stacked(tries[0].attempt.phase, earlier)
    except AbsentError:
        return None
    scored = {column for estimate in estimates for column in estimate.columns}
    columns = [
        name for name, kind in types.items() if kind == "number" or (name in scored and kind != "text")
    ]
    match = None
    for column in (name for name in leaf.columns if tables[0].columns[name] != "text"):
        scores = Scores(new, tables[0].columns, column, [leaf])
        shares = (
            (name, held_share(books.engine, scores, Scores(old, types, name, estimates))) for name in columns
        )
        if (
            match := next((Overlap("", name, round(share, 3)) for name, share in shares if share), None)
        ) is None:
            return None
    return match


def _is_same_table(story: Story, leaf: Estimate, tables: list[Table], tries: list[Try]) -> bool:
    """The very same rows, from the same file or the same job. This holds however few they are."""
    if not {table.digest for table in tables} <= {_table(item).digest for item in tries}:
        return False
    jobs = {item.attempt.job for item in story.lineage.tries_of(leaf.source)}
    is_file = story.registered.plan.phases.get(leaf.source, story.plan.phases.get(leaf.source))
    same_origin = (is_file is not None and is_file.kind == "file") or any(
        item.attempt.job in jobs for item in tries
    )
    return same_origin and any(table.rows for table in tables)
