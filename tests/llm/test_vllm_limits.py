"""vLLM is never given an adapter that it would serve otherwise than peft does."""

import sys

import pytest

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
