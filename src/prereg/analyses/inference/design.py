"""Which observations share a unit. The labels alone decide it: the same label is the same unit."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.analyses.estimate import Function

Floats = NDArray[np.float64]
Codes = NDArray[np.signedinteger[Any]]
"""Labels as whole numbers from 0, in as few bytes as will do, because there may be ten million of them."""


def renumbered(codes: Codes) -> Codes:
    """Return the same codes, in the same order, numbered from 0 without gaps."""
    # Sorting is slower than a table of every possible code, but the table would be mostly empty here.
    if codes.max() > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    is_used = np.zeros(int(codes.max()) + 1, dtype=bool)
    is_used[codes] = True
    if is_used.all():
        return codes.astype(np.int32, copy=False)
    return (np.cumsum(is_used, dtype=np.int32) - 1)[codes]


def joint_codes(codes: Codes, *others: Codes) -> Codes:
    """Return one code for each combination of codes that occurs."""
    for inner in others:
        codes = np.multiply(codes, int(inner.max()) + 1, dtype=np.int64)
        codes += inner
        codes = renumbered(codes)
    return codes


def sums_by(codes: Codes, values: Floats) -> Floats:
    """Return the sum of the values that have each code."""
    return np.asarray(np.bincount(codes, values), dtype=float)


def means_by(codes: Codes, values: Floats) -> Floats:
    """Return the mean of the values that have each code."""
    return sums_by(codes, values) / np.bincount(codes)


def shared_by(codes: Codes, values: Codes) -> Codes:
    """Return, for each code, the one value that all of its observations have."""
    shared = np.zeros(int(codes.max()) + 1, dtype=values.dtype)
    shared[codes] = values
    return shared


def are_crossed(outer: Codes, inner: Codes) -> bool:
    """Return whether some inner unit occurs in more than one outer unit."""
    return bool((shared_by(inner, outer)[inner] != outer).any())


class Pairing(StrEnum):
    """How many of their units the arms have in common. The values are the words that a report shows."""

    ONE_ARM = ""
    PAIRED = "paired"
    UNPAIRED = "unpaired"
    PARTLY = "partly paired"


class Factor:
    """One kind of unit, such as runs or items."""

    def __init__(self, codes: Codes, arm: Codes, arms: int) -> None:
        self.codes = renumbered(codes)
        """Each observation's unit."""
        self.size = int(self.codes.max()) + 1
        """The number of units."""
        self.member = np.zeros((arms, self.size), dtype=bool)
        """Whether each arm has each unit."""
        self.member[arm, self.codes] = True
        self.per_arm: Codes = self.member.sum(axis=1)
        """The number of units in each arm."""
        self.pattern = np.packbits(self.member, axis=0)[0]
        """The arms that each unit is in, as the bits of one byte."""

    @cached_property
    def strata(self) -> list[Codes]:
        """Return the units, split into sets whose members are in the same arms."""
        patterns = np.flatnonzero(np.bincount(self.pattern))
        return [np.flatnonzero(self.pattern == pattern) for pattern in patterns]

    @cached_property
    def pools(self) -> list[Codes]:
        """Return the sets of units to resample from, which are usually the strata."""
        # A unit that is alone in its stratum would be in every resample, so then all units form one pool.
        if min(map(len, self.strata)) == 1:
            return [np.arange(self.size)]
        return self.strata

    @cached_property
    def pairing(self) -> Pairing:
        """Return whether the arms share all of these units, some, or none."""
        if len(self.member) == 1:
            return Pairing.ONE_ARM
        if self.member.all():
            return Pairing.PAIRED
        if self.per_arm.sum() == self.size:
            return Pairing.UNPAIRED
        return Pairing.PARTLY

    def describe(self, name: str) -> str:
        """Return a phrase such as "paired by prompt", where `name` is the units' column."""
        if self.pairing is Pairing.ONE_ARM:
            return f"clustered by {name}"
        if self.pairing is Pairing.PARTLY:
            shared = int(self.member.all(axis=0).sum())
            return f"partly paired by {name} ({shared:,} of {self.size:,} in every arm)"
        return f"{self.pairing} by {name}"


