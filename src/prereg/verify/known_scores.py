"""Searching again for the known scores behind each estimate, in the ledger as its record found it.

The replay trusts a record's `overlaps`, so a record that left one out would hide a flag. The search is made
among the record's ancestors alone: a table that came later, or from a branch merged later, was not known.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.audit.verdicts.evidence import Computation
from prereg.ledger.record import Record
from prereg.registry.format.records import Overlap
from prereg.runner.decisions.earlier_attempts import earlier_attempts
from prereg.runner.decisions.overlaps import OverlapSearch
from prereg.words import listing, plural
from prereg.workspace.workspace import Workspace

_SHARE_TOLERANCE = 0.05
"""A large table's share is that of a sample, which another version of DuckDB may draw otherwise."""


class Findings(NamedTuple):
    """What checking one record found, as phrases that follow its estimate's name."""

    problems: list[str]
    unchecked: list[str]
    notes: list[str]


class KnownScoresCheck:
    """Holds the matches on record against those that the tables give."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._replayed: list[Record] = []
        self._replay = Replay()

    def check(self, lineage_audit: LineageAudit, computation: Computation) -> Findings:
        """Check the record of one estimate, whose own tables are on this machine."""
        record, body = lineage_audit.lineage.measured[computation.key]
        replay = self._replay_before(record, lineage_audit.replay)
        then = LineageAudit(replay, replay.by_id(lineage_audit.lineage.id))
        # A file that a command read may be on no other machine, so a match with one stands as recorded.
        files: set[str] = set()
        for attempt in then.lineage.all_attempts() if body.overlaps else ():
            files.update(attempt.files_read(with_assumed=True).values())
        recorded = _shares(overlap for overlap in body.overlaps if overlap.attempt not in files)

        search = OverlapSearch(self._workspace, then)
        derived = _shares(search.find(computation))
        findings = Findings([], [], [])
        if search.absent:
            tables = plural(len(search.absent), "earlier table")
            findings.unchecked.append(f"whether its scores were known, since this machine lacks {tables}")

        # A record answers only for the tables that its machine had, which include all that were in git.
        excused = set(body.unsearched) - replay.shared
        if excused - search.absent:
            among_all = derived
            derived = _shares(OverlapSearch(self._workspace, then, without=excused).find(computation))
            if missed := among_all.keys() - derived.keys():
                findings.notes.append(
                    f"its scores match those of {_name(replay, missed)}. No verdict shows that, "
                    "because the machine that computed it did not have the table"
                )

        if absent := search.absent - excused:
            # Each part of an estimate needs a match, so an absent table can take any away. But it can
            # bring about or change only one that it has a part in.
            incomplete = _sets_with(then, computation, absent)
            derived = {attempt: share for attempt, share in derived.items() if attempt not in incomplete}
            recorded = {attempt: share for attempt, share in recorded.items() if attempt in derived}
        findings.problems.extend(_differences(replay, recorded, derived))

        if record.format == 1:
            notes = [f"{problem}. It was made by an older comparison" for problem in findings.problems]
            notes += [f"it was not checked {unchecked}" for unchecked in findings.unchecked]
            return Findings([], [], notes)
        return findings

    def _replay_before(self, record: Record, whole: Replay) -> Replay:
        """Return the replay of a record's ancestors. It goes on from the last one where it can."""
        ancestors = []
        for other in self._workspace.ledger.records():
            if other.hash == record.hash:
                break
            if whole.order.precedes(other.hash, record.hash):
                ancestors.append(other)
        if ancestors[: len(self._replayed)] != self._replayed:
            self._replay = Replay()
        self._replay.extend(ancestors[self._replay.count :])
        self._replayed = ancestors
        return self._replay


def _shares(overlaps: Iterable[Overlap]) -> dict[str, float]:
    """Return the greatest share that was found in each attempt's tables."""
    shares: dict[str, float] = {}
    for overlap in overlaps:
        shares[overlap.attempt] = max(overlap.share, shares.get(overlap.attempt, 0.0))
    return shares


def _sets_with(then: LineageAudit, computation: Computation, files: set[str]) -> set[str]:
    """Return the attempt that stands for each set of earlier tables that has one of these files."""
    firsts = set()
    for source in computation.tables:
        for attempts in earlier_attempts(then, source):
            if any(attempt.table and attempt.table.file in files for attempt in attempts):
                firsts.add(attempts[0].record.hash)
    return firsts


def _differences(replay: Replay, recorded: dict[str, float], derived: dict[str, float]) -> list[str]:
    differences = []
    if missing := derived.keys() - recorded.keys():
        differences.append(f"its scores match those of {_name(replay, missing)}, but its record omits that")
    if unfounded := recorded.keys() - derived.keys():
        differences.append(
            f"its record has a match with {_name(replay, unfounded)}, but the tables give none"
        )
    for attempt, share in derived.items():
        if not math.isclose(recorded.get(attempt, share), share, rel_tol=_SHARE_TOLERANCE):
            differences.append(
                f"{_name(replay, [attempt])} held {share:.0%} of its scores, "
                f"but its record says {recorded[attempt]:.0%}"
            )
    return differences


def _name(replay: Replay, attempts: Iterable[str]) -> str:
    """Name the phases that these attempts were at, each with its plan entry."""
    names = set()
    for digest in attempts:
        if attempt := replay.attempts.get(digest):
            names.add(f"{attempt.body.phase} in entry {replay.name(attempt.version.record)}")
        else:
            names.add(f"an attempt {digest[:12]} that did not precede it")
    return listing(sorted(names), 3)
