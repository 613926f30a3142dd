"""What a reader trusts, and what can then be said of a ledger.

Three different things are kept apart: that it is consistent, that it is signed, and that it is witnessed.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from prereg.errors import UsageError


class Trust(Struct, frozen=True):
    """The evidence from outside the study that a reader believes."""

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


class Signer(Struct):
    """One key, and all that it has signed."""

    key: str
    name: str | None
    """Whose key it is, by the reader's allowed-signers file."""
    entries: list[str]
    results: dict[str, dict[str, int]]
    """How many of the cells in force it signed, by lineage and phase."""
    replaced: int = 0
    """How many cells it signed that were since run again, changed or voided."""


class Witness(Struct):
    """A checkpoint, git ref or timestamp that vouches for the ledger's first records."""

    by: str
    entry: str | None
    """This entry and all before it are witnessed."""
    records: int
    of: int
    time: str | None


class Assurance(Struct, kw_only=True):
    """How far a ledger is consistent, signed and witnessed."""

    consistent: bool
    entries: int = 0
    signed: list[Signer] = []
    unsigned_cells: int | None = None
    """How many of the cells in force nobody signed. It is None if nothing at all is signed."""
    witnessed: list[Witness] = []
    notes: list[str] = []


class Verification(Assurance, kw_only=True):
    """All that verifying a study found. It is true only if there are no problems."""

    consistent: bool = False
    """Whether the study passes its own checks, leaving seals and witnesses aside."""
    ok: bool = False
    records: int = 0
    heads: list[str] = []
    history: bool = False
    """Whether git's whole history was there to check against."""
    lacking: list[str] = []
    """The files with records that this repository knows of, and that the working tree lacks."""
    artifacts: int = 0
    problems: list[str] = []
    recomputed: dict[str, int] | None = None
    not_recomputed: list[str] = []

    def __bool__(self) -> bool:
        return self.ok
