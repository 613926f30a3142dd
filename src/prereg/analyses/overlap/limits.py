"""How much must be known, how closely, and how far beyond chance.

A *surprise* is minus the log of the probability that fresh scores would agree as well.
"""

import math
from collections.abc import Sequence

import numpy as np

from prereg.analyses.overlap.scores import Floats

LEAST_SHARE = 0.1
"""So much of each arm must be known."""
NOISE = 0.01
"""What the map leaves over, as a share of the scores' spread. Scores that correlate 0.999 leave 0.045."""
LEAST_SURPRISE = math.log(1e6)


def spread(scores: Floats) -> float:
    """Return the standard deviation with each outer twentieth pulled in, so that outliers hide nothing."""
    ordered = np.sort(scores)
    tail = len(ordered) // 20
    return float(np.clip(ordered, ordered[tail], ordered[-1 - tail]).std())


def spread_within(arms: Sequence[Floats]) -> float:
    """Return the spread of scores about their own arm's middle, so that a large effect hides nothing."""
    return math.sqrt(sum(spread(arm) ** 2 for arm in arms) / len(arms))


def is_beyond_chance(arms: Sequence[Floats], surprises: Sequence[float]) -> bool:
    """Return whether arms with these scores, which agree with these surprises, are too much for chance.

    Each arm must do its part, or a reused baseline would vouch for a new treatment. A reference that always
    scores the same has nothing to give, and is excused.
    """
    for number, (scores, surprise) in enumerate(zip(arms, surprises, strict=True)):
        is_excused = number > 0 and scores.min() == scores.max()
        if surprise < LEAST_SURPRISE / len(arms) and not is_excused:
            return False
    return sum(surprises) >= LEAST_SURPRISE
