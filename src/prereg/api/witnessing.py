"""Checking signatures and witnesses. Whom to believe always comes from the reader, never from the study."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.audit.outputs import LatestOutputs
from prereg.audit.replay import Replay
from prereg.errors import UsageError
from prereg.ledger import checkpoints
from prereg.ledger.chain import read_chain
from prereg.ledger.git.versions import files_at
from prereg.ledger.record import Record
from prereg.registry.format.records import Seal
from prereg.verify.assurance import Assurance, Signer, Witness

if TYPE_CHECKING:
    from prereg.api.study import Study


class Trust(Struct, frozen=True):
    checkpoints: Sequence[str] = ()
    against: Sequence[str] = ()
    """Git refs whose ledgers this one must contain."""
    signers: str | None = None
    """An allowed-signers file, as OpenSSH and git use."""
    authority: str | None = None
    """The root certificates of the timestamp authorities."""

    def __post_init__(self) -> None:
        for path in (self.signers, self.authority):
            if path is not None and not Path(path).is_file():
                raise UsageError(f"There is no file {path}.")


NO_TRUST = Trust()


class Examination:
    def __init__(self, study: Study, records: Sequence[Record], trust: Trust) -> None:
        """Holds the records against the checkpoints and refs, which needs no replay."""
        self._records, self._trust = records, trust
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._witnessed: list[tuple[str, list[str], str | None]] = []
        for given in map(checkpoints.parse, trust.checkpoints):
            if problem := checkpoints.find_mismatch(given, records):
                self.problems.append(problem)
            else:
                self._witnessed.append(("a checkpoint", given.heads, None))
        for ref in trust.against:
            git = study.workspace.ledger.git
            theirs, ours = read_chain(files_at(git, ref)), {record.hash for record in records}
            if absent := [record for record in theirs.records if record.hash not in ours]:
                self.problems.append(
                    f"The ledger lacks {len(absent):,} of the records that {ref} has, from {absent[0].path} "
                    f"on. They were removed or rewritten, or {ref} has not been merged."
                )
            elif theirs.damage:
                self.problems.append(f"The ledger at {ref} is itself damaged: {theirs.damage[0]}")
            elif not theirs.records or git.full_name(ref) == git.full_name("HEAD"):
                what = "is this ledger itself" if theirs.records else "has no records"
                self.notes.append(f"{ref} {what}, so it witnesses nothing.")
            else:
                self._witnessed.append((ref, theirs.heads(), None))

    def assurance(self, replay: Replay) -> Assurance:
        signed: dict[tuple[str, str | None], set[str]] = {}
        for record, seal in replay.seals:
            try:
                if seal.signature:
                    signed.setdefault(self._signer(seal), set()).add(seal.record)
                if seal.timestamp:
                    self._timestamp(seal)
            except ValueError as error:
                self.problems.append(f"{record.path} seals record {seal.record[:12]}, but {error}.")
            except UsageError as error:  # a missing tool
                if self._trust.signers if seal.signature else self._trust.authority:
                    raise
                self.notes.append(f"Some seals were not checked. {error}")
        self.notes = list(dict.fromkeys(self.notes))
        # Each takes a walk through the ledger, so of very many timestamps only the first and last are shown.
        witnesses = (self._witness(replay, *found) for found in _first_and_last(self._witnessed))
        standing = _standing(replay) if signed else set()
        signers = [self._signed(replay, *signer, digests, standing) for signer, digests in signed.items()]
        return Assurance(
            consistent=not self.problems,
            entries=len(replay.entries),
            signed=[signer for signer, _ in signers],
            unsigned_cells=len(standing.difference(*(attempts for _, attempts in signers)))
            if signed
            else None,
            witnessed=list(witnesses),
            notes=self.notes,
        )

    def _signer(self, seal: Seal) -> tuple[str, str | None]:
        from prereg.ledger.seals.signatures import signer_of

        return signer_of(
            seal.record, seal.signature, Path(self._trust.signers) if self._trust.signers else None
        )

    def _timestamp(self, seal: Seal) -> None:
        from prereg.ledger.seals.timestamps import read_roots, time_of

        roots = read_roots(Path(self._trust.authority)) if self._trust.authority else []
        time, is_vouched = time_of(seal.record, seal.timestamp, roots)
        if is_vouched:
            self._witnessed.append(("a timestamp", [seal.record], time))
        elif roots:
            self.notes.append("A timestamp is not from that authority, and does not count.")
        else:
            self.notes.append(
                "Timestamps count only with --authority, the root certificate of whoever made them."
            )

    def _signed(
        self, replay: Replay, key: str, name: str | None, digests: set[str], standing: set[str]
    ) -> tuple[Signer, set[str]]:
        """With its attempts. A signature is of one entry, or of a run up to the record that it names."""
        sealed = [record for record in self._records if record.hash in digests]
        ends = {record.path: replay.order.position(record.hash) for record in sealed}
        signer, attempts = (
            Signer(key, name, [replay.name(record) for record in sealed if record.entry], {}),
            set(),
        )
        for record, item in replay.results:
            lineage = replay.lineage_of(item.version.record.hash)
            is_real = item.status == "done" and not (item.run and item.run.smoke)
            if not (lineage and is_real and replay.order.position(record.hash) <= ends.get(record.path, -1)):
                continue
            attempts.add(item.record.hash)
            if item.record.hash in standing:
                phases = signer.results.setdefault(replay.lineage_name(lineage), {})
                phases[item.body.phase] = phases.get(item.body.phase, 0) + 1
            else:
                signer.replaced += 1
        return signer, attempts

    def _witness(self, replay: Replay, by: str, heads: list[str], time: str | None) -> Witness:
        """Through the last entry before any that it lacks: one from another branch may lie among them."""
        covered, through = {record.hash for record in checkpoints.covered_records(self._records, heads)}, None
        for digest, (record, _) in replay.entries.items():
            if digest not in covered:
                break
            through = replay.name(record)
        return Witness(by, through, len(covered), len(self._records), time)


def _standing(replay: Replay) -> set[str]:
    """The attempts whose results the current plans go by."""
    found: set[str] = set()
    for lineage in replay.lineages.values():
        latest = LatestOutputs(lineage, lineage.current.graph)
        for phase in lineage.current.plan.phases:
            found.update(result.attempt for result in latest.finished(phase).values())
    return found


def _first_and_last(
    found: list[tuple[str, list[str], str | None]],
) -> list[tuple[str, list[str], str | None]]:
    stamped = [item for item in found if item[2]]
    return [item for item in found if not item[2]] + (
        stamped if len(stamped) <= 20 else [*stamped[:10], *stamped[-10:]]
    )
