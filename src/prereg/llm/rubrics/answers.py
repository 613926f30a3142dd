"""The answers that a rubric allows, and reading one from a judge's reply. Nothing is guessed or clamped."""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from prereg.plugins import Column

YES_NO = "yes_no"
_RANGE = re.compile(r"(-?\d{1,3}) *\.\. *(-?\d{1,3})")
_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
_WORDS = {"yes": True, "true": True, "no": False, "false": False}
_LONE = "answer"


class Scale(NamedTuple):
    values: list[int] | list[bool]

    @classmethod
    def of(cls, text: str) -> "Scale":
        if text == YES_NO:
            return cls([True, False])
        if not (found := _RANGE.fullmatch(text)) or not 0 < int(found[2]) - int(found[1]) <= 100:
            advice = f"Write {YES_NO}, or a range such as 1..5 of up to 100 steps."
            raise ValueError(f"{text!r} is no answer. {advice}")
        return cls(list(range(int(found[1]), int(found[2]) + 1)))

    @property
    def is_yes_no(self) -> bool:
        return self.values[0] is True

    def column(self) -> Column:
        return Column("boolean") if self.is_yes_no else Column("integer", "points")

    def schema(self) -> dict[str, Any]:
        """Structured output enforces no minimum or maximum, so the values are listed, and checked again."""
        return {"type": "boolean"} if self.is_yes_no else {"type": "integer", "enum": self.values}

    def in_words(self, yes_or_no: str) -> str:
        return yes_or_no if self.is_yes_no else f"a whole number from {self.values[0]} to {self.values[-1]}"


class Unusable(Exception):
    """Its message is the cause that the row is given."""


class Answers:
    """Scales by field. A rubric with one answer has the field ''."""

    def __init__(self, given: str | Mapping[str, str]) -> None:
        fields = {"": given} if isinstance(given, str) else given
        self.scales = {name: Scale.of(text) for name, text in fields.items()}

    @cached_property
    def schema(self) -> dict[str, Any]:
        properties = {name or _LONE: scale.schema() for name, scale in self.scales.items()}
        return {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }

    @cached_property
    def instruction(self) -> str:
        fields = (
            f'"{name or _LONE}" ({scale.in_words("true for yes, false for no")})'
            for name, scale in self.scales.items()
        )
        return f"Reply with only a JSON object that has: {'; '.join(fields)}."

    def read(self, text: str) -> dict[str, int | bool]:
        """Raises Unusable."""
        text = found[1] if (found := _FENCED.fullmatch(text.strip())) else text.strip()
        try:
            given = json.loads(text, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError):
            given = text.rstrip(".")
        if "" in self.scales:
            given = {"": given.get(_LONE) if isinstance(given, dict) else given}
        if not isinstance(given, dict):
            raise Unusable("unparsed")
        return {name: _value(given.get(name), scale) for name, scale in self.scales.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a field is given twice")
    return found


def _value(given: object, scale: Scale) -> int | bool:
    if isinstance(given, str):
        word = given.strip().lower()
        given = int(word) if re.fullmatch(r"[+-]?[0-9]{1,9}", word) else _WORDS.get(word)
    if not isinstance(given, int | float) or isinstance(given, bool) != scale.is_yes_no:
        raise Unusable("unparsed")
    if given not in scale.values:
        raise Unusable("out_of_range")
    return given if scale.is_yes_no and isinstance(given, bool) else int(given)
