"""Compared arms whose cells do the same work, because the label that parts them never reaches it.

Such arms differ only by chance, so any claim of equivalence or of no harm would pass.
"""

import ast
from collections.abc import Hashable, Iterator
from pathlib import Path

from prereg.analyses.estimate import Estimate
from prereg.artifacts.columns import label_text
from prereg.registry.checks.findings import Finding
from prereg.registry.format.cells import Cell
from prereg.registry.format.graph import ESTIMATES, Graph
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import PLACEHOLDER, Call, parse_call
from prereg.registry.format.plan import Plan
from prereg.registry.pins.python_source import parameters_of


def check_same_arms(plan: Plan, root: Path | None) -> Iterator[Finding]:
    """Refuse an estimate whose two arms are given the same command, settings and input.

    If the label passes through another phase, it is only a warning, since the reader can then see it.
    """
    work = _CellWork(Graph(plan), root)
    for name, estimate in plan.estimates.items():
        for leaf in estimate.leaves():
            for key in leaf.compare:
                yield from _check_comparison(plan, work, name, leaf, key)


def _check_comparison(
    plan: Plan, work: "_CellWork", name: str, leaf: Estimate, key: str
) -> Iterator[Finding]:
    first, second = map(label_text, leaf.compare[key])
    for source in _phases_that_give(plan, leaf.source, key):
        of_first = work.of_arm(source, key, first)
        if not of_first or of_first != work.of_arm(source, key, second):
            continue
        phase = plan.phases[source]
        is_in_input = any(key in plan.phases[other].matrix for other in phase.reads)
        advice = f"Put {{{key}}}, or a setting in which they differ, where the work is named."
        if parse_call(phase.source):
            advice = f"Have the function take {key}, and do not set that under `with`."
        message = f"{source} does the same work for {first} as for {second}, so only chance parts them."
        is_proved = source == leaf.source and not is_in_input
        yield Finding((ESTIMATES, name, "compare"), f"{message} {advice}", is_error=is_proved)


def _phases_that_give(plan: Plan, source: str, key: str) -> list[str]:
    """Return the phases from whose matrix a table has this column: its own, or those that it queries."""
    phase = plan.phases[source]
    if key in phase.matrix:
        return [source]
    phases = []
    if phase.kind == "sql":
        for other in phase.row_sources():
            phases += _phases_that_give(plan, other, key)
    return phases


class _CellWork:
    """Numbers the cells, so that two of one phase have the same number only if they do the same work."""

    def __init__(self, graph: Graph, root: Path | None) -> None:
        self._graph = graph
        self._root = root
        self._numbers: dict[str, dict[str, int]] = {}

    def of_arm(self, name: str, key: str, label: str) -> set[int]:
        """Return the work of a phase's cells that have this label."""
        numbers = self._of_phase(name)
        return {numbers[cell] for cell, labels in self._graph.labels(name).items() if labels[key] == label}

    def _of_phase(self, name: str) -> dict[str, int]:
        if name not in self._numbers:
            seen: dict[Hashable, int] = {}
            self._numbers[name] = {
                label: seen.setdefault(work, len(seen)) for label, work in self._describe_cells(name)
            }
        return self._numbers[name]

    def _describe_cells(self, name: str) -> Iterator[tuple[str, Hashable]]:
        phase = self._graph.plan.phases[name]
        cells = self._graph.cells(name)
        # A phase type and a choice know their cell, and an adopted phase has lost what it read.
        if phase.kind == "uses" or phase.choice or phase.adopted:
            yield from zip(cells, cells, strict=True)
            return
        used = self._placeholders_used(phase)
        inputs = [self._inputs(name, other) for other in phase.reads]
        for label, cell in cells.items():
            yield label, (_values(cell, used), tuple(by_cell[label] for by_cell in inputs))

    def _inputs(self, name: str, other: str) -> dict[str, frozenset[int]]:
        """Return the work of the cells of `other` that each cell of a phase reads."""
        numbers = self._of_phase(other)
        keys = list(self._graph.shared_keys(name, other))
        by_shared_labels: dict[Hashable, frozenset[int]] = {}
        inputs = {}
        for label, labels in self._graph.labels(name).items():
            shared = _values(labels, keys)
            if shared not in by_shared_labels:
                matching = self._graph.matching_cells(name, label, other)
                by_shared_labels[shared] = frozenset(numbers[cell] for cell in matching)
            inputs[label] = by_shared_labels[shared]
        return inputs

    def _placeholders_used(self, phase: Phase) -> list[str]:
        """Return the keys and settings of the matrix that can bear on a cell's table."""
        texts = [phase.table or "", phase.writes or "", *phase.hub.values()]
        call = parse_call(phase.source) if phase.kind == "run" else None
        texts += self._texts_taken(call) if call else [phase.source]
        used = ["seed"] if phase.runs_code else []  # It is in $PREREG_SEED.
        for text in texts:
            used += PLACEHOLDER.findall(text)
        return used

    def _texts_taken(self, call: Call) -> list[str]:
        """Return what names a function, and the values that it gets. A setting displaces a label."""
        parameters = self._parameters(call)
        offered = {**call.cell, **call.settings}
        taken = [text for name, text in offered.items() if parameters is None or name in parameters]
        return [call.file, *taken]

    def _parameters(self, call: Call) -> list[str] | None:
        if not self._root or not (self._root / call.file).is_file():
            return None
        try:
            return parameters_of(ast.parse((self._root / call.file).read_bytes()), call.function)
        except (OSError, SyntaxError, ValueError, RecursionError):
            return None


def _values(cell: Cell, keys: list[str]) -> tuple[str | None, ...]:
    return tuple(map(cell.get, keys))
