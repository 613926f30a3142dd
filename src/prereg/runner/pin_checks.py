"""Holding the study's files to their pins before work uses them. Every check raises IntegrityError."""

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


def describe_refusal(lineage_audit: LineageAudit, problems: list[str]) -> str:
    """Return the message that lists changed files, and says how to register the change."""
    advice = f'To register the change: prereg add entry --amends {lineage_audit.name} --reason "..."'
    return "\n".join([*dict.fromkeys(problems), advice])


def check_pins(store: Store, lineage_audit: LineageAudit, pins: Pins) -> None:
    """Refuse if any of these files differs from its pin."""
    problems = []
    for path, pin in pins.items():
        if problem := describe_mismatch(store, path, pin, lineage_audit.current_name):
            problems.append(problem)
    if problems:
        raise IntegrityError(describe_refusal(lineage_audit, problems))


def check_before_running(
    store: Store, lineage_audit: LineageAudit, phases: Collection[str], reruns: Collection[str]
) -> None:
    """Check the pins of the selected phases as a run begins, so that it fails now rather than hours in.

    The files that all cells of an unfinished phase share must be there. Any other file is checked only if
    it is there and is small, so that a clone can go on without the data behind finished work.
    """
    required: Pins = {}
    optional: Pins = {}
    for name in phases:
        phase = lineage_audit.plan.phases[name]
        if name in reruns or not lineage_audit.latest.is_done(name):
            required.update(phase.pins)
        optional.update(phase.all_pins())
        if name not in reruns:
            for result in lineage_audit.latest.finished(name).values():
                optional.update(result.source)
    for pins in lineage_audit.plan.function_pins.values():
        optional.update(pins)

    at_hand = {}
    for path, pin in optional.items():
        if (store.root / path).is_file() and is_small(store, path):
            at_hand[path] = pin
    check_pins(store, lineage_audit, {**at_hand, **required})


def check_nothing_new(
    workspace: Workspace, references: References, lineage_audit: LineageAudit, name: str, label: str
) -> None:
    """Refuse if a cell would use a file that was not there at registration, which is a change too."""
    phase = lineage_audit.plan.phases[name]
    cell = lineage_audit.graph.cells(name)[label]
    if phase.runs_code:
        new_files = _new_files_of_code(workspace, references, lineage_audit, name, label)
        refuse_new_files(lineage_audit, name, new_files)
    elif phase.kind == "file" and phase.pins_its_file(label, cell):
        parts = set(table_files(workspace.root, fill(phase.source, cell)))
        new_parts = parts.difference(phase.pins_of(label), lineage_audit.lineage.late_files())
        refuse_new_files(lineage_audit, name, new_parts)


def _new_files_of_code(
    workspace: Workspace, references: References, lineage_audit: LineageAudit, name: str, label: str
) -> list[str]:
    """Return the unpinned files that a cell's code would find, less the data that a run put there."""
    phase = lineage_audit.plan.phases[name]
    cell = lineage_audit.graph.cells(name)[label]
    try:
        unpinned = files_of(references, phase, cell).difference(phase.pins_of(label))
        if not unpinned:
            return []
        declared_inputs = inputs_of(references, phase, cell)
    except MissingInputError as error:
        raise IntegrityError(str(error)) from None
    late_files = lineage_audit.lineage.late_files()

    def was_brought_by_a_run(path: str) -> bool:
        file = workspace.root / path
        if is_code(file):
            return False
        return workspace.is_side_effect(file) or late_files.get(path) == workspace.store.hash_file(file)

    return [path for path in unpinned if path in declared_inputs or not was_brought_by_a_run(path)]


def refuse_new_files(lineage_audit: LineageAudit, user: str, paths: Iterable[str]) -> None:
    """Refuse if there are any `paths`: files that `user`, a phase or an estimate, would use unpinned."""
    when = f"when entry {lineage_audit.current_name} was registered"
    problems = [f"{user} would use {path}, which was not there {when}." for path in sorted(paths)]
    if problems:
        raise IntegrityError(describe_refusal(lineage_audit, problems))


def drop_bytecode(store: Store, pins: Pins) -> None:
    """Delete the cached bytecode of pinned Python files, since it may be that of other code.

    Python trusts the cache as long as the source has the same size, and was written in the same second.
    """
    for path in pins:
        if not path.endswith(".py"):
            continue
        source = store.root / path
        for cached in (source.parent / "__pycache__").glob(f"{glob.escape(source.stem)}.*.pyc"):
            cached.unlink(missing_ok=True)
