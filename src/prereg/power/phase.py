"""One phase as it is simulated: where its tables come from, how large they are, and where their means lie."""

from __future__ import annotations

from collections.abc import Collection

from prereg.analyses.statistics import statistic_of
from prereg.errors import UsageError
from prereg.power.assumptions import (
    Assumptions,
    EstimateOption,
    cannot_simulate,
    estimate_options,
    estimates_named,
    key_for,
)
from prereg.power.phase_size import choose_shape
from prereg.power.shifts import ConditionShifts, can_be_set
from prereg.power.sources.choice import pilot_source
from prereg.power.sources.layout import TableSource, groups_of
from prereg.power.sources.leaves import Leaves, reads_single_rows, unit_columns
from prereg.power.sources.stated import stated_source
from prereg.registry.format.plan import Plan


class SimulatedPhase:
    """The model of one phase's table. Creating one raises UsageError if the assumptions do not give one.

    `leaves` are the estimates that read the table. `tested` are the names of the estimates whose interval
    or p-value some rule reads.
    """

    def __init__(
        self, plan: Plan, name: str, leaves: Leaves, tested: Collection[str], assumptions: Assumptions
    ) -> None:
        self.name = name
        self.leaves = leaves
        self.notes: list[str] = []
        self._assumptions = assumptions
        self._has_pilot = name in assumptions.pilot

        _require_simulable(leaves)
        self.source = self._choose_source(plan)
        self.levels = self.source.units or ["rows"]
        """The name of each level of units, outermost first."""
        self.groups = {
            estimate: groups_of(leaf, self.source.conditions, plan.groups(leaf))
            for estimate, leaf in leaves.items()
        }
        """Each estimate's groups, with the conditions that make up their arms."""

        self._require_averages_suffice()
        for use in estimate_options(assumptions):
            if use.estimate in leaves:
                self._check_option(use)
        self.shape = choose_shape(plan, name, leaves, self.source, assumptions)
        """The number of units in one condition, at each level."""
        self.shifts = ConditionShifts(self.source, leaves, self.groups, tested, assumptions)
        self._note_rates_without_spread()
        self._note_effects_that_stay()

    def _choose_source(self, plan: Plan) -> TableSource:
        units = unit_columns(self.name, self.leaves)
        if not self._has_pilot:
            return stated_source(plan, self.name, self.leaves, units, self._assumptions)
        file = self._assumptions.pilot[self.name]
        source = pilot_source(plan.phases[self.name], self.leaves, units, file)
        self.notes += source.notes
        return source

    def _require_averages_suffice(self) -> None:
        """A stated source draws the average of a unit's rollouts, so no estimate may need them one by one."""
        if self._has_pilot or self.source.rollouts <= 1 or not self.source.units:
            return
        for name, leaf in self.leaves.items():
            if reads_single_rows(leaf):
                raise cannot_simulate(name, "it reads single rows, and a unit here has several. Give a pilot")

    def _check_option(self, use: EstimateOption) -> None:
        option = f"--{use.option} {use.key}"
        groups = self.groups[use.estimate]
        if use.group and not any(key_for([use.key], use.estimate, group.labels) for group in groups):
            raise UsageError(f"{option}: {use.estimate} has no such group.")
        if use.option == "sd" and self._has_pilot:
            raise UsageError(f"{option}: the pilot of {self.name} gives the spread. Drop one of the two.")
        if not can_be_set(self.leaves[use.estimate]):
            raise UsageError(f"{option}: only a mean, rate or quantile can be set. Set one on its column.")

    def _note_effects_that_stay(self) -> None:
        """A reader would take the chance without the effect for a rate of false passes, and it is none."""
        for name, leaf in self.leaves.items():
            if not self.shifts.is_removed_by_null(leaf):
                self.notes.append(f"{name} is as in the pilot, also in the figures without the effect.")

    def _note_rates_without_spread(self) -> None:
        """The spread of units' true rates matters only if a unit gives more than one answer."""
        rates = [name for name, leaf in self.leaves.items() if statistic_of(leaf).is_rate]
        has_spread = self._has_pilot or not estimates_named(self._assumptions.sd).isdisjoint(rates)
        has_repeated_answers = self.source.rollouts > 1 or len(self.source.units) > 1
        if rates and has_repeated_answers and not has_spread:
            assumption = "every unit has the same true rate, which flatters power"
            self.notes.append(f"Without --sd {rates[0]}=..., {assumption}.")


def _require_simulable(leaves: Leaves) -> None:
    for name, leaf in leaves.items():
        if leaf.fixed_arm:
            raise cannot_simulate(
                name, "one of its arms is a fixed model. Give a copy of the plan runs in both"
            )
        if not statistic_of(leaf).can_be_simulated:
            raise cannot_simulate(
                name, f"it is a {leaf.statistic} statistic. Leave it out of a copy of the plan"
            )
