"""The answers that a rubric allows, and reading one from a judge's reply. Nothing is guessed or clamped."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from prereg.llm.rubrics.scales import Answer, UnusableAnswer, parse_scale
from prereg.plugins import Column

FieldProbabilities = Mapping[str, Sequence[float]]
"""These are a local judge's probabilities for each field's values, in their order."""

EXPECTED = "expected"

_CODE_FENCE = re.compile(r"```(?:json)?\s*(?P<code>.*?)\s*```", re.DOTALL)
_SINGLE_KEY = "answer"
"""A judge gives the answer under this key if the rubric has only one, whose field has the empty name."""


class AnswerFormat:
    """A format has a scale for each field of an answer. A rubric's only answer has the empty name."""

    def __init__(self, answer: object) -> None:
        """Read a plan's `answer`. Raises ValueError if it is miswritten."""
        if not answer:
            choices = "yes_no, a range such as 1..5, a list of categories, or a mapping of fields to those"
            raise ValueError(f"give the `answer`: {choices}.")
        fields = answer if isinstance(answer, dict) else {"": answer}
        self.scales = {name: parse_scale(written) for name, written in fields.items()}
        if isinstance(answer, dict):
            self._check_field_names()

    def _check_field_names(self) -> None:
        taken: set[str] = set()
        for field, scale in self.scales.items():
            names = {_joined(field, end).lower() for end in (*scale.columns(), EXPECTED)}
            if not field.isidentifier() or names & taken:
                raise ValueError(f"a field of the answer cannot be called {field!r}.")
            taken |= names

    def columns(self, *, with_expected: bool) -> dict[str, Column]:
        """Return the columns that answers fill, by the ends of their names."""
        columns = {}
        for field, scale in self.scales.items():
            for end, column in scale.columns().items():
                columns[_joined(field, end)] = column
        for field, scale in self.scales.items():
            if with_expected and (expected := scale.expected_column()):
                columns[_joined(field, EXPECTED)] = expected
        return columns

    def cells(self, answers: Sequence[Mapping[str, Answer]]) -> dict[str, object]:
        """Return what goes into those columns, given the answer for each time that the judge was asked."""
        [answer] = answers
        cells: dict[str, object] = {}
        for field, scale in self.scales.items():
            for end, value in scale.cells(answer[field]).items():
                cells[_joined(field, end)] = value
        return cells

    def expected_cells(self, probabilities: Sequence[FieldProbabilities]) -> dict[str, float]:
        """Return the mean of each field that has one, weighted by a local judge's probabilities."""
        [of_fields] = probabilities
        cells = {}
        for field, scale in self.scales.items():
            if scale.expected_column():
                pairs = zip(scale.values, of_fields[field], strict=True)
                cells[_joined(field, EXPECTED)] = sum(float(value) * chance for value, chance in pairs)
        return cells

    def likeliest(self, probabilities: FieldProbabilities) -> dict[str, Answer]:
        """Return the answer that a local judge finds likeliest."""
        answer = {}
        for field, chances in probabilities.items():
            answer[field] = self.scales[field].values[chances.index(max(chances))]
        return answer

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
            description = scale.describe(as_json=True)
            fields.append(f'"{name or _SINGLE_KEY}" ({description})')
        return f"Reply with only a JSON object that has: {'; '.join(fields)}."

    def read(self, reply: str) -> dict[str, Answer]:
        """Return the value of every field in a judge's reply. Raises UnusableAnswer if any lacks one."""
        answer = _parse_reply(reply)
        if "" in self.scales:
            # A judge may give a single answer bare, without an object around it.
            value = answer.get(_SINGLE_KEY) if isinstance(answer, dict) else answer
            return {"": self.scales[""].read(value)}
        if not isinstance(answer, dict):
            raise UnusableAnswer("unparsed")
        return {name: scale.read(answer.get(name)) for name, scale in self.scales.items()}


def _joined(field: str, end: str) -> str:
    """Return a name such as `tone_expected`. Either part may be empty."""
    return f"{field}_{end}" if field and end else field or end


@lru_cache  # A judge gives the same few replies again and again.
def _parse_reply(reply: str) -> object:
    """Return the reply's JSON value, which may be in a code fence, or else its text without a full stop."""
    text = reply.strip()
    if fence := _CODE_FENCE.fullmatch(text):
        text = fence["code"]
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return text.rstrip(".")


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a field is given twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_refuse_repeated_keys)
