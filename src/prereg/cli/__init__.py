# PYTHON_ARGCOMPLETE_OK
"""The `prereg` command: parse arguments, call the API, print. Nothing heavy loads before it is needed."""

import gc
import os
import sys
from collections.abc import Sequence

from prereg.cli.parser import build_parser


def program() -> None:
    """`main`, for a process that does nothing else."""
    # Imports and records make many objects and almost no cycles, so collecting often only costs time.
    gc.set_threshold(1_000_000)
    code = main()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # all is on disk, and freeing it object by object would take a tenth of the time


def main(arguments: Sequence[str] | None = None) -> int:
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
