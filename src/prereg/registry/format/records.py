"""The body of each kind of record. These fields and their defaults are the ledger's format.

Guarantees: `body_of` returns a body whose fields have their types and whose plan is sound, or it raises.

An *entry* is a record that a person makes, and it has a number. The other records are written by a run, or
by sealing. A record names another by its hash.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from prereg.analyses.choices import Chosen
from prereg.analyses.estimate import Value
from prereg.artifacts.columns import Label
from prereg.artifacts.tables.table import Table
from prereg.errors import IntegrityError
from prereg.ledger.record import Record
from prereg.registry.format.cells import Cell, Labels
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.plan import Plan
from prereg.registry.format.reads import FileChange, Reads, Snapshot
from prereg.registry.format.validation import check_stored


class Body(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The fields that every kind of record may have."""

    shared: list[str] = []
    """The artifacts that were committed with this record."""
    attachments: dict[str, str] = {}
    """The files given as evidence with an entry, and their hashes."""


class KeptAttempt(Struct, frozen=True):
    """An attempt whose output an amendment keeps, although the way to make it has changed."""

    attempt: str
    """The attempt's record."""
    job: str
    """The job under the amended plan that this older attempt stands for."""


class PlanEntry(Body, frozen=True, kw_only=True):
    """An entry that registers a plan, or amends one."""

    plan: Plan
    """The plan, resolved and pinned."""
    path: str
    """The plan file, relative to the study."""
    text: str
    """The plan file's content, by its name in the store."""
    commit: str | None = None
    """The git commit that the study was at, if any."""
    amends: str | None = None
    """The plan entry that this one amends. None starts a lineage."""
    reason: str = ""
    """Why the plan was amended."""
    reused: list[str] = []
    """The lineages that the plan's `reuses` named, by hash, since a merge can make a number ambiguous."""
    followed: str | None = None
    """The lineage that the plan's `follows` named, by hash."""
    warnings: list[str] = []
    """What the pre-launch checks warned of."""
    smoke: dict[str, Phase] = {}
    """The phases that differ in a smoke run."""
    existing: list[str] = []
    """The hashes of the files that already lay where its phases write."""
    kept: list[KeptAttempt] = []
    """The earlier attempts that are not to be run again."""
    proof: str | None = None
    """A phase whose output, if it stays the same, shows that the swapped code is equivalent."""
    snapshot: Snapshot | None = None
    """The repository as it stood. An entry of format 1 has none."""
    changed_files: dict[str, FileChange] = {}
    """The registered files that differ from those of the entry that this one amends."""

    def all_pins(self) -> Pins:
        """Return the pins of the plan and of its smoke run together."""
        pins: Pins = {}
        for phase in self.smoke.values():
            pins.update(phase.all_pins())
        return {**pins, **self.plan.all_pins()}


class Override(Body, frozen=True, kw_only=True):
    """An entry that lets work go on past a gate which has not passed, or take one more look at a set."""

    lineage: str
    """The lineage's first plan entry."""
    gate: str = ""
    """The gate's name."""
    verdict: str = ""
    """The gate's verdict when it was bypassed."""
    held_out: str = ""
    """In place of a gate, the held-out set at which the lineage may take one look beyond the budget."""
    reason: str
    """Why it was bypassed."""
    cell: Labels = {}
    """The labels of the cells that may go on. With none, all may."""


class Void(Body, frozen=True, kw_only=True):
    """An entry that sets attempts aside, so that their cells can run again."""

    lineage: str
    """The lineage's first plan entry."""
    attempts: list[str]
    """The attempts' records."""
    reason: str
    """Why they were set aside."""


class Stop(Body, frozen=True, kw_only=True):
    """An entry that ends a lineage."""

    lineage: str
    """The lineage's first plan entry."""
    reason: str
    """Why it was ended."""


class ReportedDeviation(Body, frozen=True, kw_only=True):
    """An entry in which the researcher reports a deviation, or explains a shortfall."""

    lineage: str
    """The lineage's first plan entry."""
    reason: str
    """What happened, in the researcher's words."""
    minor: bool = False
    """Whether the researcher holds that it bears on no verdict."""
    shortfall: str | None = None
    """The phase whose shortfall this explains, in which case it is no deviation of its own."""


