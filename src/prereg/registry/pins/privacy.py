"""Whether the rows of a `file` phase may go into git, as a table or as a quotation in a record.

Guarantees: the plan's `private` decides. Without it, a table stays local if git ignores any part of it.
"""

from collections.abc import Iterable
from pathlib import PurePath

from prereg.artifacts.tables.files.folders import table_files
from prereg.ledger.git.repository import Repository
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import fill


def file_table_stays_local(repository: Repository | None, phase: Phase, recorded: Iterable[str] = ()) -> bool:
    """Return whether a `file` phase's rows must be kept out of git. Without a repository, nothing is ignored.

    A table may be a folder. Its parts are the files that are in it now, and those that were: among the
    phase's pins, or among the `recorded` paths.
    """
    if phase.private is not None:
        return phase.private
    if repository is None:
        return False
    tables = {fill(phase.source, cell) for cell in phase.cells().values()}
    paths = set(tables)
    for table in tables:
        paths.update(table_files(repository.root, table))
    for path in (*phase.all_pins(), *recorded):
        if tables.intersection(map(str, PurePath(path).parents)):
            paths.add(path)
    return bool(repository.ignored(paths))
