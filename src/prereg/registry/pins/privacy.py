"""Whether the rows of a `file` phase may go into git, as a table or as a quotation in a record.

Guarantees: the plan's `private` decides. Without it, a table stays local if git ignores any part of it.
"""

from collections.abc import Iterable

from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.patterns import PathSet
from prereg.ledger.git.repository import Repository
from prereg.registry.format.phase import Phase
from prereg.registry.format.placeholders import fill


def file_table_stays_local(repository: Repository | None, phase: Phase, recorded: Iterable[str] = ()) -> bool:
    """Return whether a `file` phase's rows must be kept out of git. Without a repository, nothing is ignored.

    A table may be many files. Its parts are the files that it has now, and those that were: among the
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
    parts = PathSet.of(tables)
    paths.update(path for path in (*phase.all_pins(), *recorded) if path in parts)
    return bool(repository.ignored(paths))
