"""Tests and intervals with too few units to do what a rule asks of them.

Each check finds the best that an attribute can be with so many units, and asks the prover whether
the comparison that reads it can then still come out both ways.
"""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from prereg.analyses.corrections import benjamini_hochberg, holm
from prereg.analyses.estimate import Estimate
from prereg.analyses.options import is_bootstrapped
from prereg.analyses.rules.prover import Prover
from prereg.analyses.rules.ranges import Range
from prereg.analyses.rules.statements import Facts, opposite, statement_of
from prereg.analyses.rules.syntax import attributes_in, comparisons
from prereg.analyses.statistics import statistic_of
from prereg.registry.checks import limits
from prereg.registry.checks.file_tables import FileTables
from prereg.registry.checks.findings import Finding, error, warning
from prereg.registry.checks.plan_rules import placed_rules
from prereg.registry.checks.sizes import GroupSize, largest, sizes_of
from prereg.registry.format.graph import ESTIMATES
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Place
from prereg.words import figure, plural

_FEW_CLUSTERS = 20
"""Below this many normal units, a 95% percentile interval misses more than 7% of the time."""
_LARGEST_SAMPLE_TRIED = 1_000_000
"""A check builds no larger sample than this."""


@dataclass(frozen=True)
class _AttributeUse:
    """One attribute of one estimate, as one comparison reads it."""

    name: str
    attribute: str
    comparison: ast.Compare
    place: Place
    facts: Facts
    sizes_by_name: Callable[[str], list[GroupSize]]

    @property
    def estimate(self) -> Estimate:
        return self.facts.estimates[self.name]

    @property
    def sizes(self) -> list[GroupSize]:
        return self.sizes_by_name(self.name)

    @property
    def text(self) -> str:
        return f"{self.name}.{self.attribute}"

    def may_hold(self, within: Range) -> bool:
        """Return whether the comparison may hold, if the attribute stays within this range."""
        return self._prover(within).may_hold(statement_of(self.comparison, self.facts))

    def may_go_both_ways(self, within: Range) -> bool:
        """Return whether the comparison may both hold and fail, if the attribute stays within this range."""
        prover = self._prover(within)
        statement = statement_of(self.comparison, self.facts)
        return prover.may_hold(statement) and prover.may_hold(opposite(statement))

    def _prover(self, within: Range) -> Prover:
        return Prover(replace(self.facts, limits={(self.name, self.attribute): within}))


def check_enough_units(plan: Plan, facts: Facts, tables: FileTables) -> Iterator[Finding]:
    """Check each interval, p-value and count that a rule reads against the units that it will have."""

    @cache
    def sizes_by_name(name: str) -> list[GroupSize]:
        return sizes_of(plan, plan.estimates[name], tables)

    for name, estimate in plan.estimates.items():
        if estimate.interval in ("percentile", "bca"):
            yield from _check_enough_clusters(name, estimate, sizes_by_name(name))
    for place, rule in placed_rules(plan):
        for comparison in comparisons(rule):
            for name, attribute in attributes_in(comparison):
                use = _AttributeUse(name, attribute, comparison, place, facts, sizes_by_name)
                finding = _check_count(use) if attribute == "n" else _check_inference(plan, use)
                if finding:
                    yield finding


def _check_enough_clusters(name: str, estimate: Estimate, sizes: list[GroupSize]) -> Iterator[Finding]:
    fewest = min(sizes, key=lambda size: size.smallest_arm, default=None)
    if fewest is not None and fewest.smallest_arm < _FEW_CLUSTERS:
        yield warning(
            (ESTIMATES, name, "interval"),
            f"a {estimate.interval} interval is too narrow with under {_FEW_CLUSTERS} clusters, and "
            f"{_describe_size(estimate, fewest)}. Use `interval: auto`, or add units.",
        )


def _check_count(use: _AttributeUse) -> Finding | None:
    """Only a comparison that never holds is refused. A cap on `n` that always holds is a fair check."""
    most = max((size.most_n for size in use.sizes), default=math.inf)
    if use.may_hold(Range(most=most)) or not use.may_hold(Range()):
        return None
    cause = f"{use.text} is at most {most:,}, which is all that {use.sizes[0].known_from} gives"
    return error(use.place, f"`{ast.unparse(use.comparison)}` can never hold: {cause}. Add units.")


def _check_inference(plan: Plan, use: _AttributeUse) -> Finding | None:
    """Return the gravest finding about an end of an interval, or a p-value."""
    reason = _why_always_unknown(use)
    if reason:
        return error(use.place, f"{use.text} will always be unknown: {reason}. Add units.")
    about_test = _check_test_can_reject(use)
    if about_test and about_test.is_error:
        return about_test
    about_rate = _check_rate_can_move(plan, use)
    if about_rate and about_rate.is_error:
        return about_rate
    return about_test or about_rate


def _why_always_unknown(use: _AttributeUse) -> str | None:
    if not use.sizes:
        return None
    estimate = use.estimate
    best = largest(use.sizes)
    needed = limits.units_needed(estimate, use.attribute)
    if 0 < best.smallest_arm < needed:
        return f"it needs {needed} units, and {_describe_size(estimate, best)}"
    is_bootstrap_end = (
        estimate.interval == "auto" and is_bootstrapped(estimate) and use.attribute in ("low", "high")
    )
    if is_bootstrap_end and best.smallest_arm >= needed:
        tail = min(limits.least_bootstrap_tail(estimate, size, assume_paired=False) for size in use.sizes)
        if tail >= (1 - estimate.level) / 2:
            return f"it has too few resamples for its level, as {_describe_size(estimate, best)}"
    return None


