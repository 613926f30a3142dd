"""Which observations share a unit. Found from the labels alone: the same label is the same unit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.signedinteger[Any]]
"""Labels as whole numbers from 0, in as few bytes as will do: there may be ten million of them."""


def renumbered(codes: Codes) -> Codes:
    """The same codes, in the same order, renumbered from 0 without gaps."""
    if codes.max() > 4 * len(codes):
        return np.unique(codes, return_inverse=True)[1]
    used = np.zeros(int(codes.max()) + 1, dtype=bool)
    used[codes] = True
    if used.all():
        return codes.astype(np.int32, copy=False)
    return (np.cumsum(used, dtype=np.int32) - 1)[codes]


def joint_codes(codes: Codes, *others: Codes) -> Codes:
    """One code for each combination that occurs."""
    for inner in others:
        codes = np.multiply(codes, int(inner.max()) + 1, dtype=np.int64)
        codes += inner
        codes = renumbered(codes)
    return codes


def sums_by(codes: Codes, values: Floats) -> Floats:
    return np.asarray(np.bincount(codes, values), dtype=float)


def shared_by(codes: Codes, values: Codes) -> Codes:
    """For each code, the value that its observations share."""
    found = np.zeros(int(codes.max()) + 1, dtype=values.dtype)
    found[codes] = values
    return found


def means_by(codes: Codes, values: Floats) -> Floats:
    return sums_by(codes, values) / np.bincount(codes)


def are_crossed(outer: Codes, inner: Codes) -> bool:
    """Whether some inner unit recurs in more than one outer unit."""
    return bool((shared_by(inner, outer)[inner] != outer).any())


class Factor:
    """One kind of unit, such as runs or items."""

    def __init__(self, codes: Codes, arm: Codes, arms: int) -> None:
        self.codes = renumbered(codes)
        """Each observation's unit."""
        self.size = int(self.codes.max()) + 1
        self.member = np.zeros((arms, self.size), dtype=bool)
        """Whether each arm has each unit."""
        self.member[arm, self.codes] = True
        self.per_arm: Codes = self.member.sum(axis=1)
        self.pattern = np.packbits(self.member, axis=0)[0]
        """The arms that each unit is in, as bits."""

    @cached_property
    def strata(self) -> list[Codes]:
        """The units, split by the arms that they are in."""
        return [np.flatnonzero(self.pattern == bits) for bits in np.flatnonzero(np.bincount(self.pattern))]

    @cached_property
    def pools(self) -> list[Codes]:
        """The sets to resample from. A unit alone in its stratum would never vary, so then all are pooled."""
        return self.strata if min(map(len, self.strata)) > 1 else [np.arange(self.size)]

    @cached_property
    def pairing(self) -> str:
        if len(self.member) == 1:
            return ""
        if self.member.all():
            return "paired"
        return "unpaired" if self.per_arm.sum() == self.size else "partly paired"

    def describe(self, name: str) -> str:
        if self.pairing == "partly paired":
            shared = int(self.member.all(axis=0).sum())
            return f"partly paired by {name} ({shared:,} of {self.size:,} in every arm)"
        return f"{self.pairing} by {name}".strip()


class Design:
    """The layout of one group's observations. It holds no values, so simulations can reuse it.

    `arm` numbers each observation's arm, and `units` gives its label at each level, outermost
    first, as integers from 0. Every arm must have an observation.
    """

    def __init__(self, arm: Codes, units: Sequence[Codes]) -> None:
        self.arm = arm
        self.arms = int(arm.max()) + 1
        self.levels = [Factor(codes, arm, self.arms) for codes in units]
        self.outer, self.inner = self.levels[0], self.levels[-1]
        self.crossed = len(units) > 1 and are_crossed(self.outer.codes, self.inner.codes)
        # Items nested in runs vary with their run, so the runs' spread already holds theirs.
        self.random = self.levels if self.crossed else [self.outer]

    @classmethod
    def grid(cls, *shape: int, arms: int = 1, unpaired: Sequence[int] = ()) -> Design:
        """The design of a full array shaped (arms, *shape), for example (arms, runs, items), flattened.

        The arms share their units, except at the levels listed in `unpaired`.
        """
        arm, *units = np.indices((arms, *shape)).reshape(len(shape) + 1, -1)
        for level in unpaired:
            units[level] = units[level] + arm * shape[level]
        return cls(arm, units)

    @cached_property
    def arm_rows(self) -> list[Codes]:
        """Each arm's observations."""
        return [np.flatnonzero(self.arm == arm).astype(np.int32) for arm in range(self.arms)]

    @cached_property
    def run(self) -> Codes:
        """Each observation's outer unit within its arm."""
        return joint_codes(self.arm, self.outer.codes)

    @cached_property
    def weight(self) -> Floats:
        """Each observation's share of its arm's mean, in which every outer unit counts the same."""
        if len(self.levels) == 1:
            return (1.0 / self.outer.per_arm)[self.arm]
        return (1.0 / self.outer.per_arm[shared_by(self.run, self.arm)] / np.bincount(self.run))[self.run]

    def means(self, values: Floats) -> Floats:
        if len(self.levels) == 1:
            return np.array([values[rows].mean() for rows in self.arm_rows])
        return np.array([(values[rows] * self.weight[rows]).sum() for rows in self.arm_rows])

    def describe(self, names: Sequence[str]) -> str:
        if not names:
            return "independent rows"
        outer = self.outer.describe(" and ".join(names) if len(self.levels) == 1 else names[0])
        outer = outer if self.arms > 1 else f"clustered {outer}"
        if len(self.levels) == 1:
            return outer
        if not self.crossed:
            return f"{outer}, with {names[1]} nested in it"
        return f"{outer}, crossed with {names[1]}" + (f" ({self.inner.pairing})" if self.arms > 1 else "")
