"""What `prereg power` is told, and whether that fits the plan. Imports nothing heavy."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from msgspec import Struct

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.syntax import Group
from prereg.artifacts.columns import Label, label_text
from prereg.errors import UsageError
from prereg.registry.graph import Graph
from prereg.registry.plan import Plan
from prereg.words import listing, suggestion


class Assumptions(Struct, kw_only=True):
    """`effect`, `null`, `baseline` and `sd` are keyed by an estimate, or by one group: `lift[villain]`."""

    pilot: dict[str, str] = {}
    """A table file for each phase."""
    effect: dict[str, float] = {}
    null: dict[str, float] = {}
    baseline: dict[str, float] = {}
    """The mean or rate of an estimate's last arm."""
    sd: dict[str, list[float]] = {}
    """One number; for two levels of units, three: between runs, between items, and left over."""
    n: dict[str, int] = {}
    """By cluster column, `rows` or phase. The key "" means the outermost units of every phase."""
    rollouts: int = 1
    unpaired: list[str] = []
    grow: str | None = None
    simulations: int = 1000
    seed: int = 0
    target: float = 0.8

    def keyed(self) -> Iterator[tuple[str, str]]:
        """Each option that names an estimate, with its key."""
        for option in ("effect", "null", "baseline", "sd"):
            yield from ((option, key) for key in getattr(self, option))


def split_key(key: str) -> tuple[str, Group | None]:
    """The estimate and, in `lift[villain, 2]`, the group."""
    name, bracket, labels = key.partition("[")
    group = tuple(label.strip(" \"'") for label in labels.rstrip("] ").split(","))
    return name.strip(), group if bracket else None


def key_for(given: Iterable[str], name: str, group: dict[str, Label]) -> str | None:
    """The key that speaks for this group: its own, or else its estimate's."""
    keys = {split_key(key): key for key in given}
    return keys.get((name, tuple(map(label_text, group.values())))) or keys.get((name, None))


def needed_estimates(graph: Graph) -> dict[str, Estimate]:
    """Those that a gate or hypothesis reads, in the plan's order."""
    read = {name for node in graph.decisions for name in graph.estimates_read(node)}
    return {name: estimate for name, estimate in graph.plan.estimates.items() if name in read}


def check_assumptions(plan: Plan, given: Assumptions) -> None:
    if not 0 < given.target < 1:
        raise UsageError(f"--target is a chance between 0 and 1, such as 0.8, not {given.target:g}.")
    least_n = min(given.n.values(), default=1)
    counts = {"simulations": given.simulations, "rollouts": given.rollouts, "n": least_n}
    for option, count in counts.items():
        if not 1 <= count <= 10**7:
            raise UsageError(f"--{option} must be from 1 to 10,000,000, not {count:,}.")
    if given.seed < 0:
        raise UsageError("--seed may not be negative.")
    numbers = [*given.effect.values(), *given.null.values(), *given.baseline.values()]
    spreads = [number for numbers in given.sd.values() for number in numbers]
    if not all(math.isfinite(x) and abs(x) < 1e100 for x in numbers + spreads) or min(spreads, default=0) < 0:
        raise UsageError("Effects and spreads must be finite, and --sd may not be negative.")
    leaves = (leaf for estimate in plan.estimates.values() for leaf in estimate.leaves())
    units = dict.fromkeys(name for leaf in leaves for name in leaf.cluster or ())
    tables = [name for name, phase in plan.phases.items() if phase.columns]
    _known("--pilot", given.pilot, "a phase with a table", tables)
    _known("--n", filter(None, given.n), "a cluster column or a phase", [*units, "rows", *plan.phases])
    _known("--unpaired", given.unpaired, "a cluster column", units)
    _known("--grow", filter(None, [given.grow]), "a cluster column", units)
    for option, key in given.keyed():
        name = split_key(key)[0]
        _known(f"--{option}", [name], "an estimate", plan.estimates)
        if plan.estimates[name].parts:
            parts = listing(plan.estimates[name].columns)
            raise UsageError(f"--{option} {key}: this follows from {parts}. Give the option for those.")


def cannot_simulate(name: str, cause: str) -> UsageError:
    return UsageError(f"Cannot simulate {name}: {cause}.")


def _known(option: str, names: Iterable[str], what: str, choices: Iterable[str]) -> None:
    for name in names:
        if name not in choices:
            raise UsageError(f"{option}: {name} is not {what} of this plan. {suggestion(name, choices)}")
