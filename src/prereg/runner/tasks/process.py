"""Running one command so that nothing it started outlives it, or its runner.

Every process that does a cell's work is started by `running_command`, which also sets its environment.
"""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path

from prereg.artifacts.store import HEARTBEAT_S
from prereg.runner.repeating import repeating
from prereg.workspace.signals import STOP_SIGNALS

_GRACE_S = 10
_NOT_STARTED = 127
"""The exit code that a shell gives for a program that it cannot find."""

# The guard leads the command's process group, and kills the group when its own input closes. That happens
# when the command ends, and also when the runner is killed outright.
_GUARD = ["/bin/sh", "-c", "trap '' INT TERM HUP USR2; read _; kill -s KILL 0"]

_process_groups: dict[subprocess.Popen[bytes], int] = {}
"""The process group of each command that is running."""
_command_prefix: list[str] = []
"""What `shield_from` puts before each command."""


def shield_from(signal_name: str) -> None:
    """Make every command from now on start with this signal ignored."""
    _command_prefix[:] = ["/bin/sh", "-c", f"trap '' {signal_name}; exec \"$@\"", "sh"]


def search_path() -> str:
    """Return the user's PATH, followed by prereg's own Python for machines that have no `python`."""
    return os.pathsep.join((os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)))


def execute(
    arguments: list[str],
    folder: Path,
    variables: Mapping[str, str],
    log: Path,
    on_start: Callable[[subprocess.Popen[bytes]], None],
) -> int:
    """Run a command in `folder`, and return its exit code, which is negative for a signal.

    Ctrl-C is passed on to the command, and then raised here.
    """
    try:
        with heartbeat(log), running_command(arguments, folder, variables, log) as command:
            on_start(command)
            return command.wait()
    except OSError as error:
        with log.open("ab") as output:
            output.write(os.fsencode(f"Cannot start {arguments[0]}: {error.strerror}.\n"))
        return _NOT_STARTED


@contextmanager
def running_command(
    arguments: list[str], folder: Path, variables: Mapping[str, str], log: Path, *, piped: bool = False
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a command, and kill it and all that it started when the block ends.

    If `piped`, the caller talks to it through its input and output, and only its errors are logged.
    """
    with (
        log.open("ab") as output,
        _terminal_release() as release_terminal,
        subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard,
        subprocess.Popen(
            [*_command_prefix, *arguments],
            cwd=folder,
            env=_environment_with(variables),
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else output,
            stderr=output,
            process_group=guard.pid,
            preexec_fn=release_terminal,
        ) as command,
    ):
        _process_groups[command] = guard.pid
        try:
            yield command
        except KeyboardInterrupt:
            stop_all()
            raise
        finally:
            del _process_groups[command]
            command.kill()


def heartbeat(log: Path) -> AbstractContextManager[None]:
    """Keep a log's time current in a block, so that it tells when its work or this process was killed."""

    def touch() -> None:
        with suppress(OSError):
            os.utime(log)

    return repeating(touch, HEARTBEAT_S)


def _environment_with(variables: Mapping[str, str]) -> dict[str, str]:
    """Return a command's whole environment. An inherited PREREG_ variable would be another cell's."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREREG_")}
    return {"PYTHONUNBUFFERED": "1", **inherited, "PATH": search_path(), **variables}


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
    """Stop every running command. Each has time to save a checkpoint, unless Ctrl-C comes again."""
    groups = dict(_process_groups)  # Other threads may change the original meanwhile.
    deadline = time.monotonic() + _GRACE_S
    # If this process ignores Ctrl-C, its commands have inherited that.
    ignores_interrupts = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
    stop_signal = signal.SIGTERM if ignores_interrupts else signal.SIGINT
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        for group in groups.values():
            with suppress(ProcessLookupError):
                os.killpg(group, stop_signal)
        for command in groups:
            command.wait(max(0, deadline - time.monotonic()))
    for command in groups:
        command.kill()
        command.wait()


def was_stopped(exit_code: int) -> bool:
    """Return whether something outside, such as a scheduler, ended the command that gave this exit code."""
    # Python reports a signal as its negative, and a shell as 128 more than its number.
    return any(exit_code in (-number, 128 + number) for number in (*STOP_SIGNALS, signal.SIGKILL))
