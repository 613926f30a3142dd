"""The held-out sets that are in force, and the phases and attempts that have one."""

from typing import NamedTuple

from prereg.audit.claims import Claims
from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.replay import Replay
from prereg.registry.format.graph import PHASES, Graph, Node
from prereg.registry.format.held_out import HeldOut, contents_of

Contents = frozenset[str]
"""The hashes by which a set is known."""


class Declaration(NamedTuple):
    """One set, as one version of a plan declares it."""

    lineage: Lineage
    version: Version
    name: str
    held: HeldOut
    contents: Contents


def declarations_in_force(replay: Replay) -> list[Declaration]:
    """Return the sets that are sealed, in the ledger's order.

    A set that nothing has opened may be corrected by an amendment. One that was opened stays for good.
    """
    declarations = []
    for lineage, version in replay.holding_out:
        opened = _sets_opened(lineage, version)
        for name, held in version.plan.held_out.items():
            if version is lineage.current or name in opened:
                declarations.append(Declaration(lineage, version, name, held, held.contents()))
    return declarations


def first_declaration(replay: Replay, contents: Contents) -> Version:
    """Return the first version of any plan that declared a set, whether or not that is still in force."""
    for _, version in replay.holding_out:
        if any(not contents.isdisjoint(held.contents()) for held in version.plan.held_out.values()):
            return version
    raise ValueError("No plan has declared this set.")


def _sets_opened(lineage: Lineage, version: Version) -> set[str]:
    opened: set[str] = set()
    for name, phase in version.plan.phases.items():
        attempts = lineage.attempts_of(name) if phase.opens else ()
        if any(attempt.version is version and not attempt.is_silent for attempt in attempts):
            opened.update(phase.opens)
    return opened


def contents_read(attempt: Attempt) -> set[str]:
    """Return the hashes of the files that an attempt is known, and not only assumed, to have read."""
    contents = set(attempt.result.source.values()) if attempt.result else set()
    if attempt.planned.kind != "run":
        return contents.union(attempt.planned.pins_of(attempt.label).values())
    if attempt.reads:
        assumed = set(attempt.reads.assumed)
        contents.update(digest for path, digest in attempt.reads.files.items() if path not in assumed)
        contents.update(attempt.reads.other_files.values())
    return contents


class Holders:
    """Finds the phases that have one set, in any version of any plan.

    A phase has the set if it opens it. So does one that is handed it by a phase which only prepares it, as
    a tokeniser does. The set goes no further than the first phase that gives scores.
    """

    def __init__(self, replay: Replay, contents: Contents) -> None:
        self._replay = replay
        self._contents = contents
        self._holders: dict[Graph, set[str]] = {}
        self._preparers: dict[Graph, set[str]] = {}

    def of(self, graph: Graph) -> set[str]:
        """Return the phases of one version that have the set."""
        if graph not in self._holders:
            holders: set[str] = set()
            for name in graph.phase_order:
                if self._opens(graph, name) or self._reads_a_preparer(graph, name, holders):
                    holders.add(name)
            self._holders[graph] = holders
        return self._holders[graph]

    def is_handed_it(self, graph: Graph, name: str) -> bool:
        """Return whether a phase gets the set from one that prepares it."""
        return self._reads_a_preparer(graph, name, self.of(graph))

    def only_prepares(self, graph: Graph, name: str) -> bool:
        """Return whether a phase gives no scores itself, and a later command makes them from its output."""
        if graph not in self._preparers:
            self._preparers[graph] = _preparers(graph)
        return name in self._preparers[graph]

    def _opens(self, graph: Graph, name: str) -> bool:
        """Return whether a phase opens the set, or has adopted cells that had it."""
        phase = graph.plan.phases[name]
        if not self._contents.isdisjoint(contents_of(graph.plan.held_out, phase.opens)):
            return True
        adopted = [self._replay.attempts[digest] for digest in phase.adopted.values()]
        return any(attempt.body.phase in self.of(attempt.version.graph) for attempt in adopted)

    def _reads_a_preparer(self, graph: Graph, name: str, holders: set[str]) -> bool:
        """A phase that has no table and leads to no estimate, such as a plot, scores nothing."""
        phase = graph.plan.phases[name]
        if not (phase.table or name in graph.evidence_phases):
            return False
        return any(self.only_prepares(graph, source) for source in holders.intersection(phase.reads))


def _preparers(graph: Graph) -> set[str]:
    """Return the phases from whose output a command makes scores, less those that give scores themselves."""
    preparers: set[str] = set()
    for name in graph.evidence_phases:
        if graph.plan.phases[name].runs_code:
            preparers.update(node.name for node in graph.reads(Node(PHASES, name)) if node.name != name)
    claims = Claims(graph)
    for claim in claims.all:
        preparers.difference_update(cell.phase for cell in claims.score_cells(claim))
    return preparers - _ranked_phases(graph)


def _ranked_phases(graph: Graph) -> set[str]:
    """Return the phases whose scores a choice ranks, and the queries that hand those on to it."""
    phases = graph.plan.phases
    waiting = [name for name, phase in phases.items() if phase.choice and phase.choice.score]
    ranked = set()
    while waiting:
        name = waiting.pop()
        if name not in ranked and phases[name].kind == "sql":
            waiting += phases[name].row_sources()
        ranked.add(name)
    return ranked
