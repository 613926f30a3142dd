"""Holding the study's files to their pins while it runs."""

import glob
from collections.abc import Collection, Iterable

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.folders import table_files
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import IntegrityError
from prereg.registry.format.phase import Pins
from prereg.registry.format.placeholders import fill
from prereg.registry.pins.files import MissingInputError, describe_mismatch, files_of, inputs_of, is_small
from prereg.registry.pins.references import References, is_code
from prereg.workspace.workspace import Workspace


def refusal(lineage_audit: LineageAudit, problems: list[str]) -> str:
    advice = f'To register the change: prereg add entry --amends {lineage_audit.name} --reason "..."'
    return "\n".join([*dict.fromkeys(problems), advice])


def _refuse(lineage_audit: LineageAudit, problems: list[str]) -> None:
    if problems:
        raise IntegrityError(refusal(lineage_audit, problems))


def check_pins(store: Store, lineage_audit: LineageAudit, pins: Pins) -> None:
    """Raises IntegrityError for a file that differs."""
    found = (
        describe_mismatch(store, path, digest, lineage_audit.current_name) for path, digest in pins.items()
    )
    _refuse(lineage_audit, [problem for problem in found if problem])


def check_before_running(
    store: Store, lineage_audit: LineageAudit, phases: Collection[str], reruns: Collection[str]
) -> None:
    """Fail now, rather than hours in. Of finished work, files that are absent or large are let be."""
    pins: Pins = {}
    settled: Pins = {}
    for name in phases:
        phase, finished = lineage_audit.plan.phases[name], lineage_audit.latest.finished(name)
        if name in reruns or not lineage_audit.latest.is_done(name):
            pins.update(phase.pins)
        settled.update(phase.all_pins())
        if name not in reruns:
            settled.update(pin for result in finished.values() for pin in result.source.items())
    settled.update(pin for pins in lineage_audit.plan.function_pins.values() for pin in pins.items())
    present = {
        path: pin for path, pin in settled.items() if (store.root / path).is_file() and is_small(store, path)
    }
    check_pins(store, lineage_audit, {**present, **pins})


def check_nothing_new(
    workspace: Workspace, references: References, lineage_audit: LineageAudit, name: str, label: str
) -> None:
    """A file that appears where a script looks for it is a change too, unless a run wrote it."""
    phase, cell = lineage_audit.plan.phases[name], lineage_audit.graph.cells(name)[label]
    if phase.kind == "file" and label not in phase.adopted and phase.pins_its_file(label, cell):
        parts = set(table_files(workspace.root, fill(phase.source, cell)))
        refuse_newcomers(
            lineage_audit, name, parts.difference(phase.pins_of(label), lineage_audit.lineage.late_files())
        )
    if not phase.runs_code or label in phase.adopted:
        return
    try:
        new = files_of(references, phase, cell).difference(phase.pins_of(label))
        asked = inputs_of(references, phase, cell) if new else set()
    except MissingInputError as error:
        raise IntegrityError(str(error)) from None
    read = lineage_audit.lineage.late_files() if new else {}

    def was_brought_by_a_run(path: str) -> bool:
        file = workspace.root / path
        return not is_code(file) and (
            workspace.is_side_effect(file) or read.get(path) == workspace.store.hash_file(file)
        )

    refuse_newcomers(
        lineage_audit, name, [path for path in new if path in asked or not was_brought_by_a_run(path)]
    )


def refuse_newcomers(lineage_audit: LineageAudit, user: str, paths: Iterable[str]) -> None:
    when = f"when entry {lineage_audit.current_name} was registered"
    _refuse(
        lineage_audit, [f"{user} would use {path}, which was not there {when}." for path in sorted(paths)]
    )


def drop_bytecode(store: Store, pins: Pins) -> None:
    """Python trusts cached bytecode if the source's size and second match, so it can be of other code."""
    for file in (store.root / path for path in pins if path.endswith(".py")):
        for cached in (file.parent / "__pycache__").glob(f"{glob.escape(file.stem)}.*.pyc"):
            cached.unlink(missing_ok=True)
