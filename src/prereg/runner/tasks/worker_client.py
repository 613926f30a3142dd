"""The runner's side of a worker process: starting it, sending it requests, and reading what it answers."""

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
from prereg.runner.tasks.process import running_command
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

    def uses_any(self, gpus: Collection[str]) -> bool:
        """Return whether the process was last given any of these GPUs."""
        own_gpus = self._variables.get("CUDA_VISIBLE_DEVICES", "").split(",")
        return any(gpu in own_gpus for gpu in gpus)

    def carry_out(self, request: WorkRequest, python: str | None, variables: Mapping[str, str]) -> Ending:
        """Have this Python, or prereg's own, do one cell under these variables. Return how that ended."""
        if (python, variables) != (self._python, self._variables):
            self.close()
            self._python = python
            self._variables = variables
        try:
            ending = self._ask(self._running_process(request), request)
        except BaseException as error:
            # The error is passed in, so that after Ctrl-C the process has time to save a checkpoint.
            self._process = None
            self._stack.__exit__(type(error), error, error.__traceback__)
            raise
        if ending.code:
            self.close()
        return ending

    def _running_process(self, request: WorkRequest) -> subprocess.Popen[bytes]:
        if self._process is None:
            arguments = [self._python or sys.executable, *_WORKER_ARGUMENTS]
            variables = with_environment(self._python, self._variables)
            command = running_command(arguments, Path(request.root), variables, Path(request.log), piped=True)
            self._process = self._stack.enter_context(command)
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
