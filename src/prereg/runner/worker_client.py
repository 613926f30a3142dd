"""The runner's side of `uses` phases: writing a cell's order, and handing it to a worker."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from prereg.artifacts.tables.files.names import find_table
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import Exit, UsageError
from prereg.registry.phases.job import Input, Part, WorkRequest
from prereg.runner.attempts.inputs import OutputFinder
from prereg.runner.tasks.process import started
from prereg.runner.tasks.worker import Answer
from prereg.workspace.sharing import stays_local
from prereg.workspace.workspace import Workspace


def order_for(
    workspace: Workspace, folder_of: OutputFinder, lineage_audit: LineageAudit, name: str, label: str
) -> WorkRequest:
    """Each output that it names is checked against its hash."""
    phase, cell = lineage_audit.plan.phases[name], lineage_audit.graph.cells(name)[label]
    inputs, arms = {}, {} if stays_local(workspace, lineage_audit.graph, name) else {"arm": None}
    for other, results in (lineage_audit.latest.sources(name, label) or {}).items():
        source, parts = lineage_audit.plan.phases[other], []
        for key, result in results.items():
            theirs = lineage_audit.graph.cells(other)[key]
            folder = folder_of(other, result.output)
            table = find_table(folder, source.table_of(theirs))
            parts.append(Part(str(folder), table, source.labels(theirs)))
        inputs[other] = Input(source.types(), parts)
        arms.update(dict.fromkeys([*source.matrix, *source.expect.cells]))
    return WorkRequest(
        uses=phase.source,
        options=phase.options_of(label),
        cell=phase.labels(cell),
        seed=int(cell.get("seed", phase.seed or 0)),
        smoke=lineage_audit.lineage.original is not None,
        inputs=inputs,
        arms=[key for key in arms if key in phase.columns and key not in phase.matrix],
        root=str(workspace.root),
        table=phase.table or "",
    )


def check_installed(lineage_audit: LineageAudit, name: str, labels: Iterable[str]) -> None:
    from prereg.registry.phases.entry_points import install_advice, restore

    phase = lineage_audit.plan.phases[name]
    for options in {repr(options): options for options in map(phase.options_of, labels)}.values():
        if advice := install_advice(phase.source, restore(phase.source, options)):
            raise UsageError(f"{name}: {advice}")


class Worker:
    """Starts a process when it is first needed, and another after a failure."""

    def __init__(self, on_progress: Callable[[str], None]) -> None:
        self._on_progress = on_progress
        self._stack = ExitStack()
        self._variables: Mapping[str, str] = {}
        self._process: subprocess.Popen[bytes] | None = None

    def has_any(self, gpus: Collection[str]) -> bool:
        return not set(gpus).isdisjoint(self._variables.get("CUDA_VISIBLE_DEVICES", "").split(","))

    def carry_out(self, order: WorkRequest, variables: Mapping[str, str]) -> tuple[int, Answer]:
        """An exit code as a command would give it, and the worker's last word."""
        if variables != self._variables:
            self.close()
            self._variables = variables
        try:
            code, answer = self._ask(order)
        except BaseException as error:
            self._process = None
            self._stack.__exit__(type(error), error, error.__traceback__)
            raise
        if code:
            self.close()
        return code, answer

    def _ask(self, order: WorkRequest) -> tuple[int, Answer]:
        if self._process is None:
            # Without -P, a file in the study's root could stand in for a library, unpinned.
            command = [sys.executable, "-P", "-m", "prereg.runner.tasks.worker"]
            self._process = self._stack.enter_context(
                started(command, Path(order.root), self._variables, Path(order.log), piped=True)
            )
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(msgspec.json.encode(order) + b"\n")
            self._process.stdin.flush()
        for line in self._process.stdout:
            answer = msgspec.json.decode(line, type=Answer)
            if not answer.progress:
                return int(answer.exit_code != Exit.OK), answer
            self._on_progress(answer.progress)
        return self._process.wait() or 1, Answer()

    def close(self) -> None:
        """Free what it holds, such as a GPU."""
        self._process = None
        self._stack.close()
