"""From what is assumed of estimates to the means and variances of the cells that they share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prereg.analyses.estimate import Estimate
from prereg.analyses.inference.design import Floats
from prereg.errors import UsageError
from prereg.words import listing

_REFERENCE_SHARE = 1e-4
"""How readily a control arm moves, next to a treated one: only when nothing else will do."""


class Demand(NamedTuple):
    """That a weighted sum over cells comes to some amount."""

    option: str
    weights: Floats
    amount: float


def weights(cells: int, arms: Sequence[Sequence[int]], slopes: Sequence[float]) -> Floats:
    found = np.zeros(cells)
    for arm, slope in zip(arms, slopes, strict=True):
        found[list(arm)] += slope / len(arm)
    return found


def effect_demand(
    option: str,
    leaf: Estimate,
    cells: int,
    arms: Sequence[Sequence[int]],
    starts: Sequence[float],
    effect: float,
) -> Demand:
    """A ratio is r when its first arm less r times its second is 0."""
    slopes, amount = ((1.0, -effect), 0.0) if leaf.contrast == "ratio" else (leaf.signs(), effect)
    return Demand(option, weights(cells, arms, slopes), amount - float(np.dot(slopes, starts)))


def moves(start: Floats, demands: Sequence[Demand], references: Sequence[int]) -> Floats:
    """The least change to the cells' means that meets every demand."""
    if not demands:
        return start
    rows = np.array([demand.weights for demand in demands])
    amounts = np.array([demand.amount for demand in demands])
    ease = np.ones(len(start))
    ease[list(references)] = _REFERENCE_SHARE
    found: Floats = start + ease * np.linalg.lstsq(rows * ease, amounts - rows @ start)[0]
    _check(demands, rows @ found - amounts, "means")
    return found


def variances(demands: Sequence[Demand], may_share: bool) -> tuple[Floats, float]:
    """Each cell's own variance, as nearly equal as the demands allow, and a variance that all cells share."""
    weighting = np.array([demand.weights for demand in demands])
    rows = np.column_stack([weighting**2, weighting.sum(axis=1) ** 2 * may_share])
    amounts, cells = np.array([demand.amount for demand in demands]), rows.shape[1] - 1
    found = np.append(np.full(cells, amounts[0] / rows[0, :-1].sum()), 0.0)
    if not np.allclose(rows @ found, amounts, rtol=1e-9, atol=0):
        from scipy.optimize import nnls

        evenness = np.eye(cells + 1)
        evenness[:cells, :cells] -= 1 / cells
        found = nnls(np.vstack([rows, 1e-5 * evenness]), np.append(amounts, np.zeros(cells + 1)))[0]
        _check(demands, rows @ found - amounts, "spreads")
    return found[:-1], float(found[-1])


def _check(demands: Sequence[Demand], misses: Floats, what: str) -> None:
    slack = 1e-5 * max(abs(demand.amount) for demand in demands) + 1e-12
    if unmet := [demand.option for demand, miss in zip(demands, misses, strict=True) if abs(miss) > slack]:
        raise UsageError(
            f"These estimates share arms, and no {what} of those arms give all of: "
            f"{listing(dict.fromkeys(unmet))}. Change or drop one."
        )