def _check_test_can_reject(use: _AttributeUse) -> Finding | None:
    """It is an error if the test never can, and a warning if it cannot once the arms prove to be paired."""
    if use.attribute not in ("p", "p_adjusted"):
        return None
    for assume_paired in (False, True):
        least = _least_p(use, assume_paired)
        if least == 0 or use.may_go_both_ways(Range(least=least)):
            continue
        # A comparison that no p-value at all could move is not for lack of units.
        if not use.may_go_both_ways(Range(least=0.0)):
            return None
        message = _describe_weak_test(use, least)
        if assume_paired:
            return warning(use.place, f"if its arms share their units, {message}")
        return error(use.place, message)
    return None


def _least_p(use: _AttributeUse, assume_paired: bool) -> float:
    """Return the smallest p-value, raw or corrected as the rule reads it, that any group can have."""
    own = limits.least_p(use.estimate, use.sizes, assume_paired)
    if use.attribute == "p":
        return own
    # Both corrections rise with every p-value in the family, so the best case has each at its least.
    others = [member for member in use.estimate.family if member != use.name]
    family = []
    for member in (use.name, *others):
        estimate = use.facts.estimates[member]
        groups = use.facts.group_counts.get(member) if estimate.by else 1
        if not groups:
            return own
        family += [limits.least_p(estimate, use.sizes_by_name(member), assume_paired)] * groups
    correct = holm if use.estimate.adjust == "holm" else benjamini_hochberg
    return correct(family)[0]


def _describe_weak_test(use: _AttributeUse, least_p: float) -> str:
    estimate = use.estimate
    lacks_resamples = limits.lacks_resamples(estimate, use.sizes)
    causes = []
    if lacks_resamples:
        causes.append(f"it has {estimate.resamples:,} resamples")
    if use.sizes:
        causes.append(_describe_size(estimate, largest(use.sizes)))
    if estimate.alternative == "two-sided":
        causes.append("the test is two-sided")
    if use.attribute == "p_adjusted":
        causes.append(f"{estimate.adjust} corrects it")
    default_test = "bootstrap" if limits.has_resampled_p(estimate) else "exact"
    return (
        f"the {estimate.test or default_test} test in `{ast.unparse(use.comparison)}` can never reject: "
        f"{use.text} is at least {figure(least_p)}, as {', and '.join(causes)}. "
        f"Add {'resamples' if lacks_resamples else 'units'}."
    )


def _check_rate_can_move(plan: Plan, use: _AttributeUse) -> Finding | None:
    """Check that the most extreme yes/no answers would carry a rate's bound or p-value past its bar."""
    # A correction only raises a p-value, so the raw one's limit holds for the corrected one too.
    attribute = use.attribute.removesuffix("_adjusted")
    if not _is_worth_trying_extremes(use, attribute):
        return None
    # Units that average several answers get a t interval, which may be as narrow as they are alike.
    provisos = [] if _has_one_answer_a_unit(plan, use) else ["each unit has one yes or no"]
    within = limits.reachable(use.estimate, attribute, use.sizes, assume_paired=False)
    if use.may_go_both_ways(within):
        provisos.append("its arms share their units")
        within = limits.reachable(use.estimate, attribute, use.sizes, assume_paired=True)
        if use.may_go_both_ways(within):
            return None
    limit = f"at most {figure(within.most)}" if attribute == "low" else f"at least {figure(within.least)}"
    cause = f"{use.text} is {limit}, as {_describe_size(use.estimate, largest(use.sizes))}"
    message = f"the data can never move `{ast.unparse(use.comparison)}`: {cause}. Add units."
    if provisos:
        return warning(use.place, f"if {' and '.join(provisos)}, {message}")
    return error(use.place, message)


def _is_worth_trying_extremes(use: _AttributeUse, attribute: str) -> bool:
    """Trying them imports numpy and runs the real inference, so cheap reasons not to come first."""
    estimate = use.estimate
    if not use.sizes or not limits.has_score_interval(estimate):
        return False
    if any(size.smallest_arm < 2 for size in use.sizes):
        return False
    if attribute == "p" and (estimate.test or estimate.alternative == "equivalent"):
        return False
    best = largest(use.sizes)
    if use.may_go_both_ways(limits.easily_reached(estimate, attribute, best)):
        return False
    return max(best.arms) <= _LARGEST_SAMPLE_TRIED and use.may_go_both_ways(Range())


def _has_one_answer_a_unit(plan: Plan, use: _AttributeUse) -> bool:
    estimate = use.estimate
    if statistic_of(estimate).needs_pairs:
        # Each pair either improved or did not, however many rows it has.
        return True
    is_boolean = plan.phases[estimate.source].types()[estimate.columns[0]] == "boolean"
    return is_boolean and all(size.has_one_row_a_unit for size in use.sizes)


def _describe_size(estimate: Estimate, size: GroupSize) -> str:
    """Return a clause such as `the plan gives 5 item units in each arm`."""
    noun = f"{estimate.cluster[0]} unit" if estimate.cluster else "row"
    clause = f"{size.known_from} gives {plural(size.smallest_arm, noun)}"
    if len(size.arms) == 1:
        return clause
    are_equal = len(set(size.arms)) == 1
    return f"{clause} in each arm" if are_equal else f"{clause} in one arm"
