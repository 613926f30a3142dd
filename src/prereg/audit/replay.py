"""Sorting a ledger's records into entries and lineages. Pure: no disk, clock or git."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, TypeVar

from prereg.audit.lineage import SMOKE, Attempt, Lineage, Version, side_of
from prereg.audit.reproductions import reproduction_lineage
from prereg.audit.smoke import smoke_version
from prereg.errors import IntegrityError, UsageError
from prereg.ledger.order import CausalOrder
from prereg.ledger.record import Record
from prereg.registry.format import records as kinds
from prereg.registry.format.cells import cell_label
from prereg.registry.format.records import Body, body_of
from prereg.words import listing

T = TypeVar("T")


class Replay:
    """The entries, lineages and attempts that some records make. Records must come after their parents."""

    def __init__(self, records: Sequence[Record] = ()) -> None:
        self.order = CausalOrder()
        self.entries: dict[str, tuple[Record, Body]] = {}
        """By hash, as are lineages, attempts and versions."""
        self.lineages: dict[str, Lineage] = {}
        self.attempts: dict[str, Attempt] = {}
        self._versions: dict[str, tuple[Lineage, Version]] = {}
        self._by_number: dict[str, list[Record]] = {}
        self._runs: dict[str, kinds.Run] = {}
        self.seals: list[tuple[Record, kinds.Seal]] = []
        self.results: list[tuple[Record, Attempt]] = []
        self.holding: dict[str, list[Attempt]] = {}
        """The attempts that gave each table, by the table's digest."""
        self.shared: set[str] = set()
        """The artifacts that were committed with any record."""
        self.holding_out: list[tuple[Lineage, Version]] = []
        """The versions that declare a held-out set."""
        self._derived: dict[object, Any] = {}
        self.count = 0
        self.extend(records)

    def extend(self, records: Sequence[Record]) -> None:
        self._derived.clear()
        for record in records:
            body = body_of(record)
            try:
                self.order.add(record)
                self._file(record, body)
            except KeyError as error:
                raise IntegrityError(
                    f"{record.path} refers to {error}, which no earlier record has."
                ) from None
            if record.entry:
                self.entries[record.hash] = record, body
                self._by_number.setdefault(record.entry, []).append(record)
            self.shared.update(body.shared)
            self.count += 1

    def derived(self, derive: Callable[[Replay], T]) -> T:
        """Return `derive(self)`, which is worked out once for all the lineages, until records arrive."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        result: T = self._derived[derive]
        return result

    def with_new_plan(self, record: Record) -> Replay:
        """Return the replay as it would be after an entry that begins a lineage, under an unused number.

        Such an entry changes no other lineage, so the two replays share those. Neither may then be extended
        while the other is in use.
        """
        other = Replay()
        for name, value in vars(self).items():
            setattr(other, name, copy(value))
        other.extend([record])
        return other

    def _file(self, record: Record, body: Body) -> None:
        match body:
            case kinds.AttemptRecord():
                lineage, version = self._under(record, body.version)
                if (label := cell_label(body.cell)) not in version.graph.cells(body.phase):
                    raise KeyError(label)
                item = Attempt(record, body, version, label, self._runs.get(record.path), record.hash)
                self.attempts[record.hash] = item
                lineage.add(item)
            case kinds.Result():
                self._close(self.attempts[body.attempt], record, body)
            case kinds.Comparison():
                self._compare(self.attempts[body.earlier], self.attempts[body.later], body.same_rows)
            case kinds.Seal():
                self.order.position(body.record)
                self.seals.append((record, body))
            case kinds.PlanEntry():
                self._register(Version(record, body))
            case kinds.Run():
                self._runs[record.path] = body
                self.by_id(body.lineage + side_of(body)).runs.append((record, body))
                self.lineages[body.lineage].citations += [(record, item) for item in body.other_tries]
            case kinds.Reproduction():
                original, version = self._versions[body.version]
                lineage = reproduction_lineage(original, version, record, body)
                original.reproductions.append(lineage)
                self._versions[body.version + lineage.side] = lineage, lineage.current
            case kinds.DeliveryRecord():
                self._under(record, body.version)[0].tallies.setdefault(body.key, (record, body))
            case kinds.EstimateRecord():
                lineage, version = self._under(record, body.version)
                versions = [version] if lineage.is_smoke else lineage.versions
                if not any(body.estimate in other.plan.estimates for other in versions):
                    raise KeyError(body.estimate)
                lineage.measured.setdefault(body.key, (record, body))
            case kinds.VerdictRecord():
                self._under(record, body.version)[0].decided.setdefault(body.gate, []).append((record, body))
            case kinds.Override() if body.held_out:
                self.lineages[body.lineage].look_overrides.append((record, body))
            case kinds.Override():
                self.lineages[body.lineage].overrides.append((record, body))
            case kinds.ReportedDeviation():
                self.lineages[body.lineage].reports.append((record, body))
            case kinds.Void():
                lineage = self.lineages[body.lineage]
                lineage.voids.append((record, body))
                lineage.voided.update(self.attempts[digest].record.hash for digest in body.attempts)
            case kinds.Stop():
                self.lineages[body.lineage].stops.append((record, body))

    def _close(self, item: Attempt, record: Record, result: kinds.Result) -> None:
        # A clone cannot tell a running attempt from a killed one, and may have closed it too.
        if item.status not in ("open", "interrupted"):
            return
        item.result = result
        item.ending = record
        if item.run and item.run.reproduction:  # It bears on no verdict, so nothing looks it up.
            return
        self.results.append((record, item))
        if result.table:
            self.holding.setdefault(result.table.digest, []).append(item)
        if record.format == 1 and result.status == "done":
            self._note_format_1_comparisons(item, result)

    def _compare(self, earlier: Attempt, later: Attempt, same_rows: int) -> None:
        later.same_rows[earlier.record.hash] = same_rows
        lineage, _ = self._under(later.record, later.body.version)
        lineage.comparisons.append((later, earlier.record.hash, same_rows))

    def _note_format_1_comparisons(self, later: Attempt, result: kinds.Result) -> None:
        """Format 1 has no counts. It names the earlier attempts whose rows a result repeats or lacks."""
        lineage, _ = self._under(later.record, later.body.version)
        for earlier in reversed(lineage.attempts_at(later.body.phase, later.label)):
            digest = earlier.record.hash
            if not self.order.precedes(digest, later.record.hash):
                continue
            if digest == result.repeats or (earlier.status != "done" and digest not in result.discards):
                later.same_rows[digest] = earlier.rows
            if earlier.status == "done":
                return

    def _register(self, version: Version) -> None:
        for adoption in version.plan.adoptions:
            self.version(adoption.version)
        if version.body.amends is None:
            lineage = self.lineages[version.record.hash] = Lineage(version)
        else:
            lineage = self._versions[version.body.amends][0]
            lineage.versions.append(version)
        self._take_up(lineage, version)
        if version.plan.held_out:
            self.holding_out.append((lineage, version))
        if lineage.smoke:
            lineage.smoke.versions.append(smoke_version(version))
            self._take_up(lineage.smoke, lineage.smoke.current)

    def _take_up(self, lineage: Lineage, version: Version) -> None:
        """File a version under its lineage, with the attempts that it keeps or adopts."""
        self._versions[version.record.hash + lineage.side] = lineage, version
        for kept in version.body.kept:
            lineage.keep(self.attempts[kept.attempt], kept.job)
        for phase in version.plan.phases.values():
            for digest in phase.adopted.values():
                lineage.adopt(self.attempts[digest], version)

    def _under(self, record: Record, version: str) -> tuple[Lineage, Version]:
        """Return the lineage and the version that a record is under. A smoke run has its own of both."""
        return self._versions[version + side_of(self._runs.get(record.path))]

    def by_id(self, identity: str) -> Lineage:
        """Return the lineage of a plan, a reproduction or smoke runs. The last is made on first use."""
        lineage = self.lineages[identity.partition(":")[0]]
        if not identity.endswith(SMOKE):
            return {other.id: other for other in (lineage, *lineage.reproductions)}[identity]
        if lineage.smoke is None:
            first, *later = map(smoke_version, lineage.versions)
            lineage.smoke = Lineage(first, lineage, SMOKE)
            lineage.smoke.versions += later
            for version in lineage.smoke.versions:
                self._take_up(lineage.smoke, version)
        return lineage.smoke

    def version(self, digest: str) -> Version:
        """Return the version of a plan whose entry has this hash."""
        return self._versions[digest][1]

    def name(self, record: Record) -> str:
        """Return an entry's number, with part of its hash if two branches both used that number."""
        number = record.entry or ""
        return number if len(self._by_number.get(number, ())) < 2 else f"{number}@{record.hash[:8]}"

    def registered_files(self) -> set[str]:
        """Return the paths of all plans, and of all files that any version of a plan has pinned."""
        paths: set[str] = set()
        for lineage in self.lineages.values():
            paths.update(lineage.late_files())
            for version in lineage.versions:
                paths.add(version.body.path)
                paths.update(version.body.all_pins())
        return paths

    def lineage_name(self, lineage: Lineage) -> str:
        """Return the name of a lineage's first entry."""
        return self.name(lineage.versions[0].record)

    def entry(self, name: str) -> Record:
        """Return the entry with a name such as `3` or `3@1a2b`. Raises UsageError unless just one has it."""
        number, _, prefix = name.strip().partition("@")
        found = [record for record in self._by_number.get(number, ()) if record.hash.startswith(prefix)]
        if len(found) > 1:
            names = listing(map(self.name, found))
            raise UsageError(f"Two branches made an entry {name}. Say which: {names}.")
        if not found:
            hint = "`prereg log` lists the entries."
            if not self.entries:
                hint = "Register a plan with `prereg add entry`."
            raise UsageError(f"There is no entry {name}. {hint}")
        return found[0]

    def lineage_of(self, digest: str) -> Lineage | None:
        """Return the lineage that an entry belongs to, if any."""
        if digest in self._versions:
            return self._versions[digest][0]
        return self.lineages.get(getattr(self.entries[digest][1], "lineage", ""))

    def maker_of(self, attempt: Attempt) -> Lineage:
        """Return the lineage under whose plan an attempt was made, even as a smoke run or a reproduction."""
        return self._versions[attempt.version.record.hash][0]

    def lineage(self, name: str | None) -> Lineage:
        """Return the lineage that has an entry of this name or, with no name, the only lineage."""
        if name is None:
            if len(self.lineages) == 1:
                return next(iter(self.lineages.values()))
            if not self.lineages:
                raise UsageError("No plan is registered yet. Register one with `prereg add entry`.")
            plans = listing(map(self.lineage_name, self.lineages.values()))
            raise UsageError(f"Say which plan with --entry. The ledger has entries {plans}.")
        if (lineage := self.lineage_of(self.entry(name).hash)) is None:
            raise UsageError(f"Entry {name} is a note, not a plan. `prereg log` lists the entries.")
        return lineage

    def competing(self, lineage: Lineage) -> list[str]:
        """Return the names of the amendments that compete after a merge, the one in force last, or none."""
        *earlier, latest = (version.record for version in lineage.versions)
        rivals = [record for record in earlier if not self.order.precedes(record.hash, latest.hash)]
        return list(map(self.name, (*rivals, latest))) if rivals else []
