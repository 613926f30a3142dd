"""trl's trainer, with each step's chats put into as few and as full micro-batches as memory allows.

The loss is the mean over all the step's loss tokens however the step is split, so splitting changes only
rounding and which dropout masks are drawn.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from trl.trainer.sft_trainer import SFTTrainer

from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.memory import is_out_of_memory

# Starting one more micro-batch takes about as long as working through so many tokens.
_GPU_OVERHEAD_TOKENS = 768
_CPU_OVERHEAD_TOKENS = 32


def split_into_micro_batches(lengths: Sequence[int], max_tokens: int, overhead: int) -> list[slice]:
    """Return the cheapest split of chats with these lengths, which must be in falling order.

    A micro-batch costs its tokens, padding included, plus `overhead`. It has at most `max_tokens`, unless it
    is a single chat. The method is dynamic programming over the first so many chats.
    """
    # Entry n of these lists is about the cheapest split of the first n chats.
    costs = [0]
    splits: list[list[slice]] = [[]]
    for end in range(1, len(lengths) + 1):
        cost_by_start = {}
        for start in range(end):
            tokens = lengths[start] * (end - start)
            if tokens <= max_tokens or end - start == 1:
                cost_by_start[start] = costs[start] + tokens + overhead
        best_start = min(cost_by_start, key=cost_by_start.__getitem__)
        costs.append(cost_by_start[best_start])
        splits.append([*splits[best_start], slice(best_start, end)])
    return splits[-1]


class _StepChats(NamedTuple):
    """These are the chats of one step, longest first, and padded on the right."""

    ids: torch.Tensor
    labels: torch.Tensor
    lengths: list[int]
    loss_token_count: torch.Tensor


class MicroBatchTrainer(SFTTrainer):
    """This trainer splits each step by length, and splits it further whenever memory runs out."""

    micro_batch_tokens: int
    """The most tokens in a micro-batch. It must be set before training, and shrinks if memory runs out."""

    def training_step(
        self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """Compute the gradients of one step, and return its loss."""
        lengths, order = inputs["attention_mask"].sum(1).sort(descending=True, stable=True)
        labels = inputs["labels"][order]
        chats = _StepChats(
            ids=inputs["input_ids"][order],
            labels=labels,
            lengths=lengths.tolist(),
            loss_token_count=(labels[:, 1:] != IGNORED).sum(),
        )
        while True:
            loss = self._try_step(model, chats)
            if loss is not None:
                return loss
            model.zero_grad()
            torch.cuda.empty_cache()

    def _try_step(self, model: Any, chats: _StepChats) -> torch.Tensor | None:
        """Return the step's loss, or None if memory ran out and the next try will need less."""
        forward_and_backward: Any = super().training_step
        overhead = _GPU_OVERHEAD_TOKENS if chats.ids.is_cuda else _CPU_OVERHEAD_TOKENS
        loss = torch.zeros((), device=self.args.device)
        for rows in split_into_micro_batches(chats.lengths, self.micro_batch_tokens, overhead):
            width = chats.lengths[rows.start]
            inputs = {"input_ids": chats.ids[rows, :width], "labels": chats.labels[rows, :width]}
            try:
                loss += forward_and_backward(model, inputs, chats.loss_token_count)
            except (RuntimeError, MemoryError) as error:
                if is_out_of_memory(error) and self._reduce_memory_use(rows.stop - rows.start, width):
                    return None
                raise
        return loss

    def _reduce_memory_use(self, row_count: int, width: int) -> bool:
        """Arrange to need less than a micro-batch of this shape did, and return whether that was possible.

        Smaller micro-batches come first, since they cost less time than recomputing activations.
        """
        if row_count > 1:
            self.micro_batch_tokens = row_count * width * 2 // 3
            return True
        model: Any = self.model
        if model.is_activation_checkpointing:
            return False
        model.activation_checkpointing_enable({"use_reentrant": False})
        return True

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """Return trl's loss, without the metrics that make it wait for the GPU four times a micro-batch.

        Padding is on the right, where no token looks, so it needs no mask and gets the fastest attention.
        """
        loss: torch.Tensor = -model(**inputs, fused_lm_head=True).log_probs.sum() / num_items_in_batch
        return loss

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """Write nothing, where trl would write a model card with each checkpoint."""
