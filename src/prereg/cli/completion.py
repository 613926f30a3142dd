"""Shell completion, including the entries, phases and gates of the study at hand.

What is offered for an option goes by the option's name, so a new command's options need nothing here.
"""

from argparse import Action, Namespace

import argcomplete
from argcomplete.completers import FilesCompleter

import prereg
from prereg.cli.commands import COMMANDS
from prereg.cli.parser import build_parser
from prereg.errors import PreregError

_FILE_OPTIONS = ("plan", "dir", "folder", "attach", "table", "out", "figures")
_ENTRY_OPTIONS = ("entry", "amends", "before", "after")
_PHASE_OPTIONS = ("phase", "rerun", "shortfall", "keep", "proof")


def complete() -> None:
    """Answer the shell's request for completions, and end the process."""
    parser = build_parser(frozenset(COMMANDS))
    argcomplete.autocomplete(parser, default_completer=_choices)  # type: ignore[arg-type]


def _choices(prefix: str, action: Action, parsed_args: Namespace, **_: object) -> list[str]:
    if action.dest in _FILE_OPTIONS:
        return list(FilesCompleter()(prefix))
    if action.dest not in (*_ENTRY_OPTIONS, *_PHASE_OPTIONS, "gate", "cell"):
        return []
    try:
        return _names_in_study(action.dest, parsed_args)
    except PreregError:
        return []


def _names_in_study(option: str, options: Namespace) -> list[str]:
    replay = prereg.Study(options.folder).workspace.replay()
    if option in _ENTRY_OPTIONS:
        return [replay.name(record) for record, _ in replay.entries.values()]
    entry = getattr(options, "entry", None) or getattr(options, "amends", None)
    plan = replay.lineage(entry).current.plan
    if option in _PHASE_OPTIONS:
        return list(plan.phases)
    if option == "gate":
        return list(plan.gates)
    labels: list[str] = []
    for phase in plan.phases.values():
        labels.extend(label for label in phase.cells() if label)
    return labels
