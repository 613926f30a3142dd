"""The process in which the trackers' libraries are imported.

They are set up by environment variables, which must not reach a study's commands, and some set variables or
logging of their own. They take seconds to import, so one process serves every table that a command reads.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

from prereg.artifacts.tables.harnesses.trackers.runs import rows_of
from prereg.errors import FileFault, MissingExtraError

_MODULES = {"mlflow": "mlflow_store", "tensorboard": "event_files", "wandb": "wandb_logs"}
"""This names the module that reads each tracker, by the name of its extra."""
_VARIABLES = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "disabled",
}
_ONE_AT_A_TIME = threading.Lock()


def write_rows(tracker: str, path: Path, table: str, target: Path, *, partial: bool) -> None:
    """Write one of a tracker's tables as JSON Lines. Raises FileFault or MissingExtraError."""
    request = json.dumps([tracker, str(path.absolute()), table, str(target), partial])
    with _ONE_AT_A_TIME:
        process = _process()
        assert process.stdin and process.stdout
        try:
            print(request, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            if not answer:
                raise FileFault(f"could not be read: the process that runs {tracker} ended.")
        except BaseException:
            _end(process)
            raise
    missing, fault = json.loads(answer)
    if missing:
        raise MissingExtraError(
            f"Reading {tracker}'s files needs the module {missing}. "
            f"Install it with: pip install 'prereg-ledger[{tracker}]'"
        )
    if fault:
        raise FileFault(fault)


@cache
def _process() -> subprocess.Popen[str]:
    # With -P, no file of the study can stand in for a library.
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={**os.environ, **_VARIABLES},
        start_new_session=True,  # Ctrl-C is held back while a result is recorded.
    )
    atexit.register(_end, process)
    return process


def _end(process: subprocess.Popen[str]) -> None:
    _process.cache_clear()
    process.kill()
    process.wait()


def _answer(tracker: str, path: str, table: str, target: str, partial: bool) -> tuple[str | None, str | None]:
    """Do one request, and return the module that is missing or the fault that was found, if any."""
    try:
        runs = import_module(f"{__package__}.{_MODULES[tracker]}").read_runs(Path(path))
        with open(target, "w", encoding="utf-8") as file:
            for row in rows_of(runs, table, partial=partial):
                file.write(json.dumps(row) + "\n")
    except ImportError as error:
        return (error.name or tracker).partition(".")[0], None
    except FileFault as fault:
        return None, str(fault)
    except Exception as error:  # A library may raise anything for a damaged file.
        return None, f"could not be read by {tracker}: {str(error).strip().partition(chr(10))[0][:300]}"
    return None, None


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints is no answer.
    for request in sys.stdin:
        print(json.dumps(_answer(*json.loads(request))), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
