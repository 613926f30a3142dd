"""Cells behind a verdict that gave no evidence of their own: no rows, or the very output of another cell.

An honest study can have either, so they change no standing. They are told beside the verdict, because its
numbers do not show them.
"""

from collections.abc import Callable

from prereg.audit.verdicts.evaluator import Evaluator
from prereg.registry.format.graph import PHASES, Node, names_of
from prereg.registry.format.records import Result
from prereg.report.summary.structs import OddCells

_FEWEST_ROWS = 10
"""Smaller tables, such as one accuracy, often agree by chance. They count only if they agree throughout."""

Results = dict[str, Result]
"""The results of some cells of one phase, by label."""


def find_odd_cells(evaluator: Evaluator, decision: Node) -> list[OddCells]:
    """Return what is odd about the cells whose rows a gate or a hypothesis reads."""
    if decision not in evaluator.graph or not evaluator.verdict(decision).steps:
        return []
    found = []
    results_read = _results_read(evaluator, decision)
    for phase, results in results_read.items():
        empty = [label for label, result in results.items() if not _rows(result)]
        if empty:
            found.append(OddCells("empty", phase, [empty]))
        with_rows = {label: result for label, result in results.items() if _rows(result)}
        if twins := _twins(evaluator, phase, with_rows):
            found.append(OddCells("same", phase, twins))
        for other, of_other in results_read.items():
            is_pair = other < phase and _are_separate_measures(evaluator, phase, other)
            if is_pair and (repeats := _repeats(with_rows, of_other, _digest)):
                found.append(OddCells("same_as", phase, [repeats], other))
        for sweep in _sweeps_above(evaluator, phase):
            if repeats := _repeats(with_rows, evaluator.outputs.finished(sweep), _output):
                found.append(OddCells("chosen_by", phase, [repeats], sweep))
    return found


def _results_read(evaluator: Evaluator, decision: Node) -> dict[str, Results]:
    """Return the finished cells that a decision's estimates read, directly or through queries."""
    graph = evaluator.graph
    waiting = []
    for name in graph.estimates_read(decision):
        for leaf in evaluator.without_dropped_groups(graph.plan.estimates[name]).leaves():
            waiting.append((leaf.source, set(graph.cells_admitted(leaf))))
    labels_read: dict[str, set[str]] = {}
    while waiting:
        name, labels = waiting.pop()
        known = labels_read.setdefault(name, set())
        new = labels - known
        known |= new
        phase = graph.plan.phases[name]
        if new and phase.kind == "sql" and not phase.choice:
            for other in phase.row_sources():
                matching = {cell for label in new for cell in graph.matching_cells(name, label, other)}
                waiting.append((other, matching))

    results = {}
    for name in sorted(labels_read):
        finished = evaluator.outputs.finished(name)
        results[name] = {label: result for label, result in finished.items() if label in labels_read[name]}
    return results


def _rows(result: Result) -> int:
    return result.table.rows if result.table else 0


def _digest(result: Result) -> str | None:
    """Return the identity of a cell's rows. Those include its labels, which its output need not."""
    return result.table.digest if result.table else None


def _output(result: Result) -> str | None:
    return result.output


def _are_separate_measures(evaluator: Evaluator, first: str, second: str) -> bool:
    """Return whether neither of two phases is a query or reads the other, and so may just pass rows on."""
    for name, other in ((first, second), (second, first)):
        reads_other = Node(PHASES, other) in evaluator.graph.reads(Node(PHASES, name))
        if reads_other or evaluator.plan.phases[name].kind == "sql":
            return False
    return True


def _twins(evaluator: Evaluator, phase: str, results: Results) -> list[list[str]]:
    """Return each set of cells that gave one output, where that is unlikely to be chance."""
    stored = evaluator.plan.phases[phase]
    cells = evaluator.graph.cells(phase)
    by_output: dict[tuple[str | None, str], list[str]] = {}
    for label, result in results.items():
        # Cells may make the same folder, and each take another table from it.
        by_output.setdefault((result.output, stored.table_of(cells[label])), []).append(label)
    twins = [labels for labels in by_output.values() if len(labels) > 1]
    if twins and any(_makes_no_difference(evaluator, phase, results, key) for key in stored.matrix):
        return twins
    return [labels for labels in twins if _rows(results[labels[0]]) >= _FEWEST_ROWS]


def _makes_no_difference(evaluator: Evaluator, phase: str, results: Results, key: str) -> bool:
    """Return whether some cells differ in this key alone, and all that do so gave the same output."""
    outputs: dict[tuple[str, ...], set[str | None]] = {}
    for label, result in results.items():
        others = tuple(text for other, text in evaluator.graph.labels(phase)[label].items() if other != key)
        outputs.setdefault(others, set()).add(result.output)
    return len(outputs) < len(results) and all(len(found) == 1 for found in outputs.values())


def _sweeps_above(evaluator: Evaluator, phase: str) -> list[str]:
    """Return the phases whose tables a choice ranked, for this one to use its winner."""
    graph = evaluator.graph
    sweeps = set()
    for name in names_of(PHASES, graph.reads(Node(PHASES, phase))):
        choice = graph.plan.phases[name].choice
        if choice and choice.score:
            sweeps.update(names_of(PHASES, graph.reads(Node(PHASES, name))))
    return sorted(sweeps - {phase})


def _repeats(results: Results, others: Results, identity: Callable[[Result], str | None]) -> list[str]:
    """Return the cells that gave what a cell of another phase gave, where that is unlikely to be chance."""
    known = {identity(result) for result in others.values() if result.table}
    repeats = [label for label, result in results.items() if identity(result) in known]
    if len(repeats) == len(results):
        return repeats
    return [label for label in repeats if _rows(results[label]) >= _FEWEST_ROWS]
