"""trl's trainer, with each step's chats put into as few and as full micro-batches as memory allows.

The loss is the mean over all the step's loss tokens however the step is split, so splitting changes only
rounding and which dropout masks are drawn. A mixture of experts adds the mean of each chat's router loss.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import torch
from trl.trainer.sft_trainer import SFTTrainer

from prereg.ledger.disk import read_if_there
from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.acceleration.fused.layers import fused_layers
from prereg.llm.models.acceleration.fused.lora import fused_lora
from prereg.llm.models.acceleration.packing import packed_attention
from prereg.llm.models.memory import is_out_of_memory
from prereg.llm.models.training.micro_batches import (
    MicroBatch,
    StepChats,
    packed_micro_batches,
    padded_micro_batches,
)

_ECONOMY_FILE = "prereg.economy.json"


class _Economy(msgspec.Struct):
    """This is what a training has given up for want of memory. A resumed one gives up the same."""

    micro_batch_tokens: int
    recomputes_activations: bool


class MicroBatchTrainer(SFTTrainer):
    """This trainer splits each step into micro-batches, and splits it further whenever memory runs out."""

    micro_batch_tokens: int
    """The most tokens in a micro-batch while memory lasts. It must be set before training."""
    can_pack: bool
    """Whether the model has `packable_layers`. It must be set before training."""
    _economy: _Economy | None = None

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **options: Any) -> Any:
        """Train as trl does, with the model's layers in their faster forms."""
        model: Any = self.model
        model.train()
        if resume_from_checkpoint and (saved := read_if_there(Path(resume_from_checkpoint, _ECONOMY_FILE))):
            self._economise(msgspec.json.decode(saved, type=_Economy))
        with ExitStack() as stack:
            stack.enter_context(fused_lora(model))
            stack.enter_context(fused_layers(model, for_training=True))
            if self.can_pack:
                stack.enter_context(packed_attention(model))
            return super().train(resume_from_checkpoint, *args, **options)

    def save_model(self, output_dir: Any = None, *args: Any, **options: Any) -> None:
        """Write the adapter into a checkpoint, and beside it any economy."""
        super().save_model(output_dir, *args, **options)
        if self._economy:
            Path(output_dir, _ECONOMY_FILE).write_bytes(msgspec.json.encode(self._economy))

    def training_step(
        self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """Compute the gradients of one step, and return its loss."""
        lengths, order = inputs["attention_mask"].sum(1).sort(descending=True, stable=True)
        chats = StepChats(inputs["input_ids"][order], inputs["labels"][order], lengths.tolist())
        while True:
            loss = self._try_step(model, chats)
            if loss is not None:
                return loss
            model.zero_grad()
            torch.cuda.empty_cache()

    def _try_step(self, model: Any, chats: StepChats) -> torch.Tensor | None:
        """Return the step's loss, or None if memory ran out and the next try will need less."""
        split = packed_micro_batches if self.can_pack else padded_micro_batches
        loss_token_count = (chats.labels[:, 1:] != IGNORED).sum()
        loss = torch.zeros((), device=self.args.device)
        max_tokens = self._economy.micro_batch_tokens if self._economy else self.micro_batch_tokens
        if self.aux_loss_enabled:
            max_tokens = 1  # The router's loss is no sum over tokens, so it depends on what shares a pass.
        self._chat_count = len(chats.lengths)
        for micro_batch in split(chats, max_tokens):
            try:
                loss += self._forward_and_backward(model, micro_batch, loss_token_count)
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error) and self._reduce_memory_use(micro_batch):
                    return None
                raise
        return loss

    def _forward_and_backward(self, model: Any, batch: MicroBatch, token_count: torch.Tensor) -> torch.Tensor:
        """Add the micro-batch's gradients to the step's, and return its share of the loss."""
        loss = self.compute_loss(model, batch.inputs, num_items_in_batch=token_count)
        self.accelerator.backward(loss)
        return loss.detach()

    def _reduce_memory_use(self, micro_batch: MicroBatch) -> bool:
        """Arrange to need less than this micro-batch did, and return whether that was possible.

        Smaller micro-batches come first, since they cost less time than recomputing activations.
        """
        recomputes = bool(self._economy and self._economy.recomputes_activations)
        if micro_batch.chat_count > 1:
            self._economise(_Economy(micro_batch.inputs["input_ids"].numel() * 2 // 3, recomputes))
            return True
        if recomputes:
            return False
        # A token will need a small part of what it did, so the micro-batches can be full again.
        self._economise(_Economy(self.micro_batch_tokens, recomputes_activations=True))
        return True

    def _economise(self, economy: _Economy) -> None:
        self._economy = economy
        model: Any = self.model
        if economy.recomputes_activations and not model.is_activation_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """Return trl's loss, without the metrics that make it wait for the GPU four times a micro-batch."""
        if self.aux_loss_enabled:
            inputs = {**inputs, "output_router_logits": True}
        outputs = model(**inputs, fused_lm_head=True)
        device = self.args.device  # A spread model's head may be on another GPU.
        loss: torch.Tensor = -outputs.log_probs.sum().to(device) / num_items_in_batch
        if self.aux_loss_enabled:
            loss = loss + self.router_aux_loss_coef * outputs.aux_loss.to(device) / self._chat_count
        return loss

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        """Count nothing, where transformers would walk through all the weights again after each step."""
        return 0

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """Write nothing, where trl would write a model card with each checkpoint."""
