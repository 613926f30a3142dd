"""vLLM is never given an adapter that it would serve otherwise than peft does."""

import sys
from types import SimpleNamespace

import pytest
from jobs import chat

from prereg.errors import PhaseError

pytestmark = pytest.mark.models


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({}, None),
        ({"target_modules": ["q_proj", "lm_head"]}, "lm_head"),
        ({"target_modules": ["embed_tokens"]}, "embed_tokens"),
        ({"rank_pattern": {"q_proj": 2}}, "rank_pattern"),
        ({"target_parameters": ["up_proj.weight"]}, "target_parameters"),
        ({"use_dora": True}, "use_dora"),
        ({"init_lora_weights": "pissa"}, "pissa"),
    ],
)
def test_an_adapter_that_vllm_would_alter_goes_to_transformers_or_is_refused(ml, monkeypatch, options, part):
    from peft import LoraConfig, get_peft_model
    from tiny import load

    from prereg.llm.models.generation import replies

    config = LoraConfig(**{"target_modules": ["q_proj"], **options})
    get_peft_model(load("tiny")[0], config).save_pretrained("adapter", save_embedding_layers=False)
    tables = {"given": [{"prompt": "Hi"}], "trained": ml.root / "adapter"}
    settings = {"model": "./tiny", "adapter": "trained", "max_tokens": 1}
    monkeypatch.setattr(replies, "has_gpu", lambda: True)
    monkeypatch.setattr(replies, "find_spec", lambda _: True)
    monkeypatch.setitem(sys.modules, "vllm", None)  # Choosing vLLM then fails to import it.
    if part is None:
        with pytest.raises(ImportError, match="vllm"):
            ml("generate", tables, **settings)
        return
    assert ml("generate", tables, **settings).facts["engine"] == "transformers"
    with pytest.raises(PhaseError, match=f"vLLM cannot serve an adapter with .*{part}"):
        ml("generate", tables, engine="vllm", **settings)


@pytest.mark.parametrize(("name", "is_served"), [("gemma3", True), ("qwen3.5", False)])
def test_an_adapter_is_served_only_if_its_layers_are_named_as_in_the_saved_model(ml, name, is_served):
    from families import FAMILIES, save_family

    from prereg.llm.models.generation.vllm_limits import unserved_weight

    save_family(FAMILIES[name], ml.root / "model")
    trained = ml("sft", [{"messages": chat("Hi", "Ho")}], model="./model", max_steps=1)
    part = unserved_weight(trained.out / "adapter_model.safetensors", "./model")
    assert part is None if is_served else "the saved model names otherwise" in part


@pytest.mark.parametrize(
    ("heads", "cached_heads", "visible", "used"),
    [(32, 16, 2, 2), (32, 16, 3, 2), (28, 4, 8, 4), (32, 2, 8, 8)],
)
def test_a_large_model_is_split_over_as_many_gpus_as_its_heads_allow(
    torch, heads, cached_heads, visible, used
):
    from prereg.llm.models.generation.vllm_limits import gpus_to_split_over

    config = SimpleNamespace(num_attention_heads=heads, num_key_value_heads=cached_heads)
    assert gpus_to_split_over(config, visible) == used
