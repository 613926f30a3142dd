"""Looking for an estimate's scores in the tables that the ledger held before its current plan entry.

What is found is a fact, and the replay judges it. `prereg verify --recompute` makes the same search again.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING

from prereg.analyses.estimate import Estimate
from prereg.analyses.overlap import NEARLY_ALL
from prereg.artifacts.tables.table import Table
from prereg.audit.deviations.prior_results import holds_the_same
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.evidence import Computation
from prereg.registry.format.records import Overlap
from prereg.runner.decisions.earlier_attempts import earlier_attempts
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.analyses.overlap.scores import Columns, Layout


class OverlapSearch:
    """A search of the ledger as `lineage_audit` has it. It acts as if the files in `without` were absent."""

    def __init__(
        self, workspace: Workspace, lineage_audit: LineageAudit, without: Collection[str] = ()
    ) -> None:
        self._workspace = workspace
        self._lineage_audit = lineage_audit
        self._without = without
        self.absent: set[str] = set()
        """The tables that could not be searched, by their names in the store."""

    def find(self, computation: Computation) -> list[Overlap]:
        """Return where the ledger held an estimate's scores before, provided that it held every part's."""
        overlaps: list[Overlap] = []
        for leaf in computation.estimate.leaves():
            of_leaf = self._find_in_tables(leaf, computation.tables[leaf.source])
            of_leaf = of_leaf or self._find_cell_by_cell(leaf.source, computation.tables[leaf.source])
            in_inputs = self._find_in_query_inputs(leaf.source)
            if in_inputs and not self._may_mark_new_answers(leaf, in_inputs):
                of_leaf += in_inputs
            # Of several contrasts with one reference, one that is known is enough.
            if not of_leaf and not computation.estimate.versus:
                return []
            overlaps += of_leaf
        return list(dict.fromkeys(overlaps))

    def _find_in_tables(self, leaf: Estimate, tables: list[Table]) -> list[Overlap]:
        """Return the earlier tables that are the same as `tables`, or hold the scores that `leaf` reads."""
        own_attempts = list(self._lineage_audit.lineage.attempts_of(leaf.source))
        identical = []
        others = []
        for attempts in earlier_attempts(self._lineage_audit, leaf.source):
            if holds_the_same(attempts, own_attempts, tables):
                identical.append(Overlap(attempts[0].record.hash, ", ".join(leaf.columns), 1.0))
            else:
                others.append(attempts)
        if not others or all(tables[0].columns[name] == "text" for name in leaf.columns):
            return identical
        return identical + self._find_matches(leaf, tables, others, in_any_shape=True)

    def _find_matches(
        self, leaf: Estimate, tables: list[Table], others: list[list[Attempt]], *, in_any_shape: bool = False
    ) -> list[Overlap]:
        """Return the sets of attempts whose tables hold every column that `leaf` measures, under any name."""
        from prereg.analyses.overlap.matching import Matcher, find_columns
        from prereg.analyses.overlap.reshaping import ReshapingSearch
        from prereg.analyses.overlap.scores import layout_of, read_new, read_old

        # Many attempts gave the very same files, which are read and compared once.
        stacks: dict[Layout, dict[Columns, int]] = {}
        holders: dict[tuple[Layout, Columns], list[Attempt]] = {}
        for attempts in others:
            first = attempts[0]
            assert first.table
            layout = layout_of(first.table.columns, first.version.plan.leaves_on(first.body.phase))
            files = self._files_of(item.table for item in attempts if item.table) if layout.scores else ()
            if files:
                stacks.setdefault(layout, {})[files] = _rows_of(attempts)
                holders.setdefault((layout, files), []).append(first)
        if not stacks:
            return []

        engine = self._workspace.engine
        table = self._workspace.table_expression(leaf.source, tables)
        new = read_new(engine, table, tables[0].columns, leaf)
        if in_any_shape:
            # Absent tables count too, so that every machine searches the others alike.
            find = ReshapingSearch(new, map(_rows_of, others)).find
        else:
            find = partial(find_columns, [Matcher(column) for column in new])
        overlaps = []
        for layout, sizes in stacks.items():
            for files, old_columns in read_old(engine, layout, sizes):
                if found := find(old_columns):
                    overlaps += [Overlap(item.record.hash, *found) for item in holders[layout, files]]
        return overlaps

    def _files_of(self, tables: Iterable[Table]) -> tuple[str, ...]:
        """Return the paths of those of the tables that are here, and note the others as absent."""
        paths = []
        for table in tables:
            name = table.file
            path = None if name in self._without else self._workspace.store.find(name)
            if path:
                paths.append(path)
            else:
                self.absent.add(name)
        return tuple(paths)

    def _find_in_query_inputs(self, name: str) -> list[Overlap]:
        """Return where the ledger held all the scores that the phase reads, if it is a query.

        A query can recast scores beyond recognition, but it adds nothing to those that it reads.
        """
        phases = self._lineage_audit.plan.phases
        if name not in phases or phases[name].kind != "sql":
            return []
        overlaps = []
        for source in phases[name].reads:
            if all(kind == "text" for kind in phases[source].types().values()):
                continue
            of_source = self._find_whole(source) or self._find_in_query_inputs(source)
            if not of_source:
                return []
            overlaps += of_source
        return overlaps

    def _may_mark_new_answers(self, leaf: Estimate, known: list[Overlap]) -> bool:
        from prereg.runner.decisions.gold_labels import GoldLabels

        gold_labels = GoldLabels(self._workspace, self._lineage_audit, self._files_of)
        return gold_labels.may_mark_new_answers(leaf, known)

    def _find_whole(self, name: str) -> list[Overlap]:
        """Return where the ledger held all of a phase's scores, since a query may read any of them."""
        own_attempts = list(self._lineage_audit.lineage.attempts_of(name))
        tables = self._lineage_audit.latest.tables(name)
        others = list(earlier_attempts(self._lineage_audit, name))
        overlaps = []
        for attempts in others:
            if holds_the_same(attempts, own_attempts, tables):
                overlaps.append(Overlap(attempts[0].record.hash, name, 1.0))
        if overlaps := overlaps or self._find_cell_by_cell(name, tables):
            return overlaps
        types = self._lineage_audit.plan.phases[name].types()
        scores = [column for column, kind in types.items() if kind in ("number", "boolean")]
        if not (scores and tables and others):
            return []
        if len(self._files_of(tables)) < len(tables):  # Git has a query's own table, but not what it read.
            return []
        every_row = Estimate(source=name, statistic="mean", columns=scores)
        return [item for item in self._find_matches(every_row, tables, others) if item.share >= NEARLY_ALL]

    def _find_cell_by_cell(self, name: str, tables: list[Table]) -> list[Overlap]:
        """Return the attempts of other plans that gave these very tables, if each table has one."""
        lineage, replay = self._lineage_audit.lineage, self._lineage_audit.replay
        own_attempts = list(lineage.attempts_of(name))
        overlaps = []
        for table in tables:
            holders = []
            for attempt in replay.holding.get(table.digest, ()):
                is_earlier = not replay.order.precedes(lineage.current.record.hash, attempt.record.hash)
                is_another_plans = replay.maker_of(attempt) is not lineage
                if is_earlier and is_another_plans and holds_the_same([attempt], own_attempts, [table]):
                    holders.append(attempt)
            if not holders:
                return []
            overlaps += [Overlap(attempt.record.hash, name, 1.0) for attempt in holders]
        return overlaps


def _rows_of(attempts: list[Attempt]) -> int:
    return sum(attempt.table.rows for attempt in attempts if attempt.table)
