"""`sft` and `generate` beside plain trl and transformers, and what the runner adds. It is meant for a GPU.

python benchmarks/training.py [sft] [generate] [runner] [--chat TOKENIZER]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import prereg.llm.models  # noqa: F401  it turns off the hub's kernels and telemetry for both sides

# isort: split
import torch
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from phases import DEVICE, INSTRUCT, ON_GPU, cell, chat_model, column, prose, timed
from timing import call, table
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback
from trl import SFTConfig, SFTTrainer

from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.memory import make_room
from prereg.llm.models.training.examples import make_example
from prereg.llm.phases.sft import Sft

RECIPE = {
    "rank": 64,
    "alpha": 128,
    "dropout": 0.05,
    "learning_rate": 1e-4,
    "schedule": "cosine",
    "warmup": 0.05,
    "max_tokens": 4096,
}
DTYPE = torch.bfloat16 if ON_GPU else torch.float32
SCALE = 1 if ON_GPU else 0.05


def chats(count, median_words):
    rng = random.Random(count)
    sizes = (min(4500, SCALE * median_words * rng.lognormvariate(0, 0.8)) for _ in range(count))
    turns = ({"user": prose(rng, 0.3 * size), "assistant": prose(rng, 0.7 * size)} for size in sizes)
    return [{"messages": [{"role": role, "content": text} for role, text in said.items()]} for said in turns]


def lora(**options):
    return LoraConfig(r=64, lora_alpha=128, target_modules="all-linear", task_type="CAUSAL_LM", **options)


class Clock(TrainerCallback):
    def __init__(self):
        self.times = []

    def tick(self, *_, **__):
        self.times.append(timed(lambda: None) and time.perf_counter())

    on_step_end = tick

    def seconds_a_step(self):
        """Leaving out the first, which warms up."""
        return (self.times[-1] - self.times[0]) / (len(self.times) - 1)


def plain_trl(name, dataset, **options):
    config = SFTConfig(
        "plain",
        per_device_train_batch_size=1,
        gradient_accumulation_steps=16,
        learning_rate=1e-4,
        lr_scheduler_type="cosine",
        warmup_steps=0.05,
        num_train_epochs=1,
        max_length=4096,
        seed=0,
        logging_steps=1,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=not ON_GPU,
        bf16=ON_GPU,
        **options,
    )
    model, clock = AutoModelForCausalLM.from_pretrained(name, dtype=DTYPE, device_map=DEVICE), Clock()
    trainer = SFTTrainer(
        model, config, train_dataset=dataset, peft_config=lora(lora_dropout=0.05), callbacks=[clock]
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    return clock.seconds_a_step(), [line["loss"] for line in trainer.state.log_history[:-1]]


def sft(name):
    lines, settings = [], {"model": name, "text": "messages", **RECIPE}
    for median_words, steps in ((400, 9), (1200, 5)):
        rows, recipe = chats(16 * steps, median_words), Sft.model_validate({"from": "chats", **settings})
        examples = [make_example(row, recipe, ChatTemplate(recipe)) for row in rows]
        dataset = Dataset.from_list([{"input_ids": found.ids, "labels": found.labels} for found in examples])
        tokens, clock = sum(len(found.ids) for found in examples) / steps, Clock()
        losses = column(cell("sft", {"chats": rows}, clock.tick, **settings)(), "loss")
        line = [f"{tokens / 16:,.0f} tokens a chat", f"{tokens / clock.seconds_a_step():,.0f}"]
        for options in ({}, {"activation_checkpointing": False}):
            make_room()
            seconds, expected = plain_trl(name, dataset, **options)
            line.append(f"{tokens / seconds:,.0f}; {seconds / clock.seconds_a_step():.2f}×")
        lines.append([*line, f"{max(abs(a / b - 1) for a, b in zip(losses, expected, strict=True)):.1e}"])
        print(lines[-1], losses, expected, file=sys.stderr, flush=True)
    table(
        [
            "Tokens a second",
            "prereg",
            "Plain trl",
            "Without recomputing activations",
            "Largest relative difference in loss",
        ],
        lines,
    )


def generate(name):
    rng, rollouts, most = random.Random(3), 10, int(128 * SCALE)
    prompts = [prose(rng, 30 * rng.lognormvariate(0, 0.6)) for _ in range(16 if ON_GPU else 4)]
    make_room()
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype=DTYPE, device_map=DEVICE),
        AutoTokenizer.from_pretrained(name, padding_side="left"),
    )
    for adapter in (adapters := [Path("first").resolve(), Path("second").resolve()]):
        (wrapped := get_peft_model(model, lora())).save_pretrained(adapter)
        wrapped.unload()

    def loop():
        asked = [[{"role": "user", "content": prompt}] for prompt in prompts for _ in range(rollouts)]
        for adapter in adapters:
            wrapped = PeftModel.from_pretrained(model, adapter)
            for start in range(0, len(asked), 32):
                given = tokenizer.apply_chat_template(
                    asked[start : start + 32], add_generation_prompt=True, padding=True, return_tensors="pt"
                )
                wrapped.generate(
                    **given.to(DEVICE), do_sample=True, top_k=0, max_new_tokens=most, pad_token_id=0
                )
            wrapped.unload()

    def ours(count):
        rows, settings = (
            [{"prompt": prompt} for prompt in prompts],
            {"model": name, "text": "prompt", "max_tokens": most},
        )
        return [
            cell(
                "generate",
                {"prompts": rows, "trained": adapter},
                adapter="trained",
                rollouts=count,
                **settings,
            )()
            for adapter in adapters
        ]

    cell(
        "generate",
        {"prompts": [{"prompt": "Only to load the model"}]},
        model=name,
        text="prompt",
        max_tokens=2,
    )()
    (seconds, jobs), (plain, _) = timed(lambda: ours(rollouts)), timed(loop)
    tokens = sum(sum(column(job, "generate_tokens")) for job in jobs)
    title = f"2 adapters × {len(prompts) * rollouts} replies, {tokens:,} tokens"
    table(
        ["generate", "Batches of 32", "prereg"],
        [[title, f"{plain:.1f} s", f"{seconds:.1f} s, {plain / seconds:.1f}×"]],
    )


TIMED_RUN = """
import sys, time
from prereg.cli import main
from prereg.runner.worker_client import Worker
carry_out, inside = Worker.carry_out, []
def timed(*given):
    start = time.perf_counter()
    found = carry_out(*given)
    inside.append(time.perf_counter() - start)
    return found
