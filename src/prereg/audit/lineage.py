"""What the ledger holds about one plan and its amendments. Facts only; judging them is done elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from prereg.artifacts.tables.table import Table
from prereg.ledger.record import Record
from prereg.registry.format.cells import Labels, cell_name
from prereg.registry.format.graph import Graph
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.plan import Plan
from prereg.registry.format.reads import Reads
from prereg.registry.format.records import (
    AttemptRecord,
    CitedTry,
    DeliveryRecord,
    EstimateRecord,
    Override,
    PlanEntry,
    ReportedDeviation,
    Reproduction,
    Result,
    Run,
    Stop,
    VerdictRecord,
    Void,
)

SMOKE = ":smoke"


def side_of(run: Run | None) -> str:
    """Return the side of its lineage on which a run worked. It is empty for a real run."""
    if run and run.reproduction:
        return f":{run.reproduction}"
    return SMOKE if run and run.smoke else ""


def adopted_job(attempt: str) -> str:
    return key_of("adopted", attempt)


class Version:
    """A plan entry: the first of a lineage, or an amendment."""

    def __init__(self, record: Record, body: PlanEntry) -> None:
        self.record, self.body = record, body
        self.derived: dict[type, Any] = {}
        """What has been worked out from this version and those before it, by its class."""

    @property
    def plan(self) -> Plan:
        return self.body.plan

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.plan)


class Attempt(Struct):
    """An attempt at a cell, with its result once there is one."""

    record: Record
    body: AttemptRecord
    version: Version
    label: str
    run: Run | None
    since: str
    """The hash of the record that gave it to the lineage: its own, or the entry that adopts it."""
    result: Result | None = None
    ending: Record | None = None
    """The record of its result."""
    same_rows: dict[str, int] = {}
    """How many rows its table shares with that of each earlier attempt which it was compared with."""
    is_kept: bool = False
    """Whether this is only a finished attempt again, standing for a later job."""

    @property
    def planned(self) -> Phase:
        """Its phase, as the plan had it then."""
        return self.version.plan.phases[self.body.phase]

    @property
    def table(self) -> Table | None:
        return self.result.table if self.result else None

    @property
    def reads(self) -> Reads | None:
        """What it read, or None if it was not observed."""
        return self.result.reads if self.result else None

    def files_read(self, *, with_assumed: bool = False) -> Pins:
        """Return the files that it pins or was seen to read, registered or not.

        `with_assumed` adds those that its unobserved code may have read.
        """
        pins = self.planned.pins_of(self.label)
        if self.reads is None:
            return pins
        assumed = set() if with_assumed else set(self.reads.assumed) - pins.keys()
        files = {path: digest for path, digest in self.reads.files.items() if path not in assumed}
        return files | self.reads.other_files

    @property
    def cell_name(self) -> str:
        """Its phase and its cell, as `scores[arm=warm]`."""
        return cell_name(self.body.phase, self.label)

    @property
    def status(self) -> str:
        """`open` means running, or killed along with its runner."""
        return self.result.status if self.result else "open"

    @property
    def labels(self) -> Labels:
        """Its cell's labels, in the form that can be compared across phases."""
        return self.version.graph.labels(self.body.phase)[self.label]

    @property
    def rows(self) -> int:
        """How many readable rows it left, whether or not it finished."""
        return self.table.rows if self.table else 0

    @property
    def has_scores(self) -> bool:
        """Whether it left a table that has more than text in it."""
        return self.table is not None and set(self.table.columns.values()) != {"text"}

    @property
    def is_smoke(self) -> bool:
        return self.run is not None and self.run.smoke

    @property
    def is_real_output(self) -> bool:
        """Whether it finished in a real run, so that a verdict could read its table."""
        return self.status == "done" and not self.is_smoke

    @property
    def is_silent(self) -> bool:
        """Whether it is known to have printed and written nothing."""
        return self.result is not None and self.result.silent


def _standing_for(attempt: Attempt, job: str) -> AttemptRecord:
    return replace(attempt.body, job=job, rereads=True, reason="")


