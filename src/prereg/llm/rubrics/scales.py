"""The values that one field of a judge's answer may have: yes or no, a range, or categories."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from prereg.plugins import Column

Answer = bool | int | str

_YES_NO = "yes_no"
_RANGE = re.compile(r"(?P<low>-?\d{1,3}) *\.\. *(?P<high>-?\d{1,3})")
_MAX_STEPS = 100
_CATEGORY = re.compile(r"[A-Za-z][A-Za-z0-9_]*(?:[ -][A-Za-z0-9_]+)*")
_INTEGER = re.compile(r"[+-]?[0-9]{1,9}")
_TRUTH_OF_WORD = {"yes": True, "true": True, "no": False, "false": False}


class UnusableAnswer(Exception):
    """A reply holds no answer that the rubric allows. Its `cause` goes into the row."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class Scale(ABC):
    """A scale knows how its values are asked for, read and stored. Columns go by the ends of their names."""

    values: Sequence[Answer]

    @abstractmethod
    def schema(self) -> dict[str, Any]:
        """Return the scale's JSON Schema."""

    @abstractmethod
    def describe(self, *, as_json: bool) -> str:
        """Return the scale in words, for a judge that replies in JSON or else with a bare answer."""

    @abstractmethod
    def read(self, value: object) -> Answer:
        """Return the judge's value as one of the scale's. Raises UnusableAnswer if it is none of them."""

    @abstractmethod
    def columns(self) -> dict[str, Column]:
        """Return the columns that an answer fills."""

    def cells(self, answer: Answer) -> dict[str, Answer]:
        """Return what an answer puts into those columns."""
        return {"": answer}

    def options(self) -> list[str]:
        """Return each value as a bare answer."""
        return [str(value) for value in self.values]

    def expected_column(self) -> Column | None:
        """Return the type of a mean of the values, or None if they have no mean."""
        return None


class YesNo(Scale):
    """This scale is never read from a number, though in Python 1 equals True."""

    values = (True, False)

    def schema(self) -> dict[str, Any]:
        return {"type": "boolean"}

    def describe(self, *, as_json: bool) -> str:
        return "true for yes, false for no" if as_json else "Yes or No"

    def read(self, value: object) -> bool:
        if isinstance(value, str):
            value = _TRUTH_OF_WORD.get(value.strip().lower())
        if not isinstance(value, bool):
            raise UnusableAnswer("unparsed")
        return value

    def columns(self) -> dict[str, Column]:
        return {"": Column("boolean")}

    def options(self) -> list[str]:
        return ["Yes", "No"]

    def expected_column(self) -> Column:
        return Column("number", "probability")


class Range(Scale):
    """This scale has the whole numbers between two ends."""

    def __init__(self, low: int, high: int) -> None:
        self.values = list(range(low, high + 1))

    def schema(self) -> dict[str, Any]:
        # Structured output enforces no minimum or maximum, so the values are listed.
        return {"type": "integer", "enum": self.values}

    def describe(self, *, as_json: bool) -> str:
        return f"a whole number from {self.values[0]} to {self.values[-1]}"

    def read(self, value: object) -> int:
        if isinstance(value, str) and _INTEGER.fullmatch(value.strip()):
            value = int(value)
        if not isinstance(value, int | float) or isinstance(value, bool):
            raise UnusableAnswer("unparsed")
        if value not in self.values:
            raise UnusableAnswer("out_of_range")
        return int(value)

    def columns(self) -> dict[str, Column]:
        return {"": Column("integer", "points")}

    def expected_column(self) -> Column:
        return Column("number", "points")


class Categories(Scale):
    """This scale has names in no order. Each gets a column of its own, so that its rate can be estimated."""

    def __init__(self, names: Sequence[object]) -> None:
        """Raises ValueError unless these are several names, which differ in more than case and spacing."""
        for name in names:
            if not (isinstance(name, str) and _CATEGORY.fullmatch(name)):
                raise ValueError(f"{name!r} is no category. Write a word or a few, starting with a letter.")
        self.values = [str(name) for name in names]
        self._name_of_word = {_as_word(name): name for name in self.options()}
        if not 2 <= len(names) == len(self._name_of_word) <= _MAX_STEPS:
            raise ValueError(f"list from 2 to {_MAX_STEPS} categories, each of them once.")

    def schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": self.values}

    def describe(self, *, as_json: bool) -> str:
        return f"one of: {', '.join(self.options())}"

    def read(self, value: object) -> str:
        if not isinstance(value, str):
            raise UnusableAnswer("unparsed")
        if _as_word(value) not in self._name_of_word:
            raise UnusableAnswer("out_of_range")
        return self._name_of_word[_as_word(value)]

    def columns(self) -> dict[str, Column]:
        return {"": Column("text"), **{f"is_{word}": Column("boolean") for word in self._name_of_word}}

    def cells(self, answer: Answer) -> dict[str, Answer]:
        return {"": answer, **{f"is_{word}": name == answer for word, name in self._name_of_word.items()}}


def _as_word(category: str) -> str:
    return re.sub("[ -]", "_", category.strip().lower())


def parse_scale(written: object) -> Scale:
    """Return the scale that a plan writes as `yes_no`, a range or a list. Raises ValueError otherwise."""
    if isinstance(written, list):
        return Categories(written)
    if written == _YES_NO:
        return YesNo()
    if match := _RANGE.fullmatch(str(written)):
        low = int(match["low"])
        high = int(match["high"])
        if 0 < high - low <= _MAX_STEPS:
            return Range(low, high)
    advice = f"Write {_YES_NO}, a range such as 1..5 of up to {_MAX_STEPS} steps, or a list of categories."
    raise ValueError(f"{written!r} is no answer. {advice}")
