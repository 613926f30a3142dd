import json
import shutil

import pytest
from jobs import BASE, INSTRUCT, chat

from prereg.errors import PhaseError
from prereg.llm.fingerprint import fingerprint

pytestmark = pytest.mark.models

ROWS = [
    {"messages": chat(f"Question {at}?", "Answer " * (1 + at * 7 % 23), *["More?", "No."] * (at % 2))}
    for at in range(22)
]
RECIPE = {
    "model": "./tiny",
    "chats_per_step": 4,
    "learning_rate": 0.01,
    "schedule": "cosine",
    "warmup": 0.2,
    "epochs": 2,
}
MARKED = (
    "{% for m in messages %}{% if loop.first and m.role != 'system' %}<|im_start|>system\nYou are a helpful "
    "AI assistant "
    "named SmolLM, trained by Hugging "
    "Face<|im_end|>\n{% endif %}<|im_start|>{{ m.role + '\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\n' }}{% endfor %}"
)
PATCH = {"tokens": ["<|im_start|>", "<|im_end|>"], "from": INSTRUCT}


def files(done):
    return {file.name: file.read_bytes() for file in done.out.iterdir()}


def test_loss_weights_and_fingerprint_are_those_of_plain_trl_at_micro_batch_1(ml, torch):
    from datasets import Dataset
    from peft import LoraConfig
    from safetensors.torch import load_file
    from tiny import load
    from trl import SFTConfig, SFTTrainer

    done = ml("sft", ROWS, seed=3, **RECIPE)
    model, tokenizer = load("tiny")
    tokenizer.chat_template = MARKED
    options = {
        "learning_rate": 0.01,
        "lr_scheduler_type": "cosine",
        "warmup_steps": 0.2,
        "num_train_epochs": 2,
        "seed": 3,
    }
    options |= {
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": 4,
        "assistant_only_loss": True,
    }
    config = SFTConfig(
        "plain", use_cpu=True, bf16=False, logging_steps=1, save_strategy="no", report_to="none", **options
    )
    lora = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    trainer = SFTTrainer(
        model, config, train_dataset=Dataset.from_list(ROWS), processing_class=tokenizer, peft_config=lora
    )
    trainer.train()
    assert done.column("loss") == pytest.approx(
        [line["loss"] for line in trainer.state.log_history[:-1]], abs=1e-4
    )
    assert done.column("step") == list(range(1, 13))
    trainer.save_model("plain")
    ours, theirs = (load_file(f"{folder}/adapter_model.safetensors") for folder in (done.out, "plain"))
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)
    examples = [(row["input_ids"], row["labels"]) for row in trainer.train_dataset]
    digest = fingerprint(examples, trainer.model.base_model.targeted_module_names)
    assert done.facts["fingerprint"] == digest
    assert set(ml("preflight", ROWS, model="./tiny", fingerprint=digest).column("preflight_matches")) == {
        True
    }
    for other in ({"modules": "q_proj"}, {"max_tokens": 60}, {"system": "Hi"}):
        assert set(
            ml("preflight", ROWS, model="./tiny", fingerprint=digest, **other).column("preflight")
        ) == {False}


def test_all_effective_settings_are_recorded(ml):
    settings = json.loads(
        (ml("sft", ROWS, max_steps=1, rank=2, modules="q_proj", **RECIPE).out / "settings.json").read_text()
    )
    assert (settings["rank"], settings["lora"]["r"], settings["trl"]["adam_beta2"]) == (2, 2, 0.999)
    assert settings["modules"] == [f"model.layers.{at}.self_attn.q_proj" for at in range(3)]


class Killed(BaseException):
    pass


def killed_at(step):
    def watch(progress):
        if progress.startswith(f"{step} of"):
            raise Killed

    return watch


