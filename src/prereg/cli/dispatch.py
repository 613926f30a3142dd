"""The running of one command, and the turning of whatever goes wrong into a message and an exit code."""

import errno
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager

from prereg.artifacts.engine import full_disk
from prereg.cli.commands import load_command
from prereg.cli.console import Console, discard_output
from prereg.errors import Exit, PreregError
from prereg.workspace.signals import STOP_SIGNALS

_KILLED_BY_SIGNAL = 128
"""A shell reports a process that a signal ended as this number plus the signal's."""


def dispatch(options: Namespace) -> int:
    """Run the command that the options name, and return its exit code. A bug is raised as it is."""
    console = Console(as_json=options.json)
    signals_received: list[int] = []
    try:
        with _interrupt_on_stop_signals(signals_received), chdir(options.folder):
            code: Exit | None = load_command(options.command).run(options, console)
            sys.stdout.flush()
            return int(code or Exit.OK)
    except BaseException as error:
        if signals_received:  # the error may be of any type, since DuckDB turns an interrupt into its own
            console.warning(_interruption_message(options.command))
            return _KILLED_BY_SIGNAL + signals_received[0]
        if isinstance(error, BrokenPipeError):
            discard_output(sys.stdout)
            return _KILLED_BY_SIGNAL + signal.SIGPIPE
        if isinstance(error, PreregError):
            return console.fail(str(error), error.exit_code)
        cause = full_disk(error) or error
        if isinstance(cause, OSError):
            exit_code = Exit.PHASE if options.command == "run" else Exit.USAGE
            return console.fail(_describe_os_error(cause), exit_code)
        raise


@contextmanager
def _interrupt_on_stop_signals(received: list[int]) -> Iterator[None]:
    """Raise KeyboardInterrupt on any signal that asks the process to stop, and add it to `received`."""

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as restore:
        for number in STOP_SIGNALS:
            handler = signal.getsignal(number)
            if handler != signal.SIG_IGN:  # a signal that is ignored, as under nohup, stays ignored
                signal.signal(number, interrupt)
                restore.callback(signal.signal, number, handler)
        yield


def _interruption_message(command: str) -> str:
    if command == "run":
        return "Interrupted. Finished cells are kept, and the same command resumes."
    return "Interrupted."


def _describe_os_error(error: OSError) -> str:
    message = f"{error.strerror or error}."
    if error.filename:
        message = f"{error.filename}: {message}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        message += " Nothing that was recorded is lost. Free some space, and repeat the command."
    return message
