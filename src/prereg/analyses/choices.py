"""Choosing one of several candidates by their scores. This module imports nothing heavy.

Guarantees: the same candidates give the same choice in any order, and one that was scored on less than the
others is never compared with them.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct

from prereg.analyses.rules.values import nearly_equal
from prereg.words import listing, plural

MOST_RECORDED = 50
"""A record lists this many candidates, the best first, and only counts the others."""


class NoChoiceError(Exception):
    """The rows do not decide the choice. The message says why, and what can be done."""


class Choice(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How a plan says that some values are to be chosen from the rows of a query."""

    columns: list[str]
    """The columns whose values are chosen together."""
    score: str | None = None
    """The column whose mean ranks the candidates. With none, there must be just one candidate."""
    best: Literal["highest", "lowest"] = "highest"
    """Which score wins."""
    if_incomplete: Literal["stop", "skip"] = "stop"
    """Whether a candidate that lacks scores stops the choice, or only cannot win."""

    def describe(self) -> str:
        """Return the choice in words, as in `choose lr by the highest mean accuracy`."""
        words = f"choose {listing(self.columns)}"
        if self.score:
            words += f" by the {self.best} mean {self.score}"
        return f"{words}, skipping incomplete candidates" if self.if_incomplete == "skip" else words


class Candidate(Struct, frozen=True, omit_defaults=True):
    """One combination of values that could be chosen."""

    values: dict[str, str]
    """Its value in each of the chosen columns, spelled as a command is given it."""
    score: float | None = None
    """The mean of its scores, or None if any is missing."""
    rows: int = 1

    @property
    def name(self) -> str:
        """Its values, as in `lr=0.01, depth=4`."""
        return ", ".join(f"{column}={text}" for column, text in self.values.items())


class Chosen(Struct, frozen=True, omit_defaults=True):
    """What was chosen, and from what."""

    ranking: Annotated[list[Candidate], Meta(min_length=1)]
    """The candidates that were compared, with the chosen one first. The list may be cut."""
    compared: int = 1
    """How many were compared in all."""
    tied: int = 0
    """How many others had the winner's score."""
    skipped: list[str] = []
    """The incomplete candidates, and the cells that gave no rows."""

    @property
    def winner(self) -> Candidate:
        return self.ranking[0]


def choose(choice: Choice, candidates: Sequence[Candidate], empty_cells: Sequence[str] = ()) -> Chosen:
    """Return the best candidate with those that it beat, or raise NoChoiceError.

    `empty_cells` names the cells that were to give candidates, and have no rows.
    """
    candidates = sorted(candidates, key=_size_of_values)
    faults = dict.fromkeys(empty_cells, "has no rows")
    if choice.score is not None:
        faults.update(_incomplete(candidates, choice.score))
    complete = [candidate for candidate in candidates if candidate.name not in faults]

    described = listing((f"{name} {fault}" for name, fault in faults.items()), 5)
    if not complete:
        raise NoChoiceError(f"there is nothing to choose from: {described or 'the query gives no rows'}.")
    if faults and choice.if_incomplete == "stop":
        raise NoChoiceError(
            f"{described}. Mend that, or amend the plan with `if_incomplete: skip` to choose among the rest."
        )
    if choice.score is None and len(complete) > 1:
        names = listing((f"({candidate.name})" for candidate in complete), 3)
        raise NoChoiceError(f"the query gives {names}. Make it give one, or add `highest` or `lowest`.")

    ranking, tied = _ranked(complete, choice.best)
    return Chosen(ranking[:MOST_RECORDED], len(ranking), tied, list(faults))


def _incomplete(candidates: Sequence[Candidate], score: str) -> dict[str, str]:
    """Return what is wrong with each candidate that lacks a score, or has fewer rows than another."""
    most_rows = max((candidate.rows for candidate in candidates), default=0)
    faults = {}
    for candidate in candidates:
        if candidate.score is None:
            faults[candidate.name] = f"has a missing {score}"
        elif candidate.rows < most_rows:
            faults[candidate.name] = f"has {candidate.rows:,} of {plural(most_rows, 'row')}"
    return faults


def _ranked(candidates: list[Candidate], best: str) -> tuple[list[Candidate], int]:
    """Return the candidates from best to worst, and how many tie with the first. Ties keep their order."""

    def loss(candidate: Candidate) -> float:
        score = candidate.score or 0.0
        return -score if best == "highest" else score

    least_loss = min(map(loss, candidates))
    leaders = [candidate for candidate in candidates if nearly_equal(loss(candidate), least_loss)]
    others = [candidate for candidate in candidates if not nearly_equal(loss(candidate), least_loss)]
    return leaders + sorted(others, key=loss), len(leaders) - 1


def _size_of_values(candidate: Candidate) -> list[tuple[float, str]]:
    """Return the order in which ties are broken: numbers by size, and then text by its characters."""
    sizes = []
    for text in candidate.values.values():
        try:
            number = float(text)
        except ValueError:
            number = math.inf
        sizes.append((math.inf if math.isnan(number) else number, text))
    return sizes
