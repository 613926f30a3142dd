"""One lineage as the search for deviations sees it: each part under one name, and its versions in one line.

Everything here is a fact that the records give. The files in `deviations` judge those facts.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from prereg.analyses.estimate import Value
from prereg.audit.claims import CellId, Claim, Claims
from prereg.audit.exposure import Exposure
from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.plans.joining import in_line
from prereg.audit.plans.renames import Renames
from prereg.audit.replay import Replay
from prereg.audit.smoke import is_on_real_inputs
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.outputs import LatestOutputs
from prereg.ledger.record import Record
from prereg.registry.format.cells import labels_as_text
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Graph, Node
from prereg.registry.format.records import EstimateRecord

_SAME_NUMBER = 1e-9


class _Numbers(NamedTuple):
    values: list[Value]
    records: list[str]
    """The hashes of the records that hold them."""


class History:
    """A lineage in two forms: `as_recorded`, and as `lineage`, in which a renamed part has one name."""

    def __init__(self, replay: Replay, lineage: Lineage) -> None:
        self.replay = replay
        self.order = replay.order
        self.as_recorded = lineage
        self.renames = Renames.of(lineage)
        self.lineage = self.renames.applied(lineage)
        self.versions = in_line(self.lineage.versions, replay.order)
        self._claims: dict[Graph, Claims] = {}
        self._evaluators: dict[Graph, Evaluator] = {}
        self._kept: dict[str, set[CellId]] = {}
        self.current = self.claims_of(self.lineage.current.graph)

    def claims_of(self, graph: Graph) -> Claims:
        if graph not in self._claims:
            self._claims[graph] = Claims(graph, self._former_claims)
        return self._claims[graph]

    @cached_property
    def _former_claims(self) -> list[Node]:
        """Return the estimates of each version that was attempted with no gate and no hypothesis."""
        without_verdicts = [version for version in self.lineage.versions[:-1] if not version.graph.decisions]
        if not without_verdicts:
            return []
        attempted = {attempt.version.record.hash for attempt in self.lineage.all_attempts()}
        nodes = []
        for version in without_verdicts:
            if version.record.hash in attempted:
                nodes += version.graph.claimed
        return nodes

    def graph_of(self, version: str) -> Graph:
        """Return the graph of the version whose entry has this hash."""
        return next(item.graph for item in self.lineage.versions if item.record.hash == version)

    def graph_at(self, attempt: Attempt) -> Graph:
        """Return the graph of the version under which an attempt was made, or adopted."""
        is_adopted = attempt.since != attempt.record.hash
        return self.graph_of(attempt.since if is_adopted else attempt.version.record.hash)

    def cell_of(self, attempt: Attempt) -> CellId:
        """Return an attempt's cell, under its phase's one name."""
        return CellId(self.renames.name(PHASES, attempt.body.phase), attempt.label)

    def _evaluator(self, version: Version) -> Evaluator:
        """Return an evaluator of one version, under its own names, on the latest outputs of its jobs."""
        graph = self.as_recorded.graph_as_recorded(version.record.hash)
        if graph not in self._evaluators:
            self._evaluators[graph] = Evaluator.latest(self.as_recorded, graph)
        return self._evaluators[graph]

    def standing_attempt(self, cell: CellId, since: Version) -> Attempt | None:
        """Return a finished attempt that stands for a cell under some version from this one on, if any does.

        A crash or an amendment that comes afterwards does not undo that, so it takes back no judgement.
        """
        for version in self.versions[self.versions.index(since) :]:
            outputs = self._evaluator(version).outputs
            assert isinstance(outputs, LatestOutputs)
            for phase in outputs.graph.plan.phases.keys() & self.renames.all_names(PHASES, cell.phase):
                if cell.label not in outputs.graph.cells(phase):
                    continue
                wanted = ("done", outputs.job(phase, cell.label), outputs.reading(phase))
                for attempt in reversed(self.as_recorded.attempts_at(phase, cell.label)):
                    reading = attempt.result.reading if attempt.result else None
                    if (attempt.status, attempt.body.job, reading) == wanted:
                        return attempt
        return None

    def is_ruled_out(self, cell: CellId) -> bool:
        """Return whether a cell has never been attempted, and a gate that did not pass keeps it so."""
        if self.lineage.attempts_at(*cell) or not self.current.has_cell(cell):
            return False
        phase = self.renames.latest(PHASES, cell.phase)
        return self._evaluator(self.lineage.current).is_held(phase, cell.label)

    def had_passed(self, gate: str, version: Version) -> bool:
        """Return whether a gate had been decided before an entry, and had passed every time."""
        verdicts = set()
        for name, records in self.lineage.decided.items():
            if self.renames.name(GATES, name) != gate:
                continue
            for record, decided in records:
                if self.order.precedes(record.hash, version.record.hash):
                    verdicts.add(decided.verdict)
        return verdicts == {"passed"}

    def cells_kept(self, version: Version) -> set[CellId]:
        """Return the cells that an amendment kept, and that have not run to their end since."""
        digest = version.record.hash
        if digest not in self._kept:
            self._kept[digest] = set()
            for kept in version.body.kept:
                cell = self.cell_of(self.replay.attempts[kept.attempt])
                outputs = [item for item in self.lineage.own_attempts(*cell) if item.status == "done"]
                if all(item.body.rereads or not self.order.precedes(digest, item.since) for item in outputs):
                    self._kept[digest].add(cell)
        return self._kept[digest]

    def has_same_numbers(self, claim: Claim, old: Version, new: Version, outputs: set[str]) -> bool:
        """Return whether a claim's numbers from before an amendment came out again from these later attempts.

        A table that has gained another arm's rows is no longer the same, but the rows of this claim are.
        """
        before = self.numbers_before(claim, old, new)
        if before is None:
            return False
        for version in self.versions[self.versions.index(new) :]:
            after = self._numbers(claim, version)
            if after is None or after.records == before.records:
                continue
            if all(self._stands_under(version, self.replay.attempts[digest]) for digest in outputs):
                is_as_long = len(before.values) == len(after.values)
                return is_as_long and all(map(_is_same_value, before.values, after.values))
        return False

    def numbers_before(self, claim: Claim, old: Version, new: Version) -> _Numbers | None:
        """Return the numbers that a claim had when an amendment was made, if it had any."""
        # A version that was amended before it ran has no numbers, and the known ones are an earlier one's.
        earlier = reversed(self.versions[: self.versions.index(old) + 1])
        before = next(filter(None, (self._numbers(claim, version) for version in earlier)), None)
        if before and all(self.order.precedes(record, new.record.hash) for record in before.records):
            return before
        return None

    def _stands_under(self, version: Version, attempt: Attempt) -> bool:
        """Return whether an attempt's output is the one that stands for its cell under a version."""
        evaluator = self._evaluator(version)
        phase = attempt.body.phase
        finished = evaluator.outputs.finished(phase) if phase in evaluator.plan.phases else {}
        return finished.get(attempt.label) is attempt.result

    def _numbers(self, claim: Claim, version: Version) -> _Numbers | None:
        """Return the values that a claim reads under one version, or None unless they are all on record."""
        evaluator = self._evaluator(version)
        recorded_names = {self.renames.name(ESTIMATES, name): name for name in evaluator.plan.estimates}
        numbers = _Numbers([], [])
        for name, leaves in self.claims_of(version.graph).leaves(claim).items():
            computation = evaluator.computation(recorded_names.get(name, ""))
            values = evaluator.values(computation.name) if computation else None
            if not (computation and values):
                return None
            numbers.records.append(self.lineage.measured[computation.key][0].hash)
            for value in values:
                if any(leaf.admits(labels_as_text(value.group)) for leaf in leaves):
                    numbers.values.append(value)
        return numbers if numbers.values else None

    def estimate_records(self) -> Iterator[tuple[Record, EstimateRecord, str]]:
        """Yield each recorded estimate, with its one name."""
        for record, measured in self.lineage.measured.values():
            yield record, measured, self.renames.name(ESTIMATES, measured.estimate)

    @cached_property
    def files_with_scores(self) -> dict[str, dict[str, bool]]:
        """For each estimate, the files that held its scores, and whether each was there at registration."""
        estimates_by_digest: dict[str, set[str]] = {}
        for _, measured, name in self.estimate_records():
            for overlap in measured.overlaps:
                if overlap.attempt not in self.replay.attempts:
                    estimates_by_digest.setdefault(overlap.attempt, set()).add(name)
        if not estimates_by_digest:
            return {}
        files: dict[str, dict[str, bool]] = {}
        for attempt in self.lineage.all_attempts():
            for path, digest in attempt.files_read(with_assumed=True).items():
                changed_at = attempt.reads.changed_at.get(path, "") if attempt.reads else ""
                for name in estimates_by_digest.get(digest, ()):
                    of_estimate = files.setdefault(name, {})
                    of_estimate[path] = of_estimate.get(path) or changed_at <= attempt.version.record.time
        return files

    def is_own_input(self, holder: Attempt, graph: Graph, estimate: str) -> bool:
        """Return whether an attempt is this lineage's own, at or below a phase that an estimate reads.

        The table of deviations judges such an attempt, so it is no prior result. A stand-in is not one.
        """
        if self.replay.maker_of(holder) is not self.as_recorded:
            return False
        if not is_on_real_inputs(holder, self.lineage):
            return False
        above_holder = self.graph_at(holder).reads(Node(PHASES, self.cell_of(holder).phase))
        return not above_holder.isdisjoint(graph.reads(Node(ESTIMATES, estimate)))

    def repeats_known_scores(self, claim: Claim, phases: set[str], exposure: Exposure) -> bool:
        """Return whether these phases turned out to hand on scores that a phase above them had given."""
        for name, graph, holder in self._own_matches:
            if Node(ESTIMATES, name) not in graph.reads(claim.node) or not exposure.is_earlier(holder):
                continue
            sources = {leaf.source for leaf in graph.plan.estimates[name].leaves()}
            if sources & phases and self.cell_of(holder).phase not in phases:
                return True
        return False

    @cached_property
    def _own_matches(self) -> list[tuple[str, Graph, Attempt]]:
        matches = []
        for _, measured, name in self.estimate_records():
            graph = self.graph_of(measured.version)
            for overlap in measured.overlaps:
                holder = self.replay.attempts.get(overlap.attempt)
                if holder and self.is_own_input(holder, graph, name):
                    matches.append((name, graph, holder))
        return matches


def _is_same_value(first: Value, second: Value) -> bool:
    if (first.group, first.n) != (second.group, second.n) or first.value is None:
        return False
    for field in ("value", "low", "high", "p", "p_adjusted"):
        one, other = getattr(first, field), getattr(second, field)
        if one != other and (None in (one, other) or not math.isclose(one, other, rel_tol=_SAME_NUMBER)):
            return False
    return True
