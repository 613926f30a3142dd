"""Checks of a pinned plan against its own held-out sets."""

from prereg.registry.format.graph import PHASES, Graph, Node, names_of
from prereg.registry.format.held_out import ENCRYPTED_SUFFIX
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
    document.raise_problems()
    return _choices_from_sets(plan, document)


def _choices_from_sets(plan: Plan, document: Document) -> list[str]:
    """A sweep over a held-out set is a single look, so the count of looks would not show it."""
    warnings = []
    graph = Graph(plan)
    for name, phase in plan.phases.items():
        for source in names_of(PHASES, graph.reads(Node(PHASES, name))) if phase.choice else ():
            for held in plan.phases[source].opens:
                warning = f"this chooses by {source}, which opens {held}, so {held} is no fair test of it."
                warnings.append(document.describe((PHASES, name), warning))
    return warnings


def _sealed_inputs(plan: Plan, phase: Phase) -> list[str]:
    """A command may only name a file that it never reads. Any other phase reads all that it pins."""
    if phase.kind == "run":
        return []
    opened: set[str] = set()
    for name in phase.opens:
        opened |= plan.held_out[name].contents()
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
