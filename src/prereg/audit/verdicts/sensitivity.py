"""What a verdict would have been, had one of its numbers been another and all else the same."""

from collections import Counter
from itertools import groupby, pairwise
from math import inf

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
    cutoff: Cutoff
    stretches: list[Stretch]
    """Empty if the rule is not a straight line in the number, or has too many groups to go through."""


def sweeps(evaluator: Evaluator, decision: Node) -> list[Sweep]:
    """None at all for a decision that has no data, or that a gate keeps untested."""
    if not evaluator.verdict(decision).steps or (evidence := evaluator.evidence(decision)) is None:
        return []
    rules, found = evaluator.graph.rules(decision), []
    for cutoff in find_cutoffs(rules, evidence):
        points = turning_points(rules, evidence, cutoff)
        is_known = points is not None and len(points) <= _MOST_POINTS
        found.append(
            Sweep(
                cutoff, _stretches(evaluator, decision, cutoff, points or [cutoff.value]) if is_known else []
            )
        )
    return found


def _stretches(evaluator: Evaluator, decision: Node, cutoff: Cutoff, points: list[float]) -> list[Stretch]:
    """Nothing changes between two turning points, so one try in each gap and one at each point tell all."""
    reach = 1 + max(map(abs, points))
    parts = []
    for low, high in pairwise([-inf, *points, inf]):
        parts.append((low, high, (max(low, -2 * reach) + min(high, 2 * reach)) / 2))
        parts += [(high, high, high)] if high < inf else []

    def outcome(part: tuple[float, float, float]) -> tuple[str, dict[str, int]]:
        found = _verdict_if(evaluator, decision, cutoff, part[2])
        return found.verdict, dict(sorted(Counter(found.groups.values()).items()))

    stretches = []
    for (verdict, groups), same in groupby(parts, outcome):
        run = list(same)
        first, last = run[0], run[-1]
        stretches.append(
            Stretch(verdict, groups, first[0], last[1], first[0] == first[1], last[0] == last[1])
        )
    return stretches


def _verdict_if(evaluator: Evaluator, decision: Node, cutoff: Cutoff, value: float) -> Verdict:
    plan, name, other = evaluator.plan, decision.name, evaluator.for_other_rules()
    if decision.section == GATES:
        gate = replace(plan.gates[name], rule=with_cutoff(plan.gates[name].rule, cutoff, value))
        other.plan = replace(plan, gates={**plan.gates, name: gate})
    else:
        outcomes = [
            (outcome, with_cutoff(rule, cutoff, value)) for outcome, rule in plan.hypotheses[name].outcomes
        ]
        other.plan = replace(
            plan, hypotheses={**plan.hypotheses, name: replace(plan.hypotheses[name], outcomes=outcomes)}
        )
    return other.verdict(decision)
