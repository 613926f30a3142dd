"""Sorting chats by keyword. The first rule that matches names the category."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from prereg.llm.chats import Chat, said_by
from prereg.registry.schema import Model, Text, Texts

_PLAIN = {"‘": "'", "’": "'", "İ": "i", "ı": "i"}
_SPACED_LETTER = re.compile(r"[^\W\u2e80-\uffff]")
"""A letter or digit of a script that puts spaces between its words."""


class Rule(Model):
    """With no keywords, it takes every chat that is left."""

    name: Text = Field(description="The category.")
    user: Texts = Field([], description="Whole words or phrases that the user says.")
    assistant: Texts = Field([], description="Whole words or phrases that the assistant says.")

    @model_validator(mode="before")
    @classmethod
    def _either_speaker(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "words" not in given:
            return given
        if given.keys() & {"user", "assistant"}:
            raise ValueError("give `words` for either speaker, or else `user` and `assistant`.")
        others = {key: value for key, value in given.items() if key != "words"}
        return {**others, "user": given["words"], "assistant": given["words"]}


class Sorter:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._keywords = [(rule.name, list(_keywords(rule))) for rule in rules]

    def category_of(self, chat: Chat) -> str | None:
        if not self._keywords:
            return None
        # No phrase runs on from one turn into the next, since this is neither a letter nor a space.
        said = {role: _folded("\0".join(said_by(chat, role))) for role in ("user", "assistant")}
        for name, keywords in self._keywords:
            if not keywords:
                return name
            for role, longest_word, whole in keywords:
                # `in` rules most out, many times faster than a pattern can.
                if longest_word in said[role] and whole.search(said[role]):
                    return name
        return None


def _folded(text: str) -> str:
    for letter, plain in _PLAIN.items():
        text = text.replace(letter, plain)
    return text.casefold()


def _keywords(rule: Rule) -> Iterator[tuple[str, str, re.Pattern[str]]]:
    """Each one's speaker, longest word and pattern. Whole words count, so `art` is not found in `start`."""
    for role, keywords in (("user", rule.user), ("assistant", rule.assistant)):
        for words in (_folded(keyword).split() for keyword in keywords):
            first, *rest = map(re.escape, words)
            # A pattern that opens with letters is found faster, so the start is checked from behind.
            opening = rf"{first}(?<!\w{first})" if _SPACED_LETTER.match(words[0][0]) else first
            closing = r"\b" if _SPACED_LETTER.match(words[-1][-1]) else ""
            yield role, max(words, key=len), re.compile(r"\s+".join([opening, *rest]) + closing)


def _in_order(given: Any) -> Any:
    """The plan's mapping becomes a list, since its order is part of the method."""
    if not isinstance(given, dict):
        return given
    if "otherwise" in list(given.values())[:-1]:
        raise ValueError("the categories after `otherwise` would be empty. Put it last.")
    return [
        {"name": name, **(rule if isinstance(rule, dict) else {} if rule == "otherwise" else {"words": rule})}
        for name, rule in given.items()
    ]


Rules = Annotated[list[Rule], BeforeValidator(_in_order)]
