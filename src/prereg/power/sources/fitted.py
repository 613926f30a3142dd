"""Tables drawn from a normal model that is fitted to a pilot whose runs are crossed with its items."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from prereg.analyses.inference.design import Codes, Floats
from prereg.errors import UsageError
from prereg.power.sources.layout import (
    DrawTable,
    RowLayout,
    Shifts,
    SimulatedTable,
    component_shapes,
    grid_layout,
)
from prereg.power.sources.pilot import PilotSource
from prereg.power.sources.pilot_file import PilotRows


class FittedPilot(PilotSource):
    """Each value is its condition's mean, plus normal terms for its run, its item and a residual.

    The covariances come from the mean squares of a two-way random-effects ANOVA, which needs a full grid.
    Resampling a few runs and their items instead would count the residual three times.
    A series is one column in one condition, and the covariances are among all series.
    """

    def __init__(self, rows: PilotRows) -> None:
        super().__init__(rows, "fitted")
        runs, items = self.shape
        if (np.bincount(self._condition) != runs * items).any():
            raise UsageError(
                f"In {rows.file}, not every arm has the same number of {self.units[0]} units with every "
                f"{self.units[1]} in each. Keep a full grid, or state the spreads with --sd."
            )
        self._unit_sets = [
            np.unique(level.member, axis=0, return_inverse=True)[1].ravel() for level in self._levels
        ]
        """For runs and for items, a number for each condition. Conditions with one number share units."""
        self._covariance_roots = list(map(_matrix_square_root, self._covariances()))

    def _centred_series(self) -> Floats:
        """Return the values shaped (series, runs, items), less each series' mean."""
        runs, items = self.shape
        order = np.lexsort((self._levels[1].codes, self._levels[0].codes, self._condition))
        series = np.concatenate([values[order].reshape(-1, runs, items) for values in self._values.values()])
        return np.asarray(series - series.mean(axis=(1, 2), keepdims=True))

    def _series_share_units(self, unit_sets: Codes) -> np.ndarray:
        """Return whether each pair of series has the same units at one level, and so can covary there."""
        by_series = np.tile(unit_sets, len(self._values))
        return np.asarray(np.equal.outer(by_series, by_series))

    def _covariances(self) -> list[Floats]:
        """Return the covariances of the run terms, of the item terms and of the residuals."""
        runs, items = self.shape
        series = self._centred_series()
        share_runs, share_items = map(self._series_share_units, self._unit_sets)
        run_means = series.mean(axis=2)
        item_means = series.mean(axis=1)
        residuals = (series - run_means[:, :, None] - item_means[:, None, :]).reshape(len(series), -1)
        of_residuals = residuals @ residuals.T / ((runs - 1) * (items - 1)) * (share_runs & share_items)
        # A run's mean also averages the residuals of its items, whose part is taken out. So for an item's.
        of_runs = run_means @ run_means.T / (runs - 1) * share_runs - of_residuals / items
        of_items = item_means @ item_means.T / (items - 1) * share_items - of_residuals / runs
        return [of_runs, of_items, of_residuals]

    def sampler(self, shape: Sequence[int]) -> tuple[RowLayout, DrawTable]:
        layout = grid_layout(shape, self.units, self._unit_sets)

        def draw(rng: np.random.Generator, shifts: Shifts) -> SimulatedTable:
            terms = []
            for root, drawn_shape in zip(self._covariance_roots, component_shapes(shape), strict=True):
                terms.append(np.tensordot(root, rng.standard_normal((len(root), *drawn_shape)), axes=1))
            run_terms, item_terms, residuals = terms
            noise_by_column = (run_terms + item_terms + residuals).reshape(len(self._values), -1)
            columns = {}
            for name, noise in zip(self._values, noise_by_column, strict=True):
                columns[name] = noise + (self._means[name] + shifts[name])[layout.condition]
            return SimulatedTable(layout, columns, self.rollouts)

        return layout, draw


def _matrix_square_root(covariance: Floats) -> Floats:
    """Return the symmetric square root, with a variance that came out negative taken as 0."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(np.maximum(variances, 0.0)) @ axes.T)
