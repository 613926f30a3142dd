"""The smallest study in which a verdict comes as often as wanted."""

from __future__ import annotations

import math

from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.rules.syntax import OTHERWISE
from prereg.power.trials import Imagined, Simulation, Trials
from prereg.registry.graph import GATES, Node

_BATCH = 50
_MOST_ROWS = 200_000
"""The search looks no further than tables of this many units, over all their arms."""
_ROWS_A_SIZE = 10_000_000
"""Large sizes get fewer simulations, though never under four batches."""
_CLOSE_ENOUGH = 1.03
_CLEAR = 3
"""Standard errors. A search looks at many sizes, so two would often mislead it."""
_STEPS = (1.08, 1.17, 1.36, 1.85)
"""How far from its answer the search looks for sizes that are clearly too small, and clearly enough."""


class Needed(Struct):
    """The sample size for one verdict. A hypothesis's gates are taken as passed."""

    verdict: str
    unit: str
    n: int | None
    """Units in each arm; None if no size was found."""
    at: int
    """`n`, or else the largest size that was tried."""
    chance: float
    error: float
    settles_on: str | None
    """Another verdict, if that is what the true values give."""
    low: int | None = None
    high: int | None = None
    """The range in which Monte Carlo error leaves `n`. None for an end that the simulations do not show."""


def standard_error(hits: int, trials: int) -> float:
    return math.sqrt(hits * (trials - hits) / trials**3)


def needed_sizes(simulation: Simulation, node: Node) -> list[Needed]:
    """For a pass, or a hypothesis's first outcome; and for any other outcome that the true values give."""
    plan = simulation.graph.plan
    limit = Imagined(simulation.deciding, simulation.truths("effect"), past_gates=True).verdict(node).verdict
    if node.section == GATES:
        return [_Search(simulation, node, "passed").run(limit)]
    outcomes = plan.hypotheses[node.name].outcomes
    aims = [outcomes[0][0], *(name for name, rule in outcomes[1:] if name == limit and rule != OTHERWISE)]
    return [_Search(simulation, node, aim).run(limit) for aim in aims]


def _between(short: int, enough: int) -> int:
    """The geometric mean, kept off both ends. While no size is known to fall short, a quarter."""
    if not short:
        return math.ceil(enough / 4)
    return min(max(round(math.sqrt(short * enough)), short + 1), enough - 1)


class _Search:
    def __init__(self, simulation: Simulation, node: Node, aim: str) -> None:
        self.simulation, self.node, self.aim = simulation, node, aim
        self.names = simulation.reads(node)
        # An anchor's phase keeps its size: it is the study that grows.
        named = simulation.graph.names_in_rules(node)
        grown = [name for name in self.names if name in named] or self.names
        phases = [simulation.phases[name] for name in simulation.phases_read(grown)]
        grow = simulation.given.grow
        self.levels = {phase.name: phase.units.index(grow) if grow in phase.units else 0 for phase in phases}
        units, sizes = zip(
            *(list(phase.counts().items())[self.levels[phase.name]] for phase in phases), strict=True
        )
        self.unit, self.start = " and ".join(dict.fromkeys(units)), sizes[0]
        rows = sum(
            len(phase.source.cells) * math.prod(phase.shape) // n
            for phase, n in zip(phases, sizes, strict=True)
        )
        # To one digit, since it is shown.
        self.most = max(self.start, int(float(f"{_MOST_ROWS / rows:.1g}")))
        self.tallies: dict[int, tuple[int, int]] = {}

    def run(self, limit: str) -> Needed:
        """Assumes that the chance rises with the size."""
        short, enough = 0, self.start
        if limit not in (self.aim, "undecidable"):
            # A verdict that rests on a wide interval may come at the planned size, and go as units are added.
            return self.found(enough, n=enough if self.reaches(enough) else None, settles_on=limit)
        while not self.reaches(enough):
            if enough == self.most:
                return self.found(enough)
            short, enough = enough, min(4 * enough, self.most)
        while enough > max(short + 1, short * _CLOSE_ENOUGH):
            middle = _between(short, enough)
            short, enough = (short, middle) if self.reaches(middle) else (middle, enough)
        short_of = self.clearly(enough, -1)
        low = None if short_of is None else short_of + 1
        return replace(self.found(enough, n=enough), low=low, high=self.clearly(enough, 1))

    def clearly(self, size: int, side: int) -> int | None:
        """A nearby size whose chance is clearly to this side of the target."""
        for step in _STEPS:
            other = min(math.ceil(size * step), self.most) if side > 0 else math.floor(size / step)
            if not other:
                return 0
            if other not in self.tallies:
                self.reaches(other)
            if side * self.excess(*self.tallies[other]) > _CLEAR:
                return other
        return None

    def excess(self, hits: int, trials: int) -> float:
        """How many standard errors a chance lies above the target."""
        target = self.simulation.given.target
        return (hits / trials - target) / math.sqrt(target * (1 - target) / trials)

    def found(self, size: int, *, n: int | None = None, settles_on: str | None = None) -> Needed:
        hits, trials = self.tallies[size]
        chance, error = hits / trials, standard_error(hits, trials)
        return Needed(self.aim, self.unit, n, size, chance, error, settles_on)

    def reaches(self, size: int) -> bool:
        """Stops as soon as the chance is clearly to one side of the target."""
        simulation, target = self.simulation, self.simulation.given.target
        shapes = {
            name: tuple(size if at == level else n for at, n in enumerate(simulation.shapes[name]))
            for name, level in self.levels.items()
        }
        trials, hits, done = Trials(simulation, {**simulation.shapes, **shapes}, self.names), 0, 0
        most = min(simulation.given.simulations, max(_ROWS_A_SIZE // trials.rows, 4 * _BATCH))
        while done < most:
            view = Imagined(simulation.deciding, trials.values("effect", done), past_gates=True)
            hits, done = hits + (view.verdict(self.node).verdict == self.aim), done + 1
            if done % _BATCH == 0 and abs(self.excess(hits, done)) > _CLEAR:
                break
        self.tallies[size] = hits, done
        return hits >= target * done
