"""Tests and intervals with too few units to do what a rule asks of them."""

import ast
import math
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from prereg.analyses.adjust import benjamini_hochberg, holm
from prereg.analyses.claims import Facts, claim_of, opposite
from prereg.analyses.fit import MOST_ENUMERATED, by_order_statistics, is_bootstrapped
from prereg.analyses.prover import Prover
from prereg.analyses.ranges import Range
from prereg.analyses.rule_syntax import comparisons, names_under
from prereg.analyses.spec import Estimate
from prereg.registry.checks import limits
from prereg.registry.checks.findings import Finding, placed_rules
from prereg.registry.checks.sizes import Size, sizes_of
from prereg.registry.document import Place
from prereg.registry.graph import ESTIMATES
from prereg.registry.plan import Plan
from prereg.words import figure, plural

FEW_CLUSTERS = 20
"""Below this many normal units, a 95% percentile interval misses more than 7% of the time."""

_MOST_TRIED = 1_000_000
"""A check builds no larger sample than this."""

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
                    continue
                found = [*_never_rejects(place, node, name, attribute, facts, sizes)]
                found += _never_clears(place, node, name, attribute, plan, facts, sizes(name))
                yield from sorted(found, key=lambda finding: not finding.is_error)[:1]
            for name in _counted_in(node):
                yield from _never_enough(place, node, name, facts, sizes(name))


def attributes_in(node: ast.expr) -> list[tuple[str, str]]:
    """Each estimate whose interval or p-value is read, with the attribute."""
    return [read for read in _attributes(node) if read[1] != "n"]


def _counted_in(node: ast.expr) -> list[str]:
    return [name for name, attribute in _attributes(node) if attribute == "n"]


def _attributes(node: ast.expr) -> list[tuple[str, str]]:
    read = (item for item in ast.walk(node) if isinstance(item, ast.Attribute))
    return list(dict.fromkeys((names_under(item)[0], item.attr) for item in read))


def _is_live(node: ast.Compare, facts: Facts, name: str, attribute: str, within: Range) -> bool:
    """Whether the comparison may come out both ways."""
    prover, claim = Prover(facts._replace(limits={(name, attribute): within})), claim_of(node, facts)
    return prover.may_hold(claim) and prover.may_hold(opposite(claim))


def _never_enough(
    place: Place, node: ast.Compare, name: str, facts: Facts, sizes: list[Size]
) -> Iterator[Finding]:
    """A cap on `n` that always holds, or a test for too many, is a fair check of the table."""
    most = max((size.most_n for size in sizes), default=math.inf)

    def may_hold(within: Range) -> bool:
        return Prover(facts._replace(limits={(name, "n"): within})).may_hold(claim_of(node, facts))

    if not may_hold(Range(most=most)) and may_hold(Range()):
        cause = f"{name}.n is at most {most:,}, which is all that {sizes[0].source} gives"
        yield Finding(place, f"`{ast.unparse(node)}` can never hold: {cause}. Add units.")


def _never_clears(
    place: Place, node: ast.Compare, name: str, attribute: str, plan: Plan, facts: Facts, sizes: list[Size]
) -> Iterator[Finding]:
    """Units that average several answers get a t interval, which may be as narrow as they are alike."""
    estimate, own = facts.estimates[name], attribute.removesuffix("_adjusted")
    if not sizes or not limits.has_score_interval(estimate) or min(min(size.arms) for size in sizes) < 2:
        return
    if own == "p" and (estimate.test or estimate.alternative == "equivalent"):
        return
    best = max(sizes, key=lambda size: min(size.arms))
    if _is_live(node, facts, name, attribute, limits.easily_reached(estimate, own, best)):
        return
    if max(best.arms) > _MOST_TRIED or not _is_live(node, facts, name, attribute, Range()):
        return
    is_boolean = plan.phases[estimate.source].types()[estimate.columns[0]] == "boolean"
    is_binary = estimate.statistic == "improved" or (is_boolean and all(size.single for size in sizes))
    for surely in (True, False):
        within = limits.reachable(estimate, own, sizes, surely)
        if not _is_live(node, facts, name, attribute, within):
            provisos = [] if is_binary else ["each unit has one yes or no"]
            provisos += [] if surely else ["its arms share their units"]
            limit = f"at most {figure(within.most)}" if own == "low" else f"at least {figure(within.least)}"
            yield Finding(
                place,
                (f"if {' and '.join(provisos)}, " if provisos else "")
                + f"the data can never move `{ast.unparse(node)}`: {name}.{attribute} is {limit}, as "
                f"{_gives(estimate, best)}. Add units.",
                is_error=not provisos,
            )
            return