class Lineage:
    """A plan with its amendments, and every record that was made under them, in the ledger's order."""

    def __init__(self, first: Version, original: Lineage | None = None, side: str = "") -> None:
        self.versions = [first]
        self._as_recorded = self.versions
        """A copy of a lineage may have its versions under other names. These stay as the ledger has them."""
        self.original = original
        """Smoke runs, and each reproduction, are kept in a lineage of their own, beside this real one."""
        self.side = side
        """What the id of such a lineage has after the id of its original."""
        self.smoke: Lineage | None = None
        self.reproductions: list[Lineage] = []
        self.reproduces: tuple[Record, Reproduction] | None = None
        """The record that began this lineage, if it holds a reproduction."""
        self.attempts: dict[str, dict[str, list[Attempt]]] = {}
        """By phase, then by cell."""
        self.runs: list[tuple[Record, Run]] = []
        self.citations: list[tuple[Record, CitedTry]] = []
        """The tries of other studies that its runs have cited."""
        self.comparisons: list[tuple[Attempt, str, int]] = []
        """Each comparison's later attempt, the earlier one's hash, and the rows that they share."""
        self.tallies: dict[str, tuple[Record, DeliveryRecord]] = {}
        """The records of what phases delivered, by key."""
        self.measured: dict[str, tuple[Record, EstimateRecord]] = {}
        """The records of estimates, by the key of their computation."""
        self.decided: dict[str, list[tuple[Record, VerdictRecord]]] = {}
        """The records of each gate's verdicts."""
        self.overrides: list[tuple[Record, Override]] = []
        self.look_overrides: list[tuple[Record, Override]] = []
        """The overrides that allow a look at a held-out set, and bypass no gate."""
        self.reports: list[tuple[Record, ReportedDeviation]] = []
        self.voids: list[tuple[Record, Void]] = []
        self.voided: set[str] = set()
        """The hashes of the attempts that those voids withdraw."""
        self.adopted_by: dict[str, str] = {}
        """For each adopted job, the entry that brought it in."""
        self.stops: list[tuple[Record, Stop]] = []

    @property
    def is_smoke(self) -> bool:
        """Return whether this lineage holds another's smoke runs."""
        return self.side == SMOKE

    @property
    def was_attempted(self) -> bool:
        """Whether any cell has been attempted, if only in a smoke run."""
        return bool(self.runs or (self.smoke and self.smoke.runs))

    @property
    def id(self) -> str:
        return (self.original or self).versions[0].record.hash + self.side

    @property
    def current(self) -> Version:
        return self.versions[-1]

    def graph_as_recorded(self, digest: str) -> Graph:
        """Return the graph of the version whose entry has this hash."""
        return next(version.graph for version in self._as_recorded if version.record.hash == digest)

    def attempts_at(self, phase: str, label: str) -> list[Attempt]:
        return self.attempts.get(phase, {}).get(label, [])

    def own_attempts(self, phase: str, label: str) -> list[Attempt]:
        """Return the attempts at a cell, each once, however many later jobs it has been kept for."""
        return [attempt for attempt in self.attempts_at(phase, label) if not attempt.is_kept]

    def attempts_of(self, phase: str) -> Iterator[Attempt]:
        return (item for attempts in self.attempts.get(phase, {}).values() for item in attempts)

    def all_attempts(self) -> Iterator[Attempt]:
        return (item for phase in self.attempts for item in self.attempts_of(phase))

    def real_and_smoke_attempts(self) -> list[Attempt]:
        """Return all its attempts, and then those of its smoke runs."""
        return [*self.all_attempts(), *(self.smoke.all_attempts() if self.smoke else ())]

    def add(self, item: Attempt) -> None:
        self.attempts.setdefault(item.body.phase, {}).setdefault(item.label, []).append(item)

    def keep(self, attempt: Attempt, job: str) -> None:
        """Let a finished attempt stand for a later job of its cell. It is no new work."""
        self.add(replace(attempt, body=_standing_for(attempt, job), is_kept=True))

    def adopt(self, attempt: Attempt, version: Version) -> None:
        """Let another lineage's attempt stand for a cell from this version on, unless it already does."""
        job = adopted_job(attempt.record.hash)
        if job not in self.adopted_by:
            self.adopted_by[job] = version.record.hash
            self.add(replace(attempt, body=_standing_for(attempt, job), since=version.record.hash))

    def late_files(self) -> Pins:
        """Return the files that came after registration, as they were last read."""
        results = (item.result for item in self.all_attempts() if item.result)
        return {path: digest for result in results for path, digest in result.source.items()}
