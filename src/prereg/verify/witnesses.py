"""Checking a ledger against evidence from outside it: checkpoints, git refs, signatures and timestamps.

Whom to believe always comes from the reader's `Trust`, never from the study.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from prereg.audit.replay import Replay
from prereg.errors import IntegrityError, UsageError
from prereg.ledger import checkpoints
from prereg.ledger.chain import read_chain
from prereg.ledger.git.versions import files_at
from prereg.ledger.manifest import read_manifest
from prereg.ledger.record import Record
from prereg.registry.format.records import Seal
from prereg.verify.assurance import Assurance, Trust, Witness
from prereg.verify.signers import KeyHolder, credit_signers
from prereg.workspace.workspace import Workspace

_TIMESTAMPS_AT_EACH_END = 10


class _WitnessedState(NamedTuple):
    """A state of the ledger, given by its last records, that something outside it vouches for."""

    by: str
    heads: list[str]
    time: str | None = None


def require_assurance(workspace: Workspace, trust: Trust) -> Assurance:
    """Return how far the ledger is signed and witnessed. Raises IntegrityError if the evidence disagrees."""
    examination = Examination(workspace, workspace.ledger.records(), trust)
    assurance = examination.check_seals(workspace.replay())
    if examination.problems:
        raise IntegrityError("\n".join(examination.problems))
    return assurance


class Examination:
    """One comparison of a ledger with what a reader trusts. Disagreements collect in `problems`."""

    def __init__(self, workspace: Workspace, records: Sequence[Record], trust: Trust) -> None:
        """Check the checkpoints and refs at once. That needs no replay, so it works on a damaged ledger."""
        self._workspace = workspace
        self._records = records
        self._trust = trust
        self.problems: list[str] = []
        self._notes: list[str] = []
        self._states: list[_WitnessedState] = []
        self._timestamps: list[_WitnessedState] = []
        self._signed: dict[KeyHolder, set[str]] = {}
        manifest = read_manifest(workspace.root)
        self._copy_of = manifest.copy_of if manifest else None
        if self._copy_of:
            self._notes.append(
                "This is an anonymous copy, with new hashes and no seals. Only the study itself can show "
                f"that it is a faithful one. Once the authors are named, check that against {self._copy_of}"
            )
        for line in trust.checkpoints:
            self._check_checkpoint(line)
        for ref in trust.against:
            self._check_ref(ref)

    def _check_checkpoint(self, line: str) -> None:
        checkpoint = checkpoints.unblinded(checkpoints.parse(line), self._records)
        if str(checkpoint) == self._copy_of:
            raise UsageError(
                "That checkpoint is of the study itself, and this is an anonymous copy, whose hashes are its "
                "own. Leave it out now, and check the study against it once the authors are named."
            )
        problem = checkpoints.find_mismatch(checkpoint, self._records)
        if problem:
            self.problems.append(problem)
        else:
            self._states.append(_WitnessedState("a checkpoint", checkpoint.heads))

    def _check_ref(self, ref: str) -> None:
        git = self._workspace.ledger.git
        theirs = read_chain(files_at(git, ref))
        ours = {record.hash for record in self._records}
        absent = [record for record in theirs.records if record.hash not in ours]
        if absent:
            self.problems.append(
                f"The ledger lacks {len(absent):,} of the records that {ref} has, from {absent[0].path} "
                f"on. They were removed or rewritten, or {ref} has not been merged."
            )
        elif theirs.damage:
            self.problems.append(f"The ledger at {ref} is itself damaged: {theirs.damage[0]}")
        elif not theirs.records:
            self._notes.append(f"{ref} has no records, so it witnesses nothing.")
        elif git.full_name(ref) == git.full_name("HEAD"):
            self._notes.append(f"{ref} is this ledger itself, so it witnesses nothing.")
        else:
            self._states.append(_WitnessedState(ref, theirs.heads()))

    def check_seals(self, replay: Replay) -> Assurance:
        """Check each signature and timestamp, and return all that the examination has established."""
        for record, seal in replay.seals:
            self._check_seal(record, seal)
        states = [*self._states, *self._timestamps_to_show()]
        assurance = Assurance(
            consistent=not self.problems,
            entries=len(replay.entries),
            witnessed=[self._witness(replay, state) for state in states],
            notes=list(dict.fromkeys(self._notes)),
        )
        if self._signed:
            assurance.signed, assurance.unsigned_cells = credit_signers(replay, self._records, self._signed)
        return assurance

    def _check_seal(self, record: Record, seal: Seal) -> None:
        try:
            if seal.signature:
                self._check_signature(seal)
            if seal.timestamp:
                self._check_timestamp(seal)
        except ValueError as error:
            self.problems.append(f"{record.path} seals record {seal.record[:12]}, but {error}.")
        except UsageError as error:
            # A tool is missing. That is an error only if the reader asked about this kind of seal.
            trusted_file = self._trust.signers if seal.signature else self._trust.authority
            if trusted_file:
                raise
            self._notes.append(f"Some seals were not checked. {error}")

    def _check_signature(self, seal: Seal) -> None:
        from prereg.ledger.seals.signatures import signer_of

        allowed_signers = Path(self._trust.signers) if self._trust.signers else None
        key, name = signer_of(seal.record, seal.signature, allowed_signers)
        self._signed.setdefault(KeyHolder(key, name), set()).add(seal.record)

    def _check_timestamp(self, seal: Seal) -> None:
        from prereg.ledger.seals.timestamps import read_roots, time_of

        roots = read_roots(Path(self._trust.authority)) if self._trust.authority else []
        time, is_vouched = time_of(seal.record, seal.timestamp, roots)
        if is_vouched:
            self._timestamps.append(_WitnessedState("a timestamp", [seal.record], time))
        elif roots:
            self._notes.append("A timestamp is not from that authority, and does not count.")
        else:
            self._notes.append(
                "Timestamps count only with --authority, the root certificate of whoever made them."
            )

    def _timestamps_to_show(self) -> list[_WitnessedState]:
        """Return the first and the last few timestamps, since each takes a walk through the ledger."""
        if len(self._timestamps) <= 2 * _TIMESTAMPS_AT_EACH_END:
            return self._timestamps
        return self._timestamps[:_TIMESTAMPS_AT_EACH_END] + self._timestamps[-_TIMESTAMPS_AT_EACH_END:]

    def _witness(self, replay: Replay, state: _WitnessedState) -> Witness:
        """Say how much of the ledger a state covers.

        It stops at the first entry that the state lacks, which may have come from another branch.
        """
        covered = {record.hash for record in checkpoints.covered_records(self._records, state.heads)}
        last_entry = None
        for digest, (record, _) in replay.entries.items():
            if digest not in covered:
                break
            last_entry = replay.name(record)
        return Witness(state.by, last_entry, len(covered), len(self._records), state.time)
