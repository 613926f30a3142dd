"""A model's reasoning is kept apart from its reply, and never cuts short a reply or its loss."""

import pytest
from families import tokenizer_for
from jobs import chat

from prereg.llm.chats import parse_chat
from prereg.llm.settings.model import ModelSettings

pytestmark = pytest.mark.models

ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"
END_OF_TEXT = {
    "gptoss": "<|return|>",
    "mistral_medium_3_5": "</s>",
    "deepseek_r1_distill": "<｜end▁of▁sentence｜>",
}


def template(name):
    from prereg.llm.models.chat_template import ChatTemplate

    tokenizer = tokenizer_for(name, END_OF_TEXT.get(name, "<eos>"))
    tokenizer.save_pretrained(name)
    return ChatTemplate(ModelSettings(model=f"./{name}", system="Hi"))


class ScriptedEngine:
    """This stands for a model that says the same tokens to any prompt, until it comes to a stop token."""

    context_length = 10_000

    def __init__(self, tokens, stop_tokens):
        self.stop_tokens = stop_tokens
        stops = [at + 1 for at, token in enumerate(tokens) if token in stop_tokens]
        self.tokens = tokens[: min(stops, default=None)]

    def complete(self, requests):
        return [self.tokens for _ in requests]


@pytest.mark.parametrize(
    ("name", "said", "expected"),
    [
        ("gptoss", f"{ANALYSIS}Hm.{NEXT}{FINAL}Yes.<|return|>", ("Hm.", "Yes.", "stop")),
        ("gptoss", f"{ANALYSIS}A{NEXT}{ANALYSIS}B{NEXT}{FINAL}Yes.<|return|>", ("A\n\nB", "Yes.", "stop")),
        ("gptoss", f"{FINAL}Yes.<|return|>", (None, "Yes.", "stop")),
        ("gptoss", f"{FINAL}Yes.<|end|><|start|>user<|message|>And", (None, "Yes.", "stop")),
        ("gptoss", f"{ANALYSIS}Hm, and", ("Hm, and", "", "length")),
        ("gptoss", f"{ANALYSIS}Hm.{NEXT}", ("Hm.", "", "length")),
        ("qwen3", "<think>\nHm.\n</think>\n\nYes.<|im_end|>", ("Hm.", "Yes.", "stop")),
        ("qwen3", "Write <think> there.<|im_end|>", (None, "Write <think> there.", "stop")),
        ("qwen3_5_think", "Hm.\n</think>\n\nYes.<|im_end|>", ("Hm.", "Yes.", "stop")),
        ("qwen3_5_think", "Hm, and", ("Hm, and", "", "length")),
        ("deepseek_r1_distill", "Hm.\n</think>\n\nYes, and", ("Hm.", "Yes, and", "length")),
        ("gemma4_v2", "<|channel>thought\nHm.\n<channel|>Yes.<turn|>", ("Hm.", "Yes.", "stop")),
        ("gemma4_v10", "Yes.<turn|>", (None, "Yes.", "stop")),
        ("mistral_medium_3_5", "[THINK]Hm.[/THINK]Yes.</s>", ("Hm.", "Yes.", "stop")),
        ("qwen2_5", "<think>Hm.</think>Yes.<|im_end|>", (None, "<think>Hm.</think>Yes.", "stop")),
    ],
)
def test_the_reasoning_and_the_reply_are_told_apart(ml, name, said, expected):
    from prereg.llm.models.generation.replies import Replier

    found = template(name)
    tokens = found.tokenizer(said, add_special_tokens=False).input_ids
    replier = Replier(ScriptedEngine(tokens, found.stop_ids), found, max_tokens=100)
    [reply] = replier.answer([replier.request(chat("Well?"), None, seed=0)])
    assert (reply.reasoning, reply.text, reply.finish) == expected


def learned(found, turns):
    from prereg.llm.models.chat_tokens import encode_chats

    [encoded] = encode_chats(found.tokenizer, [found.print_chat(parse_chat(turns))])
    pairs = zip(encoded.ids, encoded.is_assistant, strict=True)
    return found.tokenizer.decode([token for token, has_loss in pairs if has_loss])


def test_the_loss_goes_on_past_the_end_of_a_thought(ml):
    turns = [*chat("Well?"), {"role": "assistant", "thinking": "Hm.", "content": "Yes."}]
    assert learned(template("gptoss"), turns) == f"{ANALYSIS}Hm.{NEXT}{FINAL}Yes.<|return|>"


def test_the_loss_ends_with_a_call_and_leaves_out_what_the_tool_says(ml):
    call = {"role": "assistant", "tool_calls": [{"name": "add", "arguments": {"a": 3}}]}
    turns = [
        *chat("Add"),
        call,
        {"role": "tool", "content": "SECRET"},
        {"role": "assistant", "content": "Three"},
    ]
    expected = (
        f' to=functions.add<|channel|>commentary json<|message|>{{"a": 3}}<|call|>{FINAL}Three<|return|>'
    )
    assert learned(template("gptoss"), turns) == expected


def test_a_thought_that_the_template_never_closes_is_closed_before_an_answer_is_scored(ml):
    found = template("deepseek_r1_distill")
    prompt = found.tokenizer.decode(found.encode_prompt(chat("Well?"), skip_thought=True))
    assert prompt.endswith("<think>\n\n</think>\n\n")
