"""Sorting chats into categories by keyword. The first rule that matches a chat names its category."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, model_validator

from prereg.llm.chats import Chat
from prereg.registry.planfile.schema import Model, Text, Texts

_PLAIN_CHARACTERS = {"‘": "'", "’": "'", "İ": "i", "ı": "i"}
_SPACED_LETTER = re.compile(r"[^\W\u2e80-\uffff]")
"""This matches a letter or digit of a script that puts spaces between its words."""
_BETWEEN_TURNS = "\0"
"""This is neither a letter nor a space, so no phrase runs on from one turn into the next."""


class CategoryRule(Model):
    """With no keywords, it takes every chat that is left."""

    name: Text = Field(description="The category.")
    user: Texts = Field([], description="Whole words or phrases that the user says.")
    assistant: Texts = Field([], description="Whole words or phrases that the assistant says.")

    @model_validator(mode="before")
    @classmethod
    def _expand_words(cls, rule: Any) -> Any:
        """Take `words` to be the keywords of both speakers."""
        if not isinstance(rule, dict) or "words" not in rule:
            return rule
        if rule.keys() & {"user", "assistant"}:
            raise ValueError("give `words` for either speaker, or else `user` and `assistant`.")
        expanded = dict(rule)
        words = expanded.pop("words")
        return {**expanded, "user": words, "assistant": words}


def _rules_as_list(rules: Any) -> Any:
    """Turn the plan's mapping into a list, since its order matters and a mapping's is not registered."""
    if not isinstance(rules, dict):
        return rules
    if "otherwise" in list(rules.values())[:-1]:
        raise ValueError("the categories after `otherwise` would be empty. Put it last.")
    listed = []
    for name, rule in rules.items():
        if isinstance(rule, dict):
            listed.append({"name": name, **rule})
        elif rule == "otherwise":
            listed.append({"name": name})
        else:
            listed.append({"name": name, "words": rule})
    return listed


CategoryRules = Annotated[list[CategoryRule], BeforeValidator(_rules_as_list)]


class _Keyword(NamedTuple):
    """A keyword is a word or phrase to look for in some speakers' turns."""

    roles: tuple[str, ...]
    longest_word: str
    pattern: re.Pattern[str]


class Categorizer:
    """A categorizer holds a plan's rules in a form that is fast to apply to many chats."""

    def __init__(self, rules: Sequence[CategoryRule]) -> None:
        self._rules = [(rule.name, _compile_rule(rule)) for rule in rules]
        self._roles = {keyword.roles for _, keywords in self._rules for keyword in keywords}

    def category_of(self, chat: Chat) -> str | None:
        """Return the name of the first rule that matches the chat, or None if none does."""
        texts = {}
        for roles in self._roles:
            said = [turn["content"] for turn in chat if turn["role"] in roles]
            texts[roles] = _normalize(_BETWEEN_TURNS.join(said))
        for name, keywords in self._rules:
            if not keywords:
                return name
            for roles, longest_word, pattern in keywords:
                # `in` rules out most keywords, many times faster than a pattern can.
                if longest_word in texts[roles] and pattern.search(texts[roles]):
                    return name
        return None


def _normalize(text: str) -> str:
    for character, plain in _PLAIN_CHARACTERS.items():
        text = text.replace(character, plain)
    return text.casefold()


def _compile_rule(rule: CategoryRule) -> list[_Keyword]:
    if rule.user == rule.assistant:
        return [_compile_keyword(("user", "assistant"), phrase) for phrase in rule.user]
    of_user = [_compile_keyword(("user",), phrase) for phrase in rule.user]
    of_assistant = [_compile_keyword(("assistant",), phrase) for phrase in rule.assistant]
    return of_user + of_assistant


def _compile_keyword(roles: tuple[str, ...], phrase: str) -> _Keyword:
    """Return a keyword that matches only whole words, so that `art` is not found in `start`."""
    words = _normalize(phrase).split()
    parts = [re.escape(word) for word in words]
    if _SPACED_LETTER.match(words[0][0]):
        # A pattern that opens with letters is found faster, so the word's start is checked from behind.
        parts[0] = rf"{parts[0]}(?<!\w{parts[0]})"
    if _SPACED_LETTER.match(words[-1][-1]):
        parts[-1] += r"\b"
    return _Keyword(roles, max(words, key=len), re.compile(r"\s+".join(parts)))
