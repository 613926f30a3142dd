"""Tests and intervals with too few units to do what a rule asks of them."""

import ast
import math
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from prereg.analyses.adjust import benjamini_hochberg, holm
from prereg.analyses.claims import Facts, claim_of, opposite
from prereg.analyses.fit import by_order_statistics
from prereg.analyses.prover import Prover
from prereg.analyses.rule_syntax import comparisons, names_under
from prereg.analyses.spec import Estimate
from prereg.registry.checks.findings import Finding, placed_rules
from prereg.registry.checks.sizes import Size, sizes_of
from prereg.registry.document import Place
from prereg.registry.graph import ESTIMATES
from prereg.registry.plan import Plan
from prereg.words import figure, plural

FEW_CLUSTERS = 20
"""Below this many normal units, a 95% percentile interval misses more than 7% of the time."""

Sizes = Callable[[str], list[Size]]


def check_sizes(plan: Plan, facts: Facts, root: Path | None) -> Iterator[Finding]:
    sizes: Sizes = cache(lambda name: sizes_of(plan, plan.estimates[name], root))
    for name, estimate in plan.estimates.items():
        if estimate.interval in ("percentile", "bca") and sizes(name):
            fewest = min(sizes(name), key=lambda size: min(size.arms))
            if min(fewest.arms) < FEW_CLUSTERS:
                advice = (
                    f"a {estimate.interval} interval is too narrow with under {FEW_CLUSTERS} clusters, and "
                    f"{_gives(estimate, fewest)}. Use `interval: auto`, or add units."
                )
                yield Finding((ESTIMATES, name, "interval"), advice, is_error=False)
    for place, rule in placed_rules(plan):
        for node in comparisons(rule):
            for name, attribute in attributes_in(node):
                if reason := _never_known(plan.estimates[name], attribute, sizes(name)):
                    yield Finding(place, f"{name}.{attribute} will always be unknown: {reason}. Add units.")
                elif attribute in ("p", "p_adjusted"):
                    yield from _never_rejects(place, node, name, attribute, facts, sizes)


def attributes_in(node: ast.expr) -> list[tuple[str, str]]:
    """Each estimate whose interval or p-value is read, with the attribute."""
    read = (item for item in ast.walk(node) if isinstance(item, ast.Attribute) and item.attr != "n")
    return list(dict.fromkeys((names_under(item)[0], item.attr) for item in read))


def _gives(estimate: Estimate, size: Size) -> str:
    noun = f"{estimate.cluster[0]} unit" if estimate.cluster else "row"
    arms = "" if len(size.arms) == 1 else " in each arm" if len(set(size.arms)) == 1 else " in one arm"
    return f"{size.source} gives {plural(min(size.arms), noun)}{arms}"


def _never_known(estimate: Estimate, attribute: str, sizes: list[Size]) -> str:
    if not sizes:
        return ""
    best, needed = max(sizes, key=lambda size: min(size.arms)), _units_needed(estimate, attribute)
    return f"it needs {needed} units, and {_gives(estimate, best)}" if 0 < min(best.arms) < needed else ""


def _units_needed(estimate: Estimate, attribute: str) -> int:
    if estimate.interval != "auto":
        return 2
    if by_order_statistics(estimate) and attribute in ("low", "high"):
        beyond = 1 - estimate.quantile if attribute == "low" else estimate.quantile
        if 0 < beyond < 1:
            return max(2, math.ceil(math.log((1 - estimate.level) / 2, beyond) - 1e-6))
    one_level = bool(estimate.parts) or len(estimate.cluster or ()) < 2
    return 4 if estimate.statistic == "spearman" and one_level and not estimate.compare else 2


def _never_rejects(
    place: Place, node: ast.Compare, name: str, attribute: str, facts: Facts, sizes: Sizes
) -> Iterator[Finding]:
    estimate, claim = facts.estimates[name], claim_of(node, facts)

    def is_live(least: float) -> bool:
        prover = Prover(facts._replace(least={(name, attribute): least}))
        return prover.may_hold(claim) and prover.may_hold(opposite(claim))

    for surely in (True, False):
        least = _least(name, attribute, facts, sizes, surely)
        if least and not is_live(least) and is_live(0.0):
            causes = [_gives(estimate, max(sizes(name)))] if sizes(name) else []
            causes += [f"the test is {estimate.alternative}"] if estimate.alternative == "two-sided" else []
            causes += [f"{estimate.adjust} corrects it"] if attribute == "p_adjusted" else []
            remedy = "units"
            if estimate.test == "permutation" and _is_sampled(estimate, sizes(name)):
                causes, remedy = [f"it has {estimate.resamples:,} resamples", *causes], "resamples"
            proviso = "" if surely else "if its arms share their units, "
            yield Finding(
                place,
                f"{proviso}the {estimate.test or 'exact'} test in "
                f"`{ast.unparse(node)}` can never reject: {name}.{attribute} is at least {figure(least)}, as "
                f"{', and '.join(causes)}. Add {remedy}.",
                is_error=surely,
            )
            return


def _is_sampled(estimate: Estimate, sizes: list[Size]) -> bool:
    return not sizes or min(_least_tail(estimate, size, False) for size in sizes) < 1 / estimate.resamples


def _least(name: str, attribute: str, facts: Facts, sizes: Sizes, surely: bool) -> float:
    """The smallest p-value that any group can have. Both corrections rise with every p in the family."""
    estimate = facts.estimates[name]
    own = least_p(estimate, sizes(name), surely)
    members = [name, *(member for member in estimate.family if member != name)]
    counts = [facts.groups.get(member) if facts.estimates[member].by else 1 for member in members]
    if attribute == "p" or not all(counts):
        return own
    family = [
        p
        for member, count in zip(members, counts, strict=True)
        for p in [least_p(facts.estimates[member], sizes(member), surely)] * (count or 0)
    ]
    return (holm if estimate.adjust == "holm" else benjamini_hochberg)(family)[0]


def least_p(estimate: Estimate, sizes: list[Size], surely: bool = True) -> float:
    """Arms that may or may not share their units count as sharing them unless the bound must be sure."""
    tail = min((_least_tail(estimate, size, surely) for size in sizes), default=0.0)
    if estimate.test == "permutation":
        tail = max(tail, 1 / (estimate.resamples + 1))
    return min(1.0, tail * (2 if estimate.alternative == "two-sided" else 1))


def _least_tail(estimate: Estimate, size: Size, surely: bool) -> float:
    if estimate.test is None and estimate.interval == "auto" and by_order_statistics(estimate):
        return min(estimate.quantile, 1 - estimate.quantile) ** size.arms[0]
    if estimate.test in (None, "t") or not 0 < min(size.arms) < 500:
        return 0.0
    flipped = 0.5 ** min(size.arms)
    if (
        len(size.arms) == 1
        or size.paired
        or estimate.test == "mcnemar"
        or (size.paired is None and not surely)
    ):
        return flipped
    total = sum(size.arms)
    dealt = 1 / math.comb(total, size.arms[0])
    if estimate.test == "wilcoxon":
        # With ties the rank-sum test is a normal approximation, whose z cannot exceed √(N − 1).
        dealt = min(dealt, math.erfc(math.sqrt((total - 1) / 2)) / 2)
    return dealt if size.paired is False else min(dealt, flipped)
