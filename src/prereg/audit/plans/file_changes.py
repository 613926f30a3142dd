"""Which cells a changed file bears on. What the cells read decides, and the scan only stands in for that.

Guarantee: a file that an amendment changed bears on every cell that reads it, before the amendment or
after. So an amendment about something else cannot bring in a change unseen: once a cell reads the file,
the change is classed as of the moment when it was registered.
"""

import os
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.plans.changes import Change
from prereg.audit.plans.roles import Role
from prereg.registry.format.cells import Cell
from prereg.registry.format.graph import PHASES, Node
from prereg.registry.format.paths import could_be_settings, matches
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.registry.format.reads import FileChange

DELETED = "deleted"
"""This stands in a job's pins for a file that the cell read, and that is gone."""

ChangedFiles = Mapping[str, FileChange]


class AmendedFiles(NamedTuple):
    """The files that one amendment of a lineage changes."""

    lineage: Lineage
    changed: ChangedFiles
    is_later: Callable[[Attempt], bool] = lambda _: False
    """This tells whether an attempt came after the amendment. None has while it is being registered."""


class PhaseFiles:
    """The files of one command phase, across one amendment."""

    def __init__(self, amended: AmendedFiles, name: str, old: Phase, new: Phase) -> None:
        self._lineage = amended.lineage
        self._is_later = amended.is_later
        self._had_begun = not all(map(amended.is_later, amended.lineage.attempts_of(name)))
        self._name = name
        self._old = old
        self._new = new
        self._changed = {
            path: change for path, change in amended.changed.items() if not matches(path, new.unpinned)
        }
        self._cells = new.cells()
        self.labels = sorted((old.cells().keys() & self._cells.keys()) - new.adopted.keys())
        """The cells that the phase runs both before and after."""

    def _attempts(self, label: str) -> list[Attempt]:
        return [item for item in self._lineage.attempts_at(self._name, label) if not item.body.rereads]

    def _is_observed(self, label: str) -> bool:
        """Return whether the cell has run to its end, and was observed each time that it did."""
        finished = [item for item in self._attempts(label) if item.result and item.result.output]
        return bool(finished) and all(item.reads for item in finished)

    def _read(self, label: str, paths: Collection[str]) -> set[str]:
        """Return those of these files that any attempt at a cell read. Until it has run, smoke runs tell."""
        attempts = self._attempts(label)
        if self._lineage.smoke and not self._is_observed(label):
            attempts += self._lineage.smoke.attempts_at(self._name, label)
        read: set[str] = set()
        for attempt in attempts:
            if attempt.reads:
                read |= attempt.reads.among(paths) - self._only_assumed(attempt)
                read |= self._newly_registered(attempt.reads.other_files).intersection(paths)
            elif attempt.status in ("interrupted", "preempted"):
                read |= self._deleted_settings().intersection(paths)
        return read

    def _only_assumed(self, attempt: Attempt) -> set[str]:
        """Return the changed files that only a later attempt is assumed to read, and no earlier one.

        An unobserved program is assumed to read all code, so any new script would otherwise raise a flag.
        """
        if not (attempt.reads and self._is_later(attempt)):
            return set()
        assumed = self._changed.keys() & attempt.reads.assumed
        assumed -= self._new.pins_of(attempt.label).keys()
        return {path for path in assumed if not self._had_begun or self._changed[path].before is None}

    def _newly_registered(self, other_files: Mapping[str, str]) -> set[str]:
        """Return the files that were read while they were unregistered, and are now registered otherwise."""
        paths = other_files.keys() & self._changed.keys()
        return {path for path in paths if self._changed[path].after not in (None, other_files[path])}

    def _deleted_settings(self) -> set[str]:
        """Return what an unobserved attempt is assumed to have read, since no later one can show it."""
        deleted = {path for path, change in self._changed.items() if change.after is None}
        return set(filter(could_be_settings, deleted))

    def _changed_pins(self, label: str) -> set[str]:
        """Return the paths at which a cell's pins differ, less those that it is known not to depend on."""
        before = self._old.pins_of(label)
        after = self._new.pins_of(label)
        paths = {path for path, _ in before.items() ^ after.items()}
        same_names = (self._old.inputs, self._old.unpinned) == (self._new.inputs, self._new.unpinned)
        if not (same_names and self._is_observed(label)):
            return paths
        inputs = _input_patterns(self._new, self._cells[label])
        read = self._read(label, paths)
        return {path for path in paths if path in read or matches(path, inputs) or self._came_or_went(path)}

    def _came_or_went(self, path: str) -> bool:
        """Code that names a file may only ask whether it is there, which is no read."""
        change = self._changed.get(path)
        return change is not None and None in (change.before, change.after)

    def bearing_on_cells(self) -> dict[str, set[str]]:
        """Return the changed files of each cell. One that has not run is taken to read as the others did."""
        read = {label: self._read(label, self._changed.keys()) for label in self.labels}
        read_by_any = set().union(*read.values())
        bearing = {}
        for label in self.labels:
            bearing[label] = self._changed_pins(label) | read[label]
            if not self._is_observed(label):
                bearing[label] |= read_by_any
        return bearing

    def job_pins(self, label: str) -> Pins:
        """Return the pins that name a cell's job from now on. They change only if it has to run again."""
        before = self._old.job_pins_of(label)
        read = self._read(label, self._changed.keys())
        if self._is_observed(label) and not read and not self._changed_pins(label):
            return before
        carried = self._read(label, before.keys() - self._old.pins_of(label).keys())
        pins = {path: before[path] for path in carried if not matches(path, self._new.unpinned)}
        for path in read - self._old.pins_of(label).keys():
            pins[path] = self._changed[path].after or DELETED
        return dict(sorted({**pins, **self._new.pins_of(label)}.items()))


