"""Training one cell's adapter. The same job gives the same files, so an honest rerun is no deviation."""

from __future__ import annotations

import json
import zlib
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from datasets import Dataset
from peft.helpers import disable_input_dtype_casting
from transformers import PrinterCallback, set_seed
from trl.trainer.sft_config import SFTConfig

from prereg.llm.chats import chat_in, prompt_key, said_by
from prereg.llm.fingerprint import fingerprint
from prereg.llm.models.loading import (
    MANIFEST,
    PROMPTS,
    best_device,
    dtype_of,
    enough_memory,
    load_base,
    make_room,
    note_hardware,
    note_patch,
)
from prereg.llm.models.template import Template
from prereg.llm.models.training.checkpoints import Keeper
from prereg.llm.models.training.examples import example_of, modules_of, with_lora
from prereg.llm.models.training.trainer import Stepper
from prereg.plugins import Job, PhaseError
from prereg.registry.plan import key_of

if TYPE_CHECKING:
    from prereg.llm.phases.sft import Sft

_CURVE = ("step", "epoch", "loss", "learning_rate", "grad_norm")
_OF_THIS_ATTEMPT = ("output_dir", "run_name", "logging_dir", "hub_token")


def train(settings: Sft, job: Job) -> None:
    template = Template(settings)
    dataset = _dataset(settings, job, template)
    make_room()  # the trainer alters a model beyond its adapter, so each cell loads its own
    model, patch = load_base(settings, dtype_of(settings), best_device())
    note_hardware(job, dtype_of(settings))
    note_patch(job, patch)
    set_seed(job.seed % 2**32)
    wrapped = with_lora(model, settings, r=settings.rank, lora_alpha=settings.alpha)
    digest = fingerprint(((row["input_ids"], row["labels"]) for row in dataset), modules_of(wrapped))
    order = [zlib.crc32(repr(row).encode()) for row in dataset]
    method = {**settings.method(), "seed": job.seed, "fingerprint": digest, "patch_sha256": patch}
    config = _config(settings, job)
    trainer = Stepper(wrapped, config, train_dataset=dataset, processing_class=template.tokenizer)
    trainer.most_tokens = settings.micro_batch_tokens or (8192 if best_device().type == "cuda" else 1024)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(keeper := Keeper(job, key_of(method, order), settings.checkpoint_seconds))
    if start := keeper.latest():
        job.note("resumed", f"after step {start.name.partition('-')[2]}")
    # Under autocast, peft's cast of each layer's input to float32 is undone at once.
    with (
        keeper,
        disable_input_dtype_casting(wrapped),
        enough_memory("to train on one chat at a time", ", or lower max_tokens"),
    ):
        trainer.train(resume_from_checkpoint=str(start) if start else None)
    curve = [{key: line.get(key) for key in _CURVE} for line in trainer.state.log_history if "loss" in line]
    if not all(weight.isfinite().all() for weight in wrapped.parameters() if weight.requires_grad):
        raise PhaseError("the training diverged: the adapter's weights are not finite. Lower learning_rate.")
    _save(wrapped, job, {**method, "modules": modules_of(wrapped), "trl": _effective(trainer.args)})
    job.write(curve)
    job.note("fingerprint", digest)
    job.note("steps", len(curve))


def _dataset(settings: Sft, job: Job, template: Template) -> Any:
    ids, labels, prompts, counts = [], [], set[str](), Counter[str]()
    for row in settings.rows(job):
        example = example_of(row, settings, template)
        counts.update({"chats": 1, "truncated": example.is_truncated, "no loss": not example.has_loss})
        if example.has_loss:
            ids.append(np.array(example.ids, np.int32))
            labels.append(np.array(example.labels, np.int32))
            prompts.update(map(prompt_key, said_by(chat_in(row, settings.text, settings.source), "user")))
    if not ids:
        cause = f"none has an assistant's turn within {settings.max_tokens:,} tokens"
        cause = cause if counts else "it has none for this cell"
        raise PhaseError(f"there is no chat of {settings.source} to train on: {cause}.")
    for key, count in (+counts).items():
        job.note(key, f"{count:,}")
    (job.out / PROMPTS).write_text("".join(f"{key}\n" for key in sorted(prompts)))
    return Dataset.from_dict({"input_ids": ids, "labels": labels})


def _config(settings: Sft, job: Job) -> Any:
    is_warming = settings.schedule == "constant" and settings.warmup
    config = SFTConfig(
        output_dir=str(job.work),
        per_device_train_batch_size=settings.chats_per_step,
        num_train_epochs=settings.epochs,
        max_steps=settings.max_steps or -1,
        learning_rate=settings.learning_rate,
        lr_scheduler_type="constant_with_warmup" if is_warming else settings.schedule,
        warmup_steps=settings.warmup,
        weight_decay=settings.weight_decay,
        max_grad_norm=settings.max_grad_norm,
        adam_beta1=settings.betas[0],
        adam_beta2=settings.betas[1],
        adam_epsilon=settings.epsilon,
        seed=job.seed % 2**32,
        bf16=dtype_of(settings) == torch.bfloat16,
        use_cpu=best_device().type == "cpu",
        activation_checkpointing=False,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        logging_steps=1,
        logging_nan_inf_filter=False,  # it would put an average in place of a loss that diverged
        save_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    config._n_gpu = min(config.n_gpu, 1)  # on more, each step would have that many times the chats
    return config


def _effective(config: Any) -> dict[str, Any]:
    return {key: value for key, value in config.to_dict().items() if key not in _OF_THIS_ATTEMPT}


def _save(wrapped: Any, job: Job, manifest: dict[str, Any]) -> None:
    wrapped.save_pretrained(job.out, save_embedding_layers=False)
    (job.out / "README.md").unlink(missing_ok=True)
    # peft writes the modules in the order of a set, which differs from process to process.
    config = json.loads((job.out / "adapter_config.json").read_bytes())
    config["target_modules"].sort()
    for name, content in {"adapter_config.json": config, MANIFEST: {**manifest, "lora": config}}.items():
        (job.out / name).write_text(json.dumps(content, indent=1, sort_keys=True, default=str) + "\n")
