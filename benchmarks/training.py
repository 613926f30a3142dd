"""Times `sft` beside trl at its fastest, and beside the floor. It is for a GPU, and needs liger-kernel.

    python benchmarks/training.py [CASE ...] [--chat TOKENIZER]

Every trainer gets the same weights, and the same 16 chats in each step. The first step warms up, and is timed
apart from the rest.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from statistics import mean
from typing import NamedTuple
from unittest.mock import patch

import prereg.llm.models  # noqa: F401  it turns off the hub's kernels and telemetry for both sides

# isort: split
import shapes
import torch
from datasets import Dataset
from peft import LoraConfig
from phases import INSTRUCT, cell, column, prose
from shapes import ON_GPU
from timing import table
from transformers import AutoTokenizer, PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.memory import make_room
from prereg.llm.models.training.examples import make_examples
from prereg.llm.models.training.trainer import MicroBatchTrainer
from prereg.llm.phases.sft import Sft

CHATS_PER_STEP = 16
RECIPE = {
    "text": "messages",
    "rank": 64,
    "alpha": 128,
    "dropout": 0.05,
    "learning_rate": 1e-4,
    "schedule": "cosine",
    "warmup": 0.05,
    "max_tokens": 4096,
}


class Case(NamedTuple):
    """A case is one cell's training. Its chats' lengths are log-normal."""

    median_words: int
    steps: int
    ways: tuple[str, ...]
    """These are trl's fastest settings for such chats, and some that come close or run out of memory."""
    shape: str = "Qwen2.5-7B"


CASES = {
    "medium": Case(670, 8, ("liger_2", "packed_2", "packed_4")),
    "short": Case(150, 8, ("packed_16",)),
    "long": Case(1600, 4, ("liger_1", "packed_2")),
    "qwen3": Case(300, 4, ("packed_4",), "Qwen3-14B"),
    "sustained": Case(670, 40, ()),
}
# A way is one of these and a number of chats to a pass. None recomputes activations, which trl would by
# default.
TRL_OPTIONS = {
    "liger": {"use_liger_kernel": ON_GPU},
    "packed": {"use_liger_kernel": ON_GPU, "padding_free": True},
}


class Timing(NamedTuple):
    """This is how one trainer did."""

    first_step_seconds: float
    later_step_seconds: float
    losses: list[float]


class Clock(TrainerCallback):
    """A clock notes when it was made, and when each step ends."""

    def __init__(self):
        self.times = [time.perf_counter()]

    def on_step_end(self, *_, **__):
        if ON_GPU:
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())

    def timing(self, losses):
        start, first, *later = self.times
        return Timing(first - start, (later[-1] - first) / len(later), losses)


def make_chats(case):
    rng = random.Random(case.steps)
    rows = []
    for _ in range(CHATS_PER_STEP * case.steps):
        words = min(4500, case.median_words * rng.lognormvariate(0, 0.8)) if ON_GPU else 10
        question = {"role": "user", "content": prose(rng, 0.3 * words)}
        rows.append({"messages": [question, {"role": "assistant", "content": prose(rng, 0.7 * words)}]})
    return rows


def time_prereg(case, name):
    """Return prereg's timing, and how many tokens each of its steps had."""
    step_tokens = []
    training_step = MicroBatchTrainer.training_step

    def counted_step(trainer, model, inputs, *rest):
        step_tokens.append(int(inputs["attention_mask"].sum()))
        return training_step(trainer, model, inputs, *rest)

    make_room()
    with (
        shapes.loading(shapes.random_weights(case.shape)),
        patch.object(MicroBatchTrainer, "training_step", counted_step),
    ):
        clock = Clock()
        job = cell("sft", {"chats": make_chats(case)}, clock.on_step_end, model=name, **RECIPE)()
    return clock.timing(column(job, "loss")), step_tokens


def time_trl(case, name, dataset, way):
    make_room()
    model = shapes.random_weights(case.shape)
    clock = Clock()
    kind, _, chats_per_pass = way.partition("_")
    config = SFTConfig(
        "plain",
        per_device_train_batch_size=int(chats_per_pass),
        gradient_accumulation_steps=CHATS_PER_STEP // int(chats_per_pass),
        activation_checkpointing=False,
        learning_rate=1e-4,
        lr_scheduler_type="cosine",
        warmup_steps=0.05,
        num_train_epochs=1,
        max_length=None,
        seed=0,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=not ON_GPU,
        bf16=ON_GPU,
        **TRL_OPTIONS[kind],
    )
    lora = LoraConfig(
        r=64, lora_alpha=128, lora_dropout=0.05, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    tokenizer = AutoTokenizer.from_pretrained(name)
    trainer = SFTTrainer(
        model, config, train_dataset=dataset, processing_class=tokenizer, peft_config=lora, callbacks=[clock]
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return clock.timing([line["loss"] for line in trainer.state.log_history[:-1]])


def make_dataset(case, name):
    recipe = Sft.model_validate({"from": "chats", "model": name, **RECIPE})
    template = ChatTemplate(recipe)
    examples = list(make_examples(make_chats(case), recipe, template))
    return Dataset.from_list([{"input_ids": example.ids, "labels": example.labels} for example in examples])


def floor_tokens_a_second(shape):
    """Each frozen weight takes two operations for a token on the way forward, and two on the way back."""
    weight_count = sum(shapes.matrix_sizes(shapes.random_weights(shape)))
    return shapes.OPERATIONS_A_SECOND / (4 * weight_count)


def rows_of(title, case, name, ours, step_tokens):
    """Yield a row of the table for prereg's timing, and one for each alternative."""
    dataset = make_dataset(case, name)
    title = f"{title}, {mean(step_tokens) / CHATS_PER_STEP:,.0f} tokens a chat"

    def speed(timing):
        return [
            f"{mean(step_tokens[1:]) / timing.later_step_seconds:,.0f}",
            f"{timing.first_step_seconds:.1f} s",
        ]

    yield [title, "floor", f"{floor_tokens_a_second(case.shape):,.0f}", "", "", ""]
    yield [title, "prereg", *speed(ours), "", ""]
    for way in case.ways:
        try:
            theirs = time_trl(case, name, dataset, way)
        except torch.OutOfMemoryError:
            yield [title, way, "out of memory", "", "", ""]
            continue
        difference = max(abs(a / b - 1) for a, b in zip(ours.losses, theirs.losses, strict=True))
        ratio = theirs.later_step_seconds / ours.later_step_seconds
        yield [title, way, *speed(theirs), f"{ratio:.2f}×", f"{difference:.1e}"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("which", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--chat", default=INSTRUCT, type=shapes.name_or_path)
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        names = {title: shapes.model_folder(CASES[title].shape, options.chat) for title in options.which}
        # prereg does all its cases first, so that it gains nothing from Liger's patches.
        ours = {title: time_prereg(CASES[title], name) for title, name in names.items()}
        for title, name in names.items():
            for row in rows_of(title, CASES[title], name, *ours[title]):
                rows.append(row)
                print(*row, sep=" | ", file=sys.stderr, flush=True)
    columns = [
        "Tokens a second",
        "Until the first step ends",
        "prereg's speed",
        "Relative difference in loss",
    ]
    table(["Case", "Trainer", *columns], rows)


if __name__ == "__main__":
    main()
