"""What `prereg power` answers. The fields of these structs are the keys of its JSON."""

from __future__ import annotations

import math

from msgspec import Struct

from prereg.artifacts.columns import TypedLabels


class Chance(Struct):
    """The share of simulated studies that gave one verdict."""

    share: float
    error: float
    """The Monte Carlo standard error."""

    @staticmethod
    def from_counts(hits: int, trials: int) -> Chance:
        """Return the share with its binomial standard error."""
        return Chance(hits / trials, math.sqrt(hits * (trials - hits) / trials**3))


class SampleSize(Struct):
    """The size at which one verdict comes as often as wanted. A hypothesis's gates are taken as passed."""

    verdict: str
    unit: str
    n: int | None
    """Units in each arm, or None if no size was found."""
    at: int
    """The size that `chance` is for: `n`, or else the largest size that was tried."""
    chance: float
    error: float
    settles_on: str | None
    """Another verdict, if that is what the true values give."""
    low: int | None = None
    high: int | None = None
    """The range in which Monte Carlo error leaves `n`. An end that the simulations do not show is None."""


class Chances(Struct):
    """How often each verdict of one gate, hypothesis or anchor came, with and without the effect."""

    effect: dict[str, Chance]
    null: dict[str, Chance]
    needed: list[SampleSize] = []


class Stopping(Struct):
    """Where the simulated studies of a staged design ended, either with the effect or without it."""

    ends: dict[str, Chance]
    """How often each end came, such as `stage 1, success`."""
    saving: Chance
    """The mean share of the staged phases' cells that did not have to run."""


class StagePower(Struct):
    """What stopping early can be expected to save."""

    effect: Stopping
    null: Stopping


class TrueValue(Struct):
    """What one group's estimate was simulated around. A value is None if the arms' means do not fix it."""

    group: TypedLabels
    effect: float | None
    null: float | None
    design: str


class PhaseSize(Struct):
    """Where one phase's simulated tables came from, and how large they were."""

    origin: str
    n: dict[str, int]
    """Units an arm, by cluster column."""
    rollouts: int


class Power(Struct, kw_only=True):
    """The whole answer for one plan."""

    title: str
    simulations: int
    seed: int
    target: float
    phases: dict[str, PhaseSize]
    not_simulated: list[str]
    """The phases with neither a pilot nor stated values. Whatever reads them stays `pending`."""
    estimates: dict[str, list[TrueValue]]
    anchors: dict[str, Chances]
    gates: dict[str, Chances]
    hypotheses: dict[str, Chances]
    stages: StagePower | None
    notes: list[str]
