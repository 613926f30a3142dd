"""Running one command so that nothing it started outlives it, or its runner."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from prereg.workspace.signals import STOP_SIGNALS

_GRACE_S = 10
NOT_STARTED = 127

# It leads the command's process group, and kills the group when its input closes. That happens when the
# command ends, and also when the runner is killed outright.
_GUARD = ["/bin/sh", "-c", "trap '' INT TERM HUP USR2; read _; kill -s KILL 0"]


_running: dict[subprocess.Popen[bytes], int] = {}
"""Each command, with its process group."""
_shield: list[str] = []


def shield_from(name: str) -> None:
    """From now on, commands start with this signal ignored."""
    _shield[:] = ["/bin/sh", "-c", f"trap '' {name}; exec \"$@\"", "sh"]


def search_path() -> str:
    """The user's PATH, then prereg's own Python, for machines that have no `python`."""
    return os.pathsep.join((os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)))


def execute(arguments: list[str], folder: Path, variables: Mapping[str, str], log: Path) -> int:
    """The exit code, negative for a signal. Ctrl-C is passed on, and then raised here."""
    try:
        with started(arguments, folder, variables, log) as command:
            return command.wait()
    except OSError as error:
        with log.open("ab") as output:
            output.write(os.fsencode(f"Cannot start {arguments[0]}: {error.strerror}.\n"))
        return NOT_STARTED


@contextmanager
def started(
    arguments: list[str], folder: Path, variables: Mapping[str, str], log: Path, *, piped: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """The command runs until the block ends. If `piped`, it is talked to, and only its errors are logged."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREREG_")}
    environment = {"PYTHONUNBUFFERED": "1", **inherited, "PATH": search_path(), **variables}
    with (
        log.open("ab") as output,
        _terminal_release() as release_terminal,
        subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard,
        subprocess.Popen(
            [*_shield, *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else output,
            stderr=output,
            process_group=guard.pid,
            preexec_fn=release_terminal,
        ) as command,
    ):
        _running[command] = guard.pid
        try:
            yield command
        except KeyboardInterrupt:
            stop_all()
            raise
        finally:
            del _running[command]
            command.kill()


@contextmanager
def _terminal_release() -> Iterator[Callable[[], object] | None]:
    """Yield the call by which a new process gives up the user's terminal, or None if there is no terminal.

    A command runs in the background, where the kernel would stop it, unseen, as soon as it asked for a
    password. With no terminal it fails at once, and its log says why. A new session would do the same,
    but would take the command out of its guard's process group.
    """
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        terminal = None
    try:
        yield None if terminal is None else partial(fcntl.ioctl, terminal, termios.TIOCNOTTY)
    finally:
        if terminal is not None:
            os.close(terminal)


def stop_all() -> None:
    """Give each command time to save a checkpoint, unless Ctrl-C comes again."""
    running, deadline = dict(_running), time.monotonic() + _GRACE_S
    number = signal.SIGTERM if signal.getsignal(signal.SIGINT) == signal.SIG_IGN else signal.SIGINT
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        for group in running.values():
            with suppress(ProcessLookupError):
                os.killpg(group, number)
        for command in running:
            command.wait(max(0, deadline - time.monotonic()))
    for command in running:
        command.kill()
        command.wait()


def was_stopped(exit_code: int) -> bool:
    """Whether something outside ended the command, such as a scheduler. A shell reports 128 + the signal."""
    return any(exit_code in (-number, 128 + number) for number in (*STOP_SIGNALS, signal.SIGKILL))
