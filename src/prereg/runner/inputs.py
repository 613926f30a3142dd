"""Handing a cell the output of the cells that it reads."""

import os
import shutil
from pathlib import Path

from prereg.artifacts.formats import find_table
from prereg.artifacts.hub import fetch
from prereg.audit.story import Story
from prereg.registry.plan import key_of
from prereg.registry.records import Result
from prereg.registry.templates import fill, input_variable
from prereg.runner.books import AbsentError, Books


class Inputs:
    def __init__(self, books: Books, *, lasting: bool = False) -> None:
        """`lasting` keeps the folders that it puts together, for jobs that may outlive this run."""
        self.books, self._lasting = books, lasting
        self._run = os.urandom(4).hex()
        self._stacks: dict[str, str] = {}
        """The hash of each folder of a matrix's cells that this run has put together."""

    def variables(self, story: Story, phase: str, label: str) -> dict[str, str]:
        """Each output is checked against its hash, so one cell cannot alter what the next one reads."""
        sources, cell = story.latest.sources(phase, label) or {}, story.graph.cells(phase)[label]
        folders = {name: self._folder(story, name, results) for name, results in sources.items()}
        for name, address in story.plan.phases[phase].hub.items():
            folders[name] = fetch(fill(address, cell))
        return {input_variable(name): str(folder) for name, folder in folders.items()}

    def tables(self, story: Story, phase: str, label: str) -> dict[str, str]:
        return {
            name: self.books.stacked(name, [result.table for result in results.values() if result.table])
            for name, results in (story.latest.sources(phase, label) or {}).items()
            if story.plan.phases[name].table
        }

    def output(self, phase: str, digest: str | None) -> Path:
        if (folder := self.books.store.find_output(digest or "")) is None:
            raise AbsentError(
                f"The output of {phase} is not on this machine. Bring it with `prereg artifacts import`, "
                f"or make it again with --rerun {phase}."
            )
        return folder

    def _folder(self, story: Story, name: str, results: dict[str, Result]) -> Path:
        outputs = {label: self.output(name, result.output) for label, result in results.items()}
        phase, store = story.plan.phases[name], self.books.store
        if not phase.matrix:
            return outputs[""]
        key = key_of({label: folder.name for label, folder in outputs.items()}, phase.reading())
        stack = store.local / "stacks" / f"{self._run}-{key}"
        if self._stacks.get(stack.name) != store.hash_folder(stack):
            self._stack(story, name, outputs, stack)
            self._stacks[stack.name] = store.hash_folder(stack)
        return stack

    def _stack(self, story: Story, name: str, outputs: dict[str, Path], folder: Path) -> None:
        """A link to each cell's folder, the cells' tables as one and, of a lone cell, links to its files."""
        from prereg.artifacts.stacking import stack

        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        phase, cells = story.plan.phases[name], story.graph.cells(name)
        for label, output in outputs.items():
            (folder / label).symlink_to(output)
        if phase.table and outputs:
            parts = [
                (output / find_table(output, phase.table_of(cells[label])), phase.labels(cells[label]))
                for label, output in outputs.items()
            ]
            is_pattern = "{" in phase.table or "*" in phase.table
            target = folder / (f"{name}{parts[0][0].suffix}" if is_pattern else phase.table)
            target.parent.mkdir(parents=True, exist_ok=True)
            stack(self.books.engine, parts, phase.columns, target)
        if len(outputs) == 1:
            [output] = outputs.values()
            for file in output.iterdir():
                if not (folder / file.name).exists():
                    (folder / file.name).symlink_to(file)

    def clean_up(self) -> None:
        for name in () if self._lasting else self._stacks:
            shutil.rmtree(self.books.store.local / "stacks" / name, ignore_errors=True)