Worker.carry_out = timed
assert main(sys.argv[1:]) == 0
print(sum(inside))
"""


def runner(name):
    """The model is put into the hub's cache, as a user's would be. A folder of the study would be hashed."""
    make_room()
    if ON_GPU:
        (snapshots := Path("hub/models--random--7b/snapshots")).mkdir(parents=True)
        (snapshots / ("0" * 40)).symlink_to(Path(name).resolve())
        os.environ.update(HF_HUB_CACHE=str(Path("hub").resolve()), HF_HUB_OFFLINE="1")
        name = f"random/7b@{'0' * 40}"
    prereg, study, lines = (sys.executable, "-m", "prereg"), Path("study"), []
    call(".", *prereg, "init", study)
    (study / "chats.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in chats(50 + 16 * (64 if ON_GPU else 2), 400))
    )
    phases = {
        "chats": {"uses": "corpus", "with": {"files": "chats.jsonl", "held_out": 50}},
        "sft": {"uses": "sft", "with": {"from": "chats", "model": name, **RECIPE}},
        "generate": {
            "uses": "generate",
            "with": {
                "from": "chats",
                "adapter": "sft",
                "rollouts": 10 if ON_GPU else 1,
                "max_tokens": int(512 * SCALE),
            },
        },
    }
    (study / "plan.yaml").write_text(json.dumps({"title": "Overhead", "phases": phases}))
    call(study, *prereg, "add", "entry", "plan.yaml")
    call(study, *prereg, "run", "--phase", "chats")
    for phase in ("sft", "generate"):
        command = [sys.executable, "-c", TIMED_RUN, "run", "--phase", phase]
        seconds, printed = timed(
            lambda command=command: subprocess.check_output(command, cwd=study, text=True)
        )
        own = seconds - float(printed.split()[-1])
        lines.append([phase, f"{seconds:.1f} s", f"{own:.2f} s, {own / (seconds - own):.1%}"])
    table(["`prereg run`, one cell", "In all", "Outside the worker"], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("which", nargs="*", default=["sft", "generate", "runner"])
    parser.add_argument(
        "--chat", default=INSTRUCT, type=lambda name: os.path.abspath(name) if os.path.isdir(name) else name
    )
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        model = chat_model(arguments.chat)
        for which in arguments.which:
            {"sft": sft, "generate": generate, "runner": runner}[which](model)
