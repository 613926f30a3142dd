"""Taking finished cells, estimates and gates from other entries."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from prereg.errors import UsageError
from prereg.registry.format.cells import cell_label
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Graph, Node
from prereg.registry.format.phase import Expect, Phase
from prereg.registry.format.plan import Adoption, Plan
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import AdoptModel, PlanModel
from prereg.registry.resolver.matrices import cells_matching
from prereg.words import listing, suggestion


class Donor(Struct):
    """The entry that something is adopted from."""

    version: str
    """The hash of its plan entry."""
    graph: Graph
    finished: Callable[[str], dict[str, str]]
    """Gives, for a phase, the attempt behind each finished cell."""
    stays_local: Callable[[str], bool]
    """Tells whether a phase's table is kept out of git, perhaps for the sake of one that it reads."""
    history: list[Plan]
    """Every version of its plan, and of those that it adopted from."""


Donors = Callable[[str, Node], Donor]
"""Finds a donor by its entry's number and what is wanted of it, or raises UsageError."""


def donor_plans(model: PlanModel, donors: Donors) -> list[Plan]:
    """Return every version of the plans that this one adopts from, directly or not."""
    plans = []
    for request in model.adopt:
        plans += donors(request.entry, _node_wanted(request)).history
    return plans


def _node_wanted(request: AdoptModel) -> Node:
    if request.phase:
        return Node(PHASES, request.phase)
    if request.gate:
        return Node(GATES, request.gate)
    return Node(ESTIMATES, request.estimate or "")


class _CellRequest(NamedTuple):
    """An item of `adopt` for a phase that the plan also writes, so that its other cells can run here."""

    position: int
    phase: str
    donor: Donor


class Adopter:
    """Carries out a plan's `adopt`: whole items before its phases are resolved, and cells after."""

    def __init__(self, model: PlanModel, document: Document, donors: Donors | None) -> None:
        self._model = model
        self._document = document
        self._donors = donors
        self._adopted = Plan(title="")
        self._cell_requests: list[_CellRequest] = []

    def adopt_whole_items(self) -> Plan:
        """Return a plan that holds only what is adopted whole, and so is not written in the plan file."""
        for position, request in enumerate(self._model.adopt):
            try:
                self._adopt(position, request)
            except UsageError as error:
                self._problem(position, str(error))
        return self._adopted

    def _adopt(self, position: int, request: AdoptModel) -> None:
        if self._donors is None:
            raise UsageError("this command cannot adopt. Use a copy of the plan without `adopt`.")
        node = _node_wanted(request)
        donor = self._donors(request.entry, node)
        if node not in donor.graph:
            hint = suggestion(node.name, getattr(donor.graph.plan, node.section))
            raise UsageError(f"entry {request.entry} has no {node.name} under {node.section}. {hint}")
        self._adopted.adoptions.append(Adoption(node.section, node.name, donor.version))
        if node.section == PHASES and node.name in self._model.phases:
            self._cell_requests.append(_CellRequest(position, node.name, donor))
            return
        if request.cells:
            raise UsageError(
                f"to adopt some cells of {node.name} and run the rest, write that phase in this plan."
            )
        for needed in sorted(_nodes_to_copy(donor.graph, node)):
            self._copy(needed, donor, request.entry)

    def _copy(self, node: Node, donor: Donor, entry: str) -> None:
        if node.section == PHASES:
            item = _finished_phase(donor, node.name, entry)
        else:
            item = getattr(donor.graph.plan, node.section)[node.name]
        # Two requests may bring the same item, but not two items of one name.
        adopted_items = getattr(self._adopted, node.section)
        is_written_too = node.name in getattr(self._model, node.section)
        if is_written_too or adopted_items.get(node.name, item) != item:
            raise UsageError(
                f"this brings {node.name} from entry {entry}, and {node.section} has that name already."
            )
        adopted_items.setdefault(node.name, item)

    def adopt_cells(self, plan: Plan) -> None:
        """Give the plan's own phases the cells that they adopt."""
        for position, name, donor in self._cell_requests:
            request = self._model.adopt[position]
            phase = plan.phases[name]
            finished = donor.finished(name)
            if request.cells:
                report = partial(self._problem, position)
                cells = cells_matching(phase.cells().values(), request.cells, phase.matrix, report)
                labels = [cell_label(cell) for cell in cells]
            else:
                labels = [label for label in phase.cells() if label in finished]
            unfinished = [label for label in labels if label not in finished]
            if unfinished or not labels:
                which = listing(unfinished, 3) or "any of these cells"
                self._problem(position, f"entry {request.entry} has not finished {which} of {name}.")
                continue
            attempts = {label: finished[label] for label in labels}
            plan.phases[name] = replace(phase, adopted=phase.adopted | attempts)

    def _problem(self, position: int, message: str) -> None:
        self._document.problem(("adopt", position), message)


def _nodes_to_copy(graph: Graph, node: Node) -> set[Node]:
    """Return a node and all that it reads, less the phases that only other phases read."""
    nodes = {other for other in graph.reads(node) if other.section != PHASES}
    nodes.update(Node(PHASES, leaf.source) for leaf in graph.leaves(node))
    return nodes | {node}


def _finished_phase(donor: Donor, name: str, entry: str) -> Phase:
    """Return a donor's phase with every cell adopted. Nothing of it will run, so it needs no inputs."""
    phase = donor.graph.plan.phases[name]
    finished = donor.finished(name)
    if not finished.keys() >= donor.graph.cells(name).keys():
        raise UsageError(f"entry {entry} has not finished {name}.")
    return replace(
        phase,
        adopted=finished,
        reads=[],
        gates=[],
        opens=[],
        inputs=[],
        cell_inputs={},
        private=True if donor.stays_local(name) else phase.private,
        hub={},
        pins={},
        cell_pins={},
        job_pins={},
        expect=Expect(phase.expect.cells, files=phase.expect.files),
    )
