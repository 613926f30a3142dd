# PYTHON_ARGCOMPLETE_OK
"""The `prereg` command. It parses arguments, calls the API and prints. No other package prints or exits.

Guarantees: data goes to standard output and all else to standard error. Help imports nothing heavy.

Reading order:

1. `commands` lists the commands and holds a file for each. `options` and `views` are what several share.
2. `parser` and `completion` follow from that list.
3. `dispatch` runs one command and turns its errors into exit codes, and `console` does the printing.
   `live` is its display of a running cell.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence

from prereg.errors import Exit


def program() -> None:
    """Run `main` in a process that does nothing else, and end that process."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _leave_at_once)
    # Records make many objects and almost no cycles. Collecting rarely saves a sixth of `verify`, `audit`
    # and `status` on a ledger of 100 plans with their runs.
    gc.set_threshold(1_000_000)
    code = main()
    atexit._run_exitfuncs()  # These remove temporary folders, such as an unpacked archive.
    sys.stdout.flush()
    sys.stderr.flush()
    # All is on disk. Skipping Python's teardown saves a seventh of `status`, and a tenth of a short run.
    os._exit(code)


def _leave_at_once(number: int, _: object) -> None:
    """Handle Ctrl-C before a command has begun or after it has ended, when there is nothing to finish."""
    os._exit(128 + number)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit code. None stands for `sys.argv`."""
    # These are imported only now, so that `program` is already handling Ctrl-C while they load.
    from prereg.cli.parser import build_parser, commands_named_in

    if "_ARGCOMPLETE" in os.environ:
        from prereg.cli.completion import complete

        complete()
    if arguments is None:
        arguments = sys.argv[1:]
    options = build_parser(commands_named_in(arguments)).parse_args(arguments)
    if options.command is None:
        options.print_help(sys.stderr)
        return int(Exit.USAGE)

    from prereg.cli.dispatch import dispatch

    return dispatch(options)
