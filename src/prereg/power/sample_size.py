"""The smallest study in which a verdict comes as often as wanted.

The method is bisection on simulated chances. It assumes that the chance rises with the size.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from msgspec.structs import replace

from prereg.analyses.rules.syntax import OTHERWISE
from prereg.power.assumptions import Scenario
from prereg.power.phase import SimulatedPhase
from prereg.power.results import Chance, SampleSize
from prereg.power.simulation import Shapes, Simulation
from prereg.power.trials import Trials
from prereg.power.verdicts import EstimateValues, SimulatedEvaluator
from prereg.registry.format.graph import GATES, Node

_BATCH = 50
"""After each batch of this many trials, the search asks whether it has seen enough of one size."""
_MAX_ROWS = 200_000
"""The search looks no further than tables of this many units, over all their arms."""
_ROWS_DRAWN_PER_SIZE = 10_000_000
"""Large sizes get fewer trials, so as to stay within this, though never under four batches."""
_CLOSE_ENOUGH = 1.03
"""Bisection ends when its two sizes are within this factor."""
_CLEAR_MARGIN = 3
"""A chance is clearly off the target at this many standard errors. Over many sizes, two would mislead."""
_RANGE_FACTORS = (1.08, 1.17, 1.36, 1.85)
"""How far from its answer the search looks for sizes that are clearly too small, and clearly enough."""


def needed_sizes(simulation: Simulation, decision: Node) -> list[SampleSize]:
    """Return the size for a gate's pass, or for a hypothesis's first outcome.

    If the true values give another of the hypothesis's outcomes, return the size for that too.
    """
    true_verdict = _verdict(simulation, decision, simulation.true_values(Scenario.EFFECT))
    if decision.section == GATES:
        aims = ["passed"]
    else:
        (first_outcome, _), *others = simulation.graph.plan.hypotheses[decision.name].outcomes
        aims = [first_outcome]
        for outcome, rule in others:
            if outcome == true_verdict and rule != OTHERWISE:
                aims.append(outcome)
    return [_SizeSearch(simulation, decision, aim).run(true_verdict) for aim in aims]


def _verdict(simulation: Simulation, decision: Node, values: EstimateValues) -> str:
    return SimulatedEvaluator(simulation.decision_graph, values, ignore_gates=True).verdict(decision).verdict


class _GrowingLevel(NamedTuple):
    """The level of one phase to which the search adds units."""

    phase: SimulatedPhase
    level: int

    @property
    def unit(self) -> str:
        return self.phase.levels[self.level]

    @property
    def planned_size(self) -> int:
        return self.phase.shape[self.level]

    @property
    def rows_per_unit(self) -> int:
        """The rows that the table gains with each unit that is added to every arm."""
        return len(self.phase.source.conditions) * math.prod(self.phase.shape) // self.planned_size

    def shape_at(self, size: int) -> tuple[int, ...]:
        shape = list(self.phase.shape)
        shape[self.level] = size
        return tuple(shape)


def _growing_levels(simulation: Simulation, decision: Node) -> list[_GrowingLevel]:
    # Only estimates that the rules name grow. An anchor's phase keeps its size, since it is not the study.
    read = simulation.estimates_read(decision)
    named_in_rules = simulation.graph.names_in_rules(decision)
    growing_estimates = [name for name in read if name in named_in_rules] or read
    unit = simulation.assumptions.grow
    levels = []
    for phase in simulation.phases_read(growing_estimates):
        level = phase.source.units.index(unit) if unit in phase.source.units else 0
        levels.append(_GrowingLevel(phase, level))
    return levels


class _Hits(NamedTuple):
    """How many of the trials at one size gave the verdict that is aimed at."""

    hits: int
    trials: int

    def standard_errors_above(self, target: float) -> float:
        """Return the z-score of the share of hits, if the true chance were the target."""
        return (self.hits / self.trials - target) / math.sqrt(target * (1 - target) / self.trials)


class _SizeSearch:
    """The search for the size at which one decision gives one verdict, `aim`, often enough."""

    def __init__(self, simulation: Simulation, decision: Node, aim: str) -> None:
        self._simulation = simulation
        self._decision = decision
        self._aim = aim
        self._target = simulation.assumptions.target
        self._growing = _growing_levels(simulation, decision)
        self._planned_size = self._growing[0].planned_size
        rows_per_unit = sum(level.rows_per_unit for level in self._growing)
        # The limit is shown to the user, so it is rounded to one significant digit.
        self._max_size = max(self._planned_size, int(float(f"{_MAX_ROWS / rows_per_unit:.1g}")))
        self._hits_by_size: dict[int, _Hits] = {}

    def run(self, true_verdict: str) -> SampleSize:
        """Return the size that is needed. `true_verdict` is the one that endless data would give."""
        if true_verdict not in (self._aim, "undecidable"):
            # More units cannot help, yet a verdict that rests on a wide interval may come as planned.
            return replace(self._result_at(self._planned_size), settles_on=true_verdict)
        too_small = 0
        enough = self._planned_size
        while not self._is_enough(enough):
            if enough == self._max_size:
                return self._result_at(enough)
            too_small = enough
            enough = min(4 * enough, self._max_size)
        size = self._bisect(too_small, enough)
        return replace(
            self._result_at(size), low=self._lowest_plausible(size), high=self._highest_plausible(size)
        )

    def _bisect(self, too_small: int, enough: int) -> int:
        while enough > max(too_small + 1, too_small * _CLOSE_ENOUGH):
            middle = _size_between(too_small, enough)
            if self._is_enough(middle):
                enough = middle
            else:
                too_small = middle
        return enough

    def _lowest_plausible(self, size: int) -> int | None:
        """Return one more than a nearby size that is clearly too small, or None if none was found."""
        for factor in _RANGE_FACTORS:
            smaller = math.floor(size / factor)
            if smaller == 0 or self._hits_at(smaller).standard_errors_above(self._target) < -_CLEAR_MARGIN:
                return smaller + 1
        return None

    def _highest_plausible(self, size: int) -> int | None:
        """Return a nearby size that is clearly enough, or None if none was found."""
        for factor in _RANGE_FACTORS:
            larger = min(math.ceil(size * factor), self._max_size)
            if self._hits_at(larger).standard_errors_above(self._target) > _CLEAR_MARGIN:
                return larger
        return None

    def _result_at(self, size: int) -> SampleSize:
        chance = Chance.from_counts(*self._hits_at(size))
        return SampleSize(
            verdict=self._aim,
            unit=" and ".join(dict.fromkeys(level.unit for level in self._growing)),
            n=size if self._is_enough(size) else None,
            at=size,
            chance=chance.share,
            error=chance.error,
            settles_on=None,
        )

    def _is_enough(self, size: int) -> bool:
        hits, trials = self._hits_at(size)
        return hits >= self._target * trials

    def _hits_at(self, size: int) -> _Hits:
        if size not in self._hits_by_size:
            self._hits_by_size[size] = self._simulate(size)
        return self._hits_by_size[size]

    def _simulate(self, size: int) -> _Hits:
        """Run trials at one size, and stop as soon as the chance is clearly to one side of the target."""
        simulation = self._simulation
        trials = Trials(simulation, self._shapes_at(size), simulation.estimates_read(self._decision))
        affordable = max(_ROWS_DRAWN_PER_SIZE // trials.rows, 4 * _BATCH)
        count = _Hits(0, 0)
        for number in range(min(simulation.assumptions.simulations, affordable)):
            verdict = _verdict(simulation, self._decision, trials.values(Scenario.EFFECT, number))
            count = _Hits(count.hits + (verdict == self._aim), count.trials + 1)
            if count.trials % _BATCH == 0 and abs(count.standard_errors_above(self._target)) > _CLEAR_MARGIN:
                break
        return count

    def _shapes_at(self, size: int) -> Shapes:
        shapes = dict(self._simulation.shapes)
        for level in self._growing:
            shapes[level.phase.name] = level.shape_at(size)
        return shapes


def _size_between(too_small: int, enough: int) -> int:
    """Return the geometric mean, kept off both ends. While no size is known to be too small, a quarter."""
    if too_small == 0:
        return math.ceil(enough / 4)
    geometric_mean = round(math.sqrt(too_small * enough))
    return min(max(geometric_mean, too_small + 1), enough - 1)
