"""Tiny models of today's families, with random weights, their real chat templates and a token for each byte.

The templates are those that trl ships. What a test expects of each is written out here, by reading it.
"""

import re
from importlib.resources import files
from typing import NamedTuple

_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "initializer_range": 0.2,
}
# The tower is as deep as the text model, and names its layers alike, so that either could pass for the other.
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
_WINDOWED = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2, "router_aux_loss_coef": 0.5}
_SPECIAL_TOKEN = r"<\|\w+\|>|<\|\w+>|<\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]"
_IN_TEXT_MODEL = r".*language_model\..*(_proj|_gate|_projection)"


class Family(NamedTuple):
    kind: str
    template: str
    end_of_text: str
    reply: str
    """A pattern whose first group is an assistant's turn, from after its header up to and with its end."""
    text: dict = {}  # noqa: RUF012
    vision: dict | None = None
    before_answer: str = ""
    """What the template prints between a prompt and a reply that has no reasoning."""
    lora: dict = {"target_modules": "all-linear"}  # noqa: RUF012


_CHATML = r"<\|im_start\|>assistant\n(.*?<\|im_end\|>)"
FAMILIES = {
    "qwen2.5": Family("qwen2", "qwen2_5", "<|im_end|>", _CHATML),
    "qwen3": Family("qwen3", "qwen3", "<|im_end|>", _CHATML, before_answer="<think>\n\n</think>\n\n"),
    "qwen3.5": Family(
        "qwen3_5",
        "qwen3_5_think",
        "<|im_end|>",
        r"<\|im_start\|>assistant\n(?:<think>\n)?(.*?<\|im_end\|>)",
        text={
            "layer_types": ["linear_attention", "full_attention"],
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 2,
        },
        vision={
            "depth": 2,
            "hidden_size": 16,
            "intermediate_size": 16,
            "num_heads": 2,
            "out_hidden_size": 32,
        },
        before_answer="\n</think>\n\n",
    ),
    "llama3": Family("llama", "llama3_2", "<|eot_id|>", r"assistant<\|end_header_id\|>\n\n(.*?<\|eot_id\|>)"),
    "gemma3": Family(
        "gemma3",
        "gemma3",
        "<eos>",
        r"<start_of_turn>model\n(.*?<end_of_turn>)",
        text=_WINDOWED,
        vision={**_VISION, "image_size": 28, "patch_size": 14},
        lora={"target_modules": _IN_TEXT_MODEL},
    ),
    "gemma4": Family(
        "gemma4",
        "gemma4_v10",
        "<eos>",
        r"<\|turn>model\n(.*?<turn\|>)",
        text={
            **_WINDOWED,
            "global_head_dim": 16,
            "hidden_size_per_layer_input": 8,
            "vocab_size_per_layer_input": 320,
            "final_logit_softcapping": 30.0,
        },
        vision={**_VISION, "num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16},
        lora={"target_modules": _IN_TEXT_MODEL},
    ),
    "mistral3": Family(
        "mistral3",
        "mistral_medium_3_5",
        "</s>",
        r"\[/INST\](.*?</s>)",
        text={"model_type": "mistral"},
        vision={**_VISION, "model_type": "pixtral", "head_dim": 8, "image_size": 28, "patch_size": 14},
        lora={"target_modules": _IN_TEXT_MODEL},
    ),
    "gpt-oss": Family(
        "gpt_oss",
        "gptoss",
        "<|return|>",
        r"<\|start\|>assistant(.*?(?:<\|end\|>|<\|return\|>))",
        text={**_WINDOWED, **_EXPERTS},
        before_answer="<|channel|>final<|message|>",
        lora={
            "target_modules": "all-linear",
            "target_parameters": ["experts.gate_up_proj", "experts.down_proj"],
        },
    ),
    "qwen3-moe": Family(
        "qwen3_moe",
        "qwen3",
        "<|im_end|>",
        _CHATML,
        text={**_EXPERTS, "moe_intermediate_size": 16},
        before_answer="<think>\n\n</think>\n\n",
    ),
}


def tokenizer_for(template, end_of_text):
    """Return a tokenizer with a token for each byte, and for each special token of one of trl's templates."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    source = files("trl").joinpath(f"chat_templates/{template}.jinja").read_text()
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token=end_of_text,
        pad_token="<pad>",
        chat_template=source,
    )
    tokenizer.add_tokens(sorted(set(re.findall(_SPECIAL_TOKEN, source))), special_tokens=True)
    return tokenizer


def save_family(family, folder):
    """Save a model and its tokenizer, in the layout that the family's real checkpoints have."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    tokenizer = tokenizer_for(family.template, family.end_of_text)
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    text = {**_TEXT, **ids, "vocab_size": 320, **family.text}
    torch.manual_seed(0)
    if family.vision:
        config = AutoConfig.for_model(family.kind, text_config=text, vision_config=dict(family.vision))
        model = AutoModelForImageTextToText.from_config(config)
    else:
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family.kind, **text))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
