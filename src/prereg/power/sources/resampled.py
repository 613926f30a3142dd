"""Tables drawn from a pilot with one level of units, by a stratified bootstrap of those units."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from prereg.analyses.inference.design import Codes, Factor
from prereg.power.sources.layout import DrawTable, RowLayout, Shifts, SimulatedTable
from prereg.power.sources.pilot import ColumnRoles, PilotSource
from prereg.power.sources.pilot_file import PilotRows


class UnitDraw:
    """Draws `growth` times as many units as a pilot has at one level.

    Units that are in the same conditions form a stratum, and each stratum keeps its share of the units.
    """

    def __init__(self, level: Factor, growth: float) -> None:
        stratum_of_unit = np.unique(level.member, axis=1, return_inverse=True)[1].ravel()
        stratum_sizes = np.bincount(stratum_of_unit)
        stratum_starts = np.cumsum(stratum_sizes) - stratum_sizes
        self._pilot_units = np.argsort(stratum_of_unit, kind="stable")
        # Whether each condition has the units of each stratum.
        has_stratum = level.member[:, self._pilot_units[stratum_starts]]
        units_to_draw = np.rint(stratum_sizes * growth).astype(int)
        # Rounding must leave no condition empty, so its largest stratum keeps at least one unit.
        largest = (has_stratum * stratum_sizes).argmax(axis=1)
        units_to_draw[largest] = np.maximum(units_to_draw[largest], 1)

        stratum_of_new_unit = np.repeat(np.arange(len(stratum_sizes)), units_to_draw)
        self.member = has_stratum[:, stratum_of_new_unit]
        """Whether each condition has each new unit."""
        self._first_choice = stratum_starts[stratum_of_new_unit]
        self._choice_count = stratum_sizes[stratum_of_new_unit]

    def draw(self, rng: np.random.Generator) -> Codes:
        """Return the pilot's unit that each new unit copies."""
        return np.asarray(self._pilot_units[self._first_choice + rng.integers(self._choice_count)])


class ResampledPilot(PilotSource):
    """A unit is drawn with all its conditions and columns, which keeps pairing, skew and ties."""

    def __init__(self, rows: PilotRows, roles: ColumnRoles) -> None:
        super().__init__(rows, roles, "resampled")
        level = self._levels[0]
        self._observation_at = np.zeros((len(self.conditions), level.size), dtype=np.intp)
        """The observation of each condition and unit."""
        self._observation_at[self._condition, level.codes] = np.arange(len(self._condition))
        self._stretch_to_sample_variance()

    def _stretch_to_sample_variance(self) -> None:
        """Draws from n units have only (n − 1) / n of their sample variance, so stretch the scores to match.

        Conditions that share units are stretched alike, or what a unit has in common would leak into its
        differences.
        """
        level = self._levels[0]
        share_units = level.member.astype(float) @ level.member.T > 0
        fewest_units = np.where(share_units, level.per_arm, level.size).min(axis=1)
        stretch = np.sqrt(fewest_units / (fewest_units - 1))[self._condition]
        for name, values in self._values.items():
            has_ties_to_keep = name in self._roles.ranked and len(np.unique(values)) < len(values)
            if name in self._roles.ranges or has_ties_to_keep:
                continue
            centre = self._means[name][self._condition]
            self._values[name] = centre + stretch * (values - centre)

    def sampler(self, shape: Sequence[int]) -> tuple[RowLayout, DrawTable]:
        unit_draw = UnitDraw(self._levels[0], shape[0] / self.shape[0])
        condition, new_unit = np.nonzero(unit_draw.member)
        layout = RowLayout(condition, dict.fromkeys(self.units, new_unit))

        def draw(rng: np.random.Generator, shifts: Shifts) -> SimulatedTable:
            observations = self._observation_at[condition, unit_draw.draw(rng)[new_unit]]
            answers = self._row_counts[observations]
            columns = {}
            for name, values in self._values.items():
                columns[name] = self._shifted(
                    rng, name, values[observations], shifts[name], condition, answers
                )
            return SimulatedTable(layout, columns, self.rollouts)

        return layout, draw