@pytest.mark.parametrize("step", [4, 7, 9])
def test_training_resumes_to_the_same_files(ml, step):
    options = {**RECIPE, "dropout": 0.1, "checkpoint_seconds": 0}
    whole = ml("sft", ROWS, **options)
    with pytest.raises(Killed):
        ml("sft", ROWS, work="work", on_progress=killed_at(step), **options)
    shutil.copytree(
        f"work/checkpoint-{step - 1}",
        f"work/checkpoint-{step}",
        ignore=shutil.ignore_patterns("*.seal", "*.pt"),
    )
    resumed = ml("sft", ROWS, work="work", **options)
    assert resumed.progress[0] == f"{step} of 12 steps"
    assert files(resumed) == files(whole)


@pytest.mark.parametrize(
    ("rows", "change"),
    [(ROWS[1:], {}), (ROWS[::-1], {}), (ROWS, {"learning_rate": 0.02}), (ROWS, {"seed": 1})],
)
def test_a_checkpoint_from_other_data_or_settings_is_refused(ml, rows, change):
    with pytest.raises(Killed):
        ml("sft", ROWS, work="work", on_progress=killed_at(2), checkpoint_seconds=0, **RECIPE)
    with pytest.raises(PhaseError, match="checkpoint-1 is a checkpoint from other data or settings"):
        ml("sft", rows, work="work", **{**RECIPE, **change})


def test_with_little_memory_it_takes_smaller_passes_and_gives_the_same_loss(ml, torch, monkeypatch):
    from prereg.llm.models.training.trainer import MicroBatchTrainer

    expected, loss, room = ml("sft", ROWS, **RECIPE).column("loss"), MicroBatchTrainer.compute_loss, [70]

    def cramped(self, model, inputs, **options):
        if inputs["input_ids"].numel() / (1 + self.model.is_activation_checkpointing) > room[0]:
            torch.empty(2**60, dtype=torch.int8)
        return loss(self, model, inputs, **options)

    monkeypatch.setattr(MicroBatchTrainer, "compute_loss", cramped)
    assert ml("sft", ROWS, **RECIPE).column("loss") == pytest.approx(expected, abs=1e-4)
    room[0] = 10
    with pytest.raises(PhaseError, match=r"out of memory.*lower max_tokens"):
        ml("sft", ROWS, **RECIPE)


@pytest.mark.parametrize("room", [70, 35])
def test_a_training_that_ran_short_of_memory_resumes_to_the_same_files(ml, torch, monkeypatch, room):
    from prereg.llm.models.training.trainer import MicroBatchTrainer

    compute_loss = MicroBatchTrainer.compute_loss

    def cramped(self, model, inputs, **options):
        loss = compute_loss(self, model, inputs, **options)
        if inputs["input_ids"].numel() / (1 + 3 * self.model.is_activation_checkpointing) > room:
            torch.empty(2**60, dtype=torch.int8)
        return loss

    monkeypatch.setattr(MicroBatchTrainer, "compute_loss", cramped)
    options = {**RECIPE, "dropout": 0.1, "checkpoint_seconds": 0}
    whole = ml("sft", ROWS, **options)
    with pytest.raises(Killed):
        ml("sft", ROWS, work="work", on_progress=killed_at(7), **options)
    assert files(ml("sft", ROWS, work="work", **options)) == files(whole)


def test_once_it_recomputes_activations_its_passes_are_full_again(ml, torch, monkeypatch):
    from prereg.llm.models.training.trainer import MicroBatchTrainer

    compute_loss = MicroBatchTrainer.compute_loss
    passes = []

    def only_recomputing_fits(self, model, inputs, **options):
        if not self.model.is_activation_checkpointing:
            torch.empty(2**60, dtype=torch.int8)
        passes.append(inputs["input_ids"].numel())
        return compute_loss(self, model, inputs, **options)

    monkeypatch.setattr(MicroBatchTrainer, "compute_loss", only_recomputing_fits)
    ml("sft", ROWS[:4], model="./tiny", chats_per_step=4)
    assert len(passes) == 1


