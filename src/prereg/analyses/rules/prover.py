"""Whether any data could make some statements hold together.

Guarantees: "no" is a proof. "Yes" means only that no proof was found, perhaps because the work ran out.
Unknown values need no case of their own: a rule that is decided with some is decided the same way
whatever they turn out to be.

The method is a search over each `or`. Every branch ends in a list of comparisons, which is tested by
interval arithmetic and by a few orderings that always hold, such as `x.low <= x.high`.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import permutations

from prereg.analyses.rules import ranges, values
from prereg.analyses.rules.ranges import Range
from prereg.analyses.rules.statements import (
    ANY_SIGN,
    AllOf,
    AnyOf,
    Comparison,
    Facts,
    GroupCount,
    GroupSummary,
    Operation,
    Statement,
    Term,
    Variable,
    opposite,
)
from prereg.analyses.statistics import statistic_of

_MAX_STEPS = 20_000
_ORDERED_SUMMARIES = {("min", "mean"), ("min", "median"), ("min", "max"), ("mean", "max"), ("median", "max")}
"""Pairs of functions of which the first never exceeds the second, on the same numbers."""
_ORDERED_ATTRIBUTES = {("low", "high"), ("p", "p_adjusted")}
_ORDERED_IF_INTERVAL_HOLDS_VALUE = {("low", "value"), ("value", "high")}

TermRanges = dict[Term, Range]
"""The range that the comparisons on one branch of the search confine each term to."""


class _OutOfSteps(Exception):
    """The prover has used up its allowance of work."""


class Prover:
    """Answers questions about one plan's statements. All the questions share one allowance of work."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self._steps = 0
        self._answers: dict[tuple[Statement, ...], bool] = {}

    def may_hold(self, *statements: Statement) -> bool:
        """Return False if the statements provably never hold together, and True otherwise."""
        try:
            return self._is_satisfiable(*statements)
        except (_OutOfSteps, RecursionError):
            return True

    def range_of(self, term: Term) -> Range:
        """Return a range that holds every value that a term can take."""
        try:
            return self._range(term, {})
        except (_OutOfSteps, RecursionError):
            return Range()

    def _take_step(self) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise _OutOfSteps

    def _is_satisfiable(self, *statements: Statement) -> bool:
        if statements not in self._answers:
            self._answers[statements] = self._search([], statements)
        return self._answers[statements]

    def _search(self, assumed: Sequence[Comparison], statements: Sequence[Statement]) -> bool:
        """Assume all that the statements require, then try each alternative of the first choice in turn."""
        required, choices = self._split(statements)
        assumed = [*assumed, *required]
        if not self._are_consistent(assumed):
            return False
        if not choices:
            return True
        first, *others = choices
        return any(self._search(assumed, [alternative, *others]) for alternative in first.parts)

    def _split(self, statements: Sequence[Statement]) -> tuple[list[Comparison], list[AnyOf]]:
        """Flatten statements into the comparisons that must hold, and the choices among alternatives."""
        required = []
        choices = []
        pending = list(statements)
        while pending:
            self._take_step()
            statement = pending.pop()
            match statement:
                case AllOf(parts):
                    pending += parts
                case AnyOf([only_part]):
                    pending.append(only_part)
                case AnyOf():
                    choices.append(statement)
                case Comparison(left, signs, right) if signs == {-1, 1}:
                    # No single range says `!=`, so it becomes `<` or `>`.
                    below = Comparison(left, frozenset({-1}), right)
                    above = Comparison(left, frozenset({1}), right)
                    choices.append(AnyOf((below, above)))
                case Comparison():
                    required.append(statement)
        return required, choices

    def _are_consistent(self, comparisons: Sequence[Comparison]) -> bool:
        """Return False if the comparisons provably contradict each other."""
        assumed: TermRanges = {}
        signs_by_pair: dict[tuple[Term, Term], frozenset[int]] = {}
        for comparison in comparisons:
            self._take_step()
            # Put a constant on the right, and keep each pair of terms in the order in which it first came.
            if isinstance(comparison.left, float) or (comparison.right, comparison.left) in signs_by_pair:
                comparison = comparison.mirrored()
            left = comparison.left
            right = comparison.right
            if not isinstance(right, float):
                signs_by_pair[left, right] = signs_by_pair.get((left, right), ANY_SIGN) & comparison.signs
            elif not isinstance(left, float):
                allowed = ranges.relative_to(right, comparison.signs)
                assumed[left] = assumed.get(left, Range()).intersect(allowed)
            elif not values.compare(comparison.signs, left, right):
                return False
        self._propagate_lower_bounds(assumed)
        if any(self._range(term, assumed).is_empty() for term in assumed):
            return False
        return all(signs & self._possible_signs(*pair, assumed) for pair, signs in signs_by_pair.items())

    def _propagate_lower_bounds(self, assumed: TermRanges) -> None:
        """Raise each term's lower bound to those of the terms that are never above it."""
        # Only terms of one kind can be ordered, so other pairs are not worth a step.
        terms_by_kind: dict[object, list[Term]] = {}
        for term in assumed:
            kind = (term.name, term.group) if isinstance(term, Variable) else type(term)
            terms_by_kind.setdefault(kind, []).append(term)
        for terms in terms_by_kind.values():
            for lower, upper in permutations(terms, 2):
                if self._never_exceeds(lower, upper):
                    floor = Range(assumed[lower].least, open_below=assumed[lower].open_below)
                    assumed[upper] = assumed[upper].intersect(floor)

    def _never_exceeds(self, lower: Term, upper: Term) -> bool:
        """Return whether `lower <= upper` is known to hold whatever the data."""
        self._take_step()
        match lower, upper:
            case GroupCount(), GroupCount() if lower.pool == upper.pool:
                # One count is at most another if its statement implies the other's.
                return not self._is_satisfiable(lower.statement, opposite(upper.statement))
            case GroupSummary(), GroupSummary() if lower.pool == upper.pool:
                has_same_numbers = lower.operands == upper.operands
                return has_same_numbers and (lower.function, upper.function) in _ORDERED_SUMMARIES
            case Variable(), Variable() if (lower.name, lower.group) == (upper.name, upper.group):
                return self._are_ordered_attributes(lower.name, (lower.attribute, upper.attribute))
        return False

    def _are_ordered_attributes(self, name: str, attributes: tuple[str, str]) -> bool:
        estimate = self.facts.estimates.get(name)
        if estimate is None:
            return False
        if attributes in _ORDERED_ATTRIBUTES:
            return True
        # A bootstrap's interval need not hold its own estimate.
        interval_holds_value = statistic_of(estimate).is_mean and estimate.interval in ("auto", "t")
        return interval_holds_value and attributes in _ORDERED_IF_INTERVAL_HOLDS_VALUE

    def _possible_signs(self, left: Term, right: Term, assumed: TermRanges) -> set[int]:
        """Return the signs that `left - right` can have."""
        if left == right:
            return {0}
        difference = ranges.combine(values.subtract, self._range(left, assumed), self._range(right, assumed))
        signs = set()
        if difference.least <= 0 <= difference.most:
            signs.add(0)
        if difference.most > 0 and not self._never_exceeds(left, right):
            signs.add(1)
        if difference.least < 0 and not self._never_exceeds(right, left):
            signs.add(-1)
        return signs

    def _range(self, term: Term, assumed: TermRanges) -> Range:
        """Return the range that a term has by its nature, narrowed by what is assumed of it."""
        self._take_step()
        natural = self._natural_range(term, assumed)
        return natural.intersect(assumed[term]) if term in assumed else natural

    def _natural_range(self, term: Term, assumed: TermRanges) -> Range:
        match term:
            case float():
                return ranges.single_number(term)
            case Variable(name, attribute) if name in self.facts.estimates:
                natural = ranges.of_estimate(self.facts.estimates[name], attribute)
                limit = self.facts.limits.get((name, attribute))
                return natural if limit is None else natural.intersect(limit)
            case GroupCount():
                return self._range_of_count(term)
            case GroupSummary("spearman"):
                return Range(-1.0, 1.0)
            case GroupSummary(_, operands):
                # What is assumed of one group says nothing of the others.
                any_group = self._range(operands[0], {})
                return Range(any_group.least, any_group.most)
            case Operation(function, operands):
                return _range_of_operation(function, [self._range(operand, assumed) for operand in operands])
        return Range()

    def _range_of_count(self, count: GroupCount) -> Range:
        fewest = 0 if self._is_satisfiable(opposite(count.statement)) else count.pool.fewest
        most = count.pool.most if fewest or self._is_satisfiable(count.statement) else 0
        return ranges.whole_numbers(fewest, most)


def _multiply(first: float, second: float) -> float:
    """An infinite end stands for large finite numbers, so 0 times it is 0 and not NaN."""
    return first * second if first and second else 0.0


_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "Add": values.add,
    "Sub": values.subtract,
    "Mult": _multiply,
    "Div": operator.truediv,
}


def _range_of_operation(function: str, operands: list[Range]) -> Range:
    if function == "USub":
        return operands[0].negated()
    if function == "abs":
        return operands[0].absolute()
    if function in ("min", "max"):
        pick = min if function == "min" else max
        return Range(pick(each.least for each in operands), pick(each.most for each in operands))
    # The ends are sorted because those of an empty range are the wrong way round.
    least, most = sorted(operands[1].plain_ends())
    if function == "Pow":
        is_even_power = least == most and least % 2 == 0
        return Range(least=0.0) if is_even_power else Range()
    if function == "Div" and least <= 0 <= most:
        return Range()
    return ranges.combine(_ARITHMETIC[function], *operands)