def _gives(estimate: Estimate, size: Size) -> str:
    noun = f"{estimate.cluster[0]} unit" if estimate.cluster else "row"
    arms = "" if len(size.arms) == 1 else " in each arm" if len(set(size.arms)) == 1 else " in one arm"
    return f"{size.source} gives {plural(min(size.arms), noun)}{arms}"


def _never_known(estimate: Estimate, attribute: str, sizes: list[Size]) -> str:
    if not sizes:
        return ""
    best, needed = max(sizes, key=lambda size: min(size.arms)), _units_needed(estimate, attribute)
    if estimate.interval == "auto" and is_bootstrapped(estimate) and attribute in ("low", "high"):
        tail = min(_least_share(estimate, size, True) for size in sizes)
        if min(best.arms) >= needed and tail >= (1 - estimate.level) / 2:
            return f"it has too few resamples for its level, as {_gives(estimate, best)}"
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
    if attribute not in ("p", "p_adjusted"):
        return
    estimate = facts.estimates[name]

    def is_live(least: float) -> bool:
        return _is_live(node, facts, name, attribute, Range(least))

    for surely in (True, False):
        least = _least(name, attribute, facts, sizes, surely)
        if least and not is_live(least) and is_live(0.0):
            causes = [_gives(estimate, max(sizes(name)))] if sizes(name) else []
            causes += [f"the test is {estimate.alternative}"] if estimate.alternative == "two-sided" else []
            causes += [f"{estimate.adjust} corrects it"] if attribute == "p_adjusted" else []
            remedy = "units"
            if _resamples(estimate) and _is_sampled(estimate, sizes(name)):
                causes, remedy = [f"it has {estimate.resamples:,} resamples", *causes], "resamples"
            proviso = "" if surely else "if its arms share their units, "
            yield Finding(
                place,
                f"{proviso}the {estimate.test or ('bootstrap' if _resamples(estimate) else 'exact')} test in "
                f"`{ast.unparse(node)}` can never reject: {name}.{attribute} is at least {figure(least)}, as "
                f"{', and '.join(causes)}. Add {remedy}.",
                is_error=surely,
            )
            return


def _resamples(estimate: Estimate) -> bool:
    """Whether its p-value is a share of resamples."""
    return estimate.test == "permutation" or (
        estimate.test is None and is_bootstrapped(estimate) and not _is_sign_test(estimate)
    )


def _is_sign_test(estimate: Estimate) -> bool:
    return estimate.statistic == "improved" and estimate.margin is None and len(estimate.cluster or ()) == 1


def _least_share(estimate: Estimate, size: Size, surely: bool) -> float:
    """A bootstrap's least tail. Few units in one pool give every resample, and others the plan's number."""
    most = estimate.resamples
    if max(size.arms) <= MOST_ENUMERATED:
        is_one_pool = len(size.arms) == 1 or size.paired or (size.paired is None and not surely)
        units = max(size.arms) if is_one_pool else min(sum(size.arms), MOST_ENUMERATED)
        is_one_level = bool(estimate.parts) or len(estimate.cluster or ()) < 2
        most = units**units if is_one_pool and is_one_level else max(most, units**units)
    return 1 / (most + 1)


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
    if _is_sign_test(estimate):
        return 0.5 ** min(size.arms)
    if estimate.test is None and is_bootstrapped(estimate):
        return _least_share(estimate, size, surely)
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
