"""Saving a training now and then, and going on from where it was saved.

A training goes on only from a checkpoint that is whole, and that was made from the same data and settings.
"""

import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from prereg.ledger.disk import read_if_there, sync, write_whole
from prereg.llm.models.training.lora import save_adapter
from prereg.llm.settings.training import kept_folder
from prereg.plugins import Job, PhaseError

_SEAL = "prereg.seal"
"""This file is written last. It holds the hash of the data and settings, since trl would resume under any."""


def step_of(checkpoint: Path) -> int:
    """Return the step after which transformers saved a folder, which it names `checkpoint-STEP`."""
    return int(checkpoint.name.removeprefix("checkpoint-"))


class StepKeeper(TrainerCallback):
    """This callback saves the adapter after chosen steps, in the work folder, which outlives a kill."""

    def __init__(self, job: Job, model: Any, steps: list[int], manifest: dict[str, Any]) -> None:
        self._job = job
        self._model = model
        self._steps = sorted(set(steps))
        self._manifest = manifest

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Raise PhaseError if the training is too short to reach a step that is to be kept."""
        if self._steps and self._steps[-1] > state.max_steps:
            raise PhaseError(
                f"keep_steps has {self._steps[-1]}, and the training has {state.max_steps} steps."
            )

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Save the adapter if this step is kept. This comes before any checkpoint of the same step."""
        if state.global_step not in self._steps:
            return
        folder = self._job.work / kept_folder(state.global_step)
        save_adapter(self._model, folder, {**self._manifest, "step": state.global_step})
        for file in folder.iterdir():
            sync(file)

    def copy_to_output(self) -> list[Path]:
        """Copy the kept adapters into the job's output, and return their folders there."""
        names = [kept_folder(step) for step in self._steps]
        return [shutil.copytree(self._job.work / name, self._job.out / name) for name in names]


class Checkpointer(TrainerCallback):
    """This callback reports progress, saves at intervals, and keeps only the latest checkpoint."""

    def __init__(self, job: Job, training_hash: str, interval_s: float) -> None:
        self._job = job
        self._seal = training_hash.encode()
        self._interval_s = interval_s
        self._last_saved = time.monotonic()
        self._is_stopping = False

    def find_latest(self) -> Path | None:
        """Return the latest whole checkpoint, or None, and delete any later one that was left unfinished.

        Raises PhaseError if the checkpoint comes from other data or settings.
        """
        for folder in sorted(self._checkpoints(), key=step_of, reverse=True):
            seal = read_if_there(folder / _SEAL)
            if seal == self._seal:
                return folder
            if seal:
                raise PhaseError(
                    f"{folder.relative_to(self._job.root)} is a checkpoint from other data or settings. "
                    "Move it away to train from the start."
                )
            shutil.rmtree(folder)
        return None

    @contextmanager
    def saving_before_stop(self) -> Iterator[None]:
        """Delay SIGINT and SIGTERM until the current step has been saved, then raise KeyboardInterrupt."""
        previous_handlers = {}
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, self._request_stop)
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Report the step, and tell the trainer whether to save now."""
        self._job.progress(state.global_step, state.max_steps, "steps")
        is_due = time.monotonic() - self._last_saved >= self._interval_s
        control.should_save = self._is_stopping or is_due

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Seal the checkpoint that the trainer has just written, and delete the others."""
        folder = self._job.work / f"checkpoint-{state.global_step}"
        for file in folder.iterdir():
            sync(file)
        write_whole(folder / _SEAL, self._seal)
        for older in self._checkpoints():
            if older != folder:
                # The seal goes first, so that a half-deleted checkpoint never looks whole.
                (older / _SEAL).unlink(missing_ok=True)
                shutil.rmtree(older)
        self._last_saved = time.monotonic()
        if self._is_stopping:
            raise KeyboardInterrupt

    def _checkpoints(self) -> list[Path]:
        return list(self._job.work.glob("checkpoint-*"))

    def _request_stop(self, *_: object) -> None:
        self._is_stopping = True
