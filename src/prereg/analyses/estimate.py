"""An estimate as the ledger stores it, and the values that it gives. This module imports nothing heavy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from prereg.artifacts.columns import Label, TypedLabels, label_text

Filter = dict[str, list[Label]]
"""For each of some columns, the labels that a row may have."""

Function = Callable[..., Any]
"""A custom statistic. It takes one array for each column, and returns a number."""

AUTO_VERSION = 2
"""The version of the methods that new plans get. A change to any number needs a new one beside the old."""
RANGE_VERSION = 3
"""It keeps the jackknife interval of a contrast in its range, and is recorded only for such an estimate."""

ROUNDING = 1e-12
"""A difference below this share of the values' size is rounding error, as in the rule language."""

SINGLE_ROUNDING = 2.0**-23
"""The widest gap between neighbouring float32 numbers, as a share of their size."""

MOST_RESAMPLES = 10_000_000

MOST_ENUMERATED = 7
"""Up to so many units, a bootstrap takes every resample, or the seed could move a bound by a whole step."""

UNDEFINED = "the statistic is not defined on these rows: too few, too large, or all the same"

_SIGNS_BY_COMPARED_COLUMNS = {0: (1,), 1: (1, -1), 2: (1, -1, -1, 1)}


class Unknown(Exception):
    """The evidence does not give a number. The message becomes a note in git, so it must quote no data."""


