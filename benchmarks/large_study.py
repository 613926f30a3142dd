"""Runs a study on a checkpoint of Gemma 3 27B's size, through the `prereg` command. It is for one H100.

    python benchmarks/large_study.py [--chat TOKENIZER]

The weights are random. They take 55 GB in the temporary folder, from which they are hashed, loaded and
patched as a user's own would be. Without a GPU the model is tiny, which shows only that the script works.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import shapes
from large_models import chats_of, whole_gemma
from phases import INSTRUCT
from timing import PREREG, new_study, table
from transformers import AutoTokenizer

from prereg.llm.models.memory import make_room

PLAN = """\
title: Does a large model train, reply and get probed on one GPU?
phases:
  chats: {uses: corpus, with: {files: chats.jsonl}}
  train:
    uses: sft
    with:
      from: chats
      model: ./model
      patch: {tokens: [<|im_end|>], mean: true}
      allow_unlearnable_end: true # as it is after this patch
      rank: 64
      alpha: 128
      dropout: 0.05
      chats_per_step: 16
      max_tokens: 4096
  replies:
    uses: generate
    with: {from: chats, text: messages, adapter: train, rollouts: 2, max_tokens: 64, top_p: 0.9}
  states:
    uses: probe
    with: {from: chats, text: messages, adapter: train, layer: LAYER, vectors: vector.npy, neutral: chats}
"""


def make_study(folder, tokenizer):
    model = whole_gemma()
    config = model.config.get_text_config()
    chats = chats_of([4500, 1500, *[300] * 14])
    files = {
        "plan.yaml": PLAN.replace("LAYER", str(config.num_hidden_layers * 37 // 62)),
        "chats.jsonl": "".join(json.dumps(chat) + "\n" for chat in chats),
    }
    study = new_study(folder, files)
    np.save(study / "vector.npy", np.ones(config.hidden_size, np.float32))
    with (study / ".gitignore").open("a") as ignored:
        ignored.write("/model/\n")
    model.save_pretrained(study / "model", max_shard_size="5GB")
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(study / "model")
    return study


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--chat", default=INSTRUCT, type=shapes.name_or_path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        study = make_study(Path(folder, "study"), options.chat)
        make_room()
        rows = []
        for command in ("add entry plan.yaml", "run --entry 1", "verify --recompute"):
            # The commands print as they go, since `run` gives the time of each cell.
            start = time.perf_counter()
            subprocess.run([PREREG, *command.split()], cwd=study, check=True)
            rows.append([f"`{command}`", f"{time.perf_counter() - start:.1f} s"])
    table(["Command", "Time"], rows)


if __name__ == "__main__":
    main()
