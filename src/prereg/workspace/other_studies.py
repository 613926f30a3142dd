"""Reading the ledgers of the other studies in a repository: those that git tracks, and those run here."""

from collections.abc import Iterator
from pathlib import Path

from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.replay import Replay
from prereg.errors import IntegrityError
from prereg.ledger.git.known import FIRST_ENTRIES
from prereg.ledger.inspection import inspect_files
from prereg.workspace.workspace import Workspace


def lineages_of_other_studies(workspace: Workspace) -> Iterator[tuple[str, LineageVerdicts]]:
    """Yield each attempted lineage with its study's folder, which is "" if git no longer tracks that."""
    names: dict[str, str] = {}
    fullest: dict[str, Replay] = {}
    for name, folder in _other_ledgers(workspace):
        try:
            replay = Replay(inspect_files(folder).records)
        except IntegrityError as error:
            workspace.watcher.warning(f"The study in {folder} was not searched for earlier tries: {error}")
            continue
        # A study is found twice if it was run here, and a copy of this study has some of its lineages.
        for identity in replay.lineages.keys() - workspace.replay().lineages.keys():
            names.setdefault(identity, name)
            if identity not in fullest or replay.count > fullest[identity].count:
                fullest[identity] = replay
    for identity, replay in sorted(fullest.items()):
        lineage = replay.lineages[identity]
        if lineage.was_attempted:
            yield names[identity], LineageVerdicts(replay, lineage)


def _other_ledgers(workspace: Workspace) -> Iterator[tuple[str, Path]]:
    """Yield the name and the folder of each tracked study, and then the folders of prereg's own copies."""
    git = workspace.ledger.git
    entries = git.tracked_anywhere(FIRST_ENTRIES)
    prefixes = {path.rpartition("ledger/entries/")[0] for path in entries}
    top = git.root / ("../" * git.prefix.count("/"))
    for prefix in sorted(prefixes - {git.prefix}):
        yield prefix or "./", top / prefix
    for folder in workspace.ledger.known.folders_of_other_studies():
        yield "", folder
