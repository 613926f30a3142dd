"""Trying each way to pair an estimate's rows with those of an earlier table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, product
from typing import TypeVar

from prereg.analyses.overlap import NEARLY_ALL, by_place, by_score
from prereg.analyses.overlap.scores import Arm, NewScores, OldScores

PairsT = TypeVar("PairsT")

_MOST_ASSIGNMENTS = 1_000


class Matcher:
    """Looks for one column of new scores in any number of earlier columns.

    Unless it `may_rescale`, the only map that it accepts is the one that leaves scores as they are.
    """

    def __init__(self, new: NewScores, *, may_rescale: bool = True) -> None:
        self._may_rescale = may_rescale
        self._new = new
        self.has_contrast = len(new.arms) > 1
        has_every_arm = all(len(arm.scores) for arm in new.arms)
        self._nearest = by_score.Nearest(new.arms) if has_every_arm else None

    def known_share(self, old: OldScores) -> float | None:
        """Return the least share of an arm that the earlier column holds, or None if they do not match."""
        if self._nearest is None:
            return None
        if old.may_be_given:
            return self._share_of_given(old)
        return self._best_share(old.splits, self._may_rescale, self._nearest.known_share(old.whole))

    def share_in_arms(self, old_arms: list[Arm]) -> float | None:
        """Return the least share of an arm that some of these earlier arms hold, or None."""
        return self._best_share([old_arms], self._may_rescale) if self._nearest else None

    def repeats(self, other: "Matcher") -> bool:
        """Return whether this column's scores are those of another column of the same table."""
        first_arm = Matcher(NewScores(self._new.arms[:1]))
        return first_arm.known_share(OldScores(other._new.arms[0], ())) is not None

    def _share_of_given(self, old: OldScores) -> float | None:
        """Return the share that is known from a column which may be part of the data set.

        A good model repeats most gold answers, and a length or a level can fix a score. So the column must
        account for nearly every row, and be unchanged unless it also accounts for a contrast.
        """
        share = self._best_share(old.splits, self._may_rescale and self.has_contrast)
        return share if share and share >= NEARLY_ALL else None

    def _best_share(
        self, splits: list[list[Arm]], may_rescale: bool, so_far: float | None = None
    ) -> float | None:
        shares = [so_far]
        for old_arms in splits:
            if 1.0 not in shares and len(old_arms) >= len(self._new.arms):
                shares += self._shares_in_arms(old_arms, may_rescale)
        return max(filter(None, shares), default=None)

    def _shares_in_arms(self, old_arms: list[Arm], may_rescale: bool) -> Iterator[float | None]:
        for naming in by_place.namings(self._new, old_arms[0]):
            for pairs in _assignments(self._new.arms, old_arms, partial(by_place.pair, naming=naming)):
                if may_rescale or by_place.is_unchanged(pairs):
                    yield by_place.known_share(pairs)
        if not may_rescale:
            return
        for rises in (True, False):
            for ranks in _assignments(self._new.arms, old_arms, partial(by_score.pair_by_rank, rises=rises)):
                if by_score.is_rescaled(ranks):
                    yield 1.0


def find_columns(
    matchers: Sequence[Matcher], old: Mapping[str, OldScores], *, may_be_gold: bool = False
) -> tuple[str, float] | None:
    """Return the earlier columns that hold all the new ones and the least share known, or None.

    A model that is always right repeats the gold labels, and has still copied nothing. So if an earlier
    column `may_be_gold`, it cannot account for two new ones that repeat each other. A column that may be part
    of the data set cannot account for the second of such a pair, since a file may have its labels twice.
    """
    names: list[str] = []
    shares = []
    held: dict[str, list[Matcher]] = {name: [] for name in old}
    for matcher in matchers:
        for name, column in old.items():
            rivals = matchers[: len(names)] if column.may_be_given else held[name]
            if may_be_gold and any(map(matcher.repeats, rivals)):
                continue
            if share := matcher.known_share(column):
                held[name].append(matcher)
                names.append(name)
                shares.append(share)
                break
        else:
            return None
    return (", ".join(names), round(min(shares), 3)) if names else None


def _assignments(
    new_arms: Sequence[Arm], old_arms: Sequence[Arm], pair: Callable[[Arm, Arm], PairsT | None]
) -> Iterator[list[PairsT]]:
    """Yield the pairs of every new arm, for each way to give each an earlier arm of its own.

    Two arms may not have the same one, because a treatment that changed nothing is not an old result.
    """
    choices: list[dict[int, PairsT]] = []
    for new in new_arms:
        choices.append({})
        for number, old in enumerate(old_arms):
            pairs = pair(new, old)
            if pairs is not None:
                choices[-1][number] = pairs
        if not choices[-1]:
            return
    distinct = (numbers for numbers in product(*choices) if len(set(numbers)) == len(numbers))
    for numbers in islice(distinct, _MOST_ASSIGNMENTS):
        yield [of_arm[number] for of_arm, number in zip(choices, numbers, strict=True)]
