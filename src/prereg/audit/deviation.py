"""A deviation from the plan, and how far its flag reaches."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from prereg.audit.changes import Change
from prereg.ledger.record import Record
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import ESTIMATES, Graph, Node, Reach

Kind = Literal[
    "amendment",
    "recalibration",
    "method",
    "override",
    "rerun",
    "shortfall",
    "prior_results",
    "repair",
    "extension",
    "reported",
]


class Deviation(Struct, kw_only=True):
    """Also stands for an amendment, which is a change but no deviation."""

    kind: Kind
    flagged: bool
    record: Record
    reason: str = ""
    nodes: Reach = field(default_factory=Reach)
    """Where its flag starts."""
    origins: list[tuple[str, Labels]] = []
    """For one that concerns only some cells: their phase and labels."""
    reached: set[Node] = set()
    """The decisions below those nodes when it was made, so that no later change can shake it off."""
    changes: list[Change] = []
    known: set[str] = set()
    """The phases whose results existed when those changes were made."""
    remarks: list[str] = []
    planned: str = ""
    """With `done`, describes a deviation that is no change to the plan."""
    done: str = ""


def decisions_below(nodes: Reach, graphs: Iterable[Graph]) -> set[Node]:
    return {
        node for graph in graphs for node in graph.decisions if not nodes.keys().isdisjoint(graph.above(node))
    }


def bears_on_a_number(nodes: Reach, graphs: Iterable[Graph]) -> bool:
    """False of a phase that nothing is computed from, such as one that draws figures."""
    estimates = ((graph, Node(ESTIMATES, name)) for graph in graphs for name in graph.plan.estimates)
    return any(not nodes.keys().isdisjoint(graph.reads(node)) for graph, node in estimates)
