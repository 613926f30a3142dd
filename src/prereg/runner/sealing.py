"""Which held-out files a cell must not read, and what to tell someone whose cell tried to."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import msgspec

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.names import table_suffix
from prereg.artifacts.tables.table import RowDigest
from prereg.audit.blocking_sets import sets_in_the_way
from prereg.audit.held_out.sets import contents_read
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import IntegrityError
from prereg.ledger.disk import read_if_there, write_whole
from prereg.registry.format.held_out import HeldFile
from prereg.registry.format.keys import key_of
from prereg.runner.observing.launch import seal_tables
from prereg.runner.observing.startup.prereg_seals import Seals
from prereg.words import listing

_MOST_FILES_NAMED = 3


def _sealed_files(lineage_audit: LineageAudit, name: str) -> dict[str, HeldFile]:
    """Return the files that any plan of the study holds out, less those that this phase may read."""
    plan = lineage_audit.plan
    opened_paths: set[str] = set()
    for held in plan.phases[name].opens:
        opened_paths.update(plan.held_out[held].files)
    readable = _readable_contents(lineage_audit, name)

    sealed = {}
    for declaration in lineage_audit.study_sets.in_force:
        for path, file in declaration.held.files.items():
            if path not in opened_paths and readable.isdisjoint(file.contents()):
                sealed[path] = file
    return sealed


def files_to_stop_at(store: Store, lineage_audit: LineageAudit, name: str, label: str) -> dict[str, HeldFile]:
    """Return the files that are sealed against a cell, and those of its pins that are re-saved copies."""
    files = _sealed_files(lineage_audit, name)
    pins = lineage_audit.plan.phases[name].pins_of(label)
    for path in resaved_copies(store, lineage_audit, name, pins.keys() - files.keys()):
        files[path] = HeldFile(store.hash_file(store.root / path), (store.root / path).stat().st_size)
    return files


def _readable_contents(lineage_audit: LineageAudit, name: str) -> set[str]:
    """Return the hashes of the sets that a phase opens, or is handed by one that prepares them.

    A reproduction may also read what its original did before the set was sealed.
    """
    plan = lineage_audit.plan
    contents: set[str] = set()
    for held in plan.phases[name].opens:
        for file in plan.held_out[held].files.values():
            contents |= file.contents()
    for _, looks in lineage_audit.held_sets:
        if looks.holders.is_handed_it(lineage_audit.graph, name):
            contents |= looks.contents
    if lineage_audit.lineage.reproduces:
        _, reproduction = lineage_audit.lineage.reproduces
        for digest in reproduction.again.get(name, {}).values():
            contents |= contents_read(lineage_audit.replay.attempts[digest])
    return contents


def refuse_sealed(store: Store, lineage_audit: LineageAudit, name: str, paths: Collection[str]) -> None:
    """Raise IntegrityError if any of these files, which a phase is sure to read, is sealed against it."""
    seals = Seals(*seal_tables(str(store.root), _sealed_files(lineage_audit, name)))
    found = {}
    for path in sorted(paths):
        if original := seals.original_of(str(store.root / path)):
            found[path] = original
    found = found or resaved_copies(store, lineage_audit, name, paths)
    if found:
        raise IntegrityError(describe_sealed(lineage_audit, name, found))


def resaved_copies(
    store: Store, lineage_audit: LineageAudit, name: str, paths: Iterable[str]
) -> dict[str, str]:
    """Return the files that have the rows of one that is sealed against a phase, each with its original."""
    originals = {file.rows: path for path, file in _sealed_files(lineage_audit, name).items() if file.rows}
    if not originals:
        return {}
    from prereg.artifacts.tables.row_digests import tables_among

    readable = _readable_contents(lineage_audit, name)
    counts = sorted({rows.count for rows in originals})
    copies = {}
    for path in tables_among(store.root, paths):
        file = store.root / path
        if store.hash_file(file) not in readable:
            rows = _noted_rows(store, file, counts)
            if rows in originals:
                copies[path] = originals[rows]
    return copies


def _noted_rows(store: Store, file: Path, counts: list[int]) -> RowDigest | None:
    """Return a file's rows if it has one of these numbers of them. A note spares later cells the reading."""
    from prereg.artifacts.tables.row_digests import row_digest

    note = store.local / "rows" / key_of(store.hash_file(file), table_suffix(file), counts)
    if noted := read_if_there(note):
        return msgspec.json.decode(noted, type=RowDigest | None)
    rows = row_digest(file, counts)
    write_whole(note, msgspec.json.encode(rows), synced=False)
    return rows


def describe_sealed(lineage_audit: LineageAudit, name: str, originals: Mapping[str, str]) -> str:
    """Say why a phase may not read these files, each of which is given with the one that is held out."""
    lines = []
    held_name = ""
    for path, original in list(originals.items())[:_MOST_FILES_NAMED]:
        subject = path if path == original else f"{path} is a copy of {original}, which"
        for declaration in lineage_audit.study_sets.in_force:
            if original in declaration.held.files:
                held_name = declaration.name
                entry = lineage_audit.replay.name(declaration.version.record)
                lines.append(f"{subject} is held out as {held_name} by entry {entry}.")
                break
    if lineage_audit.lineage.is_smoke:
        lines.append(f"No smoke run may read it. Have {name} read a stand-in under its `smoke`.")
    else:
        lines.append(
            f"Have {name} read other data. Or, to spend a look, register the set under `held_out` and give "
            f"the phase `opens: [{held_name}]`."
        )
    return "\n".join(lines)


def spent_warnings(lineage_audit: LineageAudit) -> list[str]:
    """Return a warning for each set at which a plan's unfinished work would overstep the budget."""
    spent: dict[str, None] = {}
    for name in lineage_audit.plan.phases:
        for label in lineage_audit.graph.cells(name).keys() - lineage_audit.latest.finished(name).keys():
            spent.update(dict.fromkeys(sets_in_the_way(lineage_audit, name, label)))
    return [describe_spent(lineage_audit, name) for name in spent]


def describe_spent(lineage_audit: LineageAudit, name: str) -> str:
    """Say that a set has no look left for the work in hand, and what can be done."""
    looks = dict(lineage_audit.held_sets)[name]
    entries = dict.fromkeys(lineage_audit.replay.lineage_name(look.lineage) for look in looks.looks)
    entry = lineage_audit.name
    lines = [
        f"Opening {name} again would be look {len(looks.looks) + 1}. It has a budget of {looks.budget}, "
        f"and was opened by entry {listing(entries)}.",
        f"To take it, flagged unless the rows stay the same: prereg add override --entry {entry} "
        f'--held-out {name} --reason "..."',
    ]
    if entry in entries:
        lines.append(f"To check finished work, which takes no look: prereg reproduce --entry {entry}")
    return "\n".join(lines)
