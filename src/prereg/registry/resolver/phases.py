"""From the phases that a researcher wrote to those that the ledger stores, less their pins."""

from functools import partial
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from prereg.registry.format.cells import combinations
from prereg.registry.format.phase import Outline, Phase
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import PhaseModel, PlanModel, SmokeModel
from prereg.registry.resolver.matrices import matching
from prereg.registry.resolver.phase import Draft
from prereg.registry.resolver.settings import with_likeness
from prereg.registry.resolver.surroundings import Surroundings


class Phases:
    """The phases of one plan file, each resolved after those that it reads."""

    def __init__(self, model: PlanModel, adopted: Plan, document: Document, around: Surroundings) -> None:
        self.model, self.adopted, self.document, self.around = model, adopted, document, around
        self.resolved = dict(adopted.phases)
        self.outlines = {name: _plain_outline(phase) for name, phase in adopted.phases.items() if phase.table}
        self.has_types = any(phase.uses for phase in model.phases.values())
        self._given = {name: with_likeness(name, model.phases, document) for name in model.phases}

    def real(self) -> dict[str, Phase]:
        drafts = {name: Draft(name, given, self) for name, given in self._given.items()}
        reads = {name: [need for need in draft.reads if need in drafts] for name, draft in drafts.items()}
        try:
            order = list(TopologicalSorter(reads).static_order())
        except CycleError as error:
            report_cycle(self.document, error.args[1])
        self._order = order
        for name in order:
            self.resolved[name], outline = drafts[name].phase()
            if self.resolved[name].table:
                self.outlines[name] = outline
        return {name: self.resolved[name] for name in (*self.adopted.phases, *drafts)}

    def smoke(self) -> dict[str, Phase]:
        """Those that say how a smoke run differs, as that run has them."""
        phases: dict[str, Phase] = {}
        for name in self._order:
            given, real = self._given[name], self.resolved[name]
            # A phase type may take settings, such as its model, from a phase that differs.
            if given.smoke or (given.uses and phases.keys() & set(real.reads)):
                phase = self._smoked(name, given, given.smoke or SmokeModel.model_validate({}))
                if (phase.reads, phase.types()) != (real.reads, real.types()) and given.uses:
                    self.document.problem(
                        ("phases", name, "smoke"),
                        "a smoke run reads the same phases, and gives the same columns.",
                    )
                if given.smoke or phase != real:
                    phases[name] = self.resolved[name] = phase
        return phases

    def _smoked(self, name: str, given: PhaseModel, smoke: SmokeModel) -> Phase:
        if (smoke.run and not given.run) or (smoke.file and not given.file):
            self.document.problem(("phases", name, "smoke"), "a smoke run keeps the phase's kind.")
            return self.resolved[name]
        changes = smoke.model_dump(exclude={"cells"}, exclude_none=True)
        draft = Draft(
            name, given.model_copy(update={**changes, "options": {**given.options, **smoke.options}}), self
        )
        phase = draft.phase()[0]
        cells = matching(
            phase.listed or combinations(phase.matrix),
            smoke.cells,
            phase.matrix,
            partial(draft.problem, "smoke.cells"),
        )
        # A phase type reads only what its settings name, so `inputs` can stand in for nothing.
        return replace(
            phase, smoke_cells=cells, stand_in=bool(smoke.file or (smoke.inputs and not given.uses))
        )


def _plain_outline(phase: Phase) -> Outline:
    return replace(phase.outline or Outline(is_open=True), columns=phase.columns)


def report_cycle(document: Document, names: list[str]) -> None:
    phases = [name for name in names if name in document.data["phases"]]
    path = " → ".join(reversed(names))
    document.problem(
        ("phases", phases[0], "requires"), f"a cycle: {path}. Each waits for the next; break one link."
    )
    document.raise_problems()
