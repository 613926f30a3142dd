"""What differed between the attempts behind one verdict, although no plan could fix it beforehand.

Such a difference is no deviation, and raises no flag. It gives the verdict the standing `revised`.
"""

import os
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from prereg.audit.implied_reads import implied_reads
from prereg.audit.lineage import Attempt, Version
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.verdicts.outputs import same_output
from prereg.registry.format.graph import PHASES, Node, names_of
from prereg.registry.format.placeholders import fill, split_command
from prereg.registry.format.reads import SECRET, UNSET, Reads

_PYTHON = re.compile(r"python[\d.]*")
_DEVICE_BUILD = re.compile(r"\+(cpu|cu\d|rocm|xpu).*")

RevisionKind = Literal["file", "variable", "package", "amended_file"]


class Revision(Struct, frozen=True):
    """One thing that was not the same for all the attempts behind a verdict."""

    kind: RevisionKind
    """An `amended_file` was changed by an amendment after some cells had run, and only later ones read it."""
    name: str
    sides: list[list[str]]
    """The cells on each side of the difference, as `phase` or `phase[cell]`, the earliest side first."""
    versions: list[str] = []
    """For a package, the version on each side."""


class _Subject(NamedTuple):
    kind: RevisionKind
    name: str
    scope: str = ""
    """Two observations can be compared only if they have the same scope."""


class Revisions:
    """Finds the revisions of one lineage's verdicts."""

    def __init__(self, verdicts: LineageVerdicts) -> None:
        self._verdicts = verdicts
        self._order = verdicts.replay.order
        self._by_phase: dict[str, list[Attempt]] = {}
        self._among_all_cells: dict[tuple[str, ...], list[Revision]] = {}

    def behind(self, decision: Node, enters: Callable[[Attempt], bool]) -> list[Revision]:
        """Return what differed between those attempts behind a decision that `enters` picks."""
        phases = tuple(names_of(PHASES, self._verdicts.graph.reads(decision)))
        # Nearly always nothing differs at all, and then no cell needs to be traced to the verdict.
        if phases not in self._among_all_cells:
            self._among_all_cells[phases] = self._between(self._attempts_of(phases))
        if not self._among_all_cells[phases]:
            return []
        return self._between(list(filter(enters, self._attempts_of(phases))))

    def _attempts_of(self, phases: tuple[str, ...]) -> list[Attempt]:
        attempts = []
        for phase in phases:
            if phase not in self._by_phase:
                self._by_phase[phase] = []
                for label in self._verdicts.graph.cells(phase):
                    self._by_phase[phase] += self._telling_attempts(phase, label)
            attempts += self._by_phase[phase]
        return attempts

    def _telling_attempts(self, phase: str, label: str) -> list[Attempt]:
        """Return a cell's observed attempts that gave results, less those that a later one reproduced."""
        attempts: dict[str, Attempt] = {}
        for attempt in self._verdicts.lineage.attempts_at(phase, label):
            if attempt.reads and attempt.gave_results:
                attempts.setdefault(attempt.record.hash, attempt)
        finished = [attempt for attempt in attempts.values() if attempt.status == "done"]
        for attempt in attempts.copy().values():
            if finished and attempt is not finished[-1] and self._is_replaced_freely(attempt, finished[-1]):
                del attempts[attempt.record.hash]
        return list(attempts.values())

    def _is_replaced_freely(self, attempt: Attempt, last: Attempt) -> bool:
        if attempt.status == "done" and same_output(attempt, last):
            return True
        return self._verdicts.is_early_anchor(last)

    def _between(self, attempts: list[Attempt]) -> list[Revision]:
        if len(attempts) < 2:
            return []
        attempts = sorted(attempts, key=lambda attempt: self._order.position(attempt.record.hash))
        revisions = {(item.kind, item.name): item for item in _differences(attempts)}
        for earlier, version in pairwise(self._verdicts.lineage.versions):
            for item in self._amended_files(attempts, earlier, version):
                revisions.setdefault((item.kind, item.name), item)
        return [revisions[key] for key in sorted(revisions)]

    def _amended_files(
        self, attempts: list[Attempt], earlier: Version, version: Version
    ) -> Iterator[Revision]:
        """Yield the files that an amendment changed when neither the scan nor a cell had met them yet."""
        changed = version.body.changed_files.keys()
        if not changed:
            return
        before = []
        readers: dict[str, list[Attempt]] = {}
        for attempt in attempts:
            if not self._order.precedes(version.record.hash, attempt.record.hash):
                before.append(attempt)
            elif attempt.reads and _has_cell(earlier, attempt):
                read = attempt.reads.among(changed) | (changed & attempt.reads.other_files.keys())
                for path in read - attempt.planned.pins_of(attempt.label).keys():
                    readers.setdefault(path, []).append(attempt)
        for path, later in readers.items():
            if before and not any(attempt.reads and attempt.reads.among([path]) for attempt in before):
                yield Revision("amended_file", path, [_cell_names(before), _cell_names(later)])


