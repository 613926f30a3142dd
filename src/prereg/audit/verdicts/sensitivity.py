"""What a verdict would have been, had one of its numbers been another and all else the same."""

from collections import Counter
from itertools import groupby, pairwise
from math import inf
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from prereg.analyses.rules.cutoffs import Cutoff, find_cutoffs, turning_points, with_cutoff
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.gates import Verdict
from prereg.registry.format.graph import GATES, Node

_MOST_POINTS = 200


class Stretch(Struct):
    """A range of a number over which the verdict stays the same."""

    verdict: str
    groups: dict[str, int]
    """How many groups have each verdict, if it is decided by group."""
    low: float
    high: float
    has_low: bool
    has_high: bool


class Sweep(Struct):
    """The verdicts that one number in a decision's rules could have given."""

    cutoff: Cutoff
    stretches: list[Stretch]
    """Empty if the rule is not a straight line in the number, or has too many groups to go through."""


class _Piece(NamedTuple):
    """A turning point, or the gap between two, with a value that lies in it."""

    low: float
    high: float
    sample: float

    @property
    def is_point(self) -> bool:
        return self.low == self.high


def sweeps(evaluator: Evaluator, decision: Node) -> list[Sweep]:
    """Return a sweep for each number in a decision's rules, or none if the decision was never tested."""
    evidence = evaluator.evidence(decision) if evaluator.verdict(decision).steps else None
    if evidence is None:
        return []
    rules = evaluator.graph.rules(decision)
    found = []
    for cutoff in find_cutoffs(rules, evidence):
        points = turning_points(rules, evidence, cutoff)
        stretches = []
        if points is not None and len(points) <= _MOST_POINTS:
            stretches = _stretches(evaluator, decision, cutoff, points or [cutoff.value])
        found.append(Sweep(cutoff, stretches))
    return found


def _stretches(evaluator: Evaluator, decision: Node, cutoff: Cutoff, points: list[float]) -> list[Stretch]:
    """Nothing changes between two turning points, so one try in each gap and one at each point tell all."""
    far = 2 * (1 + max(map(abs, points)))  # This stands in for infinity when a gap's middle is taken.
    pieces = []
    for low, high in pairwise([-inf, *points, inf]):
        pieces.append(_Piece(low, high, sample=(max(low, -far) + min(high, far)) / 2))
        if high < inf:
            pieces.append(_Piece(high, high, sample=high))

    def outcome(piece: _Piece) -> tuple[str, dict[str, int]]:
        found = _verdict_if(evaluator, decision, cutoff, piece.sample)
        return found.verdict, dict(sorted(Counter(found.groups.values()).items()))

    stretches = []
    for (verdict, groups), same in groupby(pieces, outcome):
        alike = list(same)
        first, last = alike[0], alike[-1]
        stretches.append(Stretch(verdict, groups, first.low, last.high, first.is_point, last.is_point))
    return stretches


def _verdict_if(evaluator: Evaluator, decision: Node, cutoff: Cutoff, value: float) -> Verdict:
    """Return the verdict that a decision would have, with `value` in the cutoff's place."""
    plan, name = evaluator.plan, decision.name
    other = evaluator.for_other_rules()
    if decision.section == GATES:
        gate = replace(plan.gates[name], rule=with_cutoff(plan.gates[name].rule, cutoff, value))
        other.plan = replace(plan, gates={**plan.gates, name: gate})
    else:
        hypothesis = plan.hypotheses[name]
        outcomes = [(outcome, with_cutoff(rule, cutoff, value)) for outcome, rule in hypothesis.outcomes]
        hypothesis = replace(hypothesis, outcomes=outcomes)
        other.plan = replace(plan, hypotheses={**plan.hypotheses, name: hypothesis})
    return other.verdict(decision)
