"""The claims that were added once their answers could be guessed. They are `exploratory`, and not flagged."""

from prereg.analyses.rules.syntax import Group
from prereg.audit.questions import question_of
from prereg.audit.table.step import Step
from prereg.registry.format.graph import ESTIMATES, GATES, HYPOTHESES, Node


class Additions:
    """What a lineage's amendments have added late, as far as they have been taken in."""

    def __init__(self) -> None:
        self.on_existing_results: set[Node] = set()
        """The gates and hypotheses that were added after an attempt at what they read, or ask."""
        self.late_estimates: set[Node] = set()
        """The estimates that were added after an attempt at what they read."""
        self.late_groups: dict[Node, set[Group]] = {}
        """The groups that a decision gained after it was exposed. They have no say in its overall verdict."""
        self.gates_left_out: dict[Node, list[str]] = {}
        """For a hypothesis that was added later, the exposed gates that it does not wait for."""
        self._groups: dict[Node, set[Group]] = {}
        """Every group that each decision has had."""

    def note(self, step: Step, added: list[Node]) -> None:
        """Take in the parts and the groups that an amendment adds."""
        old, new = step.old.graph, step.new.graph
        for node in added:
            if node.section == ESTIMATES and step.known_of([node]):
                self.late_estimates.add(node)
            if node in new.decisions and (step.known_of([node]) or _asks_again(step, node)):
                self.on_existing_results.add(node)
            if node.section == HYPOTHESES:
                self.gates_left_out[node] = _exposed_gates_left_out(step, node)
        for decision in old.decisions:
            known_groups = self._groups.setdefault(decision, set())
            known_groups.update(old.groups(decision))
            gained = set(new.groups(decision)) - known_groups
            if gained and new.by(decision) == old.by(decision) and step.known_of([decision]):
                self.late_groups.setdefault(decision, set()).update(gained)


def _asks_again(step: Step, added: Node) -> bool:
    """Return whether a new decision asks what an exposed one did, with the same code on other cells."""
    question = question_of(step.new.graph, added)
    for claims in step.earlier:
        for decision in claims.graph.decisions:
            earlier = question_of(claims.graph, decision)
            if (
                question.is_same_as(earlier)
                and question.has_same_code_as(earlier)
                and step.known_of([decision])
            ):
                return True
    return False


def _exposed_gates_left_out(step: Step, hypothesis: Node) -> list[str]:
    gates: set[str] = set()
    for claims in (*step.earlier, step.new):
        gates.update(claims.plan.gates)
    gates.difference_update(step.new.graph.gates_above(hypothesis))
    return [gate for gate in sorted(gates) if step.known_of([Node(GATES, gate)])]