class Estimate(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a plan asks to be estimated, and how.

    Defaults are left out of records, so changing one would change what old records mean. An estimate
    that reads a table by itself is a *leaf*. One with `versus` or `parts` is computed from several leaves.
    """

    source: str = field(name="from")
    statistic: str
    columns: list[str]
    """The measured columns. For an estimate across groups, they are the names of its parts."""
    quantile: float = 0.5
    k: int | None = None
    """The number of samples that pass@k tries."""
    distance: str | None = None
    """How far apart a measure of agreement takes two ratings to be."""
    covariates: list[str] = []
    """The last of `columns`, which a regression holds fixed."""
    categories: list[str] = []
    """The covariates that are text."""
    where: Filter = {}
    compare: Filter = {}
    """One column gives a contrast, and two give a difference of differences."""
    versus: list[Label] = []
    """Several first labels, each against `compare`'s second. The compared column is then the last of `by`."""
    contrast: str = "difference"
    by: list[str] = []
    cluster: list[str] | None = None
    """The independent units, outermost first. It is empty for `rows`, and None if the plan names none."""
    weight: str = "rows"
    """What counts equally: `rows`, or `units`, whose rows are then averaged first. Version 1 ignores it."""
    has_runs: bool = False
    """Whether the outer units are runs of one procedure, such as seeds, and not items that differ in kind."""
    fixed: list[str] = []
    """Columns whose labels are all that the claim is about, so the interval need not allow for others."""
    fixed_arm: Filter = {}
    """The compared column and one of its labels, if that arm is one fixed model beside the other's runs."""
    unpaired: list[str] = []
    """Columns of `cluster` in which the same label is a different unit in each arm."""
    folds: float = 0
    """If the units are a cross-validation's folds, one over the share of the data that each one tests on."""
    row_key: list[str] = []
    """With `cluster: rows`, the columns that together name a row's item, and so must not repeat."""
    score_range: list[float] = []
    """The least and the most that a row of a mean can be, if the plan says."""
    interval: str = "auto"
    auto_version: int | None = None
    """The version of the methods. None means 1, which was recorded only where `auto` chose an interval."""
    level: float = 0.95
    resamples: int = 10_000
    seed: int | None = None
    """It is None unless the estimate can resample, so that a new seed amends only what it affects."""
    test: str | None = None
    """None means the test that the interval inverts."""
    alternative: str = "two-sided"
    margin: float | None = None
    adjust: str | None = None
    max_missing: float = 0.0
    unit: str | None = None
    function: str | None = None
    """The `path.py:name` of a custom statistic."""
    family: list[str] = []
    """Every estimate, this one included, whose p-values are corrected together."""
    others_in_family: int = 0
    """How many values the family's other estimates have between them, which its intervals allow for."""
    parts: list[Estimate] = []
    """For an estimate across groups, the estimates whose groups are its units."""

    @property
    def is_version_1(self) -> bool:
        """Return whether the estimate was registered under the first version of the methods."""
        return self.auto_version in (None, 1)

    def leaves(self) -> list[Estimate]:
        """Return the estimates that read a table: this one, or those that it is computed from."""
        if not self.versus:
            return self.parts or [self]
        [(column, (_, reference))] = self.compare.items()
        return [
            replace(self, compare={column: [label, reference]}, by=self.by[:-1], versus=[])
            for label in self.versus
        ]

    def contrast_groups(
        self, groups_by_leaf: Sequence[Sequence[TypedLabels] | None]
    ) -> list[TypedLabels] | None:
        """Return the groups of an estimate with `versus`, given those that the plan lists for each leaf.

        None means that the plan does not list them all.
        """
        *leaf_by, compared_column = self.by
        if leaf_by and None in groups_by_leaf:
            return None
        all_groups = []
        for label, groups in zip(self.versus, groups_by_leaf, strict=True):
            if groups is None:  # A leaf with no `by` has one group, which has no labels.
                groups = [{}]
            for group in groups:
                all_groups.append({**group, compared_column: label})
        return all_groups

    def admits(self, labels: Mapping[str, Label]) -> bool:
        """Return whether rows with these labels can enter this leaf."""
        return matches_filter(labels, self.where) and matches_filter(labels, self.compare)

    def sides(self) -> list[tuple[Label, ...]]:
        """Return each arm's labels in the compared columns. An arm's number is its place in this list."""
        return list(product(*self.compare.values()))

    def signs(self) -> tuple[int, ...]:
        """Return the sign with which each arm enters a difference."""
        return _SIGNS_BY_COMPARED_COLUMNS[len(self.compare)]

    def arms(self) -> list[Filter]:
        """Return a filter for the rows of each arm. A leaf that compares nothing has one arm."""
        arms = []
        for side in self.sides():
            arm = dict(self.where)
            for column, label in zip(self.compare, side, strict=True):
                arm[column] = [label]
            arms.append(arm)
        return arms

    def columns_read(self) -> set[str]:
        """Return every column of a table that the estimate depends on, labels included."""
        if not self.parts:
            return {*self.columns, *self.where, *self.compare, *self.by, *(self.cluster or ()), *self.row_key}
        columns = set()
        for part in self.parts:
            columns |= part.columns_read()
        return columns

    def attributes(self) -> set[str]:
        """Return the attributes that a rule may read, besides the value."""
        attributes = {"n"}
        if self.cluster is not None:
            attributes |= {"low", "high", "p"}
            if self.adjust:
                attributes.add("p_adjusted")
        return attributes

    def has_one_level(self) -> bool:
        """Return whether there is one level of units at most. Groups are one, whatever columns name them."""
        return bool(self.parts) or len(self.cluster or ()) < 2


class Value(Struct, frozen=True, kw_only=True):
    """One group's estimate. An unknown number is None, and never NaN or infinite."""

    group: TypedLabels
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

    @property
    def has_interval(self) -> bool:
        """Return whether at least one end of its interval is known."""
        return self.low is not None or self.high is not None

    def with_test(self, p: float, name: str) -> Value:
        """Return this value with the p-value of a test that is not the interval's own."""
        method = f"{self.method}; {name} test" if self.method else f"{name} test"
        return replace(self, p=p, method=method)


def matches_filter(labels: Mapping[str, Label], allowed: Filter) -> bool:
    """Return whether rows with these labels, typed or as text, can be among those that a filter keeps."""
    for column, choices in allowed.items():
        if column not in labels or labels[column] in choices:
            continue
        if labels[column] not in [label_text(choice) for choice in choices]:
            return False
    return True
