"""Resolving all of a plan's phases, each after those that it reads, and then their smoke versions."""

from functools import partial
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from prereg.registry.format.cells import combinations
from prereg.registry.format.graph import PHASES
from prereg.registry.format.phase import Outline, Phase
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Document, DocumentPart
from prereg.registry.planfile.schema import PlanModel, SmokeModel
from prereg.registry.resolver.matrices import cells_matching
from prereg.registry.resolver.names import refuse_cycle
from prereg.registry.resolver.phase import PhaseContext, PhaseResolver
from prereg.registry.resolver.settings import expand_like
from prereg.registry.resolver.surroundings import Surroundings


class PhaseSection:
    """The `phases` of one plan file. Call `resolve`, and then `resolve_smoke`."""

    def __init__(
        self, model: PlanModel, adopted: Plan, document: Document, surroundings: Surroundings
    ) -> None:
        self._document = document
        self._models = {name: expand_like(name, model.phases, document) for name in model.phases}
        self._order: list[str] = []
        outlines = {name: _adopted_outline(phase) for name, phase in adopted.phases.items() if phase.table}
        self._context = PhaseContext(model, adopted, document, surroundings, dict(adopted.phases), outlines)

    def resolve(self) -> dict[str, Phase]:
        """Return the adopted phases, and then the plan's own in the order in which they were written."""
        context = self._context
        resolvers = {name: PhaseResolver(name, model, context) for name, model in self._models.items()}
        self._order = self._reading_order(resolvers)
        context.reads = {name: phase.reads for name, phase in context.adopted.phases.items()}
        context.reads.update({name: resolver.reads for name, resolver in resolvers.items()})
        for name in self._order:
            phase, outline = resolvers[name].resolve()
            context.phases[name] = phase
            if phase.table:
                context.outlines[name] = outline
        return {name: context.phases[name] for name in (*context.adopted.phases, *resolvers)}

    def _reading_order(self, resolvers: dict[str, PhaseResolver]) -> list[str]:
        reads = {}
        for name, resolver in resolvers.items():
            reads[name] = [other for other in resolver.reads if other in resolvers]
        try:
            return list(TopologicalSorter(reads).static_order())
        except CycleError as error:
            refuse_cycle(self._document, error.args[1])

    def resolve_smoke(self) -> dict[str, Phase]:
        """Return the phases that differ in a smoke run, as that run has them."""
        smoke_phases: dict[str, Phase] = {}
        for name in self._order:
            model = self._models[name]
            real = self._context.phases[name]
            # A phase type may take settings, such as its model, from a phase that differs.
            may_inherit = model.uses and any(other in smoke_phases for other in real.reads)
            if not (model.smoke or may_inherit):
                continue
            phase = self._smoke_version(name, real)
            if model.smoke or phase != real:
                smoke_phases[name] = phase
                self._context.phases[name] = phase
        return smoke_phases

    def _smoke_version(self, name: str, real: Phase) -> Phase:
        model = self._models[name]
        smoke = model.smoke or SmokeModel.model_validate({})
        part = DocumentPart(self._document, (PHASES, name))
        if (smoke.run and not model.run) or (smoke.file and not model.file):
            part.problem("smoke", "a smoke run keeps the phase's kind.")
            return real
        changes = smoke.model_dump(exclude={"cells"}, exclude_none=True)
        changes["options"] = {**model.options, **smoke.options}
        if smoke.run or smoke.file or smoke.inputs or smoke.options:
            changes["opens"] = []  # It has something else to read. Without that, a smoke run skips it.
        phase, _ = PhaseResolver(name, model.model_copy(update=changes), self._context).resolve()
        if model.uses and (phase.reads != real.reads or phase.types() != real.types()):
            part.problem("smoke", "a smoke run reads the same phases, and gives the same columns.")
        all_cells = phase.listed or combinations(phase.matrix)
        cells = cells_matching(all_cells, smoke.cells, phase.matrix, partial(part.problem, "smoke.cells"))
        # A phase type reads only what its settings name, so `inputs` can stand in for nothing.
        has_stand_in_inputs = smoke.inputs and not model.uses
        return replace(phase, smoke_cells=cells, stand_in=bool(smoke.file or has_stand_in_inputs))


def _adopted_outline(phase: Phase) -> Outline:
    return replace(phase.outline or Outline(is_open=True), columns=phase.columns)
