"""Resolving a plan's `held_out`, and each phase's `opens`."""

import os

from prereg.registry.format.graph import PHASES
from prereg.registry.format.held_out import HELD_OUT, HeldOut
from prereg.registry.format.placeholders import PLACEHOLDER
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import PhaseModel, PlanModel
from prereg.registry.resolver.surroundings import Surroundings
from prereg.words import suggestion


def resolve_held_out(model: PlanModel, document: Document, surroundings: Surroundings) -> dict[str, HeldOut]:
    """Return the plan's sets, which have no files yet, and report what is wrong with them or with `opens`."""
    sets = {}
    for name, written in model.held_out.items():
        patterns = sorted({os.path.normpath(pattern) for pattern in written.files})
        sets[name] = HeldOut(patterns=patterns, looks=written.looks)
        for problem in _problems_of_set(name, patterns, surroundings):
            document.problem((HELD_OUT, name), problem)
    for name, phase in model.phases.items():
        for problem in _problems_of_opening(phase, model):
            document.problem((PHASES, name, "opens"), problem)
    return sets


def patterns_opened(phase: PhaseModel, model: PlanModel) -> list[str]:
    """Return the files, folders and patterns of the sets that a phase opens. It pins them as inputs."""
    patterns = []
    for name in phase.opens:
        patterns += model.held_out[name].files
    return patterns


def _problems_of_set(name: str, patterns: list[str], surroundings: Surroundings) -> list[str]:
    problems = []
    if not (name.isidentifier() and name.isascii()):
        problems.append("this names a variable, so it needs only a-z, 0-9 and _.")
    for pattern in patterns:
        if fault := surroundings.place_fault(pattern):
            problems.append(fault)
        elif PLACEHOLDER.search(pattern):
            problems.append(
                f"a set is the same for every cell. In {pattern}, write * for the part in braces."
            )
    return problems


def _problems_of_opening(phase: PhaseModel, model: PlanModel) -> list[str]:
    if phase.opens and phase.sql is not None:
        return ["a query reads no files. Open the set in a phase that it requires."]
    problems = []
    for name in phase.opens:
        if name not in model.held_out:
            problems.append(f"{name} is not under `held_out`. {suggestion(name, model.held_out)}")
    return problems
