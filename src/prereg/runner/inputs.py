"""Handing a phase the output of the phases that it requires."""

import os
import re
import shutil
from pathlib import Path

from prereg.audit.story import Story
from prereg.registry.plan import key_of
from prereg.runner.books import AbsentError, Books


class Inputs:
    def __init__(self, books: Books) -> None:
        self.books = books
        self._stacks: dict[str, str] = {}
        """The hash of each folder of a matrix's cells that this run has put together."""

    def variables(self, story: Story, phase: str) -> dict[str, str]:
        """Each output is checked against its hash, so one cell cannot alter what the next one reads."""
        return {
            "PREREG_IN_" + re.sub(r"\W", "_", name.upper()): str(self._folder(story, name))
            for name in story.plan.phases[phase].reads
        }

    def tables(self, story: Story, phase: str) -> dict[str, str]:
        return {
            name: self.books.stacked(
                name, [result.table for result in story.latest.finished(name).values() if result.table]
            )
            for name in story.plan.phases[phase].reads
            if story.plan.phases[name].table
        }

    def output(self, phase: str, digest: str | None) -> Path:
        if (folder := self.books.store.find_output(digest or "")) is None:
            raise AbsentError(
                f"The output of {phase} is not on this machine. Copy artifacts/local from where it ran, "
                f"or make it again with --rerun {phase}."
            )
        return folder

    def _folder(self, story: Story, name: str) -> Path:
        outputs = {
            label: self.output(name, result.output) for label, result in story.latest.finished(name).items()
        }
        phase, store = story.plan.phases[name], self.books.store
        if not phase.matrix:
            return outputs[""]
        key = key_of({label: folder.name for label, folder in outputs.items()}, phase.reading())
        stack = store.local / "stacks" / f"{os.getpid()}-{key}"
        if self._stacks.get(stack.name) != store.hash_folder(stack):
            self._stack(story, name, outputs, stack)
            self._stacks[stack.name] = store.hash_folder(stack)
        return stack

    def _stack(self, story: Story, name: str, outputs: dict[str, Path], folder: Path) -> None:
        """A link to each cell's folder, and the cells' tables as one."""
        from prereg.artifacts.stacking import stack

        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        phase, cells = story.plan.phases[name], story.graph.cells(name)
        for label, output in outputs.items():
            (folder / label).symlink_to(output)
        if phase.table:
            parts = [
                (outputs[label] / phase.table_of(cell), phase.labels(cell)) for label, cell in cells.items()
            ]
            target = folder / (phase.table if "{" not in phase.table else f"{name}{parts[0][0].suffix}")
            target.parent.mkdir(parents=True, exist_ok=True)
            stack(self.books.engine, parts, phase.columns, target)

    def clean_up(self) -> None:
        for name in self._stacks:
            shutil.rmtree(self.books.store.local / "stacks" / name, ignore_errors=True)
