"""Printing chats with a model's template, and finding which parts of the text are the assistant's.

The assistant's turns are found from what the template prints, so it needs no generation markers. A template
that drops what is said, or whose turns cannot be found, is a PhaseError. A special token that a chat spells
out stays text, and the date that a template prints is fixed.
"""

import json
import re
from datetime import date
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import Any

from jinja2 import TemplateError

from prereg.llm.chats import Chat, Turn, with_system
from prereg.llm.models.chat_tokens import TOKEN_BREAK, PrintedChat, PrintedTurn, tokenize
from prereg.llm.models.loading import tokenizer_of
from prereg.llm.models.thoughts import thought_format
from prereg.llm.prompts import read_prompt
from prereg.llm.settings.model import ModelSettings
from prereg.plugins import PhaseError

_CALL_FOR_TODAY = re.compile(r"""strftime_now\(\s*(['"])(?P<format>.*?)\1\s*\)""")
_FIXED_DAY = date(2024, 7, 26)
"""Some templates print today's date, which would make arms differ by when they ran."""

# These turns make up the chats that are rendered to see what a template prints around a reply.
_SAMPLE_QUESTION = {"role": "user", "content": "Question"}
_SAMPLE_REPLY = {"role": "assistant", "content": "Reply0"}
_SAMPLE_FOLLOW_UP = {"role": "user", "content": "More"}


class ChatTemplate:
    """A model's chat template and tokenizer, with the system prompt and options of the plan."""

    def __init__(self, settings: ModelSettings) -> None:
        self.tokenizer = tokenizer_of(settings)
        self._system = settings.system
        self._options = settings.template_options
        if settings.chat_template:
            self._name = f"the chat template {settings.chat_template}"
        else:
            self._name = f"the chat template of {settings.tokenizer_name}"
        self._source = _fix_date(_read_source(settings, self.tokenizer))
        self._special_token = _special_token_pattern(self.tokenizer)
        # Some templates end a chat's last turn with another token than its earlier ones.
        last_end = self._find_end_of_turn([_SAMPLE_QUESTION, _SAMPLE_REPLY])
        earlier_end = self._find_end_of_turn([_SAMPLE_QUESTION, _SAMPLE_REPLY, _SAMPLE_FOLLOW_UP])
        self._end_of_turn = re.compile(f"{re.escape(last_end)}|{re.escape(earlier_end)}")
        self.end_token = last_end
        """This token ends the assistant's last turn."""
        self.end_id: int = self.tokenizer.convert_tokens_to_ids(last_end)
        self.end_ids: set[int] = {self.end_id, self.tokenizer.convert_tokens_to_ids(earlier_end)}
        """These are the ids of the tokens that end any of the assistant's turns."""
        self.thoughts = thought_format(self._source, set(self.tokenizer.get_added_vocab()))
        self.stop_ids = set(self.end_ids)
        """These are those of `end_ids` after which a model has nothing more to say."""
        # gpt-oss closes a thought with the token that ends its earlier turns, and its reply comes after it.
        if self.thoughts and self.thoughts.closing == earlier_end:
            self.stop_ids = {self.end_id}

    def encode_prompt(self, chat: Chat, tools: Any = None, *, skip_thought: bool = False) -> list[int]:
        """Return the chat's tokens, up to the assistant's next turn or, with `skip_thought`, its reply."""
        text = self.print_prompt(chat, tools)
        if skip_thought:
            text += self._empty_thought
        [tokens] = tokenize(self.tokenizer, [text])
        return tokens.ids

    def print_prompt(self, chat: Chat, tools: Any = None) -> str:
        """Return the chat's text, up to the assistant's next turn."""
        chat = self._prepare(chat)
        text = self._render(chat, tools, as_prompt=True)
        self._check_turns_printed(chat, text)
        return text

    def print_chat(self, chat: Chat, tools: Any = None) -> PrintedChat:
        """Return the whole chat's text, and where each turn lies in it."""
        chat = self._prepare(chat)
        text = self._render(chat, tools)
        self._check_turns_printed(chat, text)
        turns = []
        last_reply_end = 0
        for position, turn in enumerate(chat):
            if turn["role"] == "assistant":
                span = self._find_reply(chat[:position], turn, tools, text, last_reply_end)
                self._check_calls_printed(turn, text[span])
                last_reply_end = span.stop
            else:
                span = _find_content(turn, text, last_reply_end)
            turns.append(PrintedTurn(turn["role"], span))
        return PrintedChat(text, turns)

    def decode(self, tokens: list[int], *, with_special: bool = False) -> str:
        """Return the text of generated tokens, by default without any special ones."""
        options = {"skip_special_tokens": not with_special, "clean_up_tokenization_spaces": False}
        return str(self.tokenizer.decode(tokens, **options))

    def without_special(self, text: str) -> str:
        """Return a decoded text without its special tokens."""
        return self._special_token.sub("", text)

    @cached_property
    def _empty_thought(self) -> str:
        """Return what stands between a prompt and the first word of a reply that has no reasoning."""
        prompt = self._render([_SAMPLE_QUESTION], as_prompt=True)
        whole = self._render([_SAMPLE_QUESTION, _SAMPLE_REPLY])
        before_reply = whole.rpartition(_SAMPLE_REPLY["content"])[0]
        if before_reply.startswith(prompt):
            return before_reply.removeprefix(prompt).rstrip(" ")
        if self.thoughts and self.thoughts.is_open_after(prompt):
            return f"\n{self.thoughts.closing}\n\n"
        return ""

    def _end_of_call(self, chat: Chat, tools: Any) -> re.Pattern[str]:
        """Return a pattern for the end of the chat's last turn, a tool call, which may have its own token."""
        tokens = self._special_token.findall(self._render(chat, tools))
        if not tokens:
            return self._end_of_turn
        return re.compile(f"{self._end_of_turn.pattern}|{re.escape(tokens[-1])}")

    def _find_end_of_turn(self, sample: Chat) -> str:
        """Return the first special token that the template prints after the sample's reply."""
        text = self._render(sample)
        if _SAMPLE_QUESTION["content"] not in text or _SAMPLE_REPLY["content"] not in text:
            raise PhaseError(f"{self._name} leaves out what is said.")
        after_reply = text.rpartition(_SAMPLE_REPLY["content"])[2]
        match = self._special_token.search(after_reply)
        if not match:
            raise PhaseError(
                f"{self._name} ends the assistant's turn with {after_reply!r}, which holds "
                "none of the tokenizer's special tokens. A model could not stop. "
                "Is it another model's template?"
            )
        return match[0]

    def _prepare(self, chat: Chat) -> Chat:
        """Return the chat with its system prompt, and a break in each special token that it spells out."""
        prepared = []
        for turn in with_system(chat, self._system):
            content = self._special_token.sub(_insert_break, turn["content"])
            prepared.append({**turn, "content": content})
        return prepared

    def _render(self, chat: Chat, tools: Any = None, *, as_prompt: bool = False) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                chat,
                tools=tools or None,
                chat_template=self._source,
                tokenize=False,
                add_generation_prompt=as_prompt,
                **self._options,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise PhaseError(f"{self._name} fails: {error}") from None
        return text

    def _find_reply(
        self, earlier_turns: Chat, turn: Turn, tools: Any, text: str, last_reply_end: int
    ) -> slice:
        """Return where, in the whole chat's `text`, the assistant's turn after `earlier_turns` lies."""
        if not earlier_turns:
            advice = "Leave that turn out, as `corpus` does."
            raise PhaseError(f"a chat begins with the assistant's turn. {advice}")
        start = self._find_reply_start(earlier_turns, tools, text)
        if start is None or start < last_reply_end:
            raise PhaseError(
                f"{self._name} prints earlier turns differently as a chat goes on, "
                "so the assistant's cannot be found."
            )
        after_thought = self.thoughts.end_of_thought(text, start) if self.thoughts else start
        ends = self._end_of_turn
        if turn.get("tool_calls"):
            ends = self._end_of_call([*earlier_turns, turn], tools)
        end_of_turn = ends.search(text, after_thought)
        if not end_of_turn:
            raise PhaseError(f"{self._name} does not end every assistant turn with {self.end_token}.")
        return slice(start, end_of_turn.end())

    def _find_reply_start(self, earlier_turns: Chat, tools: Any, text: str) -> int | None:
        """Return where the reply after these turns begins, or None if the text does not go on from them."""
        prompt = self._render(earlier_turns, tools, as_prompt=True)
        if text.startswith(prompt):
            return len(prompt)
        # The prompt opens a thought, as with `<think>`, that this turn lacks. The reply itself may begin with
        # the same characters, so a chat with another reply is compared too.
        with_other_reply = self._render([*earlier_turns, _SAMPLE_REPLY, _SAMPLE_FOLLOW_UP], tools)
        start = len(commonprefix([prompt, text, with_other_reply]))
        earlier_text = self._render(earlier_turns, tools).rstrip()
        earlier_text = earlier_text.removesuffix(self.tokenizer.eos_token or "")
        if start < len(earlier_text):
            return None  # The texts part within the earlier turns, and not in the reply's header.
        return start

    def _check_turns_printed(self, chat: Chat, text: str) -> None:
        for turn in chat:
            if turn["role"] in ("system", "user") and turn["content"].strip() not in text:
                raise PhaseError(f"{self._name} leaves out or alters the {turn['role']} turn.")

    def _check_calls_printed(self, turn: Turn, printed: str) -> None:
        for call in turn.get("tool_calls", ()):
            tool = call["function"]["name"]
            if tool not in printed:
                raise PhaseError(f"{self._name} leaves out the call of the tool {tool}.")


