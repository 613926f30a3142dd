"""The runner's side of a worker process: starting it, sending it requests, and reading what it answers."""

import os
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from prereg.errors import Exit
from prereg.registry.phases.job import WorkRequest
from prereg.runner.tasks import worker
from prereg.runner.tasks.endings import Ending, Failure
from prereg.runner.tasks.interpreters import with_environment
from prereg.runner.tasks.process import heartbeat, running_command
from prereg.runner.tasks.worker import WorkerMessage

# Without -P, a file in the study's root could stand in for a library, unpinned.
_WORKER_ARGUMENTS = ["-P", "-m", worker.__name__]


class Worker:
    """Starts a worker process when one is first needed, and another after a failure."""

    def __init__(self, on_progress: Callable[[str], None]) -> None:
        self._on_progress = on_progress
        self._stack = ExitStack()
        self._variables: Mapping[str, str] = {}
        self._python: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self.has_worked = False
        """Whether the process has been given a cell, and so may hold a model."""

    def start_early(self, root: Path) -> None:
        """Start the process in prereg's own Python, so that it is ready by the time of its first cell.

        Until then it imports only prereg, and has nothing to log.
        """
        self._switch_to(None, {})
        self._running_process(root, Path(os.devnull))

    def _switch_to(self, python: str | None, variables: Mapping[str, str]) -> None:
        """End the process, unless it is of this Python and has these variables."""
        if (python, variables) != (self._python, self._variables):
            self.close()
            self._python = python
            self._variables = variables

    def uses_any(self, gpus: Collection[str]) -> bool:
        """Return whether the process was last given any of these GPUs."""
        own_gpus = self._variables.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return any(gpu in own_gpus for gpu in gpus)

    def carry_out(self, request: WorkRequest, python: str | None, variables: Mapping[str, str]) -> Ending:
        """Have this Python, or prereg's own, do one cell under these variables. Return how that ended."""
        self._switch_to(python, variables)
        if self._process and self._process.poll() is not None:
            self.close()  # It died while it waited, which is no fault of this cell.
        try:
            with heartbeat(Path(request.log)):
                process = self._running_process(Path(request.root), Path(request.log))
                self.has_worked = True
                ending = self._ask(process, request)
        except BaseException as error:
            # The error is passed in, so that after Ctrl-C the process has time to save a checkpoint.
            self._process = None
            self._stack.__exit__(type(error), error, error.__traceback__)
            raise
        if ending.code:
            self.close()
        return ending

    def _running_process(self, root: Path, log: Path) -> subprocess.Popen[bytes]:
        if self._process is None:
            arguments = [self._python or sys.executable, *_WORKER_ARGUMENTS]
            variables = with_environment(self._python, self._variables)
            command = running_command(arguments, root, variables, log, piped=True)
            self._process = self._stack.enter_context(command)
            self.has_worked = False
        return self._process

    def _ask(self, process: subprocess.Popen[bytes], request: WorkRequest) -> Ending:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):  # A process that has died is reported below, by its exit code.
            process.stdin.write(msgspec.json.encode(request) + b"\n")
            process.stdin.flush()
        for line in process.stdout:
            message = msgspec.json.decode(line, type=WorkerMessage)
            if not message.progress:
                return _ending_from(message)
            self._on_progress(message.progress)
        # It ended without a result, which is a failure even if it exited with 0.
        return Ending(process.wait() or 1)

    def close(self) -> None:
        """End the process, which frees what it holds, such as a GPU's memory."""
        self._process = None
        self._stack.close()


def _ending_from(result: WorkerMessage) -> Ending:
    code = 0 if result.exit_code == Exit.OK else 1
    problem = Failure(result.exit_code, result.problem) if result.problem else None
    return Ending(code, result.facts, problem, packages=result.packages)
