"""trl's trainer, with each step's chats put into as few and as full micro-batches as memory allows.

The loss is the mean over all the step's loss tokens however the step is split, so splitting changes only
rounding and which dropout masks are drawn. A mixture of experts adds the mean of each chat's router loss.
"""

from contextlib import ExitStack
from typing import Any

import torch
from trl.trainer.sft_trainer import SFTTrainer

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


class MicroBatchTrainer(SFTTrainer):
    """This trainer splits each step into micro-batches, and splits it further whenever memory runs out."""

    micro_batch_tokens: int
    """The most tokens in a micro-batch. It must be set before training, and shrinks if memory runs out."""
    _tokens_at_first: int
    can_pack: bool
    """Whether the model has `packable_layers`. It must be set before training."""

    def train(self, *args: Any, **options: Any) -> Any:
        """Train as trl does, with the model's layers in their faster forms."""
        model: Any = self.model
        model.train()
        self._tokens_at_first = self.micro_batch_tokens
        with ExitStack() as stack:
            stack.enter_context(fused_lora(model))
            stack.enter_context(fused_layers(model, for_training=True))
            if self.can_pack:
                stack.enter_context(packed_attention(model))
            return super().train(*args, **options)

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
        # The router's loss is no sum over tokens, so it would depend on which chats share a pass.
        max_tokens = 1 if self.aux_loss_enabled else self.micro_batch_tokens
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
        if micro_batch.chat_count > 1:
            self.micro_batch_tokens = micro_batch.inputs["input_ids"].numel() * 2 // 3
            return True
        model: Any = self.model
        if model.is_activation_checkpointing:
            return False
        model.activation_checkpointing_enable({"use_reentrant": False})
        self.micro_batch_tokens = self._tokens_at_first  # A token now needs a small part of what it did.
        return True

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
