"""Whether any evidence could make some claims hold together.

Guarantees: "no" is a proof. "Yes" means only that none was found, perhaps because the work ran out.
Unknown values need no case of their own: a rule that is decided with some is decided the same way
whatever they turn out to be.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import permutations

from prereg.analyses.estimate import MEANS
from prereg.analyses.rules import ranges
from prereg.analyses.rules import values as rule_values
from prereg.analyses.rules.claims import (
    ANY_SIGN,
    Applied,
    Claim,
    Comparison,
    Count,
    Facts,
    Field,
    Joined,
    Summary,
    Term,
    opposite,
)
from prereg.analyses.rules.ranges import Range

_MOST_STEPS = 20_000
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "Add": rule_values.add,
    "Sub": rule_values.subtract,
    "Mult": lambda a, b: a * b if a and b else 0.0,
    "Div": operator.truediv,
}
_SUMMARY_RANKS = {"min": 0, "mean": 1, "median": 1, "max": 2}
_FIELD_RANKS = {"low": 0, "value": 1, "high": 2}

Bounds = dict[Term, Range]


class _OutOfWork(Exception):
    pass


class Prover:
    """All the questions put to one prover share one allowance of work."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._steps = 0
        self._answers: dict[tuple[Claim, ...], bool] = {}

    def may_hold(self, *claims: Claim) -> bool:
        try:
            return self._holds(*claims)
        except (_OutOfWork, RecursionError):
            return True

    def span(self, term: Term) -> Range:
        """The values that a term can take, if nothing is assumed."""
        try:
            return self._range(term, {})
        except (_OutOfWork, RecursionError):
            return Range()

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise _OutOfWork

    def _holds(self, *claims: Claim) -> bool:
        if claims not in self._answers:
            self._answers[claims] = self._search([], claims)
        return self._answers[claims]

    def _search(self, given: Sequence[Comparison], claims: Sequence[Claim]) -> bool:
        """Take all that must hold, and then try each side of the first choice."""
        given, queue, choices = list(given), list(claims), []
        while queue:
            self._step()
            claim = queue.pop()
            if isinstance(claim, Joined) and (claim.every or len(claim.parts) == 1):
                queue += claim.parts
            elif isinstance(claim, Joined):
                choices.append(claim)
            elif claim.signs == {-1, 1}:
                sides = (claim._replace(signs=frozenset({sign})) for sign in (-1, 1))
                choices.append(Joined(False, tuple(sides)))
            else:
                given.append(claim)
        if not self._consistent(given):
            return False
        return not choices or any(self._search(given, [part, *choices[1:]]) for part in choices[0].parts)

    def _consistent(self, given: Sequence[Comparison]) -> bool:
        bounds: Bounds = {}
        pairs: dict[tuple[Term, Term], frozenset[int]] = {}
        for left, signs, right in given:
            self._step()
            if isinstance(left, float) or (right, left) in pairs:
                left, signs, right = right, frozenset(-sign for sign in signs), left
            if not isinstance(right, float):
                pairs[left, right] = pairs.get((left, right), ANY_SIGN) & signs
            elif not isinstance(left, float):
                bounds[left] = bounds.get(left, Range()).meet(_beside(right, signs))
            elif not rule_values.compare(signs, left, right):
                return False
        self._pass_along(bounds)
        if any(self._range(term, bounds).is_empty() for term in bounds):
            return False
        return all(signs & self._signs(left, right, bounds) for (left, right), signs in pairs.items())

    def _pass_along(self, bounds: Bounds) -> None:
        """A term is no less than those below it."""
        kinds: dict[object, list[Term]] = {}
        for term in bounds:
            kind = (term.name, term.group) if isinstance(term, Field) else type(term)
            kinds.setdefault(kind, []).append(term)
        for terms in kinds.values():
            for lower, upper in permutations(terms, 2):
                if self._is_at_most(lower, upper):
                    floor = Range(bounds[lower].least, open_below=bounds[lower].open_below)
                    bounds[upper] = bounds[upper].meet(floor)

    def _is_at_most(self, lower: Term, upper: Term) -> bool:
        self._step()
        if isinstance(lower, Count) and isinstance(upper, Count) and lower.groups == upper.groups:
            return not self._holds(lower.claim, opposite(upper.claim))
        if isinstance(lower, Summary) and isinstance(upper, Summary) and lower.operands == upper.operands:
            return _SUMMARY_RANKS.get(lower.function, 2) < _SUMMARY_RANKS.get(upper.function, 0)
        if not (isinstance(lower, Field) and isinstance(upper, Field)):
            return False
        if (lower.name, lower.group) != (upper.name, upper.group) or lower.name not in self.facts.estimates:
            return False
        if (lower.attribute, upper.attribute) in (("low", "high"), ("p", "p_adjusted")):
            return True
        # A bootstrap's interval need not hold its own estimate.
        estimate = self.facts.estimates[lower.name]
        is_around = estimate.statistic in MEANS and estimate.interval in ("auto", "t")
        return is_around and _FIELD_RANKS.get(lower.attribute, 2) < _FIELD_RANKS.get(upper.attribute, 0)

    def _signs(self, left: Term, right: Term, bounds: Bounds) -> set[int]:
        """The signs that `left - right` can have."""
        if left == right:
            return {0}
        first, second = self._range(left, bounds), self._range(right, bounds)
        gap = ranges.combined(rule_values.subtract, first, second)
        signs = {0} if gap.least <= 0 <= gap.most else set()
        if gap.most > 0 and not self._is_at_most(left, right):
            signs.add(1)
        if gap.least < 0 and not self._is_at_most(right, left):
            signs.add(-1)
        return signs

    def _range(self, term: Term, bounds: Bounds) -> Range:
        self._step()
        found = self._own_range(term, bounds)
        return found.meet(bounds[term]) if term in bounds else found

    def _own_range(self, term: Term, bounds: Bounds) -> Range:
        match term:
            case float():
                return ranges.point(term)
            case Field(name, attribute) if name in self.facts.estimates:
                found = ranges.of_estimate(self.facts.estimates[name], attribute)
                limits = self.facts.limits.get((name, attribute))
                return found if limits is None else found.meet(limits)
            case Count(claim, groups):
                fewest = 0 if self._holds(opposite(claim)) else groups
                return ranges.counting(fewest, groups if fewest or self._holds(claim) else 0)
            case Summary("spearman"):
                return Range(-1.0, 1.0)
            case Summary(function, operands):
                # What is assumed of one group says nothing of the others.
                return ranges.summarised(function, [self._range(operands[0], {})])
            case Applied(function, operands):
                return _applied(function, [self._range(operand, bounds) for operand in operands])
        return Range()


def _applied(function: str, operands: list[Range]) -> Range:
    if function in ("USub", "abs"):
        return operands[0].negated() if function == "USub" else operands[0].absolute()
    if function in ("min", "max"):
        return ranges.summarised(function, operands)
    least, most = sorted(operands[1].ends())  # those of an empty range are the wrong way round
    if function == "Pow":
        return Range(0.0) if least == most and least % 2 == 0 else Range()
    if function == "Div" and least <= 0 <= most:
        return Range()
    return ranges.combined(_ARITHMETIC[function], *operands)


def _beside(number: float, signs: frozenset[int]) -> Range:
    is_open = 0 not in signs
    found = Range()
    if -1 not in signs:
        found = found._replace(least=number, open_below=is_open)
    if 1 not in signs:
        found = found._replace(most=number, open_above=is_open)
    return found
