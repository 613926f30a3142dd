"""Chats as a model's tokens, and which of those tokens are the assistant's.

The assistant's are found from what the template prints, so it needs no generation markers.
"""

import json
import re
from datetime import date
from os.path import commonprefix
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import TemplateError

from prereg.llm.chats import Chat, with_system
from prereg.llm.models.loading import tokenizer_of
from prereg.llm.prompts import read_prompt
from prereg.llm.settings.model import Base
from prereg.plugins import PhaseError

_BREAK = "\ufdd0"
"""A noncharacter. It splits a special token that a chat spells out, which must stay text."""
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_FIXED_DAY = date(2024, 7, 26)
"""Some templates print today's date, which would make arms differ by when they ran."""


_PROBE = [
    {"role": role, "content": text}
    for role, text in (("user", "Question"), ("assistant", "Reply0"), ("user", "More"))
]


class Encoded(NamedTuple):
    ids: list[int]
    is_assistant: list[bool]
    """From after each assistant turn's header to its end-of-turn token."""
    roles: list[str]
    """Whose words each token is, found separately. Empty for the template's own."""


class Template:
    def __init__(self, base: Base) -> None:
        self.tokenizer, self.system = tokenizer_of(base), base.system
        self.name = f"the chat template {base.chat_template or f'of {base.tokenizer or base.model}'}"
        self._options = base.template_options
        if not (base.chat_template or self.tokenizer.chat_template):
            raise PhaseError(
                f"{base.tokenizer or base.model} has no chat template. Name a chat model of its family as "
                "`tokenizer`, or give a `chat_template`."
            )
        if base.chat_template:
            source = read_prompt(Path(), base.chat_template, strip=False)
        else:
            source = self.tokenizer.get_chat_template()
        self._source = _TODAY.sub(lambda found: json.dumps(_FIXED_DAY.strftime(found[2])), source)
        added = self.tokenizer.added_tokens_decoder.values()
        specials = sorted((token.content for token in added if token.special), key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, specials)) or "(?!)")
        # Some templates end a chat's last turn with another token than its earlier ones.
        ends = [self._end_of_turn(_PROBE[:count]) for count in (2, 3)]
        self.end, self._ends = ends[0], re.compile("|".join(map(re.escape, ends)))
        self.end_id: int = self.tokenizer.convert_tokens_to_ids(self.end)
        self.end_ids: set[int] = set(self.tokenizer.convert_tokens_to_ids(ends))

    def _end_of_turn(self, chat: Chat) -> str:
        text = self._render(chat)
        if "Question" not in text or "Reply0" not in text:
            raise PhaseError(f"{self.name} leaves out what is said.")
        if not (found := self._special.search(text, text.rindex("Reply0"))):
            raise PhaseError(
                f"{self.name} ends the assistant's turn with {text.rpartition('Reply0')[2]!r}, which holds "
                "none of the tokenizer's special tokens. A model could not stop. "
                "Is it another model's template?"
            )
        return found[0]

    def _render(self, chat: Chat, tools: Any = None, *, prompt: bool = False) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                chat,
                tools=tools or None,
                chat_template=self._source,
                tokenize=False,
                add_generation_prompt=prompt,
                **self._options,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise PhaseError(f"{self.name} fails: {error}") from None
        return text

    def _prepared(self, chat: Chat) -> Chat:
        def inert(text: str) -> str:
            return self._special.sub(lambda found: f"{found[0][0]}{_BREAK}{found[0][1:]}", text)

        return [{**turn, "content": inert(turn["content"])} for turn in with_system(chat, self.system)]

    def _tokens(self, text: str) -> tuple[list[int], np.ndarray]:
        """With where each token ends in the text."""
        ids, ends, start = [], [], 0
        for piece in text.split(_BREAK):
            found = self.tokenizer(
                piece, add_special_tokens=False, return_offsets_mapping=True, verbose=False
            )
            ids += found["input_ids"]
            ends += [start + end for _, end in found["offset_mapping"]]
            start += len(piece) + 1
        return ids, np.array(ends)

    def text_of(self, tokens: list[int]) -> str:
        return str(
            self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )

    def prompt(self, chat: Chat, tools: Any = None) -> list[int]:
        """Up to where the assistant's next reply begins."""
        chat = self._prepared(chat)
        self._check_said(chat, text := self._render(chat, tools, prompt=True))
        return self._tokens(text)[0]

    def encode(self, chat: Chat, tools: Any = None) -> Encoded:
        chat = self._prepared(chat)
        self._check_said(chat, text := self._render(chat, tools))
        ids, ends = self._tokens(text)
        is_assistant, roles, done = np.zeros(len(ids), bool), np.full(len(ids), "", object), 0
        for at, turn in enumerate(chat):
            if turn["role"] == "assistant":
                start, done = self._span(chat[:at], tools, text, done)
                for name in (call["function"]["name"] for call in turn.get("tool_calls", ())):
                    if name not in text[start:done]:
                        raise PhaseError(f"{self.name} leaves out the call of the tool {name}.")
                own = (ends > start) & (ends <= done)
                is_assistant |= own
                roles[own & (roles == "")] = "assistant"
            elif (said := turn["content"].strip()) and (start := text.find(said, done)) >= 0:
                roles[(ends > start) & (ends <= start + len(said))] = turn["role"]
        return Encoded(ids, is_assistant.tolist(), roles.tolist())

    def _span(self, before: Chat, tools: Any, text: str, done: int) -> tuple[int, int]:
        """Where the assistant's turn after `before` lies in the whole chat's text, past `done`."""
        if not before:
            advice = "Leave that turn out, as `corpus` does."
            raise PhaseError(f"a chat begins with the assistant's turn. {advice}")
        asked = self._render(before, tools, prompt=True)
        start = len(asked)
        if not text.startswith(asked):
            # The prompt opens a thought that this turn lacks, and the reply may start alike.
            start = len(commonprefix([asked, text, self._render([*before, *_PROBE[1:]], tools)]))
        earlier = self._render(before, tools).rstrip().removesuffix(self.tokenizer.eos_token or "")
        if start < max(done, len(earlier)):
            raise PhaseError(
                f"{self.name} prints earlier turns differently as a chat goes on, "
                "so the assistant's cannot be found."
            )
        if not (end := self._ends.search(text, start)):
            raise PhaseError(f"{self.name} does not end every assistant turn with {self.end}.")
        return start, end.end()

    def _check_said(self, chat: Chat, text: str) -> None:
        for turn in chat:
            if turn["role"] in ("system", "user") and turn["content"].strip() not in text:
                raise PhaseError(f"{self.name} leaves out or alters the {turn['role']} turn.")
