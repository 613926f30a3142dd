"""Handing a cell the output of the cells that it reads."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from prereg.artifacts.hub import fetch
from prereg.artifacts.output_folders import links_out_of
from prereg.artifacts.store import Output
from prereg.artifacts.tables.files.names import find_table, table_suffix
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.keys import key_of
from prereg.registry.format.placeholders import fill, input_variable
from prereg.registry.format.records import Result
from prereg.words import listing
from prereg.workspace.workspace import AbsentArtifactError, Workspace

OutputFinder = Callable[[str, str | None], Path]
"""Takes a phase and the hash of one of its outputs, and gives the folder to read."""


def find_output(workspace: Workspace, phase: str, digest: str | None) -> Output:
    if (output := workspace.store.find_output(digest or "")) is None:
        raise AbsentArtifactError(
            f"The output of {phase} is not on this machine. Bring it with `prereg artifacts import`, "
            f"or make it again with --rerun {phase}."
        )
    return output


def describe_added(workspace: Workspace, output: Output) -> str:
    """Name the files that lie in an output's folder and are no part of it."""
    folder = output.folder.relative_to(workspace.root)
    names = listing(output.added, 5)
    return f"Added to {folder} after it was recorded, so no later phase is given it: {names}."


class Inputs:
    def __init__(self, workspace: Workspace, warn: Callable[[str], None], *, lasting: bool = False) -> None:
        """`lasting` keeps the folders that it puts together, for jobs that may outlive this run."""
        self.workspace, self._warn, self._lasting = workspace, warn, lasting
        self._stacks: dict[str, Path] = {}
        """The newest folder that this run has put together for each set of a matrix's cells."""
        self._contents: dict[Path, tuple[str, list[str]]] = {}
        """What each such folder held when it was made."""

    def variables(self, lineage_audit: LineageAudit, phase: str, label: str) -> dict[str, str]:
        """Each output is checked against its hash, so one cell cannot alter what the next one reads."""
        sources, cell = (
            lineage_audit.latest.sources(phase, label) or {},
            lineage_audit.graph.cells(phase)[label],
        )
        folders = {name: self._folder(lineage_audit, name, results) for name, results in sources.items()}
        for name, address in lineage_audit.plan.phases[phase].hub.items():
            folders[name] = fetch(fill(address, cell))
        return {input_variable(name): str(folder) for name, folder in folders.items()}

    def tables(self, lineage_audit: LineageAudit, phase: str, label: str) -> dict[str, str]:
        return {
            name: self.workspace.table_expression(
                name, [result.table for result in results.values() if result.table]
            )
            for name, results in (lineage_audit.latest.sources(phase, label) or {}).items()
            if lineage_audit.plan.phases[name].table
        }

    def output(self, phase: str, digest: str | None) -> Path:
        """Return a folder that holds the recorded files of an output, and no others."""
        output = find_output(self.workspace, phase, digest)
        if output.added:
            self._warn(describe_added(self.workspace, output))
        return self.workspace.store.as_recorded(output)

    def _folder(self, lineage_audit: LineageAudit, name: str, results: dict[str, Result]) -> Path:
        outputs = {label: self.output(name, result.output) for label, result in results.items()}
        phase, store = lineage_audit.plan.phases[name], self.workspace.store
        if not phase.matrix:
            return outputs[""]
        key = key_of({label: str(folder) for label, folder in outputs.items()}, phase.reading_key())
        stack = self._stacks.get(key)
        if stack is None or self._content(stack) != self._contents[stack]:
            # The old one stays, since the cell that wrote to it may still be running.
            stack = store.local / "stacks" / f"{os.urandom(4).hex()}-{key}"
            self._stack(lineage_audit, name, outputs, stack)
            self._stacks[key], self._contents[stack] = stack, self._content(stack)
        return stack

    def _content(self, stack: Path) -> tuple[str, list[str]]:
        """Return the hash of a stack's files, and where its links to folders lead."""
        links = [f"{link} {os.readlink(stack / link)}" for link in sorted(links_out_of(stack))]
        return self.workspace.store.hash_folder(stack), links

    def _stack(self, lineage_audit: LineageAudit, name: str, outputs: dict[str, Path], folder: Path) -> None:
        """A link to each cell's folder, the cells' tables as one and, of a lone cell, links to its files."""
        from prereg.artifacts.tables.stacks import write_stack

        folder.mkdir(parents=True)
        phase, cells = lineage_audit.plan.phases[name], lineage_audit.graph.cells(name)
        for label, output in outputs.items():
            (folder / label).symlink_to(output)
        if phase.table and outputs:
            parts = [
                (output / find_table(output, phase.table_of(cells[label])), phase.labels(cells[label]))
                for label, output in outputs.items()
            ]
            is_pattern = "{" in phase.table or "*" in phase.table
            target = folder / (
                f"{name}{table_suffix(parts[0][0]) or '.parquet'}" if is_pattern else phase.table
            )
            target.parent.mkdir(parents=True, exist_ok=True)
            write_stack(self.workspace.engine, parts, phase.columns, target)
        if len(outputs) == 1:
            [output] = outputs.values()
            for file in output.iterdir():
                if not (folder / file.name).exists():
                    (folder / file.name).symlink_to(file)

    def clean_up(self) -> None:
        if self._lasting:
            return
        for stack in self._contents:
            shutil.rmtree(stack, ignore_errors=True)
        self.workspace.store.remove_copies()
