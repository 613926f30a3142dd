"""Shell completion, including the entries, phases and gates of the study at hand."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Iterator

import argcomplete
from argcomplete.completers import FilesCompleter

from prereg.errors import PreregError

_ENTRIES = ("entry", "amends", "before", "after")
_PHASES = ("phase", "rerun", "shortfall", "keep", "proof")


def complete(parser: ArgumentParser) -> None:
    argcomplete.autocomplete(parser, default_completer=_choices)  # type: ignore[arg-type]


def _choices(prefix: str, action: Action, parsed_args: Namespace, **_: object) -> list[str]:
    if action.dest in ("plan", "dir", "folder", "attach", "table", "out", "figures"):
        return list(FilesCompleter()(prefix))
    try:
        return list(_names(action.dest, parsed_args))
    except PreregError:
        return []


def _names(option: str, options: Namespace) -> Iterator[str]:
    if option not in (*_ENTRIES, *_PHASES, "gate", "cell"):
        return
    from prereg.api import Study

    replay = Study(options.folder).workspace.replay()
    if option in _ENTRIES:
        yield from (replay.name(record) for record, _ in replay.entries.values())
        return
    plan = replay.lineage(getattr(options, "entry", None) or getattr(options, "amends", None)).current.plan
    if option == "cell":
        yield from (label for phase in plan.phases.values() for label in phase.cells() if label)
    else:
        yield from plan.gates if option == "gate" else plan.phases
