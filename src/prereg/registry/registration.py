"""Everything that happens to a plan file before it is registered. Nothing here writes."""

import os
import re
import shutil
from pathlib import Path

from msgspec import Struct

from prereg.artifacts.engine import connect
from prereg.artifacts.store import Store
from prereg.artifacts.tables.reading import read_table
from prereg.errors import PlanError
from prereg.ledger.secrets.search import as_text, refuse_secrets
from prereg.registry.checks.cross_checks import check_cross_checks
from prereg.registry.checks.prelaunch import check_plan
from prereg.registry.format.graph import ESTIMATES, PHASES
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import fill, input_variable, split_command
from prereg.registry.format.plan import Plan
from prereg.registry.pins.files import MissingInputError, hash_all, pinned
from prereg.registry.pins.references import References, is_code, is_own
from prereg.registry.planfile.document import Document, read_plan_bytes
from prereg.registry.planfile.schema import validate
from prereg.registry.resolver.adoption import Donors, wanted
from prereg.registry.resolver.amendment import AmendedLineage
from prereg.registry.resolver.plan import resolve
from prereg.registry.resolver.surroundings import Surroundings


class PreparedPlan(Struct):
    plan: Plan
    path: str
    """The plan file, relative to the study."""
    warnings: list[str]
    smoke: dict[str, Phase]


def read_plan(file: Path, shown: str) -> tuple[Plan, Document]:
    """A plan with no pins, whose names and shapes are sound. Raises PlanError."""
    document = _document(file, shown)
    return resolve(validate(document), document, Surroundings())[0], document


def _document(file: Path, shown: str) -> Document:
    content = read_plan_bytes(file, shown)
    refuse_secrets(as_text(content), shown, PlanError)
    return Document(content, shown)


def prepare(
    store: Store, file: Path, donors: Donors, past: AmendedLineage | None = None, *, online: bool
) -> PreparedPlan:
    """Check and pin a plan. An amendment has a `past`. Only if `online` are models fixed at their commits."""
    path = os.path.relpath(file, store.root)
    if path.startswith("../"):
        path = file.name  # where it lay is nobody's business, and its text is stored all the same
    document = _document(file, path)
    around = Surroundings(store.root, past.plans if past else (), online=online)
    plan, smoke = resolve(model := validate(document), document, around, donors)
    sources = [other for given in model.adopt for other in donors(given.entry, wanted(given)).history]
    check_cross_checks(plan, past.plans if past else (), sources, document)
    if past:
        past.carry_names_and_gates(plan, document)
    warnings = around.warnings + check_plan(plan, document, store.root, past.plans[-1] if past else None)
    references = References(store.root)
    forebears = [*(past.plans[-1:] if past else ()), *sources]
    known = {digest for other in forebears for digest in other.all_pins().values()}
    for phases, earlier in ((plan.phases, past), (smoke, None)):
        for name in [name for name in phases if name in model.phases]:
            try:
                if earlier:
                    phases[name] = earlier.pinned(references, store, name, phases[name], known)
                else:
                    phases[name] = pinned(references, store, phases[name], known)
            except MissingInputError as error:
                document.problem((PHASES, name, "inputs"), str(error))
            else:
                warnings += _check_command(store, name, phases[name], document)
    for name, estimate in plan.estimates.items():
        if estimate.function:
            script = os.path.normpath(estimate.function.rpartition(":")[0])
            if script not in references.expand(script):
                document.problem((ESTIMATES, name, "function"), f"there is no file {script} in the study.")
            else:
                plan.function_pins[name] = hash_all(store, references.reached([script]), known)
    document.raise_problems()
    _check_writes(plan, document)
    _check_tables(store, plan)
    return PreparedPlan(plan, path, list(dict.fromkeys(warnings)), smoke)


def _check_command(store: Store, name: str, phase: Phase, document: Document) -> list[str]:
    """A script that is not there cannot be pinned, and could be written after the fact."""
    if phase.kind != "run":
        return []
    warnings, place, pins = [], (PHASES, name, "run"), phase.all_pins()
    program = split_command(phase.source)[0]
    if re.fullmatch(r"[\w.-]+", program) and program != "python" and not shutil.which(program):
        warnings.append(f"there is no command {program} on this machine's PATH.")
    words = {fill(word, cell) for word in split_command(phase.source) for cell in phase.cells().values()}
    for word in sorted(words):
        path = word.partition("=")[2] if word.startswith("-") else word
        file = store.root / path
        if not path or len(path) > 200 or any(char.isspace() or char in "$:*=" for char in path):
            continue
        if os.path.normpath(path) in pins:
            continue
        inside = f"{os.path.normpath(path)}/"
        is_outside = os.path.relpath(file, store.root).startswith("../")
        if not file.exists() and is_code(file) and not os.path.isabs(path):
            document.problem(place, f"there is no file {path} in the study. Paths start at the study's root.")
        elif file.is_dir() and path != "." and not any(pin.startswith(inside) for pin in pins):
            warnings.append(f"the folder {path} is not pinned. If it is read, add it to `inputs`.")
        elif is_outside and file.suffix and file.is_file() and is_code(file):
            warnings.append(f"{path} is outside the repository, so it is not pinned.")
    return [document.describe(place, warning) for warning in warnings]


def _check_writes(plan: Plan, document: Document) -> None:
    """A file that is about to be replaced can be nobody's pinned input."""
    readers = {path: name for name, phase in plan.phases.items() for path in phase.all_pins()}
    for name, phase in plan.phases.items():
        for path in phase.written_paths():
            if is_own(path):
                document.problem((PHASES, name, "writes"), f"{path} is among prereg's own files.")
            if reader := readers.get(path):
                advice = (
                    f"Have it read ${input_variable(name)} instead, or list the file under its `unpinned`."
                )
                document.problem((PHASES, name, "writes"), f"{path} would be pinned for {reader}. {advice}")
    document.raise_problems()


def _check_tables(store: Store, plan: Plan) -> None:
    """A table that is mended before it is pinned needs no amendment."""
    for phase in plan.phases.values():
        for label, cell in phase.cells().items() if phase.kind == "file" else ():
            path = fill(phase.source, cell)
            if phase.pins_its_file(label, cell) and (store.root / path).exists():
                with connect() as connection:
                    read_table(connection, store.root / path, path, phase.columns, phase.labels(cell))
