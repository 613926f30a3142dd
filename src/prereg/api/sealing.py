"""Adding evidence beyond the author's word: signatures, timestamps and checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from prereg.api.given import Entry, entry_name
from prereg.errors import UsageError
from prereg.ledger.checkpoints import Checkpoint, checkpoint_of
from prereg.ledger.record import Record
from prereg.registry.format.records import Seal

if TYPE_CHECKING:
    from prereg.api.study import Study


class Sealing(Struct, frozen=True):
    """With neither a key nor a URL, git's `prereg.signingKey` and `prereg.timestampUrl` are gone by."""

    key: str | None = None
    timestamp: str | None = None
    """The URL of an RFC 3161 authority."""
    sign: bool = False
    """Sign with git's own SSH key, if there is no other."""

    def settled(self, study: Study) -> Sealing:
        """With the settings filled in, and what can be checked before anything is recorded."""
        settings = study.workspace.ledger.git.settings(r"^(prereg\.|user\.signingkey)")
        key = (
            self.key
            or settings.get("prereg.signingkey")
            or (settings.get("user.signingkey") if self.sign else None)
        )
        if self.sign and not key:
            raise UsageError("Say which SSH key signs: --key FILE, or git config prereg.signingKey FILE.")
        if key and not Path(key).expanduser().is_file():
            raise UsageError(f"There is no SSH key {key} to sign with.")
        if url := self.timestamp or settings.get("prereg.timestampurl"):
            if not url.startswith(("http://", "https://")):
                raise UsageError(f"{url} is not the http or https address of a timestamp authority.")
            import prereg.ledger.seals.timestamps  # noqa: F401  it says what to install
        return Sealing(key, url)


UNSEALED = Sealing()


def add_seals(study: Study, record: Record, sealing: Sealing) -> None:
    """`sealing` must be settled. The record stays whatever happens here, and the caller commits."""
    if not (sealing.key or sealing.timestamp):
        return
    try:
        if sealing.key:
            from prereg.ledger.seals.signatures import sign

            study.workspace.append(
                Seal(record=record.hash, signature=sign(record.hash, Path(sealing.key).expanduser()))
            )
        if sealing.timestamp:
            from prereg.ledger.seals.timestamps import request

            study.workspace.append(
                Seal(record=record.hash, timestamp=request(record.hash, sealing.timestamp))
            )
    except UsageError as error:
        what = f"Entry {record.entry}" if record.entry else "The run"
        raise UsageError(
            f"{error}\n{what} is recorded without it. To try again: prereg seal {record.entry or record.path}"
        ) from None
    finally:
        study.workspace.ledger.close_run()


def seal(study: Study, entries: Sequence[Entry] = (), sealing: Sealing = UNSEALED) -> list[str]:
    """Sign or timestamp these entries and run files, or else your own latest. Returns their files."""
    sealing, replay = sealing.settled(study), study.workspace.replay()
    if not (sealing.key or sealing.timestamp):
        raise UsageError("Say how: --sign, --key FILE or --timestamp URL.")
    known = [record for record in study.workspace.ledger.records() if record.kind != "seal"]
    ends = {Path(record.path).name: record for record in known}
    named = [ends.get(Path(name).name) or replay.entry(name) for name in map(entry_name, entries)]
    author = study.workspace.ledger.git.author
    if not (records := named or [record for record in known if record.author == author][-1:]):
        raise UsageError(f"{author} has recorded nothing. Name the entries or run files to seal.")
    try:
        for record in records:
            add_seals(study, record, sealing)
    finally:
        study.save("seal")
    return [record.path for record in records]


def checkpoint(study: Study) -> Checkpoint:
    """One line to keep where the author cannot change it."""
    with (ledger := study.workspace.ledger).lock():
        if not (records := ledger.records()):
            raise UsageError("The ledger is empty. Register a plan first.")
        return checkpoint_of(records, ledger.tip().heads)
