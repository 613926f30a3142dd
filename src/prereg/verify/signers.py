"""Who has signed which entries and results.

A signature is of one entry, or of one run up to the record that it names. It says nothing of other records.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from prereg.audit.lineage import Attempt
from prereg.audit.replay import Replay
from prereg.audit.verdicts.outputs import LatestOutputs
from prereg.ledger.record import Record
from prereg.verify.assurance import Signer


class KeyHolder(NamedTuple):
    """A key's fingerprint, and whose it is if the reader's allowed-signers file says so."""

    key: str
    name: str | None


def credit_signers(
    replay: Replay, records: Sequence[Record], signed: Mapping[KeyHolder, set[str]]
) -> tuple[list[Signer], int]:
    """Return what each key has signed, and how many of the cells in force no key has signed.

    `signed` has the hashes of the records for which each key has a valid signature.
    """
    in_force = _attempts_in_force(replay)
    unsigned = set(in_force)
    signers = []
    for holder, hashes in signed.items():
        sealed = [record for record in records if record.hash in hashes]
        entries = [replay.name(record) for record in sealed if record.entry]
        signer = Signer(holder.key, holder.name, entries, results={})
        for lineage_name, attempt in _signed_attempts(replay, sealed):
            unsigned.discard(attempt.record.hash)
            if attempt.record.hash in in_force:
                counts = signer.results.setdefault(lineage_name, {})
                counts[attempt.body.phase] = counts.get(attempt.body.phase, 0) + 1
            else:
                signer.replaced += 1
        signers.append(signer)
    return signers, len(unsigned)


def _signed_attempts(replay: Replay, sealed: list[Record]) -> list[tuple[str, Attempt]]:
    """Return the finished attempts, outside smoke runs, that the seals cover. Each has its lineage's name."""
    position = replay.order.position
    sealed_up_to = {record.path: position(record.hash) for record in sealed}
    attempts = []
    for record, attempt in replay.results:
        is_smoke = attempt.run and attempt.run.smoke
        if attempt.status != "done" or is_smoke:
            continue
        if position(record.hash) <= sealed_up_to.get(record.path, -1):
            attempts.append((replay.lineage_name(replay.maker_of(attempt)), attempt))
    return attempts


def _attempts_in_force(replay: Replay) -> set[str]:
    """Return the hashes of the attempts whose results the current plans go by."""
    hashes: set[str] = set()
    for lineage in replay.lineages.values():
        latest = LatestOutputs(lineage, lineage.current.graph)
        for phase in lineage.current.plan.phases:
            hashes.update(result.attempt for result in latest.finished(phase).values())
    return hashes
