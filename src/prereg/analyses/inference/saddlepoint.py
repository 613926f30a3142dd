"""The distribution of a mean whose units get random weights, as in Rubin's (1981) Bayesian bootstrap.

The weights are independent gamma variables, divided by their sum. A mean is then below some value just if a
sum of gammas is below 0, and the chance of that needs no random numbers. Whatever the weights, raising a
unit raises the mean, so every quantile rises with every unit. A t bound does not, as the spread rises too.
"""

import math
from collections.abc import Callable

import numpy as np

from prereg.analyses.inference.design import Floats

_MOST_STEPS = 100
_NEAR_THE_CENTRE = 1e-4
"""Within so many deviations of the centre, the approximation is 0 / 0 and its limit is used."""


def deviations_above_zero(coefficients: Floats, shapes: Floats) -> float:
    """Return the z for which Φ(z) is the chance that Σ coefficient × Gamma(shape) is above 0.

    This is Barndorff-Nielsen's (1986) saddlepoint approximation. Its tails are right to about 1% of
    themselves even for a single gamma variable.
    """
    least = float(coefficients.min())
    most = float(coefficients.max())
    if most <= 0:
        return -math.inf
    if least >= 0:
        return math.inf

    # Newton's method finds the tilt that centres the sum on 0. It lies between the two poles.
    below, above = 1 / least, 1 / most
    tilt = 0.0
    for _ in range(_MOST_STEPS):
        tilted = coefficients / (1 - tilt * coefficients)
        weighted = shapes * tilted
        mean = float(weighted.sum())
        variance = float((weighted * tilted).sum())
        if mean * mean <= 1e-22 * variance:
            break
        below, above = (below, tilt) if mean > 0 else (tilt, above)
        tilt -= mean / variance
        if not below < tilt < above:
            tilt = (below + above) / 2

    log_ratio = max(float((shapes * np.log1p(-tilt * coefficients)).sum()), 0.0)
    root = -math.copysign(math.sqrt(2 * log_ratio), tilt)
    if abs(root) < _NEAR_THE_CENTRE:
        return root - float((weighted * tilted * tilted).sum()) / math.pow(variance, 1.5) / 3
    return root + math.log(-tilt * math.sqrt(variance) / root) / root


def crossing(
    excess: Callable[[float], float], inside: float, outside: float, guess: float, tolerance: float = 1e-14
) -> float:
    """Return where a smooth function that is negative at `inside` reaches 0, on the way to `outside`.

    It takes secant steps, and halves the range when one would leave it. That needs a tenth of the calls
    that halving alone does, and importing scipy.optimize takes longer than most commands do.
    """
    point = guess
    previous = None
    for _ in range(_MOST_STEPS):
        if not min(inside, outside) < point < max(inside, outside):
            point = (inside + outside) / 2
        height = excess(point)
        if abs(height) < 1e-10 or abs(outside - inside) < tolerance:
            break
        inside, outside = (point, outside) if height < 0 else (inside, point)

        following = math.nan
        if math.isfinite(height):
            if previous is None:
                following = point + ((outside if height < 0 else inside) - point) / 100
            elif height != previous[1]:
                following = point - height * (point - previous[0]) / (height - previous[1])
            previous = (point, height)
        point = following
    return point
