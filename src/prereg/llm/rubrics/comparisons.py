"""Comparing two texts. Judges favour a position, so each pair is put to them in both orders."""

from collections.abc import Mapping, Sequence

from prereg.llm.rubrics.answers import EXPECTED, AnswerFormat, FieldProbabilities
from prereg.llm.rubrics.scales import Answer
from prereg.plugins import Column

FIRST = "first"
SECOND = "second"
_TIE = "tie"
_WINS_OF_FIRST = {FIRST: 1.0, SECOND: 0.0, _TIE: 0.5}


def in_both_orders(text: str, other: str) -> list[dict[str, str]]:
    """Return the two texts by their tags, with `text` first, and then with it second."""
    return [{FIRST: text, SECOND: other}, {FIRST: other, SECOND: text}]


class Comparison(AnswerFormat):
    """This format takes the answers to `in_both_orders`, and gives the judged text's share of the wins."""

    task = f"Compare the texts in <{FIRST}> and <{SECOND}>, and say which of them the above asks for."

    def __init__(self) -> None:
        super().__init__(list(_WINS_OF_FIRST))

    def columns(self, *, with_expected: bool) -> dict[str, Column]:
        columns = {"": Column("number"), "consistent": Column("boolean")}
        return {**columns, EXPECTED: Column("number")} if with_expected else columns

    def cells(self, answers: Sequence[Mapping[str, Answer]]) -> dict[str, object]:
        in_order, swapped = (_WINS_OF_FIRST[str(answer[""])] for answer in answers)
        return {"": _share_of_wins(in_order, swapped), "consistent": in_order + swapped == 1}

    def expected_cells(self, probabilities: Sequence[FieldProbabilities]) -> dict[str, float]:
        wins_of_first = []
        for of_order in probabilities:
            pairs = zip(_WINS_OF_FIRST.values(), of_order[""], strict=True)
            wins_of_first.append(sum(wins * probability for wins, probability in pairs))
        return {EXPECTED: _share_of_wins(*wins_of_first)}


def _share_of_wins(in_order: float, swapped: float) -> float:
    """Return the judged text's share, given the wins of whichever text came first in each of the two orders.

    Once they are swapped, the first is the other text, so the judged one wins what that loses.
    """
    return (in_order + 1 - swapped) / 2
