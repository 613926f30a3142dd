"""The looks that a whole study has taken at each held-out set, and whether a cell may take another.

Guarantees: a set has one budget, which is fixed when it is first opened. A look beyond it starts only after
an override. One that comes about all the same, as when two clones meet, is still counted as beyond it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from prereg.audit.held_out.looks import LineageLooks, Look
from prereg.audit.held_out.sets import (
    Contents,
    Declaration,
    Holders,
    contents_read,
    declarations_in_force,
    first_declaration,
)
from prereg.audit.lineage import Attempt, Lineage
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.replay import Replay
from prereg.ledger.record import Record
from prereg.registry.format.held_out import with_sources

_DEFAULT_LOOKS = 1


class LookOverride(NamedTuple):
    """An entry that allows one look beyond the budget."""

    record: Record
    reason: str
    look: Look | None
    """The look that it allowed, if one has come of it."""


class SetLooks:
    """Every look at one set, by any plan that has any of its files."""

    def __init__(self, replay: Replay, contents: Contents, in_force: list[Declaration]) -> None:
        self._replay = replay
        self.contents = contents
        self._declarations = [item for item in in_force if not contents.isdisjoint(item.contents)]
        self.holders = Holders(replay, contents)
        self._by_lineage = self._looks_by_lineage()

        looks = []
        for found in self._by_lineage.values():
            looks += [*found.looks, found.undeclared] if found.undeclared else found.looks
        self.looks = sorted(looks, key=lambda look: replay.order.position(look.first.record.hash))
        """In the ledger's order."""

    def _looks_by_lineage(self) -> dict[str, LineageLooks]:
        found = {}
        for lineage in self._replay.lineages.values():
            readers = self._readers(lineage)
            if readers or any(self.holders.of(version.graph) for version in lineage.versions):
                found[lineage.id] = LineageLooks(
                    LineageVerdicts(self._replay, lineage), self.holders, readers
                )
        return found

    def _readers(self, lineage: Lineage) -> list[Attempt]:
        readers = []
        for attempt in lineage.real_and_smoke_attempts():
            is_work = not (attempt.body.rereads or attempt.is_silent)
            if is_work and not self.contents.isdisjoint(contents_read(attempt)):
                readers.append(attempt)
        return readers

    def concerns(self, lineage: Lineage) -> bool:
        """Return whether a lineage has the set, or has read it since it was sealed."""
        found = self._by_lineage.get(lineage.id)
        if found and found.undeclared and self._is_since_sealing(found.undeclared):
            return True
        return any(self.holders.of(version.graph) for version in lineage.versions)

    @cached_property
    def budget(self) -> int:
        """Return the last number of looks that a plan stated before the set was first opened.

        A look that was taken while an amendment had dropped the set fixes the budget too.
        """
        precedes = self._replay.order.precedes
        first_declared = first_declaration(self._replay, self.contents).record.hash
        openings = [look.first.record.hash for look in self.looks]
        openings = [opening for opening in openings if not precedes(opening, first_declared)]
        budget = _DEFAULT_LOOKS
        for declaration in self._declarations:
            if all(precedes(declaration.version.record.hash, opening) for opening in openings):
                budget = declaration.held.looks or budget
        return budget

    def _is_since_sealing(self, look: Look) -> bool:
        """Return whether a look could have known of the budget. One from before counts, but is not blamed."""
        precedes = self._replay.order.precedes
        return not precedes(look.first.record.hash, self._declarations[0].version.record.hash)

    def beyond_budget(self, lineage: Lineage) -> list[Look]:
        """Return the looks of one lineage that the budget did not cover."""
        beyond = self.looks[self.budget :]
        return [look for look in beyond if look.lineage is lineage and self._is_since_sealing(look)]

    def overrides(self, lineage: Lineage, name: str) -> list[LookOverride]:
        """Return a lineage's overrides for the set, under `name` or any name that it had before."""
        names = {name, *(item.name for item in self._declarations if item.lineage is lineage)}
        uncovered = self.beyond_budget(lineage)
        overrides = []
        for record, body in lineage.look_overrides:
            if body.held_out not in names:
                continue
            look = next((look for look in uncovered if self._covers(record, lineage, look.first)), None)
            if look:
                uncovered.remove(look)
            overrides.append(LookOverride(record, body.reason, look))
        return overrides

    def _covers(self, override: Record, lineage: Lineage, attempt: Attempt | None) -> bool:
        """Return whether an override was in force for an attempt or, with None, is for the next one."""
        if attempt and not self._replay.order.precedes(override.hash, attempt.record.hash):
            return False
        looks = self._by_lineage.get(lineage.id)
        return looks is None or not looks.has_lapsed(override, attempt)

    def allows_a_look(self, lineage: Lineage, name: str) -> bool:
        """Return whether the budget, or an unused override that has not lapsed, covers one more look."""
        if len(self.looks) < self.budget:
            return True
        unused = [override for override in self.overrides(lineage, name) if override.look is None]
        return any(self._covers(override.record, lineage, None) for override in unused)

    def would_begin_a_look(self, lineage: Lineage, phase: str, label: str) -> bool:
        """Return whether running a cell of the lineage's current plan would begin a look."""
        planned = lineage.current.plan.phases[phase]
        if phase not in self.holders.of(lineage.current.graph):
            return False
        if planned.kind == "sql" or label in planned.adopted:
            return False
        return self._by_lineage[lineage.id].would_begin_a_look(phase, label)


