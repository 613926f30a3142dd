"""What a run would do with each cell, and why. Nothing here writes to the study."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.readiness import Obstacle
from prereg.audit.views.progress import (
    describe_absent_files,
    describe_absent_outputs,
    is_running,
    reason_to_run,
)
from prereg.runner.selection import Selection, has_table
from prereg.words import listing
from prereg.workspace.workspace import AbsentArtifactError, Workspace

Action = Literal["run", "reuse", "wait", "blocked"]


class DryRunStep(Struct):
    """The cells of one phase that a run would treat alike, for the same reason."""

    phase: str
    action: Action
    cells: list[str]
    why: str
    command: str
    cost: dict[str, int] = {}
    """The most that it can spend on paid calls, by unit, as far as its inputs exist."""


class _Forecast(NamedTuple):
    """What a run would do with one cell."""

    action: Action
    why: str


def preview(workspace: Workspace, lineage_audit: LineageAudit, selection: Selection) -> Iterator[DryRunStep]:
    """Yield the steps that a run would take. A phase has a step for each way that its cells would go."""
    forecaster = _Forecaster(workspace, lineage_audit, selection)
    for name, labels in selection.chosen(lineage_audit).items():
        phase = lineage_audit.plan.phases[name]
        for forecast, cells in forecaster.group_cells(name, labels).items():
            step = DryRunStep(name, forecast.action, cells, forecast.why, phase.source)
            if phase.kind == "uses" and step.action != "reuse":
                _add_cost(workspace, lineage_audit, step)
            yield step


def _add_cost(workspace: Workspace, lineage_audit: LineageAudit, step: DryRunStep) -> None:
    """Fill in what a step can spend, and mark it as blocked if its phase could pass a cap."""
    from prereg.runner.attempts.costs import Costs
    from prereg.runner.attempts.inputs import find_output

    def folder_of(phase: str, digest: str | None) -> Path:
        # A dry run writes nothing, so it reads each output where it lies.
        return find_output(workspace, phase, digest).folder

    costs = Costs(workspace, folder_of)
    with suppress(AbsentArtifactError):
        step.cost = costs.of(lineage_audit, step.phase, step.cells)
        if step.action != "run":
            return
        if excess := costs.excess(lineage_audit, step.phase, step.cells[0]):
            step.action = "blocked"
            step.why = excess


class _Forecaster:
    """Goes through the phases in running order, and remembers which cells would have run by then."""

    def __init__(self, workspace: Workspace, lineage_audit: LineageAudit, selection: Selection) -> None:
        self._workspace = workspace
        self._lineage_audit = lineage_audit
        self._selection = selection
        self._would_run: set[tuple[str, str]] = set()

    def group_cells(self, name: str, labels: list[str]) -> dict[_Forecast, list[str]]:
        """Return these cells of the next phase, grouped by what a run would do with them."""
        groups: dict[_Forecast, list[str]] = {}
        for label in labels:
            forecast = self._forecast(name, label)
            groups.setdefault(forecast, []).append(label)
            if forecast.action == "run":
                self._would_run.add((name, label))
        return groups

    def _forecast(self, name: str, label: str) -> _Forecast:
        readiness = self._selection.readiness(self._workspace, self._lineage_audit, name, label)
        runs_first = listing(self._sources_that_would_run(name, label))
        if readiness.obstacle is Obstacle.FINISHED:
            return self._forecast_finished(name, label, runs_first)
        if readiness.blockers.are_all_pending:
            return _Forecast("wait", f"runs only if {listing(readiness.blockers.verdicts)} passes")
        if readiness.blockers:
            return _Forecast("blocked", readiness.blockers.describe())
        if why := self._reason_to_wait(name, label, has_new_input=bool(runs_first)):
            return _Forecast("wait", why)
        if name in self._selection.reruns:
            return _Forecast("run", "--rerun asks for it")
        if runs_first:
            return _Forecast("run", f"after {runs_first}")
        return _Forecast("run", reason_to_run(self._lineage_audit, name, label))

    def _forecast_finished(self, name: str, label: str, runs_first: str) -> _Forecast:
        if label in self._lineage_audit.plan.phases[name].adopted:
            return _Forecast("reuse", "adopted")
        if runs_first:
            return _Forecast("wait", f"runs again if {runs_first} gives other output")
        return _Forecast("reuse", "finished")

    def _reason_to_wait(self, name: str, label: str, *, has_new_input: bool) -> str | None:
        """Say why a cell that nothing blocks would still not run, or return None if it would."""
        lineage_audit = self._lineage_audit
        if unfinished := self._sources_left_unfinished(name, label):
            return f"waits for {listing(unfinished)}"
        if why := describe_absent_files(lineage_audit, name, [label], partial(has_table, self._workspace)):
            return why
        if not has_new_input and (why := describe_absent_outputs(lineage_audit, name, [label])):
            return why
        if is_running(lineage_audit, name, label):
            return "is running now"
        return None

    def _sources_that_would_run(self, name: str, label: str) -> list[str]:
        """Return the phases in which a cell that this one reads would run first."""
        sources = self._source_cells(name, label)
        return list(dict.fromkeys(other for other, cell in sources if (other, cell) in self._would_run))

    def _sources_left_unfinished(self, name: str, label: str) -> list[str]:
        """Return the phases in which a cell that this one reads has no result, and would get none."""
        phases = []
        for other, cell in self._source_cells(name, label):
            if (other, cell) not in self._would_run and not self._lineage_audit.latest.result(other, cell):
                phases.append(other)
        return list(dict.fromkeys(phases))

    def _source_cells(self, name: str, label: str) -> Iterator[tuple[str, str]]:
        """Yield the phase and the label of each cell that this one reads."""
        for other in self._lineage_audit.plan.phases[name].reads:
            for cell in self._lineage_audit.graph.matching_cells(name, label, other):
                yield other, cell
