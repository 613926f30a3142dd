"""Which attempt's output stands for each cell: the latest under the current plan, or the first ever."""

from __future__ import annotations

from collections.abc import Callable, Collection

from prereg.artifacts.tables.table import Table
from prereg.audit.agreement import Agreement, agreement
from prereg.audit.lineage import Attempt, Lineage, adopted_job
from prereg.ledger.order import CausalOrder
from prereg.registry.format.graph import PHASES, Graph, Node
from prereg.registry.format.keys import key_of
from prereg.registry.format.records import Result


class LatestOutputs:
    """A cell is finished if the last attempt at its *job* succeeded.

    A job is the cell's recipe together with the output that it reads, so a change reruns just what
    it touches, and nothing reruns if an upstream phase gives the same output again.
    """

    def __init__(self, lineage: Lineage, graph: Graph) -> None:
        self.lineage = lineage
        self.graph = graph
        self._readings: dict[str, str] = {}
        self._inputs: dict[str, dict[tuple[str, ...], str | None]] = {}
        self._results: dict[str, dict[str, Result | None]] = {}
        self._finished: dict[str, dict[str, Result]] = {}

    def forget(self, phase: str, label: str) -> None:
        """Take a new attempt at one cell into account, without working everything out again."""
        self._results.get(phase, {}).pop(label, None)
        for name in self.graph.plan.phases:
            if Node(PHASES, phase) in self.graph.reads(Node(PHASES, name)):
                self._finished.pop(name, None)
                if name != phase:
                    self._inputs.pop(name, None)
                    self._results.pop(name, None)

    def job(self, name: str, label: str) -> str | None:
        """Return the key of a cell's job, or None until the cells that it reads are finished."""
        phase = self.graph.plan.phases[name]
        if label in phase.adopted:
            return adopted_job(phase.adopted[label])
        known = self._inputs.setdefault(name, {})
        # Cells that agree in the labels which they share with their sources read the same inputs.
        shared_labels: tuple[str, ...] = ()
        for other in phase.reads:
            labels = self.graph.labels(name)[label]
            shared_labels += tuple(labels[key] for key in self.graph.shared_keys(name, other))
        if shared_labels not in known:
            known[shared_labels] = self._identify_inputs(name, label)
        inputs = known[shared_labels]
        if inputs is None:
            return None
        return key_of(phase.recipe(label, self.graph.cells(name)[label]), inputs)

    def sources(self, name: str, label: str) -> dict[str, dict[str, Result]] | None:
        """Return the results that a cell reads, by phase and cell, or None unless they are all there."""
        found: dict[str, dict[str, Result]] = {}
        for other in self.graph.plan.phases[name].reads:
            found[other] = {}
            for source in self.graph.matching_cells(name, label, other):
                if (result := self.result(other, source)) is None:
                    return None
                found[other][source] = result
        return found

    def _identify_inputs(self, name: str, label: str) -> str | None:
        if (sources := self.sources(name, label)) is None:
            return None
        is_query = self.graph.plan.phases[name].kind == "sql"

        def content(results: dict[str, Result]) -> dict[str, str | None]:
            if is_query:
                return {cell: found.table.digest if found.table else None for cell, found in results.items()}
            return {cell: found.output for cell, found in results.items()}

        return key_of({other: content(results) for other, results in sources.items()})

    def last_attempt(self, phase: str, label: str) -> Attempt | None:
        """Return the last attempt at a cell's job. A rerun that came to nothing withdraws no result."""
        attempts = self.lineage.attempts_at(phase, label)
        job = self.job(phase, label) if attempts else None
        attempts = [item for item in attempts if item.body.job == job]
        telling = [
            item for item in attempts if not item.result or item.result.output or item.result.wrote_rows
        ]
        if telling and telling[-1].status == "done":
            return telling[-1]
        return attempts[-1] if attempts else None

    def is_void(self, phase: str, label: str) -> bool:
        last = self.last_attempt(phase, label) if self.lineage.voids else None
        return last is not None and last.record.hash in self.lineage.voided

    def _output(self, phase: str, label: str) -> Result | None:
        last = self.last_attempt(phase, label)
        return last.result if last and last.record.hash not in self.lineage.voided else None

    def result(self, phase: str, label: str) -> Result | None:
        """Return the result that stands for a cell, or None unless the cell is finished."""
        known = self._results.setdefault(phase, {})
        if label not in known:
            found = self._output(phase, label)
            stands = found and found.status == "done" and found.reading == self.reading(phase)
            known[label] = found if stands else None
        return known[label]

    def rereadable(self, phase: str, label: str) -> Result | None:
        """Return output that the work gave, but that has not been read as the plan now says."""
        found = self._output(phase, label)
        return found if found and found.output and found.reading != self.reading(phase) else None

    def reading(self, phase: str) -> str:
        """Return the key of how the plan reads a phase's table. A result read otherwise does not stand."""
        if phase not in self._readings:
            self._readings[phase] = self.graph.plan.phases[phase].reading_key()
        return self._readings[phase]

    def finished(self, phase: str) -> dict[str, Result]:
        """Return the result of each of a phase's finished cells, by label."""
        if phase not in self._finished:
            results = {label: self.result(phase, label) for label in self.graph.cells(phase)}
            self._finished[phase] = {label: result for label, result in results.items() if result}
        return self._finished[phase]

    def tables(self, phase: str) -> list[Table]:
        return [result.table for result in self.finished(phase).values() if result.table]

    def is_done(self, phase: str) -> bool:
        return len(self.finished(phase)) == len(self.graph.cells(phase))

    def table(self, phase: str, label: str, columns: Collection[str]) -> Table | None:
        result = self.result(phase, label)
        return result.table if result else None


