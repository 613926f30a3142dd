"""The `sft` phase trains a LoRA adapter on the assistant's turns, with trl and peft.

Its settings are in `llm.settings.training`, because the trainer reads them too.
"""

from collections.abc import Mapping

from prereg.llm.extras import NEEDS_TRL
from prereg.llm.settings.training import TrainingSettings
from prereg.plugins import Column, Job, Outline, SettingError, Upstream
from prereg.registry.format.cells import Cell


class Sft(TrainingSettings):
    """Trains a LoRA adapter on the assistant's turns."""

    needs = NEEDS_TRL

    def outline(self, upstream: Mapping[str, Upstream], cell: Cell) -> Outline:
        """Describe the loss curve, which has a row for each step."""
        self.settle(upstream)
        if "lm_head" in self.lora_modules:
            advice = "If it is for the end of a turn, use `patch`."
            raise SettingError("modules", f"trl cannot train LoRA on lm_head. Remove it. {advice}")
        columns = {
            "step": Column("integer"),
            "loss": Column("number", "nats"),
            "epoch": Column("number"),
            "learning_rate": Column("number"),
            "grad_norm": Column("number"),
        }
        return Outline(columns=columns)

    def run(self, job: Job) -> None:
        from prereg.llm.models.training.loop import train

        train(self, job)