class HeldSet(NamedTuple):
    """A set, under the name by which one lineage knows it."""

    name: str
    looks: SetLooks


class HeldSets:
    """A study's sets, as they stood when this was made."""

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self.in_force = declarations_in_force(replay)
        self._looks: dict[Contents, SetLooks] = {}

    def _looks_at(self, contents: Contents) -> SetLooks:
        if contents not in self._looks:
            self._looks[contents] = SetLooks(self._replay, contents, self.in_force)
        return self._looks[contents]

    def _held_set(self, name: str, contents: Contents) -> HeldSet:
        """Return a set with the looks at it, and at each set that has most of its rows."""
        return HeldSet(name, self._looks_at(with_sources(contents, [item.held for item in self.in_force])))

    def of_lineage(self, lineage: Lineage) -> list[HeldSet]:
        """Return the sets that a lineage declares, and then the others that it has, as by adoption.

        A set keeps its looks when an amendment changes its files, so one name stands for all that it has had.
        One that was renamed goes by its latest name.
        """
        own: dict[str, Contents] = {}
        for declaration in self.in_force:
            if declaration.lineage is lineage:
                # Taking a name out and putting it back leaves the names in the order of their last use.
                own[declaration.name] = own.pop(declaration.name, frozenset()) | declaration.contents
        latest_names = {contents: name for name, contents in own.items()}
        sets = [self._held_set(name, contents) for contents, name in latest_names.items()]

        considered = set().union(*own.values())
        for declaration in self.in_force:
            if not considered.issuperset(declaration.contents):
                considered |= declaration.contents
                looks = self._looks_at(declaration.contents)
                is_part_of_own = any(not part.isdisjoint(declaration.contents) for part in own.values())
                if not is_part_of_own and looks.concerns(lineage):
                    sets.append(self._held_set(declaration.name, declaration.contents))
        return sets

    def replaced_sets(self, lineage: Lineage, held: HeldSet) -> Iterator[tuple[Declaration, Look]]:
        """Yield a lineage's declaration of a set, with each earlier look at other content in the same files.

        The records cannot tell whether the set is an edited copy of what was there, or fresh data.
        """
        own = [item for item in self.in_force if item.lineage is lineage and item.name == held.name]
        openings = [look.first.record.hash for look in held.looks.looks if look.lineage is lineage]
        for declaration, other in product(own, self.in_force):
            shares_a_path = not declaration.held.files.keys().isdisjoint(other.held.files)
            if not shares_a_path or not held.looks.contents.isdisjoint(other.contents):
                continue
            for look in self._looks_at(other.contents).looks:
                if not (openings and self._replay.order.precedes(openings[0], look.first.record.hash)):
                    yield declaration, look