def _input_patterns(phase: Phase, cell: Cell) -> list[str]:
    """Return patterns that match at least the files which a cell's `inputs` stand for."""
    patterns = []
    for template in phase.inputs:
        pattern = os.path.normpath(fill(template, cell)).replace("**/", "*")
        patterns += ["*"] if pattern == "." else [pattern, f"{pattern}/*"]
    return patterns


def command_phases(
    amended: AmendedFiles, old: Mapping[str, Phase], new: Mapping[str, Phase]
) -> dict[str, PhaseFiles]:
    """Return the phases that run a command both before and after an amendment. No other kind is observed."""
    phases = {}
    for name, phase in new.items():
        if name in old and old[name].kind == phase.kind == "run":
            phases[name] = PhaseFiles(amended, name, old[name], phase)
    return phases


def with_job_pins(
    amended: AmendedFiles, old: Mapping[str, Phase], new: Mapping[str, Phase]
) -> dict[str, Phase]:
    """Return an amendment's phases, such that just the cells which a changed file bears on have new jobs."""
    phases = dict(new)
    for name, files in command_phases(amended, old, new).items():
        job_pins = dict(new[name].job_pins)
        for label in files.labels:
            pins = files.job_pins(label)
            if pins != new[name].pins_of(label):
                job_pins[label] = pins
        phases[name] = replace(new[name], job_pins=job_pins)
    return phases


def with_files_read(amended: AmendedFiles, old: Plan, new: Plan, changes: list[Change]) -> list[Change]:
    """Return the changes between two plans, with each file's change on just the cells that it bears on."""
    for name, files in command_phases(amended, old.phases, new.phases).items():
        changes = _with_phase_files(Node(PHASES, name), files.bearing_on_cells(), amended.changed, changes)
    return changes


def _with_phase_files(
    phase: Node, bearing: dict[str, set[str]], changed: ChangedFiles, changes: list[Change]
) -> list[Change]:
    unlisted = {label: set(paths) for label, paths in bearing.items()}
    revised = []
    for change in changes:
        if change.node != phase or change.field != "pins" or change.cells is None:
            revised.append(change)
            continue
        cells = [label for label in change.cells if label not in bearing or change.detail in bearing[label]]
        if cells:
            revised.append(replace(change, cells=cells))
        for label in unlisted.keys() & cells:
            unlisted[label].discard(change.detail)

    cells_by_path: dict[str, list[str]] = {}
    for label, paths in unlisted.items():
        for path in paths:
            cells_by_path.setdefault(path, []).append(label)
    for path, labels in sorted(cells_by_path.items()):
        file = changed[path]
        revised.append(Change(phase, "pins", file.before, file.after, Role.WORK, path, cells=labels))
    return revised
