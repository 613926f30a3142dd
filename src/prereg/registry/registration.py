"""Everything that happens to a plan file before it is registered. Nothing here writes."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from prereg.artifacts.engine import connect
from prereg.artifacts.store import Store
from prereg.artifacts.tables import read_table
from prereg.errors import PlanError, UsageError
from prereg.registry.checks import check_plan
from prereg.registry.document import Document
from prereg.registry.graph import ESTIMATES, PHASES
from prereg.registry.pins import MissingInputError, hash_all, holds_secret, pin_cells
from prereg.registry.plan import Phase, Pins, Plan
from prereg.registry.references import References, is_code
from prereg.registry.resolve import resolve
from prereg.registry.schema import validate
from prereg.registry.templates import fill, split


class Checked(Struct):
    plan: Plan
    path: str
    """The plan file, relative to the study."""
    warnings: list[str]


def read_plan(file: Path, shown: str) -> tuple[Plan, Document]:
    """A plan with no pins, whose names and shapes are sound. Raises PlanError."""
    if not file.is_file():
        raise UsageError(f"There is no plan file {shown}.")
    content = file.read_bytes()
    if holds_secret(content):
        raise PlanError(
            f"{shown} holds the value of a secret environment variable, and plans go into git. Remove it: "
            "phases inherit the environment."
        )
    document = Document(content, shown)
    return resolve(validate(document), document), document


def prepare(store: Store, file: Path, previous: Plan | None = None, arrived: Pins | None = None) -> Checked:
    """Check and pin a plan. For an amendment, `arrived` are the late files that its lineage has read."""
    path = os.path.relpath(file, store.root)
    if path.startswith("../"):
        path = file.name  # where it lay is nobody's business, and its text is stored all the same
    plan, document = read_plan(file, path)
    warnings = check_plan(plan, document, store.root, previous)
    references = References(store.root)
    for name, phase in plan.phases.items():
        try:
            pins, cell_pins = pin_cells(references, store, phase)
        except MissingInputError as error:
            document.problem((PHASES, name, "inputs"), str(error))
            continue
        phase = replace(phase, pins=pins, cell_pins=cell_pins)
        plan.phases[name] = _without_latecomers(
            store, phase, previous.phases.get(name) if previous else None, arrived or {}
        )
        warnings += _check_command(store, name, phase, document)
    for name, estimate in plan.estimates.items():
        if estimate.function:
            script = os.path.normpath(estimate.function.rpartition(":")[0])
            if script not in references.expand(script):
                document.problem((ESTIMATES, name, "function"), f"there is no file {script} in the study.")
            else:
                plan.function_pins[name] = hash_all(store, references.reached([script]))
    document.raise_problems()
    _check_tables(store, plan)
    return Checked(plan, path, warnings)


def _without_latecomers(store: Store, phase: Phase, before: Phase | None, arrived: Pins) -> Phase:
    """Amending something else must not turn a file that appeared meanwhile into a change of method.

    Those are a late `file` that has been read, and data that unchanged code names, such as its own cache.
    """
    if before is None or (before.source, before.inputs) != (phase.source, phase.inputs):
        return phase
    old, now = before.all_pins(), phase.all_pins()
    references = References(store.root)
    asked = {
        path
        for cell in phase.cells().values()
        for text in phase.inputs
        for path in references.expand(fill(text, cell))
    }
    same_code = phase.kind == "run" and old.items() <= now.items() and before.unpinned == phase.unpinned

    def kept(pins: Mapping[str, str], label: str | None = None) -> Pins:
        incidental = same_code and (label is None or label in before.cells())
        return {
            path: digest
            for path, digest in pins.items()
            if path in old
            or path in asked
            or not (
                arrived.get(path) == digest
                if phase.kind == "file"
                else incidental and not is_code(store.root / path)
            )
        }

    cell_pins = {label: own for label, pins in phase.cell_pins.items() if (own := kept(pins, label))}
    return replace(phase, pins=kept(phase.pins), cell_pins=cell_pins)


def _check_command(store: Store, name: str, phase: Phase, document: Document) -> list[str]:
    """A script that is not there cannot be pinned, and could be written after the fact."""
    if phase.kind != "run":
        return []
    warnings, place, pinned = [], (PHASES, name, "run"), phase.all_pins()
    words = {fill(word, cell) for word in split(phase.source) for cell in phase.cells().values()}
    for word in sorted(words):
        path = word.partition("=")[2] if word.startswith("-") else word
        file = store.root / path
        if not path or len(path) > 200 or any(char.isspace() or char in "$:*=" for char in path):
            continue
        if not file.exists() and is_code(file) and not os.path.isabs(path):
            document.problem(place, f"there is no file {path} in the study. Paths start at the study's root.")
        elif (
            file.is_dir()
            and path != "."
            and not any(pin.startswith(f"{os.path.normpath(path)}/") for pin in pinned)
        ):
            warnings.append(
                document.describe(
                    place, f"the folder {path} is not pinned. If it is read, add it to `inputs`."
                )
            )
        elif (
            file.suffix
            and file.is_file()
            and os.path.relpath(file, store.root).startswith("../")
            and is_code(file)
        ):
            warnings.append(document.describe(place, f"{path} is outside the study, so it is not pinned."))
    return warnings


def _check_tables(store: Store, plan: Plan) -> None:
    """A table that is mended before it is pinned needs no amendment."""
    for phase in plan.phases.values():
        for label, cell in phase.cells().items() if phase.kind == "file" else ():
            if (path := fill(phase.source, cell)) in phase.pins_of(label):
                with connect() as connection:
                    read_table(connection, store.root / path, path, phase.types(), phase.labels(cell))
