"""Which attempt's output stands for each cell: the latest under the current plan, or the first ever."""

from __future__ import annotations

from collections.abc import Callable, Collection

from prereg.artifacts.tables.table import Table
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
        self.lineage, self.graph = lineage, graph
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
        """None until the cells that it reads are finished."""
        phase = self.graph.plan.phases[name]
        if label in phase.adopted:
            return adopted_job(phase.adopted[label])
        labels, known = self.graph.labels(name)[label], self._inputs.setdefault(name, {})
        chain = tuple(labels[key] for other in phase.reads for key in self.graph.shared_keys(name, other))
        if chain not in known:
            known[chain] = self._identify_inputs(name, label)
        return known[chain] and key_of(phase.recipe(label, self.graph.cells(name)[label]), known[chain])

    def sources(self, name: str, label: str) -> dict[str, dict[str, Result]] | None:
        """The results that a cell reads, by phase and cell. None unless they are all there."""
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
        """The last attempt at the cell's present job. A rerun that came to nothing withdraws no result."""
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
        known = self._results.setdefault(phase, {})
        if label not in known:
            found = self._output(phase, label)
            stands = found and found.status == "done" and found.reading == self.reading(phase)
            known[label] = found if stands else None
        return known[label]

    def rereadable(self, phase: str, label: str) -> Result | None:
        """Output that the work gave, but that has not been read as the plan now says."""
        found = self._output(phase, label)
        return found if found and found.output and found.reading != self.reading(phase) else None

    def reading(self, phase: str) -> str:
        if phase not in self._readings:
            self._readings[phase] = self.graph.plan.phases[phase].reading_key()
        return self._readings[phase]

    def finished(self, phase: str) -> dict[str, Result]:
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
    """Each cell's first output, whatever code made it and whatever came after."""

    def __init__(
        self,
        lineage: Lineage,
        graph: Graph,
        is_free: Callable[[Attempt], bool],
        counts: Callable[[Attempt], bool] = lambda _: True,
    ) -> None:
        self.lineage, self.graph, self._is_free, self._counts = lineage, graph, is_free, counts
        self._finished: dict[str, dict[str, Result]] = {}

    def before(self, moment: str, order: CausalOrder) -> FirstOutputs:
        """As it stood when this record was written."""
        return FirstOutputs(
            self.lineage, self.graph, self._is_free, lambda item: order.precedes(item.record.hash, moment)
        )

    def is_void(self, phase: str, label: str) -> bool:
        """Voiding is a deviation, so it leaves the registered verdict as it was."""
        return False

    def results(self, phase: str, label: str) -> list[Result]:
        """The first output that stood or was thrown away, in each way that it has been read."""
        attempts = [
            item
            for item in self.lineage.attempts_at(phase, label)
            if item.status != "pin_changed" and self._counts(item)
        ]
        discarded = {digest for item in attempts for digest in item.discards}
        finished = [item for item in attempts if item.status == "done" or item.record.hash in discarded]
        # An anchor may be measured again freely until other results exist, and then the last one stands.
        free = [item for item in finished if item.status == "done" and self._is_free(item)]
        readable = [item.result for item in free[-1:] or finished if item.result]
        readable = [result for result in readable if result.table or result.status == "done"]
        if not readable or readable[0].output is None:
            return readable[:1]
        same: dict[str | None, Result] = {}
        for item in finished:
            if item.result and (item.result.output == readable[0].output or item.result.repeats in same):
                same[item.record.hash] = item.result
        return list(same.values())

    def finished(self, phase: str) -> dict[str, Result]:
        if phase not in self._finished:
            found = {label: self.results(phase, label) for label in self.graph.cells(phase)}
            self._finished[phase] = {label: results[0] for label, results in found.items() if results}
        return self._finished[phase]

    def table(self, phase: str, label: str, columns: Collection[str]) -> Table | None:
        """As it was read under the registered plan, or else first read with these columns."""
        declared = self.graph.plan.phases[phase]
        results = self.results(phase, label)
        if len(results) > 1:
            reading = declared.reading_key()
            results.sort(key=lambda result: result.reading != reading)
        for table in (result.table for result in results if result.table):
            if all(table.holds(name, declared.columns.get(name)) for name in columns):
                return table
        return None


def same_output(earlier: Attempt, later: Attempt) -> bool:
    """The same rows are the same output, unless a later command reads the whole folder."""
    assert earlier.result and later.result
    if earlier.result.output == later.result.output or later.result.repeats == earlier.record.hash:
        return True
    phases, name = later.version.plan.phases, later.body.phase
    if phases[name].runs_code and any(name in other.reads and other.runs_code for other in phases.values()):
        return False
    return bool(earlier.table and later.table and earlier.table.digest == later.table.digest)
