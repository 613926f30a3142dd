"""Works out the most GPU memory that each phase needs for a large model, with no GPU and no weights.

    python benchmarks/memory.py [SHAPE] [--card GIB]

The model runs on torch's meta device, where a tensor has a size and no content, with prereg's LoRA layers,
attention and cache, and trl's loss. Each tensor is counted for as long as it lives. CUDA's context, the
kernels' workspaces and the allocator's gaps are not counted. `large_models.py` measures the real thing.
"""

import argparse
import weakref
from contextlib import ExitStack
from unittest.mock import patch

import prereg.llm.models  # noqa: F401  it turns off the hub's kernels and telemetry

# isort: split
import shapes
import torch
from peft import LoraConfig, get_peft_model
from timing import table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModelForCausalLM
from trl.trainer.utils import add_fused_lm_head

from prereg.llm.models import batching
from prereg.llm.models.acceleration import packing
from prereg.llm.models.acceleration.fused.lora import fused_lora
from prereg.llm.models.generation import packed_batch, transformers_engine
from prereg.llm.models.generation.engine import ReplyRequest, SamplingSettings
from prereg.llm.models.generation.sampling import draw_tokens
from prereg.llm.models.loading import text_model
from prereg.llm.models.training.micro_batches import StepChats, packed_micro_batches
from prereg.llm.models.training.targets import lora_targets
from prereg.llm.settings.training import ExampleSettings

GIB = 2**30
META = torch.device("meta")


class Meter(TorchDispatchMode):
    """A meter counts the bytes of the tensors that are made under it, until each is freed."""

    def __init__(self, model):
        super().__init__()
        self._counted = weakref.WeakSet()
        self._live = 0
        self.peak = 0
        self._count([*model.parameters(), *model.buffers()])

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        self._count(tree_leaves(result))
        return result

    def _count(self, values):
        for value in values:
            if not (isinstance(value, torch.Tensor) and value.is_meta):
                continue
            storage = value.untyped_storage()
            if storage not in self._counted:
                self._counted.add(storage)
                self._live += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self._live)

    def _free(self, size):
        self._live -= size


def as_on_a_gpu(card_bytes):
    """Return a context in which prereg takes the paths that it takes on a GPU, with tensors on `meta`."""
    stack = ExitStack()
    stack.enter_context(patch.object(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta)))
    stack.enter_context(patch.object(transformers_engine, "memory_of_gpus", lambda _: card_bytes))
    stack.enter_context(patch.object(torch, "is_autocast_enabled", lambda *_: False))
    stack.enter_context(patch.object(torch.cuda, "is_current_stream_capturing", lambda: False))
    return stack


def new_model(shape, *, for_training):
    """Return a model in bfloat16, with an adapter of rank 64."""
    with META:
        config = shapes.with_tower(shapes.config_of(shape, full_size=True), full_size=True)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        add_fused_lm_head(model.requires_grad_(False))
        targets = lora_targets(model, ExampleSettings.model_validate({"from": "chats", "model": shape}))
        lora = LoraConfig(r=64, lora_dropout=0.05, **targets)
        get_peft_model(model, lora, autocast_adapter_dtype=for_training)
    # The trial of packing compares logits, which `meta` does not have.
    config = model.config.get_text_config()
    token_bytes = 2 * config.num_key_value_heads * config.head_dim * model.dtype.itemsize
    windows = [config.sliding_window if "sliding" in kind else None for kind in config.layer_types]
    layers = [packing.CacheShape(window, config.num_key_value_heads, token_bytes) for window in windows]
    packing._trial_results[model] = layers
    return model.train(for_training)


def training(shape, lengths, *, recomputing):
    """Return the peak of a step that has Adam's state, and gradients from an earlier pass."""
    model = new_model(shape, for_training=True)
    if recomputing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    with Meter(model) as meter, fused_lora(model), packing.packed_attention(model):
        moments = [torch.zeros_like(weight) for weight in 2 * trained]
        for weight in trained:
            weight.grad = torch.zeros_like(weight)
        ids = torch.zeros(len(lengths), lengths[0], dtype=torch.long, device=META)
        [batch] = packed_micro_batches(StepChats(ids, ids, lengths), max_tokens=sum(lengths))
        model(**batch.inputs, fused_lm_head=True).log_probs.sum().backward()
    del moments
    return meter.peak


@torch.no_grad()
def generation(shape, prompt_tokens, max_tokens):
    """Return how many replies the engine would put into one batch, and the peak of that batch."""
    model = new_model(shape, for_training=False)
    sampling = SamplingSettings(temperature=1, top_p=0.9, top_k=None, max_tokens=max_tokens)
    engine = transformers_engine.TransformersEngine(model, sampling, {1})
    rows = engine.rows_on_gpu(prompt_tokens)
    requests = [ReplyRequest([row] * prompt_tokens, seed=row) for row in range(rows)]
    with Meter(model) as meter, fused_lora(model):
        batch = packed_batch.PackedBatch(model, requests, max_tokens)
        batch.advance(
            draw_tokens(batch.logits, torch.empty(rows, dtype=torch.float64, device=META), sampling)
        )
    return rows, meter.peak


@torch.no_grad()
def probing(shape, length):
    """Return the peak of a batch as large as `probe` makes, read at the last layer."""
    model = new_model(shape, for_training=False)
    rows = max(1, batching._batch_tokens(model, cpu_tokens=0) // length)
    with Meter(model) as meter, fused_lora(model):
        # On `meta`, torch's attention keeps every score, where a GPU's kernel does not. So this is a bound.
        ids = torch.zeros(rows, length, dtype=torch.long, device=META)
        no_masks = dict.fromkeys(model.config.get_text_config().layer_types)
        text_model(model)(ids, attention_mask=no_masks, use_cache=False)
    return meter.peak


@torch.no_grad()
def end_of_turn_check(shape):
    """Return the peak of `sft`'s check of the end-of-turn token, which copies the head into float32."""
    model = new_model(shape, for_training=False)
    with Meter(model) as meter:
        model.get_output_embeddings().weight.float()
    return meter.peak


def peaks(shape):
    """Yield each piece of work, with its peak in bytes."""
    yield "Weights, with an adapter of rank 64", Meter(new_model(shape, for_training=False)).peak
    yield "`sft`, checking the end of a turn", end_of_turn_check(shape)
    for lengths, recomputing in (([512], False), ([4096], False), ([4096], True), ([4096, 2048], True)):
        how = ", recomputing activations" if recomputing else ""
        yield (
            f"`sft`, a pass of {sum(lengths):,} tokens{how}",
            training(shape, lengths, recomputing=recomputing),
        )
    for prompt_tokens in (128, 3584):
        rows, peak = generation(shape, prompt_tokens, 512)
        yield f"`generate`, {rows} replies of 512 tokens to prompts of {prompt_tokens:,}", peak
    yield "`probe`, chats of 4,096 tokens", probing(shape, 4096)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("shape", nargs="?", default="Gemma-3-27B", choices=["Gemma-3-27B", "Qwen3-14B"])
    parser.add_argument(
        "--card", type=float, default=79.2, help="the GPU's memory in GiB; an H100's by default"
    )
    options = parser.parse_args()
    rows = []
    with as_on_a_gpu(int(options.card * GIB)):
        for work, peak in peaks(options.shape):
            rows.append([work, f"{peak / GIB:.1f} GiB", "Yes" if peak < options.card * GIB else "No"])
    table([options.shape, "Peak", "Fits"], rows)


if __name__ == "__main__":
    main()