class Note(Body, frozen=True, kw_only=True):
    """An entry of free text, which changes no verdict."""

    text: str
    """The note itself."""
    about: str | None = None
    """The number of the entry that it is about, if any."""


AttemptsByCell = dict[str, dict[str, str]]
"""An attempt's record, by phase and then by the cell's label."""


class Reproduction(Body, frozen=True, kw_only=True):
    """The record that finished cells are about to run again, apart from the results."""

    version: str
    """The plan entry that was in force."""
    again: AttemptsByCell
    """The finished attempts whose cells are to run again."""
    reused: AttemptsByCell = {}
    """The other finished attempts, whose output is taken as it is."""


class CitedTry(Struct, frozen=True):
    """A plan in another study of the repository, which had asked what a gate or a hypothesis asks."""

    section: str
    """With `name`, the gate or hypothesis of this study."""
    name: str
    study: str
    """The other study's folder in the repository. It is empty if git did not track that."""
    entry: str
    """The number of the other plan in its own ledger."""
    lineage: str
    """The hash of that entry."""
    their_name: str
    """The name of its gate or hypothesis."""
    registered: str
    """With `current`, its two verdicts."""
    current: str
    passed: bool
    """Whether it had passed as registered, in the groups that this study asks about."""
    same_code: bool
    """Whether it measured with the same code."""

    @property
    def label(self) -> str:
        """The words that follow "entry" in a message."""
        return (
            f"{self.entry} of the study in {self.study}" if self.study else f"{self.entry} of another study"
        )


class Run(Body, frozen=True, kw_only=True):
    """The record that opens a run file. It describes the machine for each attempt in that file."""

    lineage: str
    """The lineage's first plan entry."""
    smoke: bool = False
    """Whether this is a smoke run, in which case nothing in the file is part of the real study."""
    reproduction: str | None = None
    """The reproduction that this run works on. Nothing in such a file is part of the real study either."""
    prereg: str
    """The version of prereg."""
    host: str
    """The machine's name."""
    hardware: dict[str, str]
    """Facts about the machine, by name."""
    packages: dict[str, dict[str, str]]
    """The versions that each Python in use has installed."""
    commit: str | None = None
    """The git commit that the study was at, if any."""
    changed: dict[str, str] = {}
    """Files that are not pinned and changed after registration, with their hashes. The list may be cut."""
    changed_count: int = 0
    """How many such files there were in all."""
    other_tries: list[CitedTry] = []
    """The tries of its undecided questions that other studies had made, unless an earlier run cites them."""


class AttemptRecord(Body, frozen=True, kw_only=True):
    """The record that is written before a cell's work starts, so that no attempt can go unseen."""

    version: str
    """The plan entry that it runs under."""
    phase: str
    """The phase's name."""
    cell: Cell = {}
    """The cell that it runs."""
    job: str
    """The key of the cell's recipe and of all that it reads."""
    reason: str = ""
    """The reason that the researcher gave for running the cell again."""
    rereads: bool = False
    """Whether an earlier attempt's output is only read by new columns, and no work is done."""


Status = Literal["done", "crashed", "interrupted", "preempted", "bad_table", "pin_changed", "sealed"]


class Result(Body, frozen=True, kw_only=True):
    """The record of how an attempt ended."""

    attempt: str
    """The attempt's record."""
    status: Status
    """How it ended."""
    exit_code: int | None = None
    """The exit code of its process, if there was one."""
    seconds: float = 0.0
    """How long it took."""
    output: str | None = None
    """The hash of the output folder. It is there if the work itself succeeded."""
    reading: str | None = None
    """The `reading_key` of the phase when the output was read."""
    table: Table | None = None
    """The table, if there is one and it could be read."""
    wrote_rows: bool = False
    """Whether it left rows that someone could have seen, even if it failed."""
    guessed: dict[str, str] = {}
    """For each declared column that a finished table lacks, the one that the plan most likely meant."""
    silent: bool = False
    """Whether it is known to have printed nothing and written nothing before it was stopped."""
    existed: bool = False
    """Whether its table holds the scores of one that lay at its path at registration."""
    missing_files: list[str] = []
    """The files in `expect.files` that it did not write."""
    source: Pins = {}
    """A `file` that arrived after registration, pinned as it was read."""
    discards: list[str] = []
    """In format 1, the cell's earlier unfinished attempts that wrote rows which this table lacks."""
    repeats: str | None = None
    """In format 1, an earlier attempt that gave the same rows, with fewer columns or more."""
    facts: dict[str, str] = {}
    """What a `uses` phase says of its work, such as its engine, and the node that a Slurm job ran on."""
    chosen: Chosen | None = None
    """What it chose and from what, if its phase is a choice."""
    touched: list[str] = []
    """Pinned files that were written to meanwhile. Unless the status says so, their bytes are as pinned."""
    sealed: list[str] = []
    """The held-out files, or copies of them, at which it was stopped."""
    reads: Reads | None = None
    """What it read. None means that it was not observed, and then its pins count as read."""
    packages: dict[str, str] = {}
    """The packages that a `uses` phase's process had imported. A command's are among its `reads`."""
    same_rows: int | None = None
    """In a reproduction, how many of the original's rows its table has too, if that was at hand."""


