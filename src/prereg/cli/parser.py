"""The argument parser, which is built from the list of commands."""

from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence

from prereg.cli.commands import COMMANDS, is_group, load_command
from prereg.errors import Exit
from prereg.version import __version__

_EPILOG = """\
a first study:
  prereg init my-study && cd my-study
  prereg add entry          register analyses/plan.yaml
  prereg run --entry 1      run it behind its gates
  prereg audit              verdicts, gates and deviations

exit codes:
"""

EXIT_CODES = {
    Exit.OK: "done, whatever the hypotheses' outcomes",
    Exit.PHASE: "a phase failed or is waiting",
    Exit.USAGE: "bad usage, plan or table",
    Exit.GATE: "a gate or an anchor stopped the work, or a held-out set has no look left",
    Exit.INTEGRITY: "the ledger, an artifact or a pinned file is not what was recorded",
    Exit.FLAGGED: "a strict audit found a flagged deviation",
    Exit.NOT_REPRODUCED: "a reproduction got another verdict, or other output with no verdict",
    Exit.INTERRUPTED: "stopped by Ctrl-C",
}


def commands_named_in(arguments: Sequence[str]) -> frozenset[str]:
    """Return the commands whose words are all among the arguments. No other command can be the one meant."""
    words = set(arguments)
    return frozenset(name for name in COMMANDS if words.issuperset(name.split()))


def build_parser(with_options: frozenset[str]) -> ArgumentParser:
    """Return a parser that lists every command, but imports and adds the options of only those named.

    The options that it returns have the command's name in `command`. That is None if the arguments stop
    short of a command, and `print_help` then lists the commands that could follow.
    """
    parser = ArgumentParser(
        prog="prereg",
        description="An append-only pre-registration ledger with a gated runner.",
        epilog=_EPILOG + "\n".join(f"{code:>5}  {meaning}" for code, meaning in EXIT_CODES.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"prereg {__version__}")
    parser.add_argument("-C", dest="folder", default=".", metavar="DIR", help="work in DIR")
    parser.set_defaults(command=None, print_help=parser.print_help)
    groups = {"": parser.add_subparsers(title="commands", metavar="COMMAND")}
    for name, summary in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        subparser = groups[group].add_parser(word, help=summary, description=summary, allow_abbrev=False)
        if is_group(name):
            subparser.set_defaults(print_help=subparser.print_help)
            groups[name] = subparser.add_subparsers(title="commands", metavar="COMMAND")
        elif name in with_options:
            subparser.set_defaults(command=name, json=False)
            subparser.add_argument("-C", dest="folder", default=SUPPRESS, help=SUPPRESS)  # it may come last
            load_command(name).add_options(subparser)
    return parser
