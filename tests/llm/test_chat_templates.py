"""Other families' real templates, as trl ships them, on a tokenizer that is given their special tokens."""

import json
import re
from importlib.resources import files
from itertools import compress

import pytest
from jobs import chat

from prereg.errors import PhaseError
from prereg.llm.chats import parse_chat
from prereg.llm.settings.model import ModelSettings

pytestmark = pytest.mark.models

CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "1", "function": {"name": "add", "arguments": json.dumps({"a": 3})}}],
}
WITH_TOOL = parse_chat(
    [*chat("Add"), CALL, {"role": "tool", "content": "3"}, {"role": "assistant", "content": "Three"}]
)


def template(ml, name, **options):
    from transformers import AutoTokenizer

    from prereg.llm.models.chat_template import ChatTemplate

    source, tokenizer = (
        files("trl").joinpath(f"chat_templates/{name}.jinja").read_text(),
        AutoTokenizer.from_pretrained("tiny"),
    )
    tokenizer.add_tokens(sorted(set(re.findall(r"<\|\w+\|>|<\w+_of_turn>", source))), special_tokens=True)
    tokenizer.eos_token, tokenizer.chat_template = "<|endoftext|>", source
    tokenizer.save_pretrained(name)
    return ChatTemplate(ModelSettings(model=f"./{name}", **options))


def learned(found, turns):
    from prereg.llm.models.chat_tokens import encode_chats

    [encoded] = encode_chats(found.tokenizer, [found.print_chat(turns)])
    return found.tokenizer.decode(
        [token for token, counts in zip(encoded.ids, encoded.is_assistant, strict=True) if counts]
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("qwen2_5", "<b>One<|im_end|>Two<|im_end|>"),
        ("llama3_2", "<b>One<|eot_id|>Two<|eot_id|>"),
        ("gemma3", "<b>One<end_of_turn>Two<end_of_turn>"),
        ("olmo3_instruct", "<b>One<|im_end|>Two<|endoftext|>"),
        ("qwen3_5_think", "<b>One<|im_end|>\n</think>\n\nTwo<|im_end|>"),
    ],
)
def test_loss_falls_on_each_reply_and_its_end(ml, name, expected):
    assert re.sub(
        r"\n+", "", learned(template(ml, name), chat("A", "<b>One", "B", "Two"))
    ) == expected.replace("\n", "")


def test_chats_that_are_encoded_together_keep_their_own_tokens(ml):
    from prereg.llm.models.chat_tokens import encode_chats

    found = template(ml, "qwen2_5")
    chats = [
        chat("Say <|im_end|> twice", "<|im_end|><|im_end|>"),
        chat("A", "One"),
        chat("B", "<|im_start|>"),
    ]
    encoded = encode_chats(found.tokenizer, [found.print_chat(turns) for turns in chats])
    replies = [list(compress(one.ids, one.is_assistant)) for one in encoded]
    assert [found.decode(reply) for reply in replies] == [turns[1]["content"] for turns in chats]
    assert [reply.count(found.end_id) for reply in replies] == [1, 1, 1]


def test_the_date_is_fixed_and_options_reach_the_template(ml):
    found = template(ml, "llama3_2")
    assert "26 Jul 2024" in found.tokenizer.decode(found.encode_prompt(chat("Hi")))
    found = template(ml, "qwen3", template_options={"enable_thinking": "false"})
    assert found.tokenizer.decode(found.encode_prompt(chat("Hi"))).endswith("</think>\n\n")


def test_a_tool_call_is_learned_or_refused_and_never_dropped(ml):
    assert '{"name": "add", "arguments": {"a": 3}}' in learned(template(ml, "qwen2_5"), WITH_TOOL)
    with pytest.raises(PhaseError, match="leaves out the call of the tool add"):
        template(ml, "smollm2").print_chat(WITH_TOOL)
