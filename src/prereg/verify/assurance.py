"""Three different things that can be said of a ledger, kept apart: consistent, signed and witnessed."""

from msgspec import Struct


class Signer(Struct):
    key: str
    name: str | None
    """Whose it is, by the reader's allowed-signers file."""
    entries: list[str]
    results: dict[str, dict[str, int]]
    """How many of the cells in force it signed, by lineage and phase."""
    replaced: int = 0
    """Cells that it signed, and that were since run again, changed or voided."""


class Witness(Struct):
    by: str
    entry: str | None
    """This entry and all before it are witnessed."""
    records: int
    of: int
    time: str | None


class Assurance(Struct, kw_only=True):
    consistent: bool
    entries: int = 0
    signed: list[Signer] = []
    unsigned_cells: int | None = None
    """Of those in force. Counted only if anything is signed."""
    witnessed: list[Witness] = []
    notes: list[str] = []
