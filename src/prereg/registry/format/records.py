"""The body of each kind of record. These fields and their defaults are the ledger's format."""

from typing import Literal

import msgspec
from msgspec import Struct

from prereg.analyses.estimate import Value
from prereg.artifacts.columns import Label
from prereg.artifacts.tables.table import Table
from prereg.errors import IntegrityError
from prereg.ledger.record import Record
from prereg.registry.format.cells import Cell
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.plan import Plan
from prereg.registry.format.validation import check_stored


class Body(Struct, frozen=True, omit_defaults=True, kw_only=True):
    shared: list[str] = []
    """The artifacts that were committed with this record."""
    attachments: dict[str, str] = {}
    """Files given as evidence with an entry, and their hashes."""


class KeptAttempt(Struct, frozen=True):
    attempt: str
    job: str
    """The job under the amended plan that this older attempt stands for."""


class PlanEntry(Body, frozen=True, kw_only=True):
    plan: Plan
    path: str
    text: str
    """The plan file, by its name in the store."""
    commit: str | None = None
    amends: str | None = None
    reason: str = ""
    reused: list[str] = []
    """The lineages that the plan's `reuses` named, by hash, since a merge can make a number ambiguous."""
    warnings: list[str] = []
    smoke: dict[str, Phase] = {}
    """The phases that differ in a smoke run."""
    existing: list[str] = []
    """The hashes of the files that already lay where its phases write."""
    kept: list[KeptAttempt] = []
    proof: str | None = None
    """A phase whose output, if it stays the same, shows that the swapped code is equivalent."""

    def all_pins(self) -> Pins:
        smoke = {path: digest for phase in self.smoke.values() for path, digest in phase.all_pins().items()}
        return {**smoke, **self.plan.all_pins()}


class Override(Body, frozen=True, kw_only=True):
    lineage: str
    gate: str
    verdict: str
    """The gate's verdict when it was bypassed."""
    reason: str
    cell: Cell = {}
    """Only for the cells with these values."""


class Void(Body, frozen=True, kw_only=True):
    lineage: str
    attempts: list[str]
    reason: str


class Stop(Body, frozen=True, kw_only=True):
    lineage: str
    reason: str


class ReportedDeviation(Body, frozen=True, kw_only=True):
    lineage: str
    reason: str
    minor: bool = False
    shortfall: str | None = None
    """The phase whose shortfall this explains, in which case it is no deviation of its own."""


class Note(Body, frozen=True, kw_only=True):
    text: str
    about: str | None = None
    """An entry's number."""


class Run(Body, frozen=True, kw_only=True):
    """Opens a run file. It describes the machine for each attempt in that file."""

    lineage: str
    smoke: bool = False
    """If so, nothing in this file is part of the real study."""
    prereg: str
    host: str
    hardware: dict[str, str]
    packages: dict[str, dict[str, str]]
    """The versions that each Python in use has installed."""
    commit: str | None = None
    changed: dict[str, str] = {}
    """Files that are not pinned and changed after registration, with their hashes."""
    changed_count: int = 0


class AttemptRecord(Body, frozen=True, kw_only=True):
    version: str
    phase: str
    cell: Cell = {}
    job: str
    reason: str = ""
    rereads: bool = False
    """The output of an earlier attempt is read by new columns, and no work is done."""


Status = Literal["done", "crashed", "interrupted", "preempted", "bad_table", "pin_changed"]


class Result(Body, frozen=True, kw_only=True):
    attempt: str
    status: Status
    exit_code: int | None = None
    seconds: float = 0.0
    output: str | None = None
    """The hash of the output folder. Present if the work itself succeeded."""
    reading: str | None = None
    table: Table | None = None
    wrote_rows: bool = False
    existed: bool = False
    """Its table is, byte for byte, one that was there at registration."""
    missing_files: list[str] = []
    source: Pins = {}
    """A `file` that arrived after registration, pinned as it was read."""
    discards: list[str] = []
    """Earlier unfinished attempts at this cell that wrote rows which this one's table lacks."""
    repeats: str | None = None
    """An earlier attempt that gave the same rows, with fewer columns or more."""
    facts: dict[str, str] = {}
    """What a `uses` phase says of its work, such as its engine, and the node that a Slurm job ran on."""
    touched: list[str] = []
    """Pinned files that were written to meanwhile. Unless the status says so, their bytes are as pinned."""


class Gap(Struct, frozen=True, omit_defaults=True):
    """One way in which a phase delivered other than it planned."""

    planned: str
    delivered: str
    cells: list[dict[str, Label | None]] = []
    """The rows concerned: `{}` for all of them, and null for a label that `expect` does not list."""


class DeliveryRecord(Body, frozen=True, kw_only=True):
    version: str
    phase: str
    key: str
    gaps: list[Gap] = []


class Overlap(Struct, frozen=True):
    attempt: str
    column: str
    share: float


class EstimateRecord(Body, frozen=True, kw_only=True):
    version: str
    estimate: str
    key: str
    values: list[Value]
    overlaps: list[Overlap] = []
    """Earlier tables that already held these scores."""


class VerdictRecord(Body, frozen=True, kw_only=True):
    version: str
    gate: str
    verdict: str
    working: str
    evidence: dict[str, str]
    """The key of each estimate that it rests on."""


class Seal(Body, frozen=True, kw_only=True):
    """Evidence about an earlier record, whose hash, as text, is the message."""

    record: str
    signature: str = ""
    """As `ssh-keygen -Y sign` writes it."""
    timestamp: bytes = b""
    """An RFC 3161 response."""


KINDS: dict[type[Body], str] = {
    PlanEntry: "plan",
    Override: "override",
    ReportedDeviation: "deviation",
    Void: "void",
    Stop: "stop",
    Note: "note",
    Run: "run",
    AttemptRecord: "attempt",
    Result: "result",
    DeliveryRecord: "tally",
    EstimateRecord: "estimate",
    VerdictRecord: "verdict",
    Seal: "seal",
}
_DECODERS = {kind: msgspec.json.Decoder(body) for body, kind in KINDS.items()}
_ENTRY_KINDS = ("plan", "override", "deviation", "void", "stop", "note")


def body_of(record: Record) -> Body:
    if record.kind not in _DECODERS:
        raise IntegrityError(
            f"{record.path} holds a record of the unknown kind {record.kind!r}. Upgrade prereg."
        )
    try:
        if bool(record.entry) != (record.kind in _ENTRY_KINDS):
            raise msgspec.DecodeError("only entries have numbers")
        body: Body = _DECODERS[record.kind].decode(record.body)
        if isinstance(body, PlanEntry):
            check_stored(body.plan, body.smoke)
    except (ValueError, RecursionError) as error:
        raise IntegrityError(f"{record.path} holds a malformed {record.kind} record: {error}.") from None
    return body
