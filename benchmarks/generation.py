"""Times `generate` beside the fastest ways that transformers has, and beside the floor. It is for a GPU.

    python benchmarks/generation.py [CASE ...] [--against WAY ...] [--chat TOKENIZER]

The base model is already loaded. Each side's time includes loading a LoRA of rank 64, and any recording or
compiling. The alternatives merge the adapter, and are not charged for getting the base model back.
"""

import argparse
import math
import os
import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import prereg.llm.models  # noqa: F401  it turns off the hub's kernels and telemetry for both sides

# isort: split
import shapes
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from phases import INSTRUCT, cell, column, prose, timed
from shapes import DEVICE, ON_GPU
from timing import table
from transformers import AutoTokenizer, ContinuousBatchingConfig, GenerationConfig

from prereg.llm.models.acceleration import packing
from prereg.llm.models.memory import make_room


class Case(NamedTuple):
    """A case is one cell's work."""

    prompts: int
    rollouts: int
    max_tokens: int
    words: int = 30
    """The median length of a turn."""
    turns: int = 1
    mean_reply: int | None = None
    """If this is given, replies stop at random, after so many tokens on average."""
    has_adapter: bool = True
    shape: str = "Qwen2.5-7B"


CASES = {
    "few": Case(32, 1, 256),
    "many": Case(50, 10, 256),
    "smallest": Case(1, 1, 8, has_adapter=False),
    "uneven": Case(50, 10, 512, mean_reply=150),
    "uneven_bare": Case(50, 10, 512, mean_reply=150, has_adapter=False),
    "long_prompts": Case(32, 4, 128, words=1200),
    "turns": Case(100, 1, 128, words=60, turns=7),
    "qwen3": Case(25, 8, 192, shape="Qwen3-14B"),
    "gemma3": Case(16, 4, 128, shape="Gemma-3-27B"),
}


def make_chats(case):
    rng = random.Random(3)
    chats = []
    for _ in range(case.prompts):
        chat = []
        for turn in range(case.turns):
            words = case.words * min(2, rng.lognormvariate(0, 0.6))
            chat.append({"role": ("user", "assistant")[turn % 2], "content": prose(rng, words)})
        chats.append(chat)
    return chats


def sampling_config(case, model):
    """Random weights give all tokens about the same chance, so more stop tokens make shorter replies."""
    stop_count = model.config.vocab_size // case.mean_reply if case.mean_reply else 1
    stops = list(range(2, 2 + stop_count))
    return GenerationConfig(
        do_sample=True, top_k=0, max_new_tokens=case.max_tokens, eos_token_id=stops, pad_token_id=0
    )


def one_call(model, tokenizer, chats, config, **options):
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    outputs = model.generate(**inputs.to(DEVICE), generation_config=config, **options)
    return tokenizer.batch_decode(outputs[:, inputs.input_ids.shape[1] :])


def compiled(model, tokenizer, chats, config):
    """With a static cache, transformers compiles the model and replays it as a CUDA graph."""
    return one_call(model, tokenizer, chats, config, cache_implementation="static")


def continuous(model, tokenizer, chats, config):
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    batching = ContinuousBatchingConfig(
        use_cuda_graph=ON_GPU, auto_switch_to_flash=False, num_blocks=None if ON_GPU else 64
    )
    outputs = model.generate_batch(prompts, config, batching)
    assert len(outputs) == len(chats) and not any(output.error for output in outputs.values())
    return [tokenizer.decode(output.generated_tokens) for output in outputs.values()]


WAYS = {"one_call": one_call, "continuous": continuous, "compiled": compiled}


