"""Saving a training run now and then, and going on only from a checkpoint that is whole and its own."""

import shutil
import signal
import time
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from prereg.ledger.disk import read_if_there, sync, write_whole
from prereg.plugins import Job, PhaseError

_SEAL = "prereg.seal"
"""Written last. It holds the hash of the data and settings, since trl would resume under any."""
_STOPS = (signal.SIGINT, signal.SIGTERM)


class Keeper(TrainerCallback):
    """While it is entered, a signal to stop takes effect after the step in hand has been saved."""

    def __init__(self, job: Job, identity: str, every_s: float) -> None:
        self._job, self._identity, self._every_s = job, identity.encode(), every_s
        self._saved, self._is_stopping = time.monotonic(), False

    def latest(self) -> Path | None:
        found = sorted(self._job.work.glob("checkpoint-*"), key=lambda path: int(path.name.partition("-")[2]))
        for folder in reversed(found):
            if not (seal := read_if_there(folder / _SEAL)):
                shutil.rmtree(folder)  # killed while it was written
            elif seal == self._identity:
                return folder
            else:
                raise PhaseError(
                    f"{folder.relative_to(self._job.root)} is a checkpoint from other data or settings. "
                    "Move it away to train from the start."
                )
        return None

    def __enter__(self) -> None:
        self._handlers = {number: signal.signal(number, self._stop) for number in _STOPS}

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _stop(self, *_: object) -> None:
        self._is_stopping = True

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._job.progress(state.global_step, state.max_steps, "steps")
        control.should_save = self._is_stopping or time.monotonic() - self._saved >= self._every_s

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        folder = self._job.work / f"checkpoint-{state.global_step}"
        for file in folder.iterdir():
            sync(file)
        write_whole(folder / _SEAL, self._identity)
        for older in set(self._job.work.glob("checkpoint-*")) - {folder}:
            (older / _SEAL).unlink(missing_ok=True)
            shutil.rmtree(older)
        self._saved = time.monotonic()
        if self._is_stopping:
            raise KeyboardInterrupt
