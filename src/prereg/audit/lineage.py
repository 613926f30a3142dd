"""What the ledger holds about one plan and its amendments. Facts only; judging them is done elsewhere."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from prereg.artifacts.tables.table import Table
from prereg.ledger.record import Record
from prereg.registry.format.graph import Graph
from prereg.registry.format.keys import key_of
from prereg.registry.format.phase import Phase, Pins
from prereg.registry.format.plan import Plan
from prereg.registry.format.reads import Reads
from prereg.registry.format.records import (
    AttemptRecord,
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
    result: Result | None = None
    ending: Record | None = None
    """The record of its result."""
    discards: list[str] = []
    """Earlier unfinished attempts at the cell that wrote rows which this one's table lacks."""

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

    @property
    def cell_name(self) -> str:
        """Its phase and its cell, as `scores[arm=warm]`."""
        return f"{self.body.phase}[{self.label}]" if self.label else self.body.phase

    @property
    def status(self) -> str:
        """`open` means running, or killed along with its runner."""
        return self.result.status if self.result else "open"

    @property
    def gave_results(self) -> bool:
        """Whether anything could have been learned. Of an attempt that was stopped, nobody can say not."""
        result = self.result
        if result is None:
            return True
        # An observed attempt is ended as it opens a changed file, which is no more telling than a crash.
        met_a_changed_file = result.status == "pin_changed" and result.reads is not None
        if met_a_changed_file or result.status in ("crashed", "bad_table"):
            return result.wrote_rows
        return True


class Lineage:
    def __init__(self, first: Version, original: Lineage | None = None, side: str = "") -> None:
        self.versions = [first]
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
        self.tallies: dict[str, tuple[Record, DeliveryRecord]] = {}
        self.measured: dict[str, tuple[Record, EstimateRecord]] = {}
        self.decided: dict[str, list[tuple[Record, VerdictRecord]]] = {}
        self.overrides: list[tuple[Record, Override]] = []
        self.reports: list[tuple[Record, ReportedDeviation]] = []
        self.voids: list[tuple[Record, Void]] = []
        self.voided: set[str] = set()
        self.adopted_by: dict[str, str] = {}
        """For each adopted job, the entry that brought it in."""
        self.stops: list[tuple[Record, Stop]] = []

    @property
    def is_smoke(self) -> bool:
        """Return whether this lineage holds another's smoke runs."""
        return self.side == SMOKE

    @property
    def id(self) -> str:
        return (self.original or self).versions[0].record.hash + self.side

    @property
    def current(self) -> Version:
        return self.versions[-1]

    def attempts_at(self, phase: str, label: str) -> list[Attempt]:
        return self.attempts.get(phase, {}).get(label, [])

    def attempts_of(self, phase: str) -> Iterator[Attempt]:
        return (item for attempts in self.attempts.get(phase, {}).values() for item in attempts)

    def all_attempts(self) -> Iterator[Attempt]:
        return (item for phase in self.attempts for item in self.attempts_of(phase))

    def add(self, item: Attempt) -> None:
        self.attempts.setdefault(item.body.phase, {}).setdefault(item.label, []).append(item)

    def kept_by(self, version: Version) -> list[Attempt]:
        jobs = {kept.job for kept in version.body.kept}
        return [item for item in self.all_attempts() if item.body.job in jobs] if jobs else []

    def stand_in(self, item: Attempt, job: str) -> None:
        """Let a finished attempt stand for another job, as a kept or adopted cell. It is no new work."""
        attempt = replace(item.body, job=job, rereads=True, reason="")
        self.add(replace(item, body=attempt, discards=list(item.discards)))

    def late_files(self) -> Pins:
        """The files that came after registration, as they were last read."""
        results = (item.result for item in self.all_attempts() if item.result)
        return {path: digest for result in results for path, digest in result.source.items()}
