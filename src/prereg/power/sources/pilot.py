"""What the models of a pilot share: its rows, averaged to one observation for each unit and condition."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate
from prereg.analyses.inference.design import Codes, Factor, Floats, joint_codes, means_by, shared_by
from prereg.analyses.statistics import statistic_of
from prereg.errors import UsageError
from prereg.power.sources.estimator import GroupEstimator
from prereg.power.sources.layout import DrawTable, GroupArms, RowLayout, SimulatedTable
from prereg.power.sources.pilot_file import PilotRows
from prereg.power.sources.score_ranges import ScoreRange, shifted_shares

_SMALL_PILOT = 20


class ColumnRoles(NamedTuple):
    """The measured columns whose values cannot simply be stretched and shifted."""

    ranges: Mapping[str, ScoreRange]
    """Those that must keep to a range."""
    yes_no: Collection[str]
    """Those whose every row is at one end of its range, as a yes or a no is."""
    ranked: Collection[str]
    """Those whose ties matter."""


class PilotSource(ABC):
    """A `TableSource` that is made from a pilot. Creating one raises UsageError if it shows no spread."""

    def __init__(self, rows: PilotRows, roles: ColumnRoles, method: str) -> None:
        self._roles = roles
        self.origin = f"{rows.file}, {method}"
        self.conditions = rows.conditions
        self.units = list(rows.layout.units)

        row_condition = rows.layout.condition
        row_units = list(rows.layout.units.values()) or [np.arange(len(row_condition))]
        observation = joint_codes(row_condition, *row_units)
        self._observation = observation
        """Each row's observation."""
        self._row_counts = np.bincount(observation)
        """How many rows each observation averages."""
        self._condition = shared_by(observation, row_condition)
        """Each observation's condition."""
        self._levels = [
            Factor(shared_by(observation, codes), self._condition, len(self.conditions))
            for codes in row_units
        ]
        """Each level of units. What a `Factor` calls an arm is a condition here."""
        self._values = {name: means_by(observation, values) for name, values in rows.columns.items()}
        """Each observation's value, by column."""
        self._means = {name: means_by(self._condition, values) for name, values in self._values.items()}
        """Each condition's mean, by column."""
        self._require_two_units(rows.file)

        self.shape = [int(level.per_arm.max()) for level in self._levels]
        """The pilot's own size: the most units that a condition has, at each level."""
        self.rollouts = round(float(self._row_counts.mean()))
        self.notes = list(rows.notes)
        if self.shape[0] < _SMALL_PILOT:
            doubt = "so its spread is itself uncertain"
            self.notes.append(f"{rows.file} has only {self.shape[0]} units an arm, {doubt}.")

    def _require_two_units(self, file: str) -> None:
        for level, name in zip(self._levels, self.units or ["row"], strict=True):
            if level.per_arm.min() < 2:
                raise UsageError(
                    f"{file} has an arm with one {name}, which shows no spread. Give a larger pilot, "
                    "or state the spread with --sd."
                )

    def pilot_table(self) -> SimulatedTable:
        """Return the table that the draws vary about."""
        units = {name: level.codes for name, level in zip(self.units, self._levels, strict=False)}
        return SimulatedTable(RowLayout(self._condition, units), self._values)

    def starting_values(self, leaf: Estimate, arms: Sequence[list[int]]) -> list[float]:
        if not statistic_of(leaf).compares_arms:
            one_arm = replace(leaf, compare={}, contrast="difference")
            return [self._value_on_pilot(one_arm, [arm]) for arm in arms]
        # It has no number for one arm, so the second is put at its mean, and the first that much higher.
        reference = float(self._means[leaf.columns[0]][arms[-1]].mean())
        return [reference + self._value_on_pilot(leaf, arms), reference]

    def _value_on_pilot(self, leaf: Estimate, arms: Sequence[list[int]]) -> float:
        estimator = GroupEstimator(replace(leaf, interval="none"), GroupArms({}, list(arms)))
        result = estimator.value(self.pilot_table(), seed=0)
        if result.value is None:
            raise UsageError(f"The pilot gives no {describe_estimate(leaf)}: {result.note}. Give another.")
        return result.value

    def _shifted(
        self,
        rng: np.random.Generator,
        column: str,
        values: Floats,
        shifts: Floats,
        condition: Codes,
        answers: Codes,
    ) -> Floats:
        """Return drawn values with their conditions' means moved. Each one averages so many `answers`."""
        bounds = self._roles.ranges.get(column)
        if bounds is None or not shifts.any():
            return values + shifts[condition]
        means = bounds.share_of(self._means[column])
        whole_answers = answers if column in self._roles.yes_no else None
        shares = bounds.share_of(values)
        moved = shifted_shares(rng, shares, means, shifts / bounds.span, condition, whole_answers)
        return bounds.score_at(moved)

    @abstractmethod
    def sampler(self, shape: Sequence[int]) -> tuple[RowLayout, DrawTable]:
        """See `TableSource.sampler`."""