def _read_source(settings: ModelSettings, tokenizer: Any) -> str:
    """Return the template's Jinja source, from the plan's file or else from the tokenizer."""
    if settings.chat_template:
        return read_prompt(Path(), settings.chat_template, strip=False)
    if not tokenizer.chat_template:
        raise PhaseError(
            f"{settings.tokenizer_name} has no chat template. Name a chat model of its family as "
            "`tokenizer`, or give a `chat_template`."
        )
    source: str = tokenizer.get_chat_template()
    return source


def _fix_date(source: str) -> str:
    """Return the source with a string for a fixed day in place of each call for today's date."""
    return _CALL_FOR_TODAY.sub(lambda call: json.dumps(_FIXED_DAY.strftime(call["format"])), source)


def _special_token_pattern(tokenizer: Any) -> re.Pattern[str]:
    """Return a pattern that matches any of the tokenizer's special tokens, and prefers the longest."""
    tokens = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    if not tokens:
        return re.compile("(?!)")  # This matches nowhere, whereas an empty pattern matches everywhere.
    tokens.sort(key=len, reverse=True)
    return re.compile("|".join(map(re.escape, tokens)))


def _insert_break(match: re.Match[str]) -> str:
    token = match[0]
    return token[0] + TOKEN_BREAK + token[1:]


def _find_content(turn: Turn, text: str, after: int) -> slice:
    """Return where the turn's words next occur in the text. The slice is empty if they do not."""
    content = turn["content"].strip()
    start = text.find(content, after)
    if start < 0:
        return slice(0, 0)
    return slice(start, start + len(content))
