"""Tables drawn from a pilot by resampling its units with all their rows, for statistics that read rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from prereg.analyses.inference.design import Codes, are_crossed, joint_codes, means_by
from prereg.power.sources.layout import DrawTable, RowLayout, Shifts, SimulatedTable
from prereg.power.sources.pilot import ColumnRoles, PilotSource
from prereg.power.sources.pilot_file import PilotRows
from prereg.power.sources.resampled import UnitDraw


class WholeUnitsPilot(PilotSource):
    """A unit is drawn with its rows as they are, empty values included, so each table has its own layout.

    Runs and the items that cross them are drawn independently. Items nested in a run go with that run.
    """

    def __init__(self, rows: PilotRows, roles: ColumnRoles) -> None:
        drawn_units = dict(rows.layout.units)
        self._nested_units: dict[str, Codes] = {}
        if len(drawn_units) == 2 and not are_crossed(*drawn_units.values()):
            self._nested_units = dict([drawn_units.popitem()])
        by_drawn_units = rows._replace(layout=RowLayout(rows.layout.condition, drawn_units))
        super().__init__(by_drawn_units, roles, "resampled")
        self._table = SimulatedTable(rows.layout, rows.columns)
        self._unit_of_row = [level.codes[self._observation] for level in self._levels]
        for name, values in rows.columns.items():
            is_filled = ~np.isnan(values)
            sums = means_by(rows.layout.condition, np.where(is_filled, values, 0.0))
            self._means[name] = sums / np.maximum(means_by(rows.layout.condition, is_filled * 1.0), 1e-12)
        if len(drawn_units) == 2:
            self.notes.append(
                f"{rows.file}'s runs and items are both resampled, which is rough with few runs."
            )

    def pilot_table(self) -> SimulatedTable:
        return self._table

    def sampler(self, shape: Sequence[int]) -> tuple[RowLayout, DrawTable]:
        unit_draws = [
            UnitDraw(level, size / own)
            for level, size, own in zip(self._levels, shape, self.shape, strict=True)
        ]

        def draw(rng: np.random.Generator, shifts: Shifts) -> SimulatedTable:
            rows, layout = self._copies([unit_draw.draw(rng) for unit_draw in unit_draws])
            answers = np.ones_like(rows)
            columns = {}
            for name, values in self._table.columns.items():
                columns[name] = self._shifted(
                    rng, name, values[rows], shifts[name], layout.condition, answers
                )
            return SimulatedTable(layout, columns)

        _, typical = self._copies([unit_draw.draw(np.random.default_rng(0)) for unit_draw in unit_draws])
        return typical, draw

    def _copies(self, drawn_by_level: Sequence[Codes]) -> tuple[Codes, RowLayout]:
        """Return the pilot's row that each new row copies, and their layout, given the units drawn."""
        rows: Codes = np.arange(len(self._observation))
        new_units: list[Codes] = []
        for level, unit_of_row, drawn in zip(self._levels, self._unit_of_row, drawn_by_level, strict=True):
            copies = np.bincount(drawn, minlength=level.size)
            repeats = copies[unit_of_row[rows]]
            rows = np.repeat(rows, repeats)
            # The copies of a row go one each to the copies of its unit.
            which_copy = np.arange(len(rows)) - np.repeat(np.cumsum(repeats) - repeats, repeats)
            first_copy = np.cumsum(copies) - copies
            new_units = [np.repeat(codes, repeats) for codes in new_units]
            # New units are numbered in the order of the draw, because an early stage takes the first ones.
            place_in_draw = np.argsort(drawn, kind="stable")
            new_units.append(place_in_draw[first_copy[unit_of_row[rows]] + which_copy])
        units = dict(zip(self.units, new_units, strict=False))
        for name, codes in self._nested_units.items():
            units[name] = joint_codes(new_units[0], codes[rows])
        return rows, RowLayout(self._table.layout.condition[rows], units)
