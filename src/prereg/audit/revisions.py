"""What differed between the attempts behind one verdict, although no plan could fix it beforehand.

Such a difference is no deviation, and raises no flag. It gives the verdict the standing `revised`.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from msgspec import Struct

from prereg.audit.agreement import same_output
from prereg.audit.claims import CellId, Claim
from prereg.audit.exposure import smoke_before
from prereg.audit.implied_reads import implied_reads
from prereg.audit.lineage import Attempt, Version
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.waivers import Waiver
from prereg.registry.format.graph import HYPOTHESES, PHASES, Node, names_of
from prereg.registry.format.placeholders import SMOKE_VARIABLE, fill, split_command
from prereg.registry.format.reads import SECRET, UNSET, Reads

_PYTHON = re.compile(r"python[\d.]*")
_DEVICE_BUILD = re.compile(r"\+(cpu|cu\d|rocm|xpu).*")

RevisionKind = Literal["file", "variable", "package", "amended_file", "noise"]


class Revision(Struct, frozen=True):
    """One thing that was not the same for all the attempts behind a verdict."""

    kind: RevisionKind
    """An `amended_file` was changed by an amendment after some cells had run, and only later ones read it."""
    name: str
    sides: list[list[str]]
    """The cells on each side of the difference, as `phase` or `phase[cell]`, the earliest side first."""
    versions: list[str] = []
    """For a package, the version on each side. For `noise`, the verdict on each."""


class _Subject(NamedTuple):
    kind: RevisionKind
    name: str
    scope: str = ""
    """Two observations can be compared only if they have the same scope."""


class Revisions:
    """Finds the revisions of one lineage's verdicts."""

    def __init__(self, verdicts: LineageVerdicts, is_flagged: Callable[[Claim], bool]) -> None:
        self._verdicts = verdicts
        self._is_flagged = is_flagged
        self._history = verdicts.history
        self._order = verdicts.replay.order
        self._has_any: dict[tuple[str, ...], bool] = {}

    def behind(self, claims: list[Claim]) -> list[Revision]:
        """Return what differed between the attempts behind any one of these claims."""
        revisions: dict[tuple[str, str], Revision] = {}
        for claim in claims:
            found = []
            was_reproduced = Waiver.REPRODUCED in self._verdicts.waivers_used(claim.node)
            if was_reproduced and (turn := self.turn_of(claim)) and not self._is_flagged(claim):
                found.append(Revision("noise", claim.node.name, [], list(turn)))
            if self._may_have_any(claim):
                found += self._between(self._history.current.cells(claim))
            for revision in found:
                revisions.setdefault((revision.kind, revision.name), revision)
        return list(revisions.values())

    def turn_of(self, claim: Claim) -> tuple[str, str] | None:
        """Return a claim's registered and current verdicts, if both are decided and they differ."""
        if claim.node not in self._verdicts.amendments.plan_of:
            return None
        registered, current = self._verdicts.verdicts(claim.node)
        group = tuple(claim.labels.values())
        first = registered.groups.get(group, registered.verdict)
        last = current.groups.get(group, current.verdict)
        is_decided = {first, last}.isdisjoint(("pending", "untested", "removed"))
        return (first, last) if is_decided and last != self._as_spelled_now(claim.node, first) else None

    def _as_spelled_now(self, decision: Node, verdict: str) -> str:
        """Return the name that the current plan gives a registered verdict. An outcome can be respelled."""
        current = self._history.current.graph
        if decision.section != HYPOTHESES or decision not in current:
            return verdict
        registered = self._verdicts.amendments.plan_of[decision].graph
        old_names = list(dict(registered.plan.hypotheses[decision.name].outcomes))
        new_names = list(dict(current.plan.hypotheses[decision.name].outcomes))
        for old, new in zip(old_names, new_names, strict=False):
            if old == verdict and new not in old_names and old not in new_names:
                return new
        return verdict

    def _may_have_any(self, claim: Claim) -> bool:
        """Nearly always nothing differs among whole phases, and then no cell needs tracing to a claim."""
        graph = self._history.current.graph
        phases = tuple(names_of(PHASES, graph.reads(claim.node)))
        if phases not in self._has_any:
            cells = [CellId(phase, label) for phase in phases for label in graph.cells(phase)]
            self._has_any[phases] = bool(self._between(cells))
        return self._has_any[phases]

    def _telling_attempts(self, cell: CellId) -> list[Attempt]:
        """Return a cell's observed attempts, less those that were silent, reproduced or came to nothing."""
        attempts = []
        for attempt in self._history.lineage.own_attempts(*cell):
            if (attempt.reads or _packages_of(attempt)) and not attempt.is_silent:
                attempts.append(attempt)
        finished = [attempt for attempt in attempts if attempt.status == "done"]
        if len(attempts) < 2 or not finished:
            return attempts
        last = finished[-1]
        if cell.phase in self._verdicts.anchors_only:
            return [last]
        reproduced = [item.record for item in finished[:-1] if same_output(item, last)]
        since_last = attempts[attempts.index(last) + 1 :]
        left_out = reproduced + [attempt.record for attempt in since_last if not attempt.rows]
        return [attempt for attempt in attempts if attempt.record not in left_out]

    def _between(self, cells: Iterable[CellId]) -> list[Revision]:
        lineage = self._history.lineage
        attempts = []
        for cell in cells:
            attempts += self._telling_attempts(cell)
            # Tuning a variable until a smoke run looks well is a difference like any other.
            attempts += [item for item, _ in smoke_before(lineage, self._order, cell) if item.reads]
        if len(attempts) < 2:
            return []
        attempts = sorted(attempts, key=lambda attempt: self._order.position(attempt.record.hash))
        revisions = {(item.kind, item.name): item for item in _differences(attempts)}
        with_reads = [attempt for attempt in attempts if attempt.reads]
        for earlier, version in pairwise(self._verdicts.lineage.versions):
            for item in self._amended_files(with_reads, earlier, version):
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
    with_reads = [attempt for attempt in attempts if attempt.reads]
    for attempt, reads in zip(with_reads, implied_reads(with_reads), strict=True):
        for subject, value in _observations(reads):
            observed.setdefault(subject, {}).setdefault(value, []).append(attempt)
    _add_packages(attempts, observed)
    _add_registered_versions(attempts, observed)
    for subject, by_value in observed.items():
        if len(by_value) > 1:
            versions = list(by_value) if subject.kind == "package" else []
            yield Revision(subject.kind, subject.name, list(map(_cell_names, by_value.values())), versions)


