"""The settings of a training: what the trainer sees, and how it learns from that."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from prereg.llm.chats import CHAT_COLUMNS
from prereg.llm.extras import NEEDS_PEFT
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import Incidental, ModelName, Outline
from prereg.registry.phases.row_phase import ReadingPhase
from prereg.registry.planfile.schema import Count, Texts, as_list

ALL_LINEAR = "all-linear"
LEARNABLE_PROBABILITY = 0.9
"""The end of a turn counts as learnable if an adapter could give it at least this probability."""

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]


def kept_folder(step: int) -> str:
    """Return the folder, within an `sft` cell's output, of the adapter as it was after this step."""
    return f"step-{step}"


class ExampleSettings(ReadingPhase, ModelSettings):
    """These settings decide which tokens a trainer sees and which layers it adapts.

    `sft` and `preflight` share them, so that the one checks exactly what the other trains on.
    """

    needs = NEEDS_PEFT
    elicits = True

    model: ModelName = Field(description="The causal model that is adapted.")
    max_tokens: Count = Field(1024, description="Where a chat is cut.")
    dropout: Share = Field(0, description="LoRA's dropout.")
    # Every phase type has a method called `modules`, so the field needs another name than the plan's key.
    lora_modules: Annotated[Texts, Field(min_length=1)] = Field(
        [ALL_LINEAR], alias="modules", description="The layers that get LoRA, as names or patterns."
    )

    @field_validator("lora_modules")
    @classmethod
    def _check_modules(cls, modules: list[str]) -> list[str]:
        if ALL_LINEAR in modules and len(modules) > 1:
            raise ValueError(f"give either {ALL_LINEAR} or a list of layers.")
        for pattern in modules:
            try:
                re.compile(f"({pattern})")
            except re.error as error:
                raise ValueError(f"{pattern} is neither a layer's name nor a pattern: {error.msg}.") from None
        return modules

    def usual_text(self, table: Outline) -> list[str]:
        return [*super().usual_text(table), *CHAT_COLUMNS]


class TrainingSettings(ExampleSettings):
    """These settings add the adapter's size, the optimizer and its schedule."""

    rank: Count = Field(8, description="LoRA's rank.")
    alpha: Positive = Field(16, description="LoRA's alpha. Updates are scaled by it over the rank.")
    learning_rate: Positive = Field(1e-4, description="AdamW's learning rate, at its peak.")
    schedule: Literal["constant", "cosine", "linear"] = Field(
        "constant", description="How the learning rate falls."
    )
    warmup: Share = Field(0, description="The share of the steps over which the learning rate rises.")
    epochs: Positive = Field(1, description="Passes over the chats.")
    max_steps: Count | None = Field(None, description="The number of steps, in place of `epochs`.")
    chats_per_step: Count = Field(16, description="The batch size.")
    weight_decay: NonNegative = Field(0, description="AdamW's weight decay.")
    max_grad_norm: NonNegative = Field(
        1, description="The norm that gradients are clipped to; 0 for no clipping."
    )
    betas: tuple[Share, Share] = Field((0.9, 0.999), description="AdamW's two betas.")
    epsilon: Positive = Field(1e-8, description="AdamW's epsilon.")
    keep_steps: Annotated[list[Count], BeforeValidator(as_list)] = Field(
        [], description="The steps after which the adapter is kept too, for a later phase's `checkpoint`."
    )
    allow_unlearnable_end: Annotated[bool, Incidental] = Field(
        False, description="Train even if no adapter could learn to end a turn."
    )
    micro_batch_tokens: Annotated[Count | None, Incidental] = Field(
        None, description="The most tokens in one pass; 6,144 on a GPU by default."
    )
    checkpoint_seconds: Annotated[NonNegative, Incidental] = Field(
        300, description="Time between checkpoints."
    )
