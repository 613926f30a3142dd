"""The answers that a rubric allows, and reading one from a judge's reply. Nothing is guessed or clamped."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from prereg.plugins import Column

_YES_NO = "yes_no"
_RANGE = re.compile(r"(?P<low>-?\d{1,3}) *\.\. *(?P<high>-?\d{1,3})")
_MAX_STEPS = 100
_CODE_FENCE = re.compile(r"```(?:json)?\s*(?P<code>.*?)\s*```", re.DOTALL)
_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")
_TRUTH_OF_WORD = {"yes": True, "true": True, "no": False, "false": False}
_SINGLE_KEY = "answer"
"""A judge gives the answer under this key if the rubric has only one, whose field has the empty name."""


class UnusableAnswer(Exception):
    """A reply holds no answer that the rubric allows. Its `cause` goes into the row."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class AnswerScale(NamedTuple):
    """A scale lists the values that one field of an answer may have."""

    values: list[int] | list[bool]

    @classmethod
    def parse(cls, text: str) -> "AnswerScale":
        """Return the scale that a plan writes as `yes_no` or as a range. Raises ValueError otherwise."""
        if text == _YES_NO:
            return cls([True, False])
        if match := _RANGE.fullmatch(text):
            low = int(match["low"])
            high = int(match["high"])
            if 0 < high - low <= _MAX_STEPS:
                return cls(list(range(low, high + 1)))
        advice = f"Write {_YES_NO}, or a range such as 1..5 of up to {_MAX_STEPS} steps."
        raise ValueError(f"{text!r} is no answer. {advice}")

    @property
    def is_yes_no(self) -> bool:
        return self.values[0] is True

    def column(self) -> Column:
        """Return the type of the column that holds such answers."""
        return Column("boolean") if self.is_yes_no else Column("integer", "points")

    def schema(self) -> dict[str, Any]:
        """Return the scale's JSON Schema. It lists the values, as structured output enforces no range."""
        return {"type": "boolean"} if self.is_yes_no else {"type": "integer", "enum": self.values}

    def describe(self, yes_or_no: str) -> str:
        """Return the scale in words for a judge. A scale of yes and no is described by `yes_or_no`."""
        return yes_or_no if self.is_yes_no else f"a whole number from {self.values[0]} to {self.values[-1]}"

    def read(self, value: object) -> int | bool:
        """Return the judge's value as one of the scale's. Raises UnusableAnswer if it is none of them."""
        if isinstance(value, str):
            word = value.strip().lower()
            value = int(word) if _INTEGER.fullmatch(word) else _TRUTH_OF_WORD.get(word)
        # In Python True equals 1, and here neither may stand for the other.
        if not isinstance(value, int | float) or isinstance(value, bool) != self.is_yes_no:
            raise UnusableAnswer("unparsed")
        if value not in self.values:
            raise UnusableAnswer("out_of_range")
        return value if isinstance(value, bool) else int(value)


class AnswerFormat:
    """A format has a scale for each field of an answer. A rubric's only answer has the empty name."""

    def __init__(self, answer: str | Mapping[str, str]) -> None:
        """Read a plan's `answer`. Raises ValueError if one of its scales is miswritten."""
        fields = {"": answer} if isinstance(answer, str) else answer
        self.scales = {name: AnswerScale.parse(text) for name, text in fields.items()}

    @cached_property
    def schema(self) -> dict[str, Any]:
        """Return the JSON Schema that a judge's reply must follow."""
        properties = {name or _SINGLE_KEY: scale.schema() for name, scale in self.scales.items()}
        return {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }

    @cached_property
    def instruction(self) -> str:
        """Return the sentence that tells a judge how to reply."""
        fields = []
        for name, scale in self.scales.items():
            description = scale.describe("true for yes, false for no")
            fields.append(f'"{name or _SINGLE_KEY}" ({description})')
        return f"Reply with only a JSON object that has: {'; '.join(fields)}."

    def read(self, reply: str) -> dict[str, int | bool]:
        """Return the value of every field in a judge's reply. Raises UnusableAnswer if any lacks one."""
        answer = _parse_reply(reply)
        if "" in self.scales:
            # A judge may give a single answer bare, without an object around it.
            value = answer.get(_SINGLE_KEY) if isinstance(answer, dict) else answer
            return {"": self.scales[""].read(value)}
        if not isinstance(answer, dict):
            raise UnusableAnswer("unparsed")
        return {name: scale.read(answer.get(name)) for name, scale in self.scales.items()}


def _parse_reply(reply: str) -> object:
    """Return the reply's JSON value, which may be in a code fence, or else its text without a full stop."""
    text = reply.strip()
    if fence := _CODE_FENCE.fullmatch(text):
        text = fence["code"]
    try:
        return json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    except (ValueError, RecursionError):
        return text.rstrip(".")


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a field is given twice")
    return fields
