"""Leaving out of a simulation the intervals, tests and resamples that no rule would see."""

import ast
import math
from collections.abc import Collection

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.analyses.rules.statements import Facts, term_of
from prereg.analyses.rules.syntax import attributes_in, comparisons, parse, sides_of
from prereg.registry.checks.plan_rules import facts_of, placed_rules
from prereg.registry.format.plan import Plan

_RESAMPLES_IN_A_TAIL = 25
_SMALLEST_LEVEL = 1e-12


def attributes_read(plan: Plan) -> dict[str, set[str]]:
    """Return the interval ends and p-values that rules read of each estimate.

    A corrected p-value depends on its whole family, so it counts as read of every member.
    """
    read: dict[str, set[str]] = {}
    for _, rule in placed_rules(plan):
        for name, attribute in attributes_in(parse(rule)):
            if attribute == "n":
                continue
            family = plan.estimates[name].family if attribute == "p_adjusted" else []
            for member in (name, *family):
                read.setdefault(member, set()).add(attribute)
    return read


def without_unseen_work(plan: Plan, name: str, attributes: Collection[str]) -> Estimate:
    """Return an estimate that is cheaper to compute, given that rules read only these attributes of it."""
    estimate = plan.estimates[name]
    if not attributes:
        return replace(estimate, interval="none", seed=None)
    if "p" not in attributes and "p_adjusted" not in attributes:
        estimate = replace(estimate, test=None)
    return replace(estimate, resamples=_enough_resamples(plan, name))


def _enough_resamples(plan: Plan, name: str) -> int:
    """Return enough resamples for the smallest tail that a rule turns on, and no more than the plan's."""
    estimate = plan.estimates[name]
    smallest_level = min([1 - facts_of(plan).estimates[name].level, *_levels_tested(plan, name)])
    stages = plan.stages()
    if stages and plan.is_staged(estimate):
        smallest_level *= min(stages.shares)
    # A two-sided level is shared between two tails.
    enough = 2 * _RESAMPLES_IN_A_TAIL / max(smallest_level, _SMALLEST_LEVEL)
    return round(min(estimate.resamples, enough))


def _levels_tested(plan: Plan, name: str) -> list[float]:
    """Return each level that a rule holds this estimate's raw p-value against.

    At its strictest, a correction divides the level by the number of tests in the family.
    """
    facts = facts_of(plan)
    family = plan.estimates[name].family or [name]
    levels = []
    for _, rule in placed_rules(plan):
        for comparison in comparisons(rule):
            for owner, attribute in attributes_in(comparison):
                if attribute == "p" and owner == name:
                    levels.append(_smallest_constant(comparison, facts))
                elif attribute == "p_adjusted" and owner in family:
                    levels.append(_smallest_constant(comparison, facts) / _number_of_tests(family, facts))
    return levels


def _smallest_constant(comparison: ast.Compare, facts: Facts) -> float:
    """Return the smallest side that the plan fixes. If there is none, any level may matter, so return 0."""
    terms = [term_of(side, facts) for side in sides_of(comparison)]
    return min((term for term in terms if isinstance(term, float)), default=0.0)


def _number_of_tests(family: list[str], facts: Facts) -> float:
    """Return how many p-values are corrected together, or infinity if the plan does not list the groups."""
    tests = 0.0
    for member in family:
        tests += facts.group_counts.get(member, math.inf) if facts.estimates[member].by else 1
    return tests
