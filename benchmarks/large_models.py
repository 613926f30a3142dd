"""Trains, samples and probes Gemma 3 27B on one H100, and times work that nothing was tuned to.

    python benchmarks/large_models.py [PART ...] [--chat TOKENIZER]

The weights are random and are made on the GPU, so nothing but a tokenizer is downloaded, and reading weights
from disk is not tried. Each row is printed as soon as it is measured. Without a GPU the shapes are tiny,
which shows only that the script works.
"""

import argparse
import math
import os
import random
import sys
import tempfile

import prereg.llm.models  # noqa: F401  it turns off the hub's kernels and telemetry

# isort: split
import generation
import numpy as np
import shapes
import torch
import training
from phases import INSTRUCT, cell, column, prose, timed
from shapes import DEVICE, DTYPE, ON_GPU
from timing import table
from transformers import AutoModelForCausalLM

from prereg.llm.models.memory import make_room

GEMMA = "Gemma-3-27B"
UNTUNED = ("uneven", "long_prompts", "turns", "qwen3", "gemma3")
CELL_COUNT = 12


def chats_of(word_counts):
    rng = random.Random(0)
    rows = []
    for words in word_counts:
        words = words if ON_GPU else 10
        turns = [("user", 0.2 * words), ("assistant", 0.8 * words)]
        rows.append({"messages": [{"role": role, "content": prose(rng, size)} for role, size in turns]})
    return rows


def whole_gemma():
    """Return the model with its vision tower, as its checkpoint has it."""
    make_room()
    torch.manual_seed(0)
    with DEVICE:
        config = shapes.with_tower(shapes.config_of(GEMMA))
        return AutoModelForCausalLM.from_config(config, dtype=DTYPE).eval().requires_grad_(False)


def measured(title, work, checked_column):
    """Do a cell, print its row of the table, and return the row and the job. Exits if a value is missing."""
    if ON_GPU:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    seconds, job = timed(work)
    values = column(job, checked_column)
    if not values or not all(value is not None and math.isfinite(value) for value in values):
        sys.exit(f"{title} gave {checked_column} = {values}.")
    peak = f"{torch.cuda.max_memory_reserved() / 2**30:.1f} GiB" if ON_GPU else ""
    return shown([title, f"{seconds:.1f} s", peak]), job


def shown(row):
    print(*row, sep=" | ", file=sys.stderr, flush=True)
    return row


def gemma(tokenizer):
    """Do each phase with the good-moments study's recipe, on chats of which some reach its limit."""
    model = {"model": shapes.model_folder(GEMMA, tokenizer)}
    chats = chats_of([4500, 4500, 1500, *[300] * 13] * 2)
    with shapes.loading(whole_gemma()):
        work = cell("sft", {"chats": chats}, **model, **training.RECIPE)
        row, trained = measured("`sft`, two steps of 16 chats of up to 4,096 tokens", work, "loss")
    rows = [row]
    del work

    model |= {"adapter": "trained"}
    tables = {"chats": chats, "trained": trained.out}
    loaded = whole_gemma()
    config = loaded.config.get_text_config()
    np.save("vector.npy", np.ones(config.hidden_size, np.float32))
    with shapes.loading(loaded):
        # These long prompts fill several batches, so the engine's own limit is tried.
        sampling = {"rollouts": 25, "max_tokens": 64 if ON_GPU else 2, "top_p": 0.9, "engine": "transformers"}
        prompts = {**tables, "chats": chats_of([5000] * 8)}
        work = cell("generate", prompts, text="messages", **sampling, **model)
        rows.append(measured("`generate`, 200 replies to prompts of 1,000 words", work, "generate_tokens")[0])
        reading = {"vectors": "vector.npy", "neutral": "chats", "neutral_text": "messages"}
        layer = config.num_hidden_layers * 37 // 62
        work = cell("probe", tables, text="messages", layer=layer, **reading, **model)
        rows.append(measured("`probe`, the same 32 chats", work, "probe")[0])
    table([GEMMA, "Time", "Peak memory"], rows)


def untuned(tokenizer):
    """Time `generate` beside transformers with a merged adapter."""
    rows = []
    for shape in dict.fromkeys(generation.CASES[name].shape for name in UNTUNED):
        make_room()
        bench = generation.Bench(shape, tokenizer)
        for name in UNTUNED:
            if generation.CASES[name].shape == shape:
                rows.append(shown(generation.compare(bench, name, ["one_call"])))
        del bench
    table(["Case", "New tokens", "Floor", "prereg", "Merged, one call", "Speed against it"], rows)


def twelve_cells(tokenizer):
    """Time the warmth-personas study's cells, half with an adapter. The alternative does one pair."""
    make_room()
    bench = generation.Bench("Qwen2.5-7B", tokenizer)
    pair = [generation.CASES[name] for name in ("uneven", "uneven_bare")]
    if not ON_GPU:
        pair = [case._replace(prompts=2, max_tokens=4, words=10) for case in pair]
    pair_count = CELL_COUNT // 2
    ours = sum(bench.time_prereg(case)[0] for case in pair * pair_count)
    theirs = pair_count * sum(bench.time_alternative(case, "one_call") for case in pair)
    row = shown([CELL_COUNT, f"{ours:.1f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}×"])
    table(["Cells", "prereg", "Merged, from one pair of cells", "Speed against it"], [row])


def main():
    parts = {part.__name__: part for part in (gemma, untuned, twelve_cells)}
    parser = argparse.ArgumentParser()
    parser.add_argument("which", nargs="*", default=parts, metavar="PART", help=", ".join(parts))
    parser.add_argument("--chat", default=INSTRUCT, type=shapes.name_or_path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.which:
            parts[name](options.chat)


if __name__ == "__main__":
    main()
