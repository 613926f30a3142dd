"""What `prereg power` is told, and whether that fits the plan. Nothing heavy is imported here."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from prereg.analyses.rules.syntax import Group
from prereg.artifacts.columns import Label, label_text
from prereg.errors import UsageError
from prereg.registry.format.plan import Plan
from prereg.words import listing, suggestion

_MAX_COUNT = 10_000_000
_MAX_MAGNITUDE = 1e100


class Assumptions(Struct, kw_only=True):
    """What to simulate. Each field is the option of `prereg power` that has its name.

    `effect`, `null`, `baseline` and `sd` are keyed by an estimate, or by one group: `lift[villain]`.
    """

    pilot: dict[str, str] = {}
    """A table file for each phase."""
    effect: dict[str, float] = {}
    """An estimate's true value."""
    null: dict[str, float] = {}
    """An estimate's true value without the effect."""
    baseline: dict[str, float] = {}
    """The mean or rate of an estimate's last arm."""
    sd: dict[str, list[float]] = {}
    """One number; for two levels of units, three: between runs, between items, and left over."""
    n: dict[str, int] = {}
    """Units an arm, by cluster column, `rows` or phase. The key "" means every phase's outermost units."""
    rollouts: int = 1
    """The rows that one unit averages, in a phase with no pilot."""
    unpaired: list[str] = []
    """The cluster columns of which each arm has units of its own, in a phase with no pilot."""
    grow: str | None = None
    """The cluster column whose units the search for a sample size adds. None means the outermost."""
    simulations: int = 1000
    seed: int = 0
    target: float = 0.8
    """The power that the search for a sample size aims at."""


class Scenario(Enum):
    """The two worlds in which every study is simulated."""

    EFFECT = auto()
    NULL = auto()


class EstimateOption(NamedTuple):
    """One use of an option that names an estimate, such as `--effect lift[villain]=0.2`."""

    option: str
    key: str
    """The key as the user wrote it."""
    estimate: str
    group: Group | None
    """None if the option is for all of the estimate's groups."""


def estimate_options(assumptions: Assumptions) -> list[EstimateOption]:
    """Return each use of `effect`, `null`, `baseline` and `sd`."""
    uses = []
    for option in ("effect", "null", "baseline", "sd"):
        for key in getattr(assumptions, option):
            uses.append(EstimateOption(option, key, *_split_key(key)))
    return uses


def estimates_named(keys: Iterable[str]) -> set[str]:
    """Return the estimates that the keys of an option name, in whole or by group."""
    return {_split_key(key)[0] for key in keys}


def key_for(keys: Iterable[str], estimate: str, labels: Mapping[str, Label]) -> str | None:
    """Return the key that applies to one group: its own, or else its estimate's, or else None."""
    by_target = {_split_key(key): key for key in keys}
    group = tuple(map(label_text, labels.values()))
    return by_target.get((estimate, group)) or by_target.get((estimate, None))


def _split_key(key: str) -> tuple[str, Group | None]:
    """Return the estimate and the group of a key such as `lift[villain, 2]`. `lift` alone has no group."""
    name, bracket, labels = key.partition("[")
    if not bracket:
        return name.strip(), None
    return name.strip(), tuple(label.strip(" \"'") for label in labels.rstrip("] ").split(","))


def cannot_simulate(name: str, cause: str) -> UsageError:
    """Return the error for an estimate or phase that is sound, but that no model here can draw."""
    return UsageError(f"Cannot simulate {name}: {cause}.")


def check_assumptions(plan: Plan, assumptions: Assumptions) -> None:
    """Raise UsageError if a number is out of its range, or a name is not in the plan."""
    _check_settings(assumptions)
    _check_effects_and_spreads(assumptions)
    _check_phases_and_units(plan, assumptions)
    for use in estimate_options(assumptions):
        _require_known(f"--{use.option}", [use.estimate], "an estimate", plan.estimates)
        estimate = plan.estimates[use.estimate]
        if estimate.parts:
            parts = listing(estimate.columns)
            raise UsageError(
                f"--{use.option} {use.key}: this follows from {parts}. Give the option for those."
            )


def _check_settings(assumptions: Assumptions) -> None:
    if not 0 < assumptions.target < 1:
        raise UsageError(f"--target is a chance between 0 and 1, such as 0.8, not {assumptions.target:g}.")
    counts = {
        "simulations": assumptions.simulations,
        "rollouts": assumptions.rollouts,
        "n": min(assumptions.n.values(), default=1),
    }
    for option, count in counts.items():
        if not 1 <= count <= _MAX_COUNT:
            raise UsageError(f"--{option} must be from 1 to {_MAX_COUNT:,}, not {count:,}.")
    if assumptions.seed < 0:
        raise UsageError("--seed may not be negative.")


def _check_effects_and_spreads(assumptions: Assumptions) -> None:
    levels = [*assumptions.effect.values(), *assumptions.null.values(), *assumptions.baseline.values()]
    spreads = list(chain.from_iterable(assumptions.sd.values()))
    are_finite = all(math.isfinite(number) and abs(number) < _MAX_MAGNITUDE for number in levels + spreads)
    if not are_finite or min(spreads, default=0) < 0:
        raise UsageError("Effects and spreads must be finite, and --sd may not be negative.")


def _check_phases_and_units(plan: Plan, assumptions: Assumptions) -> None:
    units = _cluster_columns(plan)
    phases_with_tables = [name for name, phase in plan.phases.items() if phase.columns]
    named_sizes = [key for key in assumptions.n if key]
    _require_known("--pilot", assumptions.pilot, "a phase with a table", phases_with_tables)
    _require_known("--n", named_sizes, "a cluster column or a phase", [*units, "rows", *plan.phases])
    _require_known("--unpaired", assumptions.unpaired, "a cluster column", units)
    if assumptions.grow:
        _require_known("--grow", [assumptions.grow], "a cluster column", units)


def _cluster_columns(plan: Plan) -> list[str]:
    columns = []
    for estimate in plan.estimates.values():
        for leaf in estimate.leaves():
            columns += leaf.cluster or []
    return list(dict.fromkeys(columns))


def _require_known(option: str, names: Iterable[str], what: str, choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            raise UsageError(f"{option}: {name} is not {what} of this plan. {suggestion(name, choices)}")
