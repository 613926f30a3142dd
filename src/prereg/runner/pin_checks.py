"""Holding the study's files to their pins before work uses them. Every check raises IntegrityError."""

import glob
from collections.abc import Iterable

from prereg.artifacts.store import Store
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import IntegrityError
from prereg.registry.format.phase import Pins
from prereg.registry.pins.differences import describe_mismatch
from prereg.registry.pins.snapshot import RegisteredFiles, Registration


def describe_refusal(lineage_audit: LineageAudit, problems: list[str]) -> str:
    """Return the message that lists changed files, and says how to register the change."""
    advice = f'To register the change: prereg add entry --amends {lineage_audit.name} --reason "..."'
    return "\n".join([*dict.fromkeys(problems), advice])


def describe_changed_pins(store: Store, lineage_audit: LineageAudit, pins: Pins) -> list[str]:
    """Say how each of these files differs from its pin. One may have been changed back since."""
    entry = lineage_audit.current_name
    return [
        describe_mismatch(store, path, pin, entry) or f"{path} was changed." for path, pin in pins.items()
    ]


def describe_changed_reads(store: Store, lineage_audit: LineageAudit, paths: Iterable[str]) -> str:
    """Return the message that says how the files which stopped a command differ, and gives both ways on."""
    entry = lineage_audit.current_name
    registered = RegisteredFiles(store, Registration.of(lineage_audit.lineage.current.body))
    paths = sorted(set(paths))
    registered.keep_copies(paths)
    pins = registered.pins_of(path for path in paths if path in registered)
    problems = describe_changed_pins(store, lineage_audit, pins)
    problems += [
        f"{path} was not there when entry {entry} was registered." for path in paths if path not in pins
    ]
    if len(pins) < len(paths):
        other_way = "To go on without a new file, move it away, or have git ignore it."
    else:
        other_way = f"To use the registered files: prereg run --entry {lineage_audit.name} --as-registered"
    return f"{describe_refusal(lineage_audit, problems)}\n{other_way}"


def check_pins(store: Store, lineage_audit: LineageAudit, pins: Pins) -> None:
    """Refuse if any of these files differs from its pin."""
    store.hash_ahead(pins)
    problems = []
    for path, pin in pins.items():
        if problem := describe_mismatch(store, path, pin, lineage_audit.current_name):
            problems.append(problem)
    if problems:
        raise IntegrityError(describe_refusal(lineage_audit, problems))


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
