"""Training one cell's adapter. The same job gives the same files, so an honest rerun is no deviation."""

import zlib
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from peft.helpers import disable_input_dtype_casting
from transformers import PrinterCallback, set_seed
from trl.trainer.sft_config import SFTConfig

from prereg.llm.chats import said_by
from prereg.llm.fingerprint import fingerprint
from prereg.llm.models.acceleration.packing import packable_layers
from prereg.llm.models.adapters import write_trained_prompts
from prereg.llm.models.chat_template import ChatTemplate
from prereg.llm.models.devices import best_device, dtype_of, has_gpu, note_hardware
from prereg.llm.models.memory import explain_out_of_memory, make_room
from prereg.llm.models.patching import PatchedModel, load_patched, note_patch
from prereg.llm.models.training.ceiling import check_end_learnable
from prereg.llm.models.training.checkpoints import Checkpointer, StepKeeper, step_of
from prereg.llm.models.training.examples import make_examples
from prereg.llm.models.training.lora import adapted_modules, add_lora, save_adapter
from prereg.llm.models.training.trainer import MicroBatchTrainer
from prereg.llm.prompts import prompt_key
from prereg.llm.rows import read_chat
from prereg.llm.settings.training import TrainingSettings
from prereg.plugins import Job, PhaseError, Row
from prereg.registry.format.keys import key_of

_CURVE_COLUMNS = ("step", "epoch", "loss", "learning_rate", "grad_norm")
_ATTEMPT_ARGUMENTS = ("output_dir", "run_name", "logging_dir", "hub_token")
"""These arguments of trl differ from one attempt to the next, so the manifest leaves them out."""


def train(settings: TrainingSettings, job: Job) -> None:
    """Train the cell's adapter, or go on from its checkpoint, and write the adapter and the loss curve."""
    template = ChatTemplate(settings)
    dataset, prompt_keys = _build_dataset(settings, job, template)
    model, patch_hash = _load_with_new_adapter(settings, job, template, dataset[0])
    modules = adapted_modules(model)
    digest = fingerprint(((row["input_ids"], row["labels"]) for row in dataset), modules)
    method = {**settings.method(), "seed": job.seed, "fingerprint": digest, "patch_sha256": patch_hash}

    # The fingerprint ignores the order of the chats, and a checkpoint depends on it.
    order = [zlib.crc32(repr(row).encode()) for row in dataset]
    trainer = _make_trainer(model, dataset, template, settings, job)
    checkpointer = Checkpointer(job, key_of(method, order), settings.checkpoint_seconds)
    manifest = {**method, "modules": modules}
    keeper = StepKeeper(job, model, settings.keep_steps, manifest)
    trainer.add_callback(keeper)
    _run_trainer(trainer, model, checkpointer, job)
    _check_finite(model)

    save_adapter(model, job.out, {**manifest, "trl": _effective_arguments(trainer)})
    for folder in (job.out, *keeper.copy_to_output()):
        write_trained_prompts(folder, prompt_keys)
    curve = _loss_curve(trainer)
    job.write(curve)
    job.note("fingerprint", digest)
    job.note("steps", len(curve))


def _build_dataset(settings: TrainingSettings, job: Job, template: ChatTemplate) -> tuple[Any, set[str]]:
    """Return the chats that have a loss, as tokens and labels, and their prompts' keys. Record the counts."""
    ids = []
    labels = []
    prompt_keys: set[str] = set()
    counts = {"chats": 0, "truncated": 0, "no loss": 0}
    for example in make_examples(settings.rows(job), settings, template):
        counts["chats"] += 1
        counts["truncated"] += example.is_truncated
        if not example.has_loss:
            counts["no loss"] += 1
            continue
        ids.append(np.array(example.ids, np.int32))
        labels.append(np.array(example.labels, np.int32))
        prompts = said_by(read_chat(example.row, settings.text, settings.source), "user")
        prompt_keys.update(map(prompt_key, prompts))
    if not ids:
        if counts["chats"]:
            cause = f"none has an assistant's turn within {settings.max_tokens:,} tokens"
        else:
            cause = "it has none for this cell"
        raise PhaseError(f"there is no chat of {settings.source} to train on: {cause}.")
    for name, count in counts.items():
        if count:
            job.note(name, f"{count:,}")
    return Dataset.from_dict({"input_ids": ids, "labels": labels}), prompt_keys


