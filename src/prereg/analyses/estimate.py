"""An estimate as the ledger stores it, and the values that it gives. Imports nothing heavy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from prereg.artifacts.columns import Label, label_text

Filter = dict[str, list[Label]]
Function = Callable[..., Any]
"""A custom statistic: one array for each column in, one number out."""

AUTO_VERSION = 1
"""What `interval: auto` means in new plans. A change to its numbers needs a new version beside the old."""

ROUNDING = 1e-12
"""A difference below this share of the values' size is rounding error, as in the rule language."""

MEANS = ("mean", "rate")
_PHRASES = {
    "sd": "standard deviation of {}",
    "spearman": "Spearman correlation of {}",
    "pearson": "Pearson correlation of {}",
    "kappa": "Cohen's kappa of {}",
    "auc": "AUC of {}",
    "cohens_d": "Cohen's d of {}",
    "improved": "share of pairs with a higher {}",
}
MOST_RESAMPLES = 10_000_000


class Unknown(Exception):
    """The evidence does not give a number. The message becomes a note in git, so it quotes no data."""


class Estimate(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Defaults are left out of records, so changing one would change what old records mean."""

    source: str = field(name="from")
    statistic: str
    columns: list[str]
    """The measured columns; for an estimate across groups, the names of its parts."""
    quantile: float = 0.5
    where: Filter = {}
    compare: Filter = {}
    """One column for a contrast, two for a difference of differences."""
    versus: list[Label] = []
    """Several first labels, each against `compare`'s second. The compared column is then the last of `by`."""
    contrast: str = "difference"
    by: list[str] = []
    cluster: list[str] | None = None
    """The independent units, outermost first. Empty for `rows`; None when the plan names none."""
    interval: str = "auto"
    auto_version: int | None = None
    level: float = 0.95
    resamples: int = 10_000
    seed: int | None = None
    """None unless the estimate can resample, so that a new seed amends only what it affects."""
    test: str | None = None
    """None for the test that the interval inverts."""
    alternative: str = "two-sided"
    margin: float | None = None
    adjust: str | None = None
    max_missing: float = 0.0
    unit: str | None = None
    function: str | None = None
    """`path.py:name` of a custom statistic."""
    family: list[str] = []
    """Every estimate, this one included, whose p-values are corrected together."""
    parts: list[Estimate] = []
    """For an estimate across groups, the estimates whose groups are its units."""

    def leaves(self) -> list[Estimate]:
        """The estimates that read a table: this one, or those that it is computed from."""
        if self.versus:
            [(column, (_, reference))] = self.compare.items()
            return [
                replace(self, compare={column: [label, reference]}, by=self.by[:-1], versus=[])
                for label in self.versus
            ]
        return self.parts or [self]

    def contrast_groups(
        self, listed: Sequence[Sequence[dict[str, Label]] | None]
    ) -> list[dict[str, Label]] | None:
        """The groups of several contrasts, given those of each."""
        if self.by[:-1] and None in listed:
            return None
        each = zip(self.versus, listed, strict=True)
        return [
            {**group, self.by[-1]: label}
            for label, groups in each
            for group in ([{}] if groups is None else groups)
        ]

    def admits(self, cell: Mapping[str, Label]) -> bool:
        """Whether rows with these labels can enter this leaf."""
        return matches_filter(cell, self.where) and matches_filter(cell, self.compare)

    def sides(self) -> list[tuple[Label, ...]]:
        """Each arm's labels in the compared columns. An arm's number is its place in this list."""
        return list(product(*self.compare.values()))

    def signs(self) -> tuple[int, ...]:
        """How each arm enters a difference."""
        return ((1,), (1, -1), (1, -1, -1, 1))[len(self.compare)]

    def arms(self) -> list[Filter]:
        """The rows of each side of this leaf's contrast, or of the whole leaf if it has none."""
        return [
            {**self.where, **{column: [label] for column, label in zip(self.compare, side, strict=True)}}
            for side in self.sides()
        ]

    def columns_read(self) -> set[str]:
        if self.parts:
            return {column for part in self.parts for column in part.columns_read()}
        return {*self.columns, *self.where, *self.compare, *self.by, *(self.cluster or ())}

    def attributes(self) -> set[str]:
        """What a rule may read besides the value."""
        if self.cluster is None:
            return {"n"}
        return {"n", "low", "high", "p", *(["p_adjusted"] if self.adjust else [])}

    def null(self) -> float:
        """The value that the p-value tests."""
        return self.no_effect() if self.margin is None else self.margin

    def no_effect(self) -> float:
        if self.contrast == "ratio":
            return 1.0
        return 0.5 if self.statistic == "improved" or (self.statistic == "auc" and not self.compare) else 0.0

    def describe(self) -> str:
        name = {"quantile": f"{self.quantile:g} quantile", "custom": self.function}.get(self.statistic)
        subject = " and ".join(self.columns) or "rows"
        phrase = _PHRASES.get(self.statistic)
        parts = [phrase.format(subject) if phrase else f"{name or self.statistic} of {subject}"]
        word = " over " if self.contrast == "ratio" else " minus "
        if self.statistic in ("improved", "cohens_d"):
            word = " against "
        firsts = f"each of {', '.join(map(label_text, self.versus))}" if self.versus else ""
        parts += [
            f"{firsts or label_text(first)}{word}{label_text(second)}"
            for first, second in self.compare.values()
        ]
        parts += [
            f"where {name} is {' or '.join(map(label_text, labels))}" for name, labels in self.where.items()
        ]
        if self.by:
            parts.append(f"by {' and '.join(self.by)}")
        if self.parts:
            parts.append(f"across {' and '.join(self.parts[0].by)}")
        return ", ".join(parts)


class Value(Struct, frozen=True, kw_only=True):
    """One group's estimate. An unknown number is None, never NaN or infinite."""

    group: dict[str, Label]
    value: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_adjusted: float | None = None
    n: int = 0
    missing: int = 0
    design: str = ""
    method: str = ""
    note: str = ""
    """Why a number is unknown."""


def matches_filter(cell: Mapping[str, Label], kept: Filter) -> bool:
    """Whether rows with these labels, typed or as text, can be among those kept."""
    return all(
        cell[column] in labels or any(cell[column] == label_text(label) for label in labels)
        for column, labels in kept.items()
        if column in cell
    )
