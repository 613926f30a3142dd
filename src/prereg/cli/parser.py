"""The argument parser, which is built from the list of commands."""

from argparse import SUPPRESS, ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence

from prereg.cli.commands import COMMANDS, is_group, load_command
from prereg.version import __version__

_EPILOG = """\
a first study:
  prereg init my-study && cd my-study
  prereg add entry          register analyses/plan.yaml
  prereg run --entry 1      run it behind its gates
  prereg audit              verdicts, gates and deviations

exit codes:
  0 done   1 a phase failed or is waiting   2 bad usage, plan or table
  3 a gate did not pass   4 not what was recorded   5 --strict found a flag
"""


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
        epilog=_EPILOG,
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
