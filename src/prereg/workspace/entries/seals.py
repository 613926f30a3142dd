"""Evidence beyond the author's word: signatures, timestamps and checkpoints.

A seal is a record of its own. The record that it seals stays in the ledger even if sealing fails.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from prereg.audit.replay import Replay
from prereg.errors import UsageError
from prereg.ledger.checkpoints import Checkpoint, checkpoint_of
from prereg.ledger.record import Record
from prereg.registry.format.records import Seal
from prereg.workspace.workspace import Workspace


class Sealing(Struct, frozen=True):
    """How to seal a record. Git's `prereg.signingKey` and `prereg.timestampUrl` fill in what is not given."""

    key: str | None = None
    """The path of an SSH key."""
    timestamp: str | None = None
    """The URL of an RFC 3161 authority."""
    sign: bool = False
    """Whether to sign with git's own SSH key, if there is no other."""


UNSEALED = Sealing()


def resolve_sealing(workspace: Workspace, sealing: Sealing) -> Sealing:
    """Fill in git's settings, and raise UsageError for what can be seen to be wrong before recording."""
    settings = workspace.ledger.git.settings(r"^(prereg\.|user\.signingkey)")
    key = sealing.key or settings.get("prereg.signingkey")
    if sealing.sign and not key:
        key = settings.get("user.signingkey")
        if not key:
            raise UsageError("Say which SSH key signs: --key FILE, or git config prereg.signingKey FILE.")
    if key and not Path(key).expanduser().is_file():
        raise UsageError(f"There is no SSH key {key} to sign with.")

    url = sealing.timestamp or settings.get("prereg.timestampurl")
    if url:
        if not url.startswith(("http://", "https://")):
            raise UsageError(f"{url} is not the http or https address of a timestamp authority.")
        # If the optional library is missing, this import raises the error that says what to install.
        import prereg.ledger.seals.timestamps  # noqa: F401
    return Sealing(key, url)


def add_seals(workspace: Workspace, record: Record, sealing: Sealing) -> None:
    """Append a record's signature and timestamp. `sealing` must be resolved, and the caller commits."""
    if not sealing.key and not sealing.timestamp:
        return
    try:
        if sealing.key:
            from prereg.ledger.seals.signatures import sign

            signature = sign(record.hash, Path(sealing.key).expanduser())
            workspace.append(Seal(record=record.hash, signature=signature))
        if sealing.timestamp:
            from prereg.ledger.seals.timestamps import request

            timestamp = request(record.hash, sealing.timestamp)
            workspace.append(Seal(record=record.hash, timestamp=timestamp))
    except UsageError as error:
        what = f"Entry {record.entry}" if record.entry else "The run"
        raise UsageError(
            f"{error}\n{what} is recorded without it. To try again: prereg seal {record.entry or record.path}"
        ) from None
    finally:
        workspace.ledger.close_run()


def records_to_seal(workspace: Workspace, replay: Replay, names: Sequence[str]) -> list[Record]:
    """Return the record for each entry or run file. With no names, return the git user's latest record."""
    records = [record for record in workspace.ledger.records() if record.kind != "seal"]
    if names:
        last_in_file = {Path(record.path).name: record for record in records}
        return [last_in_file.get(Path(name).name) or replay.entry(name) for name in names]
    author = workspace.ledger.git.author
    for record in reversed(records):
        if record.author == author:
            return [record]
    raise UsageError(f"{author} has recorded nothing. Name the entries or run files to seal.")


def current_checkpoint(workspace: Workspace) -> Checkpoint:
    """Return the checkpoint of the ledger as it is now. Raises UsageError if the ledger is empty."""
    ledger = workspace.ledger
    with ledger.lock():
        records = ledger.records()
        if not records:
            raise UsageError("The ledger is empty. Register a plan first.")
        return checkpoint_of(records, ledger.tip().heads)


def checkpoint_to_publish(workspace: Workspace) -> Checkpoint:
    """Return the current checkpoint. Raises UsageError if no clone of this branch would match it."""
    checkpoint = current_checkpoint(workspace)
    if lacking := workspace.ledger.lacking():
        raise UsageError(f"{lacking.notice()} Take the checkpoint then.")
    return checkpoint