class FirstOutputs:
    """Each cell's first whole output, whatever code made it and whatever came after."""

    def __init__(self, lineage: Lineage, graph: Graph, counts: Callable[[Attempt], bool]) -> None:
        """`counts` says whether an attempt may give a registered output at all."""
        self.lineage = lineage
        self.graph = graph
        self._counts = counts
        self._finished: dict[str, dict[str, Result]] = {}

    def before(self, moment: str, order: CausalOrder) -> FirstOutputs:
        """Return the outputs as they stood when the record with this hash was written."""

        def counts(attempt: Attempt) -> bool:
            return order.precedes(attempt.record.hash, moment) and self._counts(attempt)

        return FirstOutputs(self.lineage, self.graph, counts)

    def is_void(self, phase: str, label: str) -> bool:
        """Voiding is a deviation, so it leaves the registered verdict as it was."""
        return False

    def results(self, phase: str, label: str) -> list[Result]:
        """Return a cell's first output, in each way that it has been read."""
        attempts = [item for item in self.lineage.own_attempts(phase, label) if self._counts(item)]
        first = _first_whole_output(attempts)
        if first is None:
            return []
        readings = [first]
        for attempt in attempts[attempts.index(first) + 1 :]:
            if attempt.status == "done" and any(_is_same_again(item, attempt) for item in readings):
                readings.append(attempt)
        return [attempt.result for attempt in readings if attempt.result]

    def finished(self, phase: str) -> dict[str, Result]:
        if phase not in self._finished:
            found = {label: self.results(phase, label) for label in self.graph.cells(phase)}
            self._finished[phase] = {label: results[0] for label, results in found.items() if results}
        return self._finished[phase]

    def table(self, phase: str, label: str, columns: Collection[str]) -> Table | None:
        """Return the table as read under the registered plan, or else as first read with these columns."""
        declared = self.graph.plan.phases[phase]
        results = self.results(phase, label)
        if len(results) > 1:
            reading = declared.reading_key()
            results.sort(key=lambda result: result.reading != reading)
        for table in (result.table for result in results if result.table):
            if all(table.holds(name, declared.columns.get(name)) for name in columns):
                return table
        return None


def _first_whole_output(attempts: list[Attempt]) -> Attempt | None:
    """Return the first finished attempt that has rows, or else the first finished one.

    An earlier attempt that wrote all its rows and only then failed takes its place, unless they are the same.
    """
    finished = [attempt for attempt in attempts if attempt.status == "done"]
    if len(attempts) == 1 or not finished:
        return next(iter(finished), None)
    first = next((attempt for attempt in finished if attempt.rows), finished[0])
    for earlier in attempts[: attempts.index(first)]:
        is_set_aside = earlier.status in ("pin_changed", "sealed", "preempted")
        is_whole = earlier.rows >= first.rows > 0 and not is_set_aside
        if is_whole and agreement(earlier, first) is Agreement.DIFFERENT:
            return earlier
    return first


def _is_same_again(earlier: Attempt, later: Attempt) -> bool:
    """Return whether a later attempt only read an earlier one's output again, or gave the same rows."""
    assert earlier.result and later.result
    if earlier.result.output is not None and earlier.result.output == later.result.output:
        return True
    return bool(earlier.table and later.table) and agreement(earlier, later) is Agreement.SAME
