# PYTHON_ARGCOMPLETE_OK
"""The `prereg` command: parse arguments, call the API, print. Nothing heavy loads before it is needed."""

import gc
import os
import signal
import sys
from collections.abc import Sequence


def program() -> None:
    """`main`, for a process that does nothing else."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _leave_at_once)
    # Imports and records make many objects and almost no cycles, so collecting often only costs time.
    gc.set_threshold(1_000_000)
    code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # all is on disk, and freeing it object by object would take a tenth of the time


def _leave_at_once(number: int, _: object) -> None:
    """Handle Ctrl-C before a command has begun or after it has ended, when there is nothing to finish."""
    os._exit(128 + number)


def main(arguments: Sequence[str] | None = None) -> int:
    from prereg.cli.parser import build_parser

    parser = build_parser()
    if "_ARGCOMPLETE" in os.environ:
        from prereg.cli.completion import complete

        complete(parser)
    options = parser.parse_args(arguments)
    if not hasattr(options, "command"):
        getattr(options, "parser", parser).print_help(sys.stderr)
        return 2
    from prereg.cli.dispatch import dispatch

    return dispatch(options)
