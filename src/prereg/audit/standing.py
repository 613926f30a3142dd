"""How far a verdict can be trusted. A claim's standing is the last of `STANDINGS` that applies to it."""

from collections import defaultdict
from collections.abc import Iterable

from prereg.audit.claims import CellId, Claim, Claims
from prereg.audit.definitions import turns_on
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.registry.format.cells import Labels, labels_agree
from prereg.registry.format.graph import GATES, PHASES, Graph, Node, names_of

PROSE_ONLY = "prose_only"
"""This is the standing of an entry that has never had a plan, and so has no verdict."""
STANDINGS = ("confirmatory", "revised", "external_data", "existing_data", "exploratory", "deviated")


class Marks:
    """Some claims that have been marked, such as those that a deviation flags."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._labels: dict[Node, list[Labels]] = defaultdict(list)
        for claim in claims:
            self._labels[claim.node].append(claim.labels)
        self._reached: dict[tuple[Claim, Claims], bool] = {}

    def are_on(self, claim: Claim) -> bool:
        """Return whether a claim is marked, or any of its groups is."""
        labels = claim.labels
        return any(labels_agree(marked, labels) for marked in self._labels.get(claim.node, ()))

    def reach(self, claim: Claim, plans: list[Claims]) -> bool:
        """Return whether a claim is marked, or waits in any of these plans for a gate that is."""
        return bool(self._labels) and any(self._reach(claim, claims) for claims in plans)

    def _reach(self, claim: Claim, claims: Claims) -> bool:
        if (claim, claims) not in self._reached:
            self._reached[claim, claims] = self.are_on(claim)
            if not self._reached[claim, claims]:
                self._reached[claim, claims] = any(
                    self._reach(gate, claims) for gate in claims.gates_above(claim)
                )
        return self._reached[claim, claims]


def is_exploratory(verdicts: LineageVerdicts, graph: Graph, claim: Claim) -> bool:
    """Return whether a claim came late, or goes on past a gate that failed."""
    additions = verdicts.amendments.additions
    if claim.node in additions.on_existing_results:
        return True
    if tuple(claim.labels.values()) in additions.late_groups.get(claim.node, ()):
        return True
    # A later hypothesis that steps round a shut gate is the old question, asked again without it.
    for gate in additions.gates_left_out.get(claim.node, ()):
        registered, _ = verdicts.verdicts(Node(GATES, gate))
        if registered.verdict != "passed":
            return True
    for gate in graph.gates_above(claim.node):
        if Node(GATES, gate) in additions.on_existing_results:
            return True
        if gate in verdicts.plan.gates and verdicts.current.goes_on_exploratory(gate, claim.labels):
            return True
    return False


def standing_of_sources(verdicts: LineageVerdicts, claim: Claim) -> str:
    """Return `existing_data` or `external_data` if a claim's phases took their data from elsewhere."""
    claims = verdicts.history.current
    phases = claims.plan.phases
    read = set(names_of(PHASES, claims.graph.reads(claim.node))) - verdicts.anchors_only
    if any(phases[name].adopted for name in read):
        for cell in claims.cells(claim):
            if cell.phase in read and cell.label in phases[cell.phase].adopted:
                return "existing_data"

    standing = _standing_of_copies(verdicts, claim)
    if standing == "existing_data":
        return standing
    for name in read:
        phase = phases[name]
        if phase.writes and _was_written_before(verdicts, claim, name):
            return "existing_data"
        if phase.kind == "file" and not _is_only_a_stimulus(claims.graph, claim.node, name):
            if _was_there(verdicts, name):
                return "existing_data"
            standing = "external_data"
    return standing


def _standing_of_copies(verdicts: LineageVerdicts, claim: Claim) -> str:
    """Return the standing of scores that a command only took from a file. It is that of a `file` phase."""
    files, graph = verdicts.history.files_with_scores, verdicts.history.current.graph
    if not files or claim.node not in graph:
        return "confirmatory"
    existing = {name for name in files if any(files[name].values())}
    for standing, copied in (("existing_data", existing), ("external_data", set(files))):
        if turns_on(graph, claim.node, copied) if claim.is_decision else claim.node.name in copied:
            return standing
    return "confirmatory"


def _was_written_before(verdicts: LineageVerdicts, claim: Claim, name: str) -> bool:
    """Return whether a phase gave scores that lay at the path that it `writes` when it was registered.

    A `*` matches the runs of any earlier experiment, and a single accuracy can equal one of those by chance.
    So tables of one row count only if at least half of the cells that the claim reads gave such a one.
    """
    claims, lineage = verdicts.history.current, verdicts.history.lineage
    is_pattern = "*" in (claims.plan.phases[name].writes or "")
    finished, repeated = set(), set()
    for attempt in lineage.attempts_of(name):
        existed = attempt.result is not None and attempt.result.existed
        if existed and (attempt.rows > 1 or not is_pattern):
            return True
        if attempt.status == "done" and CellId(name, attempt.label) in claims.cells(claim):
            finished.add(attempt.label)
            if existed:
                repeated.add(attempt.label)
    return bool(repeated) and len(repeated) >= len(finished) / 2


def _is_only_a_stimulus(graph: Graph, decision: Node, file_phase: str) -> bool:
    """Return whether a table of text is read only as prompts or training data for a model."""
    if set(graph.plan.phases[file_phase].types().values()) != {"text"}:
        return False
    seen = set()
    queue = [(leaf.source, frozenset(leaf.columns)) for leaf in graph.leaves(decision)]
    while queue:
        name, columns = queue.pop()
        if name == file_phase:
            return False
        if (name, columns) in seen:
            continue
        seen.add((name, columns))
        phase = graph.plan.phases[name]
        # A table passes columns on, and an estimate of one of those is of the file's own data.
        scores = {column for column, kind in phase.types().items() if kind in ("number", "boolean")}
        if not (phase.outline and phase.elicits and (columns or scores) <= set(phase.outline.made)):
            passed_on = columns if phase.kind == "uses" else frozenset()
            queue += [(source, passed_on) for source in phase.reads]
    return True


def _was_there(verdicts: LineageVerdicts, name: str) -> bool:
    """Return whether any version of the plan found one of a `file` phase's tables in place."""
    for version in verdicts.history.lineage.versions:
        phase = version.plan.phases.get(name)
        if phase and phase.kind == "file":
            for label, cell in phase.cells().items():
                if phase.pins_its_file(label, cell):
                    return True
    return False
