"""Handing a cell the output of the cells that it reads.

Each output is checked against its hash when it is handed over, so one cell cannot alter what the next reads.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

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

_LONGEST_NAME_BYTES = 255

OutputFinder = Callable[[str, str | None], Path]
"""A function that takes a phase and the hash of one of its outputs, and returns the folder to read."""


def find_output(workspace: Workspace, phase: str, digest: str | None) -> Output:
    """Return the output that has this hash, or raise AbsentArtifactError if this machine lacks it."""
    output = workspace.store.find_output(digest or "")
    if output is None:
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


class _StackContent(NamedTuple):
    """What a stack holds, in a form that shows whether a cell has changed it."""

    files_hash: str
    link_targets: dict[str, str]


class Inputs:
    """Gives out the inputs of one run's cells.

    A command that reads a phase with a matrix gets a stack: a folder that links to each cell's output, and
    holds their tables as one.
    """

    def __init__(self, workspace: Workspace, warn: Callable[[str], None], *, lasting: bool = False) -> None:
        """`lasting` keeps the folders that it puts together, for jobs that may outlive this run."""
        self._workspace = workspace
        self._warn = warn
        self._lasting = lasting
        self._stacks: dict[str, Path] = {}
        """The newest stack that this run has made of each set of outputs."""
        self._contents: dict[Path, _StackContent] = {}
        """What each stack held when it was made."""

    def variables(self, lineage_audit: LineageAudit, name: str, label: str) -> dict[str, str]:
        """Return a command's PREREG_IN_ variables, which name the folder of each of its inputs."""
        folders = {}
        for source, results in (lineage_audit.latest.sources(name, label) or {}).items():
            folders[source] = self._folder_of(lineage_audit, source, results)
        cell = lineage_audit.graph.cells(name)[label]
        for source, address in lineage_audit.plan.phases[name].hub.items():
            folders[source] = fetch(fill(address, cell))
        return {input_variable(source): str(folder) for source, folder in folders.items()}

    def tables(self, lineage_audit: LineageAudit, name: str, label: str) -> dict[str, str]:
        """Return a table expression for each phase with a table that a query reads."""
        expressions = {}
        row_sources = lineage_audit.plan.phases[name].row_sources()
        for source, results in (lineage_audit.latest.sources(name, label) or {}).items():
            if lineage_audit.plan.phases[source].table and source in row_sources:
                tables = [result.table for result in results.values() if result.table]
                expressions[source] = self._workspace.table_expression(source, tables)
        return expressions

    def output(self, phase: str, digest: str | None) -> Path:
        """Return a folder that holds the recorded files of an output, and no others."""
        output = find_output(self._workspace, phase, digest)
        if output.added:
            self._warn(describe_added(self._workspace, output))
        return self._workspace.store.as_recorded(output)

    def clean_up(self) -> None:
        """Remove the stacks and copies that this run made, unless they are to last."""
        if self._lasting:
            return
        for stack in self._contents:
            shutil.rmtree(stack, ignore_errors=True)
        self._workspace.store.remove_copies()

    def _folder_of(self, lineage_audit: LineageAudit, source: str, results: dict[str, Result]) -> Path:
        """Return the folder in which a command finds these results of the phase `source`."""
        outputs = {label: self.output(source, result.output) for label, result in results.items()}
        phase = lineage_audit.plan.phases[source]
        if not phase.matrix:
            return outputs[""]

        key = key_of({label: str(folder) for label, folder in outputs.items()}, phase.reading_key())
        stack = self._stacks.get(key)
        if stack and self._content_of(stack) == self._contents[stack]:
            return stack
        # A stack that was changed stays where it is, since the cell that wrote to it may still be running.
        stack = self._workspace.store.local / "stacks" / f"{os.urandom(4).hex()}-{key}"
        self._make_stack(lineage_audit, source, outputs, stack)
        self._contents[stack] = self._content_of(stack)
        self._stacks[key] = stack
        return stack

    def _content_of(self, stack: Path) -> _StackContent:
        link_targets = {link: os.readlink(stack / link) for link in links_out_of(stack)}
        return _StackContent(self._workspace.store.hash_folder(stack), link_targets)

    def _make_stack(
        self, lineage_audit: LineageAudit, source: str, outputs: dict[str, Path], stack: Path
    ) -> None:
        stack.mkdir(parents=True)
        for label, output in outputs.items():
            (stack / _folder_name(label)).symlink_to(output)
        if outputs:
            self._write_joint_table(lineage_audit, source, outputs, stack)
        if len(outputs) == 1:
            # A cell that reads just one finds its files where a phase without a matrix would have them.
            [output] = outputs.values()
            _link_files(output, stack)

    def _write_joint_table(
        self, lineage_audit: LineageAudit, source: str, outputs: dict[str, Path], folder: Path
    ) -> None:
        """Write the tables of these outputs into `folder` as one, if the phase has a table."""
        from prereg.artifacts.tables.stacks import write_stack

        phase = lineage_audit.plan.phases[source]
        if not phase.table:
            return
        parts = []
        for label, output in outputs.items():
            cell = lineage_audit.graph.cells(source)[label]
            parts.append((output / find_table(output, phase.table_of(cell)), phase.labels(cell)))

        target = folder / phase.table
        if "{" in phase.table or "*" in phase.table:  # Its name varies, so the phase's is used.
            first_table, _ = parts[0]
            target = folder / f"{source}{table_suffix(first_table) or '.parquet'}"
        target.parent.mkdir(parents=True, exist_ok=True)
        write_stack(self._workspace.engine, parts, phase.columns, target)


def _folder_name(label: str) -> str:
    """Return a cell's label, cut short and given a hash if no file system would take it as a name."""
    encoded = label.encode()
    if len(encoded) <= _LONGEST_NAME_BYTES:
        return label
    suffix = f"-{key_of(label)[:12]}"
    return encoded[: _LONGEST_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix


def _link_files(source: Path, target: Path) -> None:
    """Give `target` a link to each thing in `source` that it lacks, also within folders that both have."""
    for file in source.iterdir():
        place = target / file.name
        if not os.path.lexists(place):
            place.symlink_to(file)
        elif file.is_dir() and place.is_dir() and not place.is_symlink():
            _link_files(file, place)
