"""How much of a trained adapter's effect on the logits survives bfloat16, with real weights.

    python benchmarks/adapter_effect.py

An adapter is briefly trained to shout. Its effect is the mean rise in log-probability that it gives other
shouted replies. Each way measures that from its own bare model, with its standard error over chats.
"""

import os
import random
import tempfile
from functools import partial

import prereg.llm.models  # noqa: F401  it turns off the hub's kernels and telemetry

# isort: split
import torch
import torch.nn.functional as F
from peft import PeftModel
from phases import DEVICE, INSTRUCT, cell, prose
from timing import table
from transformers import AutoModelForCausalLM

from prereg.llm.models.acceleration.attention import Spans, attend_causally
from prereg.llm.models.acceleration.fused.layers import fused_layers
from prereg.llm.models.acceleration.fused.lora import fused_lora
from prereg.llm.models.acceleration.packing import packed_attention, packed_inputs, positions_within
from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.training.examples import make_examples
from prereg.llm.phases.sft import Sft

LEARNING_RATES = (1e-3, 1e-4, 1e-5)
WAYS = ("float32", "prereg", "unmerged", "merged")


def shouting_chats(count, seed):
    rng = random.Random(seed)
    texts = [prose(rng, 12) for _ in range(count)]
    return [
        [{"role": "user", "content": text}, {"role": "assistant", "content": text.upper()}] for text in texts
    ]


def plain_logits(model, ids):
    return model(ids[None]).logits[0]


def prereg_logits(model, ids):
    attend = partial(attend_causally, spans=Spans([len(ids)], DEVICE))
    with fused_lora(model), fused_layers(model), packed_attention(model):
        return model(**packed_inputs(ids, positions_within([len(ids)], DEVICE), attend)).logits[0]


def reply_scores(way, adapter, examples):
    """Return the mean log-probability of each reply's tokens, under the adapter or, if that is None, bare."""
    dtype = torch.float32 if way == "float32" else torch.bfloat16
    model = AutoModelForCausalLM.from_pretrained(INSTRUCT, dtype=dtype, device_map=DEVICE)
    if adapter:
        model = PeftModel.from_pretrained(model, adapter, autocast_adapter_dtype=way == "merged")
    if adapter and way == "merged":
        model = model.merge_and_unload()
    logits_of = prereg_logits if way == "prereg" else plain_logits
    scores = []
    with torch.inference_mode():
        for example in examples:
            ids, labels = torch.tensor([example.ids, example.labels], device=DEVICE)
            scores.append(-F.cross_entropy(logits_of(model, ids)[:-1].float(), labels[1:]))
    return torch.stack(scores)


def main():
    recipe = {"model": INSTRUCT, "text": "messages", "system": "Reply.", "chats_per_step": 2}
    settings = Sft.model_validate({"from": "chats", **recipe})
    template = ChatTemplate(settings)
    rows = [{"messages": chat} for chat in shouting_chats(48, seed=1)]
    examples = list(make_examples(rows, settings, template))
    chats = [{"messages": chat} for chat in shouting_chats(8, seed=0)]
    bare = {way: reply_scores(way, None, examples) for way in WAYS}
    rows = []
    for rate in LEARNING_RATES:
        adapter = cell("sft", {"chats": chats}, learning_rate=rate, **recipe)().out
        row = [f"4 steps at {rate:g}"]
        for way in WAYS:
            effects = reply_scores(way, adapter, examples) - bare[way]
            row.append(f"{effects.mean():.4f} ± {effects.std() / len(effects) ** 0.5:.4f}")
        rows.append(row)
    table(["Effect, in nats a token", *WAYS], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
