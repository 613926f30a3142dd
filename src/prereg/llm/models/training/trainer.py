"""trl's trainer, with each step's chats put into as few and as full passes as memory allows.

The loss is the mean over all the step's loss tokens however it is split, so this changes only rounding and
which dropout masks are drawn.
"""

from collections.abc import Sequence
from typing import Any

import torch
from trl.trainer.sft_trainer import SFTTrainer

from prereg.llm.fingerprint import IGNORED
from prereg.llm.models.loading import is_out_of_memory


def passes(lengths: Sequence[int], most_tokens: int, overhead: int) -> list[slice]:
    """For lengths in falling order, the split with least padding. A pass costs `overhead` tokens more."""
    best: list[tuple[int, list[slice]]] = [(0, [])]
    for end in range(1, len(lengths) + 1):
        sizes = {start: lengths[start] * (end - start) for start in range(end)}
        fitting = (start for start, size in sizes.items() if size <= most_tokens or start == end - 1)
        start = min(fitting, key=lambda start: best[start][0] + sizes[start])
        best.append((best[start][0] + sizes[start] + overhead, [*best[start][1], slice(start, end)]))
    return best[-1][1]


class Stepper(SFTTrainer):
    most_tokens: int

    def training_step(
        self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None
    ) -> torch.Tensor:
        lengths, order = inputs["attention_mask"].sum(1).sort(descending=True, stable=True)
        ids, labels = inputs["input_ids"][order], inputs["labels"][order]
        count, widths = (labels[:, 1:] != IGNORED).sum(), lengths.tolist()
        backward: Any = super().training_step
        while True:
            total = torch.zeros((), device=self.args.device)
            for part in passes(widths, self.most_tokens, 768 if ids.is_cuda else 32):
                width = widths[part.start]
                given = {"input_ids": ids[part, :width], "labels": labels[part, :width]}
                try:
                    total += backward(model, given, count)
                except (RuntimeError, MemoryError) as error:
                    if not (is_out_of_memory(error) and self._use_less(part.stop - part.start, width)):
                        raise
                    break
            else:
                return total
            model.zero_grad()
            torch.cuda.empty_cache()

    def _use_less(self, rows: int, width: int) -> bool:
        """Smaller passes first, since they cost less time than recomputing activations."""
        model: Any = self.model
        if rows > 1:
            self.most_tokens = rows * width * 2 // 3
        elif model.is_activation_checkpointing:
            return False
        else:
            model.activation_checkpointing_enable({"use_reentrant": False})
        return True

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> torch.Tensor:
        """trl's loss, without the metrics that make it wait for the GPU four times a pass.

        Padding is on the right, where no token looks, so it needs no mask and gets the fastest attention.
        """
        loss: torch.Tensor = -model(**inputs, fused_lm_head=True).log_probs.sum() / num_items_in_batch
        return loss

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """Checkpoints need none."""
