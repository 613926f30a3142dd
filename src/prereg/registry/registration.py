"""Everything that happens to a plan file before it is registered. Nothing here writes a record."""

import os
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.engine import connect
from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.reading import read_table
from prereg.errors import PlanError
from prereg.ledger.secrets.search import as_text, refuse_secrets
from prereg.registry.checks.cross_checks import check_cross_checks
from prereg.registry.checks.held_out import check_held_out
from prereg.registry.checks.prelaunch import check_plan
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.registry.pins.references import is_own
from prereg.registry.plan_pins import PlanPinner
from prereg.registry.planfile.document import Document, read_plan_bytes
from prereg.registry.planfile.schema import validate
from prereg.registry.resolver.adoption import Donors, donor_plans
from prereg.registry.resolver.amendment import AmendedLineage
from prereg.registry.resolver.plan import resolve
from prereg.registry.resolver.surroundings import Surroundings


class PreparedPlan(Struct):
    """A plan that is checked and pinned, and so is ready to go into an entry."""

    plan: Plan
    path: str
    """The plan file, relative to the study."""
    warnings: list[str]
    smoke: dict[str, Phase]
    """The phases that differ in a smoke run."""


def read_plan(file: Path, shown: str) -> tuple[Plan, Document]:
    """Return a plan whose names and shapes are sound, without pins or pre-launch checks. Raise PlanError."""
    document = _read_document(file, shown)
    if document.is_prose_alone:
        raise PlanError(f"{shown} is prose alone. Put a plan with `phases` in its front matter.")
    plan, _ = resolve(validate(document), document, Surroundings())
    return plan, document


def prepare(
    store: Store, file: Path, donors: Donors, amended: AmendedLineage | None = None, *, online: bool
) -> PreparedPlan:
    """Check and pin a plan, or raise PlanError. Only if `online` are models fixed at their commits."""
    path = _path_to_store(store, file)
    if is_own(path):
        raise PlanError(f"{path} is among prereg's own files. Write the plan in another, such as plan.md.")
    document = _read_document(file, path)
    if document.is_prose_alone:
        return PreparedPlan(Plan(title=document.data["title"].strip(), prose=document.prose), path, [], {})
    model = validate(document)

    versions = amended.plans if amended else []
    surroundings = Surroundings(store.root, versions, online=online)
    plan, smoke = resolve(model, document, surroundings, donors)

    adopted_from = donor_plans(model, donors)
    check_cross_checks(plan, versions, adopted_from, document)
    if amended:
        amended.check_names(plan, document)
        amended.keep_gates_of_decided(plan, document)
    warnings = surroundings.warnings + check_plan(plan, document, store.root, surroundings.previous_plan)

    pinner = PlanPinner(store, document, forebears=[*versions[-1:], *adopted_from])
    pinner.pin(plan, smoke, model.phases, amended)
    warnings += pinner.warnings
    warnings += check_held_out(plan, smoke, document)
    _check_file_tables(store, plan)
    return PreparedPlan(plan, path, list(dict.fromkeys(warnings)), smoke)


def _path_to_store(store: Store, file: Path) -> str:
    path = os.path.relpath(file, store.root)
    # Where a file outside the study lay is nobody's business, and its text is stored all the same.
    return file.name if path.startswith("../") else path


def _read_document(file: Path, shown: str) -> Document:
    content = read_plan_bytes(file, shown)
    refuse_secrets(as_text(content), shown, PlanError)
    return Document(content, shown)


def _check_file_tables(store: Store, plan: Plan) -> None:
    """Read each `file` table that is about to be pinned, since mending it now needs no amendment."""
    for phase in plan.phases.values():
        if phase.kind != "file":
            continue
        for label, cell in phase.cells().items():
            path = fill(phase.source, cell)
            if phase.pins_its_file(label, cell) and table_files(store.root, path):
                with connect() as connection:
                    read_table(connection, store.root / path, path, phase.columns, phase.labels(cell))
