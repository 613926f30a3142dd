"""The cells that exposed a verdict by opening its held-out set, although the verdict does not read them.

Whoever has scored a test set in one phase can guess what another will give. So such an opening counts as an
attempt at the verdict's data. One from before the verdict's own phase was planned does not, since that phase
then takes a look of its own, which is counted.
"""

from functools import cached_property
from typing import NamedTuple

from prereg.audit.claims import CellId
from prereg.audit.history import History
from prereg.registry.format.graph import PHASES, Graph, Node, names_of
from prereg.registry.format.held_out import contents_of, with_sources
from prereg.registry.format.plan import Plan


class _Opening(NamedTuple):
    cell: CellId
    contents: frozenset[str]
    """The hashes by which the sets that it opened are known."""
    plan: Plan
    """The version of the plan under which it was attempted."""


class Openings:
    """The attempts of one lineage at phases that open a set. Cells go by their one name, as in `History`."""

    def __init__(self, history: History) -> None:
        self._history = history

    def beside(self, graph: Graph, decision: Node) -> set[CellId]:
        """Return the attempted cells of other phases that opened a set which a decision's phases open."""
        if not graph.plan.held_out:
            return set()
        own_phases = names_of(PHASES, graph.reads(decision))
        cells = set()
        for name in own_phases:
            contents = contents_of(graph.plan.held_out, graph.plan.phases[name].opens)
            contents = with_sources(contents, graph.plan.held_out.values())
            if not contents:
                continue
            for opening in self._all:
                is_beside = opening.cell.phase not in own_phases and name in opening.plan.phases
                if is_beside and not contents.isdisjoint(opening.contents):
                    cells.add(opening.cell)
        return cells

    @cached_property
    def _all(self) -> list[_Opening]:
        openings = []
        for version in self._history.lineage.versions:
            for name, phase in version.plan.phases.items():
                contents = contents_of(version.plan.held_out, phase.opens)
                if not contents:
                    continue
                for attempt in self._history.lineage.attempts_of(name):
                    if attempt.version.record.hash == version.record.hash:
                        openings.append(_Opening(CellId(name, attempt.label), contents, version.plan))
        return openings
