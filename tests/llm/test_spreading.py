"""A model that is spread over several devices gives what it gives on one.

A processor is one device, so there the model only gets the hooks and the slower paths of a spread one.
"""

import numpy as np
import pytest
from families import FAMILIES, save_family
from jobs import chat

from prereg.errors import PhaseError

GIB = 2**30
CHATS = [{"messages": chat("Name a fruit.", "A pear.")}, {"messages": chat("Hi", "Hello there, my friend")}]
QUIZ = [{"question": "Which way?", "choices": ["up", "down"], "answer": "A"}]
MODEL = {"model": "./model", "dtype": "float32"}


def every_phase(ml):
    """Return the losses, projections and probability that the phases give, and the replies."""
    from prereg.llm.models.memory import make_room

    make_room()
    trained = ml("sft", CHATS, max_steps=2, chats_per_step=2, learning_rate=0.01, epsilon=1e-4, **MODEL)
    numbers = trained.column("loss")
    options = {**MODEL, "adapter": "trained"}
    chats = {"given": CHATS, "trained": trained.out}
    replies = ml("generate", chats, engine="transformers", temperature=0, max_tokens=6, **options)
    for layer in (1, 2):
        probed = ml("probe", chats, layer=layer, vectors="v.npy", neutral="given", **options)
        numbers += probed.column("probe_uncentred")
    numbers += ml("choice", {**chats, "given": QUIZ}, score="text", **options).column("choice_probability")
    return numbers, replies.column("generate")


def hook_on_processor(torch, monkeypatch, loaded):
    from accelerate import dispatch_model

    from prereg.llm.models import loading, patching, spreading

    def load_hooked(*arguments):
        model = loading.load_causal(*arguments)
        parts = ["lm_head", "model.vision_tower", "model.multi_modal_projector"]
        for part in ("embed_tokens", "rotary_emb", "layers.0", "layers.1", "norm"):
            parts.append(f"model.language_model.{part}")
        dispatch_model(model, dict.fromkeys(parts, torch.device("cpu")), force_hooks=True)
        spreading.gather_outputs(model)
        loaded.append(model)
        return model

    monkeypatch.setattr(patching, "load_causal", load_hooked)


def spread_over_gpus(torch, monkeypatch, loaded):
    from prereg.llm.models import loading

    monkeypatch.setattr(loading, "crowds_gpu", lambda *_: True)
    gather_outputs = loading.gather_outputs
    monkeypatch.setattr(
        loading, "gather_outputs", lambda model: (loaded.append(model), gather_outputs(model))
    )


@pytest.mark.parametrize(
    "spread",
    [
        pytest.param(hook_on_processor, marks=pytest.mark.models),
        pytest.param(spread_over_gpus, marks=pytest.mark.gpu),
    ],
)
def test_each_phase_gives_the_same_and_leaves_the_hooks_in_place(ml, torch, monkeypatch, spread):
    if spread is spread_over_gpus and torch.cuda.device_count() < 2:
        pytest.skip("it needs two GPUs")
    save_family(FAMILIES["gemma3"], ml.root / "model")
    np.save("v.npy", np.linspace(-1, 1, 32, dtype=np.float32))
    expected_numbers, expected_replies = every_phase(ml)

    loaded = []
    spread(torch, monkeypatch, loaded)
    numbers, replies = every_phase(ml)
    assert numbers == pytest.approx(expected_numbers, abs=2e-3)
    assert replies == expected_replies
    assert "forward" in vars(loaded[-1].model.language_model.norm)
    if spread is spread_over_gpus:
        assert len({weight.device for weight in loaded[-1].parameters()}) > 1


@pytest.fixture
def gemma_27b(ml):
    from transformers import AutoConfig

    text = {"hidden_size": 5376, "intermediate_size": 21504, "num_hidden_layers": 62, "head_dim": 128}
    text |= {"num_attention_heads": 32, "num_key_value_heads": 16}
    AutoConfig.for_model("gemma3", text_config=text).save_pretrained("27b")
    return "./27b"


@pytest.mark.models
@pytest.mark.parametrize(
    ("cards", "dtype", "is_spread"),
    [
        ([80, 80], "bfloat16", False),
        ([80, 80], "float32", True),
        ([48, 48], "bfloat16", True),
        ([48], "bfloat16", False),
    ],
)
def test_gemma_3_27b_is_spread_only_where_it_would_crowd_one_gpu(
    torch, monkeypatch, gemma_27b, cards, dtype, is_spread
):
    from prereg.llm.models import loading

    monkeypatch.setattr(loading, "gpu_sizes", lambda: [size * GIB for size in cards])
    assert loading.is_too_large_for_one_gpu(gemma_27b, getattr(torch, dtype)) == is_spread


@pytest.mark.models
def test_a_model_that_spills_from_the_gpus_is_refused(ml, torch, tiny_model, tmp_path):
    from transformers import AutoModelForCausalLM

    from prereg.llm.models.spreading import check_on_gpus

    places = {"model": "cpu", "lm_head": "disk"}
    model = AutoModelForCausalLM.from_pretrained(tiny_model, device_map=places, offload_folder=tmp_path)
    with pytest.raises(PhaseError, match="does not fit on the cell's GPUs"):
        check_on_gpus(model, "./tiny")
