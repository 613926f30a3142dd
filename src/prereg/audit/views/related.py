"""Lineages that share code or data. Listing them side by side shows a study that started again."""

from collections.abc import Iterator
from functools import cached_property

from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.replay import Replay
from prereg.registry.format.paths import has_code_suffix, is_code_or_settings

Mark = tuple[str, str]
"""What is shared (`code`, `data` or `inputs`), and a path or a hash."""


class Relations:
    """Finds the lineages that share a script, a table or an input with each other."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._lineages = list(replay.lineages.values())
        self._marks = {lineage.id: set(self._marks_of(lineage)) for lineage in self._lineages}

    @cached_property
    def _holders(self) -> dict[Mark, int]:
        """The lineages that have each mark, as a bit for each, since a thousand may share one script."""
        holders: dict[Mark, int] = {}
        for position, lineage in enumerate(self._lineages):
            for mark in self._marks[lineage.id]:
                holders[mark] = holders.get(mark, 0) | 1 << position
        return holders

    def _marks_of(self, lineage: Lineage) -> Iterator[Mark]:
        """Inputs count only once they were scored, so an unused or unfinished plan shares none."""
        for version in lineage.versions:
            for phase in version.plan.phases.values():
                for path, digest in phase.all_pins().items():
                    if phase.kind == "file":
                        yield "data", digest
                    elif has_code_suffix(path) or (path in phase.source and "." not in path):
                        yield from (("code", path), ("code", digest))
                if phase.kind == "uses" or (phase.kind == "run" and not phase.pins):
                    yield "code", phase.work_key()
        for item in lineage.all_attempts():
            if item.table and item.has_scores:
                yield "data", item.table.digest
            yield from (("inputs", digest) for digest in _inputs_scored(item))
        yield "data", lineage.id
        yield from (("data", source) for version in lineage.versions for source in version.body.reused)
        for _, measured in lineage.measured.values():
            for overlap in measured.overlaps:
                if (holder := self._replay.attempts.get(overlap.attempt)) and holder.table:
                    yield "data", holder.table.digest

    def of(self, lineage: Lineage, most: int | None) -> tuple[list[tuple[Lineage, list[str]]], int]:
        """Return the latest `most` of a lineage's relations, with what each shares, and the count of all."""
        bits = {"code": 0, "data": 0, "inputs": 0}
        for mark in self._marks[lineage.id]:
            bits[mark[0]] |= self._holders[mark]
        remaining = bits["code"] | bits["data"] | bits["inputs"]
        total = max(remaining.bit_count() - 1, 0)
        found: list[tuple[Lineage, list[str]]] = []
        while remaining and len(found) != most:
            position = remaining.bit_length() - 1
            remaining ^= 1 << position
            if self._lineages[position] is not lineage:
                shared = [kind for kind in bits if bits[kind] >> position & 1]
                found.append((self._lineages[position], shared))
        return found[::-1], total


def _inputs_scored(attempt: Attempt) -> list[str]:
    """Return the hashes of the data files from which an attempt made rows that an estimate reads."""
    phase = attempt.planned
    if not (attempt.rows and phase.runs_code and attempt.body.phase in attempt.version.graph.evidence_phases):
        return []
    return [digest for path, digest in attempt.files_read().items() if not is_code_or_settings(path)]