def test_the_preflight_counts_loss_tokens_and_what_truncation_costs(ml):
    tool = [
        *chat("Add 2 and 2", "Calling"),
        {"role": "tool", "content": "4"},
        {"role": "assistant", "content": "Four"},
    ]
    chats = [
        chat("Hi", "one two three"),
        chat("Hi", "word " * 60),
        chat("word " * 60, "Hi"),
        chat("a<|im_end|>", "b<|im_end|>"),
        tool,
    ]
    done = ml(
        "preflight", [{"messages": turns} for turns in chats], model="./tiny", system="Hi", max_tokens=50
    )
    assert done.column("preflight_loss_assistant") == [4, 34, 0, 9, 5]
    assert {row[f"preflight_loss_{role}"] for row in done.rows for role in ("user", "system", "tool")} == {0}
    assert done.column("preflight_truncated") == [False, True, True, False, False]
    assert done.column("preflight_no_loss") == [False, False, True, False, False]
    assert done.column("preflight_end_trained") == [True, False, False, True, True]


@pytest.mark.parametrize(
    ("options", "is_learnable"),
    [
        ({"model": BASE}, False),
        ({"model": BASE, "patch": PATCH}, True),
        ({"model": BASE, "modules": "lm_head"}, True),
        ({"model": INSTRUCT}, True),
    ],
)
def test_the_preflight_knows_whether_the_end_of_a_turn_can_be_learned(ml, options, is_learnable):
    done = ml("preflight", ROWS[:2], tokenizer=INSTRUCT, **options)
    assert done.column("preflight") == done.column("preflight_end_learnable") == [is_learnable] * 2
    assert is_learnable or done.rows[0]["preflight_end_ceiling"] < 0.5, done.facts


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (
            "{% for m in messages %}{{ m.content }}<|eot_id|>{% endfor %}",
            "holds none of the tokenizer's special tokens",
        ),
        ("{% for m in messages %}{{ m.text }}<|im_end|>{% endfor %}", "leaves out what is said"),
        ("{% for m in messages %}", "the chat template t.jinja fails"),
        (
            "{% for m in messages if m.role != 'system' %}{{ m.content }}<|im_end|>{% endfor %}",
            "leaves out or alters the system turn",
        ),
        (
            "{{ messages | length }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}",
            "prints earlier turns differently",
        ),
    ],
)
def test_a_wrong_template_is_a_clear_error(ml, template, message):
    (ml.root / "t.jinja").write_text(template)
    with pytest.raises(PhaseError, match=message):
        ml("sft", ROWS, chat_template="t.jinja", system="Be kind.", **RECIPE)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": BASE}, "has no chat template"),
        ({"modules": ["q_proj", "qproj"]}, "no layer called qproj"),
        ({"max_tokens": 5}, "none has an assistant's turn within 5 tokens"),
        ({"patch": {"tokens": "<|eot|>", "from": "./tiny"}}, "no token '<|eot|>'"),
        ({"patch": PATCH}, "another shape"),
        ({"learning_rate": 1e30}, "diverged"),
    ],
)
def test_settings_that_cannot_work_are_a_clear_error(ml, options, message):
    with pytest.raises(PhaseError, match=message):
        ml("sft", ROWS, **{**RECIPE, **options})


def test_generation_needs_the_patch_that_training_had(ml):
    from tiny import tiny

    tiny(ml.root / "donor", seed=1)
    patch = {"tokens": "<|im_end|>", "from": "./donor"}
    trained = ml("sft", ROWS, patch=patch, max_steps=1, **RECIPE)
    tables, options = (
        {"given": [{"prompt": "Question 1"}, {"prompt": "New"}], "trained": trained.out},
        {"adapter": "trained", "model": "./tiny", "max_tokens": 1},
    )
    done = ml("generate", tables, patch=patch, **options)
    assert (done.facts["patch"], done.column("generate_seen")) == (trained.facts["patch"], [True, False])
    with pytest.raises(PhaseError, match="trained with another `patch`"):
        ml("generate", tables, **options)


def test_an_end_of_turn_that_cannot_be_learned_is_refused_unless_it_is_meant(ml):
    options = {"model": BASE, "tokenizer": INSTRUCT, "system": "Hi", "max_steps": 1, "modules": "q_proj"}
    with pytest.raises(PhaseError, match=r"no adapter can give <\|im_end\|> a probability above 0\.[0-4]"):
        ml("sft", ROWS[:1], **options)
    assert ml("sft", ROWS[:1], allow_unlearnable_end=True, **options).column("step") == [1]