class Comparison(Body, frozen=True, kw_only=True):
    """The record of comparing the tables of two attempts at one cell."""

    earlier: str
    """The earlier attempt's record."""
    later: str
    """The later attempt's record."""
    same_rows: int
    """How many of the earlier rows the later table has, within float32's noise."""


class Gap(Struct, frozen=True, omit_defaults=True):
    """One way in which a phase delivered other than it planned."""

    planned: str
    """What was planned, in words."""
    delivered: str
    """What was delivered, in words."""
    cells: list[dict[str, Label | None]] = []
    """The rows concerned: `{}` for all of them, and null for a label that `expect` does not list."""


class DeliveryRecord(Body, frozen=True, kw_only=True):
    """The record of comparing a phase's output with its `expect`."""

    version: str
    """The plan entry that it was compared under."""
    phase: str
    """The phase's name."""
    key: str
    """The key of the expectation and of the output that were compared."""
    gaps: list[Gap] = []
    """The differences. With none, the phase delivered what it planned."""


class Overlap(Struct, frozen=True):
    """An earlier table that already held some of the scores that an estimate reads."""

    attempt: str
    """An attempt that made the earlier table or, if it is a file that a command read, that file's hash."""
    column: str
    """What was found again, for messages."""
    share: float
    """The share of the scores that the earlier table held."""


class EstimateRecord(Body, frozen=True, kw_only=True):
    """The record of computing an estimate."""

    version: str
    """The plan entry that it was computed under."""
    estimate: str
    """The estimate's name."""
    key: str
    """The key of the estimate's definition and of the tables that it read."""
    values: list[Value]
    """The value of each group."""
    overlaps: list[Overlap] = []
    """The earlier tables that already held these scores."""
    unsearched: list[str] = []
    """The earlier tables that were not on the machine, by their names in the store."""


class VerdictRecord(Body, frozen=True, kw_only=True):
    """The record of deciding a gate. An audit works the verdict out again from the estimates."""

    version: str
    """The plan entry that it was decided under."""
    gate: str
    """The gate's name."""
    verdict: str
    """The verdict."""
    working: str
    """The rule with its numbers filled in."""
    evidence: dict[str, str]
    """The key of each estimate that it rests on."""


class Seal(Body, frozen=True, kw_only=True):
    """A signature or a timestamp of an earlier record."""

    record: str
    """The earlier record. Its hash, as text, is the message that was signed or stamped."""
    signature: str = ""
    """The signature, as `ssh-keygen -Y sign` writes it."""
    timestamp: bytes = b""
    """An RFC 3161 response."""


KINDS: dict[type[Body], str] = {
    PlanEntry: "plan",
    Override: "override",
    ReportedDeviation: "deviation",
    Void: "void",
    Stop: "stop",
    Note: "note",
    Reproduction: "reproduction",
    Run: "run",
    AttemptRecord: "attempt",
    Result: "result",
    Comparison: "comparison",
    DeliveryRecord: "tally",
    EstimateRecord: "estimate",
    VerdictRecord: "verdict",
    Seal: "seal",
}
"""The kind under which each body is stored."""
_DECODERS = {kind: msgspec.json.Decoder(body) for body, kind in KINDS.items()}
_ENTRY_KINDS = ("plan", "override", "deviation", "void", "stop", "note")


def body_of(record: Record) -> Body:
    """Decode a record's body. Raise IntegrityError if its kind is unknown or it is malformed."""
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