class Bench:
    """A bench holds one shape's model and adapter, which all sides share."""

    def __init__(self, shape, tokenizer):
        self.shape = shape
        self.name = shapes.model_folder(shape, tokenizer)
        self.tokenizer = AutoTokenizer.from_pretrained(self.name, padding_side="left")
        self.model = shapes.random_weights(shape)
        self.adapter = Path(f"{shape}-adapter").resolve()
        with DEVICE:
            wrapper = get_peft_model(
                self.model, LoraConfig(r=64, lora_alpha=128, target_modules="all-linear")
            )
        wrapper.save_pretrained(self.adapter)
        wrapper.unload()
        # Neither side should pay for what a process does only once, such as starting cuBLAS.
        warm_up = Case(2, 1, 2)
        one_call(self.model, self.tokenizer, make_chats(warm_up), sampling_config(warm_up, self.model))
        self.time_prereg(Case(1, 1, 1, has_adapter=False))
        # prereg tries packing once for each model, and its first case is charged for that.
        packing._trial_results.clear()

    def time_prereg(self, case):
        """Return the seconds that the cell takes, and the length of each reply."""
        sampling_config(case, self.model).save_pretrained(self.name)
        tables = {"prompts": [{"chat": chat} for chat in make_chats(case)]}
        settings = {"model": self.name, "text": "chat", "rollouts": case.rollouts, "engine": "transformers"}
        if case.has_adapter:
            tables["trained"] = self.adapter
            settings["adapter"] = "trained"
        with shapes.loading(self.model):
            seconds, job = timed(cell("generate", tables, max_tokens=case.max_tokens, **settings))
        return seconds, column(job, "generate_tokens")

    def time_alternative(self, case, way, batch_count=1):
        """Return the seconds that the way takes, in the fewest batches that fit. Failed tries are free."""
        chats = sorted(make_chats(case), key=lambda chat: len(str(chat)))
        chats = [chat for chat in chats for _ in range(case.rollouts)]
        size = math.ceil(len(chats) / batch_count)

        def work():
            model = self.model
            if case.has_adapter:
                wrapper = PeftModel.from_pretrained(model, self.adapter, low_cpu_mem_usage=True)
                model = wrapper.merge_and_unload()
            for start in reversed(range(0, len(chats), size)):
                WAYS[way](model, self.tokenizer, chats[start : start + size], sampling_config(case, model))

        torch.cuda.empty_cache()
        with suppress(torch.OutOfMemoryError):
            return timed(work)[0]
        return self.time_alternative(case, way, 2 * batch_count)

    def floor(self, case, reply_lengths):
        """Return the seconds that the matrix products need. Each pass reads all the weights at least once."""
        body, head = shapes.matrix_sizes(self.model)
        prompts = self.tokenizer.apply_chat_template(make_chats(case), add_generation_prompt=True)[
            "input_ids"
        ]
        operations = [2 * body * sum(map(len, prompts))]
        for step in range(1, max(reply_lengths)):
            operations.append(2 * (body + head) * sum(length > step for length in reply_lengths))
        reading = 2 * (body + head) / shapes.BYTES_A_SECOND
        return sum(max(reading, count / shapes.OPERATIONS_A_SECOND) for count in operations)


def compare(bench, name, ways):
    """Return the case's row of the table."""
    case = CASES[name]
    if not ON_GPU:
        case = case._replace(prompts=2, max_tokens=4, words=10)
    seconds, reply_lengths = bench.time_prereg(case)
    others = [bench.time_alternative(case, way) for way in ways]
    times = [f"{time:.2f} s" for time in (bench.floor(case, reply_lengths), seconds, *others)]
    return [name, f"{sum(reply_lengths):,}", *times, f"{min(others) / seconds:.1f}×"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("which", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--against", nargs="+", choices=WAYS, default=["one_call"])
    parser.add_argument("--chat", default=INSTRUCT, type=shapes.name_or_path)
    options = parser.parse_args()
    rows = []
    bench = None
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in options.which:
            if not bench or bench.shape != CASES[name].shape:
                bench = None
                make_room()
                bench = Bench(CASES[name].shape, options.chat)
            rows.append(compare(bench, name, options.against))
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    table(["Case", "New tokens", "Floor", "prereg", *options.against, "Against the best"], rows)


if __name__ == "__main__":
    main()