def _observations(reads: Reads) -> Iterator[tuple[_Subject, str]]:
    for path, digest in reads.other_files.items():
        # A folder's digest starts with that of the names in it. Cells that read other files are not compared.
        names, _, content = digest.rpartition(":")
        yield _Subject("file", path, names), content
    for name, digest in reads.variables.items():
        if digest == SECRET or name == SMOKE_VARIABLE:
            continue
        # Whether it was set can be compared everywhere, and its value only under one key.
        yield _Subject("variable", name), UNSET if digest == UNSET else "set"
        if digest != UNSET:
            yield _Subject("variable", name, reads.variable_key), digest


def _packages_of(attempt: Attempt) -> dict[str, str]:
    if attempt.reads:
        return attempt.reads.packages
    return attempt.result.packages if attempt.result else {}


def _add_packages(attempts: list[Attempt], observed: dict[_Subject, dict[str, list[Attempt]]]) -> None:
    """Packages are compared within an environment. A phase whose `python` has moved is still in one."""
    latest_python = {attempt.body.phase: attempt.planned.python for attempt in attempts}
    for attempt in attempts:
        if packages := _packages_of(attempt):
            environment = latest_python[attempt.body.phase] or _environment_of(attempt)
            for name, version in packages.items():
                by_version = observed.setdefault(_Subject("package", name, environment), {})
                by_version.setdefault(_DEVICE_BUILD.sub("", version), []).append(attempt)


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
    names = [f"a smoke run of {item.cell_name}" if item.is_smoke else item.cell_name for item in attempts]
    return list(dict.fromkeys(names))
