"""Deciding a whole rule, and showing the working: `0.21 >= 0.15 and 3 of 4 >= 3`."""

import ast

from msgspec import Struct

from prereg.analyses.rules.evaluation import RuleInputs, evaluate
from prereg.analyses.rules.syntax import OTHERWISE, OVER_TRUTHS, Group, parse
from prereg.analyses.rules.values import Span, Truth, every, nearly_equal
from prereg.words import figure

DIGITS_TO_TRY = (3, 5, 8, 12)
"""A number is shown with the first of these counts of digits that tells it from the others."""


class Ruling(Struct, frozen=True):
    """How a rule came out."""

    truth: Truth
    """Whether it holds, or None if that is unknown. A rule that is decided by group must hold in all."""
    groups: dict[Group, Truth]
    """Each group's own truth. It is empty unless the rule is decided by group."""
    working: str = ""
    """The rule with its values filled in."""
    tallies: tuple[tuple[int, int], ...] = ()
    """For each `count`, `all` and `any` that has one result, in how many groups it holds, out of how many."""


def decide(rule: str, inputs: RuleInputs) -> Ruling:
    """Decide a rule that has passed `shapes.check_rule`."""
    ruling = decide_without_working(rule, inputs)
    working, tallies = (OTHERWISE, ()) if rule == OTHERWISE else _working(parse(rule), inputs)
    return Ruling(ruling.truth, ruling.groups, working, tallies)


def decide_without_working(rule: str, inputs: RuleInputs) -> Ruling:
    """Decide a rule for a caller that shows it to nobody. Writing the working takes longer than deciding."""
    result = True if rule == OTHERWISE else evaluate(parse(rule), inputs)
    if not isinstance(result, dict):
        return Ruling(result, {})
    # With no group at all there is no evidence, so the rule must not hold vacuously.
    truth = every(list(result.values())) if result else None
    return Ruling(truth, result)


def _working(tree: ast.expr, inputs: RuleInputs) -> tuple[str, tuple[tuple[int, int], ...]]:
    """Return the rule with its values, and its tallies.

    Values have as few digits as keep different numbers from looking alike.
    """
    for digits in DIGITS_TO_TRY:
        filler = _ValueFiller(inputs, digits)
        filled_tree = filler.fill(tree)
        if not filler.hides_a_difference():
            break
    return ast.unparse(filled_tree), tuple(filler.tallies)


class _ValueFiller:
    """Copies a rule's tree with values in place of names, and remembers how it wrote each number.

    A value's text is held in an `ast.Name`, which `ast.unparse` writes out as it is.
    """

    def __init__(self, inputs: RuleInputs, digits: int) -> None:
        self._inputs = inputs
        self._digits = digits
        self._numbers_by_text: dict[str, set[float]] = {}
        self.tallies: list[tuple[int, int]] = []

    def fill(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.BoolOp():
                return ast.BoolOp(node.op, list(map(self.fill, node.values)))
            case ast.Compare():
                return ast.Compare(self.fill(node.left), node.ops, list(map(self.fill, node.comparators)))
            case ast.BinOp():
                return ast.BinOp(self.fill(node.left), node.op, self.fill(node.right))
            case ast.UnaryOp():
                return ast.UnaryOp(node.op, self.fill(node.operand))
            case ast.Call(func=ast.Name(id="abs"), args=[argument]):
                return ast.Call(node.func, [self.fill(argument)], [])
            case ast.Call(func=ast.Name(id=function), args=[argument], keywords=[]) if (
                function in OVER_TRUTHS
            ):
                tally = self._tally(argument)
                return ast.Name(tally if function == "count" else f"{function}({tally})")
        return self._value_of(node)

    def hides_a_difference(self) -> bool:
        """Return whether two numbers that a rule tells apart were written alike."""
        return not all(nearly_equal(min(numbers), max(numbers)) for numbers in self._numbers_by_text.values())

    def _tally(self, condition: ast.expr) -> str:
        """Return in how many groups a condition holds: `3 of 5 (1 unknown)`."""
        by_group = evaluate(condition, self._inputs)
        truths = list(by_group.values()) if isinstance(by_group, dict) else [None]
        self.tallies.append((truths.count(True), len(truths)))
        tally = f"{truths.count(True)} of {len(truths)}"
        if None in truths:
            tally += f" ({truths.count(None)} unknown)"
        return tally

    def _value_of(self, node: ast.expr) -> ast.expr:
        """Return an expression's value as text. One with a value for each group is left as it is."""
        result = evaluate(node, self._inputs)
        if isinstance(result, dict):
            return node
        if isinstance(result, Span):
            return ast.Name(f"({figure(result.least)} to {figure(result.most)})")
        text = figure(result, self._digits)
        if result is not None:
            self._numbers_by_text.setdefault(text, set()).add(result)
        return ast.Name(text)