class Design:
    """The layout of one group's observations. It holds no values, so a simulation can use it many times.

    `arm` numbers each observation's arm, and `units` gives its label at each level, outermost first, as
    integers from 0. Every arm must have an observation. With two levels, the code calls the outer units
    runs and the inner ones items. Several observations may have the same arm and labels.

    `rows` says how many of the table's rows each observation averages, if that is not one. Those rows
    count equally in a mean. Without them, or without `weighs_rows`, the outer units do.
    """

    def __init__(
        self, arm: Codes, units: Sequence[Codes], rows: Codes | None = None, weighs_rows: bool = True
    ) -> None:
        self.arm = arm
        self.arms = int(arm.max()) + 1
        self.levels = [Factor(codes, arm, self.arms) for codes in units]
        self.outer = self.levels[0]
        self.inner = self.levels[-1]
        self.crossed = len(units) > 1 and are_crossed(self.outer.codes, self.inner.codes)
        self.random_factors = self.levels if self.crossed else [self.outer]
        """The factors that an interval must allow for. Items nested in a run vary with that run."""
        self.rows = np.ones(len(arm), dtype=np.int8) if rows is None else rows
        self.weighs_rows = weighs_rows and rows is not None
        self.sizes = self.rows if self.weighs_rows and not self._is_balanced(self.rows) else None
        """What each observation counts for in a mean, or None if the outer units all count the same."""

    def _is_balanced(self, sizes: Codes) -> bool:
        """Return whether, within each arm, all observations are of one size and so are all outer units."""
        for rows in self.arm_rows:
            if np.ptp(sizes[rows]):
                return False
            if len(self.levels) > 1:
                items_by_run = np.bincount(self.outer.codes[rows])
                if np.ptp(items_by_run[items_by_run > 0]):
                    return False
        return True

    @property
    def has_shared_units(self) -> bool:
        """Return whether some outer unit has more than one observation in an arm."""
        return len(self.arm) > int(self.outer.per_arm.sum())

    @classmethod
    def grid(cls, *shape: int, arms: int = 1, unpaired: Sequence[int] = ()) -> Design:
        """Return the design of a flattened array shaped (arms, *shape), for example (arms, runs, items).

        The arms share their units, except at the levels that `unpaired` lists.
        """
        arm, *units = np.indices((arms, *shape)).reshape(len(shape) + 1, -1)
        for level in unpaired:
            units[level] = units[level] + arm * shape[level]
        return cls(arm, units)

    @cached_property
    def arm_rows(self) -> list[Codes]:
        """Return the positions of each arm's observations."""
        return [np.flatnonzero(self.arm == arm).astype(np.int32) for arm in range(self.arms)]

    @cached_property
    def run(self) -> Codes:
        """Return each observation's outer unit, with a different code in each arm."""
        return joint_codes(self.arm, self.outer.codes)

    @cached_property
    def weight(self) -> Floats:
        """Return each observation's share of its arm's mean."""
        if self.sizes is not None:
            return self.sizes / np.bincount(self.arm, self.sizes)[self.arm]
        if len(self.levels) == 1:
            return (1.0 / self.outer.per_arm)[self.arm]
        share_of_run = 1.0 / self.outer.per_arm[shared_by(self.run, self.arm)]
        return (share_of_run / np.bincount(self.run))[self.run]

    def means(self, values: Floats) -> Floats:
        """Return each arm's mean of these values."""
        if len(self.levels) == 1 and self.sizes is None:
            return np.array([values[rows].mean() for rows in self.arm_rows])
        return np.array([(values[rows] * self.weight[rows]).sum() for rows in self.arm_rows])

    def relabelled(self, units: Sequence[Codes]) -> Design:
        """Return the design of the same observations, with other units."""
        return Design(self.arm, units, self.rows, self.weighs_rows)

    def run_means(self, values: Floats) -> Floats:
        """Return the mean of these values in each outer unit of each arm, by the codes in `run`."""
        if self.sizes is None:
            return means_by(self.run, values)
        return sums_by(self.run, values * self.weight) / sums_by(self.run, self.weight)

    def describe(self, cluster: Sequence[str]) -> str:
        """Return the design in words, given the names of the units' columns."""
        if not cluster:
            return "independent rows"
        if len(self.levels) == 1:
            return self.outer.describe(" and ".join(cluster))
        outer = self.outer.describe(cluster[0])
        if not self.crossed:
            return f"{outer}, with {cluster[1]} nested in it"
        if self.arms == 1:
            return f"{outer}, crossed with {cluster[1]}"
        return f"{outer}, crossed with {cluster[1]} ({self.inner.pairing})"


class Sample(NamedTuple):
    """Everything that one group's estimate is computed from."""

    design: Design
    columns: Sequence[Floats]
    """One flat, finite array for each measured column, laid out as the design says."""
    function: Function | None = None
    """The study's own function, if the statistic has one."""
