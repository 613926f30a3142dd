"""Taking finished cells, estimates and gates from other entries."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from prereg.errors import UsageError
from prereg.registry.format.cells import cell_label
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Graph, Node
from prereg.registry.format.phase import Expect
from prereg.registry.format.plan import Adoption, Plan
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import AdoptModel, PlanModel
from prereg.registry.resolver.matrices import matching
from prereg.words import listing, suggestion


class Donor(Struct):
    version: str
    graph: Graph
    finished: Callable[[str], dict[str, str]]
    """For a phase, the attempt behind each finished cell."""
    stays_local: Callable[[str], bool]
    """Whether a phase's table is kept out of git, perhaps for the sake of one that it reads."""
    history: list[Plan]
    """Every version of its plan, and of those that it adopted from."""


Donors = Callable[[str, Node], Donor]
"""From an entry's number, and what is wanted of it. Raises UsageError."""


def wanted(given: AdoptModel) -> Node:
    named = {PHASES: given.phase, GATES: given.gate, ESTIMATES: given.estimate}
    [node] = (Node(section, name) for section, name in named.items() if name)
    return node


class Adopter:
    def __init__(self, model: PlanModel, document: Document, donors: Donors | None) -> None:
        self.model, self.document = model, document
        self.plan = Plan(title="")
        """What is adopted whole, and is not written in the plan file."""
        self._partial: list[tuple[int, AdoptModel, Donor]] = []
        for position, given in enumerate(model.adopt):
            node = wanted(given)
            try:
                if donors is None:
                    raise UsageError("this command cannot adopt. Use a copy of the plan without `adopt`.")
                self._adopt(position, node, donors(given.entry, node))
            except UsageError as error:
                self._problem(position, str(error))
        document.raise_problems()

    def _problem(self, position: int, message: str) -> None:
        self.document.problem(("adopt", position), message)

    def _adopt(self, position: int, node: Node, donor: Donor) -> None:
        given, source = self.model.adopt[position], donor.graph.plan
        if node not in donor.graph:
            advice = suggestion(node.name, getattr(source, node.section))
            raise UsageError(f"entry {given.entry} has no {node.name} under {node.section}. {advice}")
        self.plan.adoptions.append(Adoption(node.section, node.name, donor.version))
        if node.section == PHASES and node.name in self.model.phases:
            self._partial.append((position, given, donor))
            return
        if given.cells:
            raise UsageError(
                f"to adopt some cells of {node.name} and run the rest, write that phase in this plan."
            )
        reads = donor.graph.reads(node)
        needed = {node, *(item for item in reads if item.section != PHASES)}
        needed.update(Node(PHASES, leaf.source) for leaf in donor.graph.leaves(node))
        for item in sorted(needed):
            self._take(item, donor, given.entry)

    def _take(self, node: Node, donor: Donor, entry: str) -> None:
        item = getattr(donor.graph.plan, node.section)[node.name]
        if node.section == PHASES:
            finished = donor.finished(node.name)
            if not finished.keys() >= donor.graph.cells(node.name).keys():
                raise UsageError(f"entry {entry} has not finished {node.name}.")
            # Nothing of it will run here, so it needs no code, inputs or gates.
            expect = Expect(item.expect.cells, files=item.expect.files)
            item = replace(
                item,
                adopted=finished,
                reads=[],
                gates=[],
                inputs=[],
                cell_inputs={},
                private=True if donor.stays_local(node.name) else item.private,
                hub={},
                pins={},
                cell_pins={},
                expect=expect,
            )
        items = getattr(self.plan, node.section)
        if node.name in getattr(self.model, node.section) or items.setdefault(node.name, item) != item:
            raise UsageError(
                f"this brings {node.name} from entry {entry}, and {node.section} has that name already."
            )

    def fill(self, plan: Plan) -> None:
        """Give the plan's own phases the cells that they adopt."""
        for position, given, donor in self._partial:
            name = given.phase or ""
            phase, finished = plan.phases[name], donor.finished(name)
            cells = phase.cells()
            chosen = matching(cells.values(), given.cells, phase.matrix, partial(self._problem, position))
            done = [label for label in cells if label in finished]
            labels = [cell_label(cell) for cell in chosen] if given.cells else done
            if (missing := [label for label in labels if label not in finished]) or not labels:
                which = listing(missing, 3) or "any of these cells"
                self._problem(position, f"entry {given.entry} has not finished {which} of {name}.")
            else:
                adopted = {label: finished[label] for label in labels}
                plan.phases[name] = replace(phase, adopted=phase.adopted | adopted)
        self.document.raise_problems()
