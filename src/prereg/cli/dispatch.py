"""Running one command, and turning whatever goes wrong into a message and an exit code."""

import errno
import os
import signal
import sys
from argparse import Namespace
from contextlib import ExitStack

from prereg.artifacts.engine import full_disk
from prereg.cli import commands
from prereg.cli.console import Console
from prereg.errors import Exit, PreregError
from prereg.workspace.signals import STOP_SIGNALS


def dispatch(options: Namespace) -> int:
    console, stops = Console(as_json=options.json), []

    def stop(number: int, _: object) -> None:
        stops.append(number)
        raise KeyboardInterrupt

    try:
        with ExitStack() as undo:
            for number in STOP_SIGNALS:
                if (handler := signal.getsignal(number)) != signal.SIG_IGN:  # as under nohup
                    signal.signal(number, stop)
                    undo.callback(signal.signal, number, handler)
            undo.callback(os.chdir, os.getcwd())
            os.chdir(options.folder)
            code: Exit | None = getattr(commands, options.command)(options, console)
            sys.stdout.flush()
            return int(code or Exit.OK)
    except BaseException as error:
        if stops:  # DuckDB turns an interrupt into an error of its own
            resume = (
                " Finished cells are kept, and the same command resumes." if options.command == "run" else ""
            )
            console.warning(f"Interrupted.{resume}")
            return 128 + stops[0]
        if isinstance(error, BrokenPipeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 128 + signal.SIGPIPE
        if isinstance(error, PreregError):
            return console.fail(str(error), error.exit_code)
        if isinstance(error := full_disk(error) or error, OSError):
            place = f"{error.filename}: " if error.filename else ""
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            advice = " Nothing that was recorded is lost. Free some space, and repeat the command." * is_full
            return console.fail(
                f"{place}{error.strerror or error}.{advice}",
                Exit.PHASE if options.command == "run" else Exit.USAGE,
            )
        raise