def _load_with_new_adapter(
    settings: TrainingSettings, job: Job, template: ChatTemplate, example: Row
) -> PatchedModel:
    """Return the model in peft's wrapper, with an adapter that is initialised from the job's seed."""
    # The trainer alters a model beyond its adapter, so each cell loads its own.
    make_room()
    dtype = dtype_of(settings)
    model, patch_hash = load_patched(settings, dtype, best_device())
    note_hardware(job, dtype)
    note_patch(job, patch_hash)
    if not settings.allow_unlearnable_end:
        with explain_out_of_memory("to check the end of a turn", ", or set allow_unlearnable_end"):
            check_end_learnable(model, template, example["input_ids"], example["labels"])
    set_seed(_trainer_seed(job))
    return PatchedModel(add_lora(model, settings, r=settings.rank, lora_alpha=settings.alpha), patch_hash)


def _trainer_seed(job: Job) -> int:
    """Return the job's seed cut to 32 bits, which is all that numpy's global generator takes."""
    return job.seed % 2**32


def _make_trainer(
    model: Any, dataset: Any, template: ChatTemplate, settings: TrainingSettings, job: Job
) -> MicroBatchTrainer:
    can_pack = bool(packable_layers(model.get_base_model().eval()))
    config = _trl_config(settings, job)
    # A GPU waits while each step's chats are fetched, and arrays are fetched faster than lists.
    arrays = dataset.with_format("numpy")
    trainer = MicroBatchTrainer(model, config, train_dataset=arrays, processing_class=template.tokenizer)
    default_tokens = 6144 if has_gpu() else 1024
    trainer.micro_batch_tokens = settings.micro_batch_tokens or default_tokens
    trainer.can_pack = can_pack
    trainer.remove_callback(PrinterCallback)
    return trainer


def _trl_config(settings: TrainingSettings, job: Job) -> Any:
    schedule: str = settings.schedule
    if schedule == "constant" and settings.warmup:
        schedule = "constant_with_warmup"
    config = SFTConfig(
        output_dir=str(job.work),
        per_device_train_batch_size=settings.chats_per_step,
        num_train_epochs=settings.epochs,
        max_steps=settings.max_steps or -1,
        learning_rate=settings.learning_rate,
        lr_scheduler_type=schedule,
        warmup_steps=settings.warmup,
        weight_decay=settings.weight_decay,
        max_grad_norm=settings.max_grad_norm,
        adam_beta1=settings.betas[0],
        adam_beta2=settings.betas[1],
        adam_epsilon=settings.epsilon,
        seed=_trainer_seed(job),
        bf16=dtype_of(settings) == torch.bfloat16,
        use_cpu=not has_gpu(),
        activation_checkpointing=False,  # The trainer turns it on only if memory runs out.
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
        logging_steps=1,
        logging_nan_inf_filter=False,  # It would put an average in place of a loss that diverged.
        save_strategy="no",  # The checkpointer decides when to save.
        disable_tqdm=True,
        report_to="none",
    )
    # On several GPUs, each step would have that many times the chats.
    config._n_gpu = min(config.n_gpu, 1)
    return config


def _run_trainer(trainer: MicroBatchTrainer, model: Any, checkpointer: Checkpointer, job: Job) -> None:
    """Train to the end, starting from the job's latest checkpoint if it has one."""
    trainer.add_callback(checkpointer)
    checkpoint = checkpointer.find_latest()
    if checkpoint:
        job.note("resumed", f"after step {step_of(checkpoint)}")
    with (
        checkpointer.saving_before_stop(),
        # peft casts each layer's input to float32, and autocast would undo that at once.
        disable_input_dtype_casting(model),
        explain_out_of_memory("to train on one chat at a time", ", or lower max_tokens"),
    ):
        trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)


def _check_finite(model: Any) -> None:
    for weight in model.parameters():
        if weight.requires_grad and not weight.isfinite().all():
            cause = "the adapter's weights are not finite"
            raise PhaseError(f"the training diverged: {cause}. Lower learning_rate.")


def _effective_arguments(trainer: MicroBatchTrainer) -> dict[str, Any]:
    """Return every argument that trl trained with, including its defaults."""
    arguments: dict[str, Any] = trainer.args.to_dict()
    for key in _ATTEMPT_ARGUMENTS:
        arguments.pop(key, None)
    return arguments


def _loss_curve(trainer: MicroBatchTrainer) -> list[Row]:
    curve = []
    for entry in trainer.state.log_history:
        if "loss" in entry:  # The log ends with a summary, which is no step.
            curve.append({column: entry.get(column) for column in _CURVE_COLUMNS})
    return curve
