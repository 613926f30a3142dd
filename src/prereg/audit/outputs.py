"""Which attempt's output stands for each cell: the latest under the current plan, or the first ever."""

from __future__ import annotations

from collections.abc import Callable, Collection

from prereg.artifacts.tables import Table
from prereg.audit.lineage import Lineage, Try
from prereg.registry.graph import Graph
from prereg.registry.plan import key_of
from prereg.registry.records import Result


class Latest:
    """A cell is finished if the last attempt at its *job* succeeded.

    A job is the cell's recipe together with the output that it reads, so a change reruns just what
    it touches, and nothing reruns if an upstream phase gives the same output again.
    """

    def __init__(self, lineage: Lineage, graph: Graph) -> None:
        self.lineage, self.graph = lineage, graph
        self._inputs: dict[str, str | None] = {}
        self._readings: dict[str, str] = {}
        self._finished: dict[str, dict[str, Result]] = {}

    def job(self, phase: str, label: str) -> str | None:
        """None until the phases that it reads are finished."""
        if phase not in self._inputs:
            self._inputs[phase] = self._identify_inputs(phase)
        inputs = self._inputs[phase]
        return inputs and key_of(self.graph.plan.phases[phase].recipe(label), inputs)

    def _identify_inputs(self, name: str) -> str | None:
        phase = self.graph.plan.phases[name]
        if not all(map(self.is_done, phase.reads)):
            return None
        return key_of(
            {
                upstream: {
                    label: (result.table and result.table.digest) if phase.kind == "sql" else result.output
                    for label, result in self.finished(upstream).items()
                }
                for upstream in phase.reads
            }
        )

    def last_try(self, phase: str, label: str) -> Try | None:
        """The last attempt at the cell's present job. A rerun that came to nothing withdraws no result."""
        tries = self.lineage.tries_at(phase, label)
        job = self.job(phase, label) if tries else None
        tries = [item for item in tries if item.attempt.job == job]
        telling = [item for item in tries if not item.result or item.result.output or item.result.wrote_rows]
        return telling[-1] if telling and telling[-1].status == "done" else tries[-1] if tries else None

    def result(self, phase: str, label: str) -> Result | None:
        last = self.last_try(phase, label)
        if last and last.result and last.status == "done" and last.result.reading == self.reading(phase):
            return last.result
        return None

    def rereadable(self, phase: str, label: str) -> Result | None:
        """Output that the work gave, but that has not been read as the plan now says."""
        last = self.last_try(phase, label)
        if last and last.result and last.result.output and last.result.reading != self.reading(phase):
            return last.result
        return None

    def reading(self, phase: str) -> str:
        if phase not in self._readings:
            self._readings[phase] = self.graph.plan.phases[phase].reading()
        return self._readings[phase]

    def finished(self, phase: str) -> dict[str, Result]:
        if phase not in self._finished:
            results = {label: self.result(phase, label) for label in self.graph.cells(phase)}
            self._finished[phase] = {label: result for label, result in results.items() if result}
        return self._finished[phase]

    def is_done(self, phase: str) -> bool:
        return len(self.finished(phase)) == len(self.graph.cells(phase))

    def table(self, phase: str, label: str, columns: Collection[str]) -> Table | None:
        result = self.finished(phase).get(label)
        return result.table if result else None


class First:
    """Each cell's first output, whatever code made it and whatever came after."""

    def __init__(self, lineage: Lineage, graph: Graph, is_free: Callable[[Try], bool]) -> None:
        self.lineage, self.graph, self._is_free = lineage, graph, is_free

    def results(self, phase: str, label: str) -> list[Result]:
        """The first output that stood or was thrown away, in each way that it has been read."""
        tries = [item for item in self.lineage.tries_at(phase, label) if item.status != "pin_changed"]
        discarded = {digest for item in tries if item.result for digest in item.result.discards}
        finished = [item for item in tries if item.status == "done" or item.record.hash in discarded]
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
        found = {label: self.results(phase, label) for label in self.graph.cells(phase)}
        return {label: results[0] for label, results in found.items() if results}

    def is_done(self, phase: str) -> bool:
        return len(self.finished(phase)) == len(self.graph.cells(phase))

    def table(self, phase: str, label: str, columns: Collection[str]) -> Table | None:
        """As it was read under the registered plan, or else first read with these columns."""
        declared = self.graph.plan.phases[phase]
        types = declared.types()
        results = self.results(phase, label)
        if len(results) > 1:
            reading = declared.reading()
            results.sort(key=lambda result: result.reading != reading)
        tables = (result.table for result in results if result.table)
        return next(
            (
                table
                for table in tables
                if all(table.columns.get(name) == types.get(name) for name in columns)
            ),
            None,
        )
