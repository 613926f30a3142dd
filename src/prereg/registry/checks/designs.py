"""Designs that an estimate's interval would get wrong, as far as the plan shows them."""

import re
from collections.abc import Iterator
from functools import partial

from prereg.analyses.estimate import Estimate, Filter, matches_filter
from prereg.analyses.estimation.repeats import repeats_note, repeats_query
from prereg.artifacts.column_names import cross_validation_units, is_fold, is_seed, meaning_of
from prereg.artifacts.columns import label_text
from prereg.registry.checks.file_tables import FileTables
from prereg.registry.checks.findings import Finding, warning
from prereg.registry.format.graph import ESTIMATES
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan


def check_designs(plan: Plan, tables: FileTables) -> Iterator[Finding]:
    """Refuse each estimate whose interval would leave out a source of variation that its table has.

    An estimate that is already registered under version 1 keeps its numbers, so it is only warned of.
    """
    for name, estimate in plan.estimates.items():
        fault = design_fault(plan, estimate) or _repeats_in_file(plan, estimate, tables)
        if fault:
            yield Finding((ESTIMATES, name, "cluster"), fault, is_error=not estimate.is_version_1)
        elif doubt := _runs_lost_in_query(plan, estimate):
            yield warning((ESTIMATES, name, "cluster"), doubt)


def design_fault(plan: Plan, estimate: Estimate) -> str | None:
    """Return what the plan alone shows to be wrong with the estimate's design, and what to write."""
    if estimate.cluster is None or estimate.parts:
        return None
    phase = plan.phases[estimate.source]
    for leaf in estimate.leaves():
        fault = _ignored_folds(leaf, phase) or _ignored_runs(leaf, phase) or _unequal_runs(leaf, phase)
        if fault:
            return fault
    return None


def _repeats_in_file(plan: Plan, estimate: Estimate, tables: FileTables) -> str | None:
    if not estimate.row_key:
        return None
    for leaf in estimate.leaves():
        if tables.query(leaf.source, partial(repeats_query, leaf)):
            return f"in {plan.phases[leaf.source].source}, {repeats_note(leaf)}."
    return None


def _pooled_columns(estimate: Estimate, phase: Phase) -> list[str]:
    """Return the columns that may have several labels within one arm, and that are not declared fixed."""
    listed = phase.listed_labels()
    pooled = []
    for column in phase.columns:
        if column in (*estimate.columns, *estimate.by, *estimate.compare, *estimate.fixed):
            continue
        labels = estimate.where.get(column, listed.get(column))
        if labels is None or len(labels) > 1:
            pooled.append(column)
    return pooled


def _ignored_folds(estimate: Estimate, phase: Phase) -> str | None:
    """Folds share their training rows, so their scores agree more than independent ones would."""
    units = cross_validation_units(_pooled_columns(estimate, phase))
    folds = list(filter(is_fold, units))
    cluster = f"cluster: [{', '.join(units)}]"
    if folds and not estimate.folds:
        return (
            f"{folds[0]} suggests cross-validation, whose folds are not independent. Write {cluster} with"
            f" folds: NUMBER, or fixed: [{folds[0]}] if the claim is about these fitted models only."
        )
    if estimate.folds and estimate.cluster and not set(units) <= set(estimate.cluster):
        return f"with folds, each unit must be one fitted model. Write {cluster}."
    return None


def _ignored_runs(estimate: Estimate, phase: Phase) -> str | None:
    """All of a run's rows share its luck, so an interval that ignores the runs is far too narrow."""
    cluster = estimate.cluster or []
    if estimate.folds:
        return None
    for column in _pooled_columns(estimate, phase):
        if _is_run(column, phase) and column not in cluster:
            return (
                f"the interval ignores {column}, so a lucky run would pass for an effect. Write cluster:"
                f" [{', '.join([column, *cluster[-1:]])}], or fixed: [{column}] if the claim is about"
                " these runs only."
            )
    return None


def _is_run(column: str, phase: Phase) -> bool:
    return is_seed(column) or (column in phase.matrix and meaning_of([column]) == "run")


def _runs_lost_in_query(plan: Plan, estimate: Estimate) -> str | None:
    """A query that never names the runs pools them, and then the estimate cannot allow for them."""
    if estimate.cluster is None or estimate.parts:
        return None
    for column in _runs_pooled_by(plan, estimate.source):
        if column not in plan.phases[estimate.source].columns:
            return (
                f"the query behind {estimate.source} leaves out {column}, so a lucky run would pass for an"
                f" effect. Select {column} too, and put it in `cluster` or `fixed`."
            )
    return None


def _runs_pooled_by(plan: Plan, name: str) -> list[str]:
    """Return the columns of runs that a query reads, directly or through others, and that none names."""
    query = plan.phases[name]
    if query.kind != "sql" or query.choice:
        return []
    runs = []
    for other in query.row_sources():
        phase = plan.phases[other]
        listed = phase.listed_labels()
        for column in phase.columns:
            if _is_run(column, phase) and (column not in listed or len(listed[column]) > 1):
                runs.append(column)
        runs += _runs_pooled_by(plan, other)
    named = set(re.findall(r"\w+", query.source.lower()))
    return [column for column in runs if column.lower() not in named]


def _unequal_runs(estimate: Estimate, phase: Phase) -> str | None:
    """A matrix may give two arms some labels in common and not others, which is neither paired nor not."""
    if not estimate.cluster or len(estimate.compare) != 1:
        return None
    unit = estimate.cluster[0]
    if estimate.fixed_arm:
        is_item = meaning_of([unit]) == "item"
        return f"with a fixed arm, the runs come first. Write cluster: [seed, {unit}]." if is_item else None
    [(column, arms)] = estimate.compare.items()
    if unit not in phase.matrix or column not in phase.matrix:
        return None
    first, second = (_labels_in_arm(phase, unit, arm) for arm in estimate.arms())
    for arm, own, others in ((arms[0], first, second), (arms[1], second, first)):
        if len(own) == 1 and len(others) > 1:
            label = label_text(arm)
            return f"{label} has one {unit}. If it is one fixed model, write fixed: {{{column}: {label}}}."
    is_lopsided = max(len(first - second), len(second - first)) > estimate.max_missing * len(first | second)
    if first & second and is_lopsided and unit not in estimate.unpaired:
        return f"the arms have some {unit} labels in common, but not all. Write unpaired: [{unit}]."
    return None


def _labels_in_arm(phase: Phase, unit: str, arm: Filter) -> set[str]:
    return {cell[unit] for cell in phase.cells().values() if matches_filter(phase.labels(cell), arm)}
