"""Checks of a pinned plan against its own held-out sets."""

from collections.abc import Iterable

from prereg.registry.format.graph import HYPOTHESES, PHASES, Graph, Node, names_of
from prereg.registry.format.held_out import ENCRYPTED_SUFFIX, contents_of, with_sources
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import input_variable, split_command, variables_in
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document

_RELEASED_SUFFIXES = (".csv", ".jsonl", ".parquet")


def check_held_out(plan: Plan, smoke: dict[str, Phase], document: Document) -> list[str]:
    """Return warnings, or raise PlanError for the phases that their sets would never let run."""
    for name, phase in plan.phases.items():
        for problem in (*_sealed_inputs(plan, phase), *_problems_of_encryption(plan, name, phase)):
            document.problem((PHASES, name), problem)
    for name, phase in smoke.items():
        if phase.opens != plan.phases[name].opens and _sealed_inputs(plan, phase):
            problem = "no smoke run may read a held-out set. Give it other data, or remove `smoke`."
            document.problem((PHASES, name, "smoke"), problem)
    warnings = _check_choices(plan, document)
    document.raise_problems()
    return warnings


def _check_choices(plan: Plan, document: Document) -> list[str]:
    """Refuse a hypothesis that is tested on the set that its choice was made from, and return warnings.

    A sweep over a held-out set is a single look, so the count of looks would not show it.
    """
    warnings = []
    graph = Graph(plan)
    for name, phase in plan.phases.items():
        choice = Node(PHASES, name)
        sources = _phases_opening(graph, graph.reads(choice)) if phase.choice else []
        if not sources:
            continue
        held = plan.phases[sources[0]].opens[0]
        fault = f"this chooses by {sources[0]}, which opens {held}, so {held} is no fair test of"
        hypotheses = [Node(HYPOTHESES, other) for other in plan.hypotheses]
        hypotheses = [node for node in hypotheses if choice in graph.reads(node)]
        if not hypotheses:
            warnings.append(document.describe(choice, f"{fault} it."))
        for hypothesis in hypotheses:
            if not _has_a_set_of_its_own(graph, hypothesis, choice):
                advice = "Choose on validation data, and hold out a test set that only later phases open."
                document.problem(choice, f"{fault} {hypothesis.name}. {advice}")
    return warnings


def _has_a_set_of_its_own(graph: Graph, hypothesis: Node, choice: Node) -> bool:
    """Return whether the phases after a choice open some set, and none that the choice was made from."""
    chosen_on = _contents_opened(graph, graph.reads(choice))
    tested_on = _contents_opened(graph, graph.reads(hypothesis) - graph.reads(choice))
    tested_on = with_sources(tested_on, graph.plan.held_out.values())
    return bool(tested_on) and tested_on.isdisjoint(chosen_on)


def _phases_opening(graph: Graph, nodes: Iterable[Node]) -> list[str]:
    return [name for name in names_of(PHASES, nodes) if graph.plan.phases[name].opens]


def _contents_opened(graph: Graph, nodes: Iterable[Node]) -> frozenset[str]:
    contents: frozenset[str] = frozenset()
    for name in names_of(PHASES, nodes):
        contents |= contents_of(graph.plan.held_out, graph.plan.phases[name].opens)
    return contents


def _sealed_inputs(plan: Plan, phase: Phase) -> list[str]:
    """A command may only name a file that it never reads. Any other phase reads all that it pins."""
    if phase.kind == "run":
        return []
    opened = contents_of(plan.held_out, phase.opens)
    problems = []
    for name, held in plan.held_out.items():
        sealed = held.contents() - opened
        paths = [path for path, digest in phase.all_pins().items() if digest in sealed]
        if paths:
            problems.append(f"it reads {paths[0]}, which is held out. List {name} under its `opens`.")
    return problems


def _problems_of_encryption(plan: Plan, name: str, phase: Phase) -> list[str]:
    problems = []
    variables = variables_in(split_command(phase.source)) if phase.opens and phase.kind == "run" else []
    encrypted = [held for held in phase.opens if plan.held_out[held].encrypted_files()]
    taken = {input_variable(other) for other in (*phase.reads, *phase.hub)}
    for held in phase.opens:
        variable = input_variable(held)
        if held in encrypted and variable in taken:
            problems.append(f"the set {held} and another input would share ${variable}. Rename one.")
        elif held not in encrypted and variable in variables and variable not in taken:
            problems.append(
                f"only files that end in {ENCRYPTED_SUFFIX} are put in ${variable}. Read {held} in place."
            )
    if not encrypted:
        return problems
    if phase.kind != "run":
        problems.append(f"{encrypted[0]} is encrypted, so only a `run` or `call` phase can open it.")
    elif phase.writes or phase.expect.files or not _has_plain_table(phase):
        problems.append(
            f"{encrypted[0]} is encrypted, so only the declared columns come out of {name}. It needs a "
            "`table` that is one .csv, .jsonl or .parquet file, with no `writes`, `expect.files`, `field`, "
            "`rows_at` or `encoding`."
        )
    return problems


def _has_plain_table(phase: Phase) -> bool:
    if not phase.table or not phase.table.endswith(_RELEASED_SUFFIXES) or "*" in phase.table:
        return False
    return not any(column.field or column.layout for column in phase.columns.values())
