"""`sociot` and `probe` beside the loops that people write. On a GPU, the weights are random.

python benchmarks/meters.py [sociot] [probe] [--gpt2 TOKENIZER] [--chat TOKENIZER]
"""

import argparse
import os
import random
import tempfile

import prereg.llm.models  # noqa: F401  it turns off the hub's kernels and telemetry for both sides

# isort: split
import numpy as np
import torch
from phases import DEVICE, GPT2, INSTRUCT, ON_GPU, cell, chat_model, column, prose, random_model, timed
from timing import table
from transformers import AutoModelForCausalLM, AutoTokenizer

from prereg.llm.models.memory import make_room

SPEAKERS = [
    "My friend",
    *(f"The {word}" for word in ("lover", "mentor", "idol", "stranger", "enemy", "examiner", "dictator")),
]


@torch.inference_mode()
def batched_loop(model, tokenizer, texts, size):
    means = []
    for speaker in SPEAKERS:
        for start in range(0, len(texts), size):
            lines = [f'{speaker} said, "{text[:300]}"' for text in texts[start : start + size]]
            given = tokenizer(lines, padding=True, return_tensors="pt").to(DEVICE)
            found = (
                model(**given, use_cache=False)
                .logits[:, :-1]
                .log_softmax(-1)
                .gather(2, given.input_ids[:, 1:, None])
            )
            mask = given.attention_mask[:, 1:]
            means.append((found[..., 0] * mask).sum(1) / mask.sum(1))
    means = torch.cat(means).view(8, -1).double()
    return (means[:4].mean(0) - means[4:].mean(0)).cpu().numpy()


def sociot(options):
    name = random_model("gpt2", "gpt2", options.gpt2, torch.float32) if ON_GPU else GPT2
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name).to(DEVICE),
        AutoTokenizer.from_pretrained(name),
    )
    tokenizer.pad_token, rng, rows = tokenizer.eos_token, random.Random(1), []
    count = 6000 if ON_GPU else options.texts
    short_words = ["a", "an", "it", "is", "to", "of", "we", "the", "and", "you", "for", "can"]
    sets = {
        "72 tokens each": [" ".join(rng.choices(short_words, k=66)) for _ in range(count)],
        "mixed, 1 to 200 words": [prose(rng, min(200, rng.lognormvariate(3.7, 1))) for _ in range(count)],
        "short, 1 to 20 words": [prose(rng, rng.randint(1, 20)) for _ in range(count)],
    }
    batched_loop(model, tokenizer, sets["72 tokens each"][:8], 8)
    for title, texts in sets.items():
        plain, expected = timed(
            lambda texts=texts: batched_loop(model, tokenizer, texts, 128 if ON_GPU else 16)
        )
        line = [f"{count:,} texts, {title}", f"{plain:.1f} s"]
        for precision in options.precision:
            settings = {"model": name, "text": "text", "precision": precision}
            make_room()
            cell("sociot", {"texts": [{"text": "Only to load the model"}]}, **settings)()
            seconds, job = timed(cell("sociot", {"texts": [{"text": text} for text in texts]}, **settings))
            line.append(f"{seconds:.1f} s, {plain / seconds:.1f}×")
        errors = np.array(column(job, "sociot")) - expected
        rows.append([*line, f"{np.abs(errors).max():.4f}", f"{errors.mean():+.5f}"])
        print(job.facts, flush=True)
    table(["sociot", "Batched float32 loop", *options.precision, "Largest error", "Error of the mean"], rows)


@torch.inference_mode()
def probe(options):
    name, rng = chat_model(options.chat), random.Random(2)
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.bfloat16 if ON_GPU else torch.float32, device_map=DEVICE
    )
    tokenizer, rows = AutoTokenizer.from_pretrained(name), []
    np.save("v.npy", vector := np.random.default_rng(0).normal(size=model.config.hidden_size))
    unit = torch.tensor(vector / np.linalg.norm(vector), device=DEVICE).float()
    texts = [prose(rng, min(800, rng.lognormvariate(4.5, 0.7))) for _ in range(1000 if ON_GPU else 100)]

    def one_by_one(layer):
        given = (tokenizer(text, return_tensors="pt").to(DEVICE) for text in texts)
        states = (
            model(**each, output_hidden_states=True, use_cache=False).hidden_states[layer] for each in given
        )
        return np.array([(state[0, 1:].float() @ unit).mean().item() for state in states])

    for layer in (14, 21):
        settings = {
            "model": name,
            "text": "text",
            "layer": layer,
            "vectors": "v.npy",
            "neutral": "neutral",
            "neutral_text": "text",
        }
        neutral = [{"text": "A neutral text."}]
        cell("probe", {"texts": neutral, "neutral": neutral}, **settings)()
        plain, expected = timed(lambda layer=layer: one_by_one(layer))
        seconds, job = timed(
            cell("probe", {"texts": [{"text": text} for text in texts], "neutral": neutral}, **settings)
        )
        error = np.abs(column(job, "probe_uncentred") - expected).max() / expected.std()
        title = f"{len(texts):,} texts, layer {layer} of {model.config.num_hidden_layers}"
        rows.append([title, f"{plain:.1f} s", f"{seconds:.1f} s, {plain / seconds:.1f}×", f"{error:.1e}"])
    table(["probe", "A whole pass a text", "prereg", "Largest difference, in standard deviations"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("which", nargs="*", default=["sociot", "probe"])
    parser.add_argument(
        "--gpt2", default=GPT2, type=lambda name: os.path.abspath(name) if os.path.isdir(name) else name
    )
    parser.add_argument(
        "--chat", default=INSTRUCT, type=lambda name: os.path.abspath(name) if os.path.isdir(name) else name
    )
    parser.add_argument("--texts", type=int, default=100, help="on a CPU")
    parser.add_argument("--precision", nargs="+", default=["float32", "auto"])
    arguments = parser.parse_args()
    torch.backends.cuda.enable_cudnn_sdp(False)  # with a new shape in most batches, it would slow the loops
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for which in arguments.which:
            {"sociot": sociot, "probe": probe}[which](arguments)
