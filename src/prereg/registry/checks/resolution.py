"""Tests and intervals with too few units to do what a rule asks of them."""

import ast
import math
from collections.abc import Callable, Iterator
from functools import cache

from msgspec.structs import replace

from prereg.analyses.corrections import benjamini_hochberg, holm
from prereg.analyses.estimate import Estimate
from prereg.analyses.options import is_bootstrapped
from prereg.analyses.rules.claims import Facts, claim_of, opposite
from prereg.analyses.rules.prover import Prover
from prereg.analyses.rules.ranges import Range
from prereg.analyses.rules.syntax import comparisons, names_under
from prereg.analyses.statistics import statistic_of
from prereg.registry.checks import limits
from prereg.registry.checks.files import Files
from prereg.registry.checks.findings import Finding, placed_rules
from prereg.registry.checks.sizes import Size, largest, sizes_of
from prereg.registry.document import Place
from prereg.registry.graph import ESTIMATES
from prereg.registry.plan import Plan
from prereg.words import figure, plural

FEW_CLUSTERS = 20
"""Below this many normal units, a 95% percentile interval misses more than 7% of the time."""

_MOST_TRIED = 1_000_000
"""A check builds no larger sample than this."""

Sizes = Callable[[str], list[Size]]


def check_sizes(plan: Plan, facts: Facts, files: Files) -> Iterator[Finding]:
    sizes: Sizes = cache(lambda name: sizes_of(plan, plan.estimates[name], files))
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
    prover, claim = Prover(replace(facts, limits={(name, attribute): within})), claim_of(node, facts)
    return prover.may_hold(claim) and prover.may_hold(opposite(claim))


def _never_enough(
    place: Place, node: ast.Compare, name: str, facts: Facts, sizes: list[Size]
) -> Iterator[Finding]:
    """A cap on `n` that always holds, or a test for too many, is a fair check of the table."""
    most = max((size.most_n for size in sizes), default=math.inf)

    def may_hold(within: Range) -> bool:
        return Prover(replace(facts, limits={(name, "n"): within})).may_hold(claim_of(node, facts))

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
    best = largest(sizes)
    if _is_live(node, facts, name, attribute, limits.easily_reached(estimate, own, best)):
        return
    if max(best.arms) > _MOST_TRIED or not _is_live(node, facts, name, attribute, Range()):
        return
    is_boolean = plan.phases[estimate.source].types()[estimate.columns[0]] == "boolean"
    is_binary = statistic_of(estimate).needs_pairs or (is_boolean and all(size.single for size in sizes))
    for surely in (True, False):
        within = limits.reachable(estimate, own, sizes, surely)
        if not _is_live(node, facts, name, attribute, within):
            provisos = [] if is_binary else ["each unit has one yes or no"]
            provisos += [] if surely else ["its arms share their units"]
            limit = f"at most {figure(within.most)}" if own == "low" else f"at least {figure(within.least)}"
            proviso = f"if {' and '.join(provisos)}, " if provisos else ""
            cause = f"{name}.{attribute} is {limit}, as {_gives(estimate, best)}"
            message = f"{proviso}the data can never move `{ast.unparse(node)}`: {cause}. Add units."
            yield Finding(place, message, is_error=not provisos)
            return


def _gives(estimate: Estimate, size: Size) -> str:
    noun = f"{estimate.cluster[0]} unit" if estimate.cluster else "row"
    arms = "" if len(size.arms) == 1 else " in each arm" if len(set(size.arms)) == 1 else " in one arm"
    return f"{size.source} gives {plural(min(size.arms), noun)}{arms}"


def _never_known(estimate: Estimate, attribute: str, sizes: list[Size]) -> str:
    if not sizes:
        return ""
    best, needed = largest(sizes), limits.units_needed(estimate, attribute)
    if estimate.interval == "auto" and is_bootstrapped(estimate) and attribute in ("low", "high"):
        tail = min(limits.least_share(estimate, size, surely=True) for size in sizes)
        if min(best.arms) >= needed and tail >= (1 - estimate.level) / 2:
            return f"it has too few resamples for its level, as {_gives(estimate, best)}"
    return f"it needs {needed} units, and {_gives(estimate, best)}" if 0 < min(best.arms) < needed else ""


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
            causes = [_gives(estimate, largest(sizes(name)))] if sizes(name) else []
            causes += [f"the test is {estimate.alternative}"] if estimate.alternative == "two-sided" else []
            causes += [f"{estimate.adjust} corrects it"] if attribute == "p_adjusted" else []
            remedy = "units"
            if limits.lacks_resamples(estimate, sizes(name)):
                causes, remedy = [f"it has {estimate.resamples:,} resamples", *causes], "resamples"
            proviso = "" if surely else "if its arms share their units, "
            test = estimate.test or ("bootstrap" if limits.has_resampled_p(estimate) else "exact")
            cause = f"{name}.{attribute} is at least {figure(least)}, as {', and '.join(causes)}"
            message = f"{proviso}the {test} test in `{ast.unparse(node)}` can never reject: {cause}."
            yield Finding(place, f"{message} Add {remedy}.", is_error=surely)
            return


def _least(name: str, attribute: str, facts: Facts, sizes: Sizes, surely: bool) -> float:
    """The smallest p-value that any group can have. Both corrections rise with every p in the family."""
    estimate = facts.estimates[name]
    own = limits.least_p(estimate, sizes(name), surely)
    members = [name, *(member for member in estimate.family if member != name)]
    counts = [facts.group_counts.get(member) if facts.estimates[member].by else 1 for member in members]
    if attribute == "p" or not all(counts):
        return own
    family = [
        p
        for member, count in zip(members, counts, strict=True)
        for p in [limits.least_p(facts.estimates[member], sizes(member), surely)] * (count or 0)
    ]
    return (holm if estimate.adjust == "holm" else benjamini_hochberg)(family)[0]
