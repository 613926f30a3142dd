"""Which held-out files a cell must not read, and what to tell someone whose cell tried to."""

from collections.abc import Iterable, Mapping

from prereg.artifacts.store import Store
from prereg.audit.blocking_sets import sets_in_the_way
from prereg.audit.held_out.sets import contents_read
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import IntegrityError
from prereg.registry.format.held_out import HeldFile
from prereg.runner.observing.launch import seal_tables
from prereg.runner.observing.startup.prereg_seals import Seals
from prereg.words import listing

_MOST_FILES_NAMED = 3


def sealed_files(lineage_audit: LineageAudit, name: str) -> dict[str, HeldFile]:
    """Return the files that any plan of the study holds out, less those that this phase opens.

    A reproduction may also read what its original did before the set was sealed.
    """
    plan = lineage_audit.plan
    opened: dict[str, HeldFile] = {}
    for held in plan.phases[name].opens:
        opened.update(plan.held_out[held].files)
    opened_contents = {file.sha256 for file in opened.values()}
    if lineage_audit.lineage.reproduces:
        _, reproduction = lineage_audit.lineage.reproduces
        for digest in reproduction.again.get(name, {}).values():
            opened_contents |= contents_read(lineage_audit.replay.attempts[digest])

    sealed = {}
    for declaration in lineage_audit.study_sets.in_force:
        for path, file in declaration.held.files.items():
            if path not in opened and file.sha256 not in opened_contents:
                sealed[path] = file
    return sealed


def refuse_sealed(store: Store, lineage_audit: LineageAudit, name: str, paths: Iterable[str]) -> None:
    """Raise IntegrityError if any of these files, which a phase is sure to read, is sealed against it."""
    seals = Seals(*seal_tables(str(store.root), sealed_files(lineage_audit, name)))
    found = {}
    for path in sorted(paths):
        if original := seals.original_of(str(store.root / path)):
            found[path] = original
    if found:
        raise IntegrityError(describe_sealed(lineage_audit, name, found))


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