def _has_cell(version: Version, attempt: Attempt) -> bool:
    phase = attempt.body.phase
    return phase in version.plan.phases and attempt.label in version.graph.cells(phase)


def _differences(attempts: list[Attempt]) -> Iterator[Revision]:
    observed: dict[_Subject, dict[str, list[Attempt]]] = {}
    for attempt, reads in zip(attempts, implied_reads(attempts), strict=True):
        for subject, value in _observations(attempt, reads):
            observed.setdefault(subject, {}).setdefault(value, []).append(attempt)
    _add_registered_versions(attempts, observed)
    for subject, by_value in observed.items():
        if len(by_value) > 1:
            versions = list(by_value) if subject.kind == "package" else []
            yield Revision(subject.kind, subject.name, list(map(_cell_names, by_value.values())), versions)


def _observations(attempt: Attempt, reads: Reads) -> Iterator[tuple[_Subject, str]]:
    for path, digest in reads.other_files.items():
        # A folder's digest starts with that of the names in it. Cells that read other files are not compared.
        names, _, content = digest.rpartition(":")
        yield _Subject("file", path, names), content
    for name, digest in reads.variables.items():
        if digest == SECRET:
            continue
        # Whether it was set can be compared everywhere, and its value only under one key.
        yield _Subject("variable", name), UNSET if digest == UNSET else "set"
        if digest != UNSET:
            yield _Subject("variable", name, reads.variable_key), digest
    environment = _environment_of(attempt) if reads.packages else ""
    for name, version in reads.packages.items():
        yield _Subject("package", name, environment), _DEVICE_BUILD.sub("", version)


def _add_registered_versions(
    attempts: list[Attempt], observed: dict[_Subject, dict[str, list[Attempt]]]
) -> None:
    """A file can be registered for one attempt and not for another, as when a clone lacks the snapshot."""
    paths = {subject.name for subject in observed if subject.kind == "file" and not subject.scope}
    for attempt in attempts:
        files = attempt.reads.files if attempt.reads else {}
        for path in paths.intersection(files):
            if not path.endswith("/"):
                observed[_Subject("file", path)].setdefault(files[path], []).append(attempt)


def _environment_of(attempt: Attempt) -> str:
    """Return the start of a cell's command, up to its Python. That may choose other packages."""
    words = [fill(word, attempt.body.cell) for word in split_command(attempt.planned.source)]
    words = [word for word in words if not re.match(r"\w+=", word)]
    for position, word in enumerate(words):
        if _PYTHON.fullmatch(os.path.basename(word)):
            return " ".join(words[: position + 1])
    return " ".join(words[:2])


def _cell_names(attempts: list[Attempt]) -> list[str]:
    return list(dict.fromkeys(attempt.cell_name for attempt in attempts))
