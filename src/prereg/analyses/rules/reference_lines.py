"""The numbers that rules hold estimates against, which a figure draws as lines beside those estimates."""

import ast
from collections.abc import Sequence

from msgspec import Struct

from prereg.analyses.rules.cutoffs import Side, all_sides, estimate_on_scale_of
from prereg.analyses.rules.evaluation import RuleInputs, evaluate, is_estimate
from prereg.analyses.rules.syntax import names_under, parse


class ReferenceLine(Struct, frozen=True):
    """A number that a rule holds an estimate, or an end of its interval, against."""

    estimate: str
    label: str
    """The expression that gives the number unless that is a literal, and the group if it is for one."""
    value: float
    thresholds: tuple[str, ...]
    """The thresholds that the number is computed from."""


def find_reference_lines(rules: Sequence[str], inputs: RuleInputs) -> list[ReferenceLine]:
    """Return each line that the rules draw, once."""
    lines = []
    for rule in rules:
        for side in all_sides(parse(rule)):
            lines += _lines_of(side, inputs)
    return list(dict.fromkeys(lines))


def _lines_of(side: Side, inputs: RuleInputs) -> list[ReferenceLine]:
    """Return no line unless this side is a known, fixed number that is held against an estimate."""
    names = tuple(names_under(side.expression))
    estimate = estimate_on_scale_of(side.opposite, inputs)
    if estimate is None or any(is_estimate(name, inputs) for name in names):
        return []
    value = evaluate(side.expression, inputs)
    if value is None:
        return []
    text = ast.unparse(side.expression) if names else ""
    scope = _scope(side.opposite)
    lines = [ReferenceLine(estimate, f"{text} {scope}".strip(), value, names)]
    # The only call that keeps an estimate's scale is `abs`, which mirrors the line around 0.
    if isinstance(side.opposite, ast.Call):
        negated_text = f"-({text})" if text else ""
        lines.append(ReferenceLine(estimate, f"{negated_text} {scope}".strip(), -value, names))
    return lines


def _scope(expression: ast.expr) -> str:
    """Return `for 'a'` if the expression picks the group `a`, and otherwise nothing."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Subscript):
            return f"for {ast.unparse(node.slice)}"
    return ""
