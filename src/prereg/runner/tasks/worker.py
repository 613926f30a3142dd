"""The process that does the cells of a `uses` phase one after another, so that a model is loaded once.

It reads one request from each line of its input, and answers with lines of progress and then a result.
It ends at the first failure, so that no cell starts in what a failed one left behind.
"""

import os
import signal
import sys
import traceback
from importlib import import_module
from typing import BinaryIO

import msgspec
from msgspec import Struct

from prereg.errors import Exit, PreregError
from prereg.ledger.secrets.search import without_secrets
from prereg.registry.phases.job import Job, WorkRequest
from prereg.runner.observing.packages import package_versions
from prereg.workspace.signals import STOP_SIGNALS

_STDIN = 0
_STDOUT = 1
_STDERR = 2
_PLUMBING = frozenset(
    [
        "annotated-types",
        "kingfisher-secret-scanner",
        "msgspec",
        "packaging",
        "pydantic",
        "pydantic-core",
        "setuptools",
        "typing-extensions",
        "typing-inspection",
    ]
)
"""Every worker imports these, to read its requests and to send its answers."""


class WorkerMessage(Struct, omit_defaults=True):
    """One line from the worker. It reports progress, or else it is the result of the request."""

    progress: str = ""
    facts: dict[str, str] = {}
    packages: dict[str, str] = {}
    problem: str = ""
    exit_code: Exit = Exit.OK


def serve() -> int:
    """Carry out requests until the input closes or one fails, and return the process's exit code."""
    # The pipes move to descriptors of their own, so that a phase's code can neither read nor write them.
    requests = os.fdopen(os.dup(_STDIN), "rb")
    messages = os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        # Every request needs this, and the first may not have come yet.
        import_module("prereg.registry.phases.entry_points")
        for line in requests:
            result = _carry_out(msgspec.json.decode(line, type=WorkRequest), messages)
            _send(messages, result)
            if result.exit_code != Exit.OK:
                break
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    return 0


def _carry_out(request: WorkRequest, messages: BinaryIO) -> WorkerMessage:
    """Run the phase's code on one cell, with all that it prints going to that cell's log."""
    from prereg.registry.phases.entry_points import restore_phase

    def report_progress(text: str) -> None:
        print(text)
        _send(messages, WorkerMessage(progress=text))

    with open(request.log, "ab") as log:
        os.dup2(log.fileno(), _STDOUT)
        os.dup2(log.fileno(), _STDERR)
    job = Job(request, report_progress)
    try:
        restore_phase(request.uses, request.options, request.address).run(job)
    except Exception as error:
        print(without_secrets(traceback.format_exc()))
        if isinstance(error, PreregError):
            return WorkerMessage(problem=str(error), exit_code=error.exit_code)
        return WorkerMessage(exit_code=Exit.PHASE)
    return WorkerMessage(facts=job.facts, packages=_packages_imported())


def _packages_imported() -> dict[str, str]:
    """Return the version of each package that the phase's code has imported."""
    modules = []
    for name, module in list(sys.modules.items()):
        if "." in name or name == "prereg" or name in sys.stdlib_module_names:
            continue
        # Asking a lazy module for an attribute that it lacks can make it import more.
        if file := getattr(module, "__dict__", {}).get("__file__"):
            modules.append((name, os.path.dirname(file.removesuffix("/__init__.py"))))
    versions = package_versions(modules, sys.path)
    return {name: version for name, version in versions.items() if name not in _PLUMBING}


def _send(messages: BinaryIO, message: WorkerMessage) -> None:
    # Secrets are masked before the message is encoded, which would change how some are spelled.
    masked = WorkerMessage(
        progress=without_secrets(message.progress),
        facts={without_secrets(key): without_secrets(text) for key, text in message.facts.items()},
        packages=message.packages,
        problem=without_secrets(message.problem),
        exit_code=message.exit_code,
    )
    messages.write(msgspec.json.encode(masked) + b"\n")
    messages.flush()


if __name__ == "__main__":
    code = serve()
    sys.stdout.flush()
    os._exit(code)  # An ordinary exit would wait for any thread that a library has left running.
