"""Tables drawn from a normal model that is fitted to a pilot whose runs are crossed with its items."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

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
from prereg.power.sources.pilot import ColumnRoles, PilotSource
from prereg.power.sources.pilot_file import PilotRows
from prereg.power.sources.score_ranges import on_probit_scale, probit_slope, shares_from_noise


class FittedPilot(PilotSource):
    """Each value is its condition's mean, plus normal terms for its run, its item and a residual.

    The covariances come from the mean squares of a two-way random-effects ANOVA, which needs a full grid.
    Resampling a few runs and their items instead would count the residual three times.
    A series is one column in one condition, and the covariances are among all series.
    For a column with a range, the terms are on the probit scale of `score_ranges`.
    """

    def __init__(self, rows: PilotRows, roles: ColumnRoles) -> None:
        super().__init__(rows, roles, "fitted")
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
        self._covariance_roots = list(map(_matrix_square_root, self._of_noise(self._covariances())))
        variances = np.square(self._covariance_roots).sum(axis=(0, 2))
        self._variances = dict(zip(self._values, variances.reshape(len(self._values), -1), strict=True))
        """For each column, the variance of each condition's three terms together."""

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

    def _of_noise(self, covariances: list[Floats]) -> Floats:
        """Return the covariances that the normal terms need, for the scores to have these ones."""
        spans = np.ones(len(covariances[0]))
        mean_shares = {}
        for series, (name, condition) in enumerate(product(self._values, range(len(self.conditions)))):
            if bounds := self._roles.ranges.get(name):
                spans[series] = bounds.span
                mean_shares[series] = float(bounds.share_of(self._means[name][condition]))
        of_shares = np.array(covariances) / np.outer(spans, spans)

        # A share's covariance with a normal score is in proportion to its noise's. That of two shares is not.
        slopes = np.ones(len(spans))
        slopes[list(mean_shares)] = list(map(probit_slope, mean_shares.values()))
        of_noise: Floats = of_shares * np.outer(slopes, slopes)
        for first, second in product(mean_shares, repeat=2):
            components = of_shares[:, first, second].tolist()
            of_noise[:, first, second] = on_probit_scale(components, mean_shares[first], mean_shares[second])
        return of_noise

    def _scores(
        self, rng: np.random.Generator, column: str, noise: Floats, shifts: Floats, condition: Codes
    ) -> Floats:
        """Return a column's values, given each row's normal terms."""
        means = (self._means[column] + shifts)[condition]
        bounds = self._roles.ranges.get(column)
        if bounds is None:
            return means + noise
        shares = shares_from_noise(bounds.share_of(means), noise, self._variances[column][condition])
        if column in self._roles.yes_no and self.rollouts == 1:
            shares = (rng.random(len(shares)) < shares).astype(float)
        return bounds.score_at(shares)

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
                columns[name] = self._scores(rng, name, noise, shifts[name], layout.condition)
            return SimulatedTable(layout, columns, self.rollouts)

        return layout, draw


def _matrix_square_root(covariance: Floats) -> Floats:
    """Return the symmetric square root, with a variance that came out negative taken as 0."""
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(np.maximum(variances, 0.0)) @ axes.T)
