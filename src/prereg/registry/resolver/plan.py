"""Resolving a whole plan, section by section."""

from graphlib import CycleError

from msgspec.structs import replace

from prereg.registry.format.graph import Graph
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan, Precursor, Replication
from prereg.registry.planfile.document import Document
from prereg.registry.planfile.schema import PlanModel
from prereg.registry.resolver.adoption import Adopter, Donors
from prereg.registry.resolver.choices import check_each_cell_has_one_choice
from prereg.registry.resolver.decisions import add_decisions
from prereg.registry.resolver.estimates import resolve_estimates
from prereg.registry.resolver.families import add_family_sizes
from prereg.registry.resolver.figures import add_figures
from prereg.registry.resolver.held_out import resolve_held_out
from prereg.registry.resolver.matrices import check_settings_are_used
from prereg.registry.resolver.names import check_names, refuse_cycle
from prereg.registry.resolver.phase_section import PhaseSection
from prereg.registry.resolver.stages import add_stages
from prereg.registry.resolver.surroundings import Surroundings


def resolve(
    model: PlanModel, document: Document, surroundings: Surroundings, donors: Donors | None = None
) -> tuple[Plan, dict[str, Phase]]:
    """Return the plan, and the phases that differ in a smoke run. Raise PlanError.

    Each step needs the ones before it to be sound, so problems are raised between the steps.
    """
    adopter = Adopter(model, document, donors)
    adopted = adopter.adopt_whole_items()
    document.raise_problems()

    check_names(model, adopted, document)
    held_out = resolve_held_out(model, document, surroundings)
    document.raise_problems()

    phase_section = PhaseSection(model, adopted, document, surroundings)
    phases = phase_section.resolve()
    document.raise_problems()

    check_settings_are_used(model, document)

    tables = {name: phase.columns for name, phase in phases.items() if phase.table}
    earlier = [version.estimates for version in surroundings.versions]
    estimates = resolve_estimates(model.estimates, tables, model.seed, document.problem, earlier)
    document.raise_problems()

    plan = replace(
        adopted,
        title=model.title.strip(),
        prose=document.prose,
        reuses=model.reuses,
        follows=model.follows and Precursor(model.follows.entry, model.follows.reason or ""),
        replicates=_replication(model),
        cross_checks=sorted(model.cross_checks),
        held_out=held_out,
        phases=phases,
        estimates={**adopted.estimates, **estimates},
    )
    adopter.adopt_cells(plan)
    check_each_cell_has_one_choice(plan, document)
    add_family_sizes(plan, estimates, document)
    document.raise_problems()

    add_decisions(model, plan, document)
    document.raise_problems()

    add_stages(model.stages, plan, document)
    add_figures(model.figures, plan, document)
    document.raise_problems()

    _check_order(plan, document)
    return plan, phase_section.resolve_smoke()


def _replication(model: PlanModel) -> Replication | None:
    if model.replicates is None:
        return None
    return Replication(model.replicates.paper, model.replicates.departures)


def _check_order(plan: Plan, document: Document) -> None:
    """Refuse a plan in which a phase waits for a gate that reads it."""
    try:
        _ = Graph(plan).phase_order
    except CycleError as error:
        refuse_cycle(document, [node.name for node in error.args[1]])
