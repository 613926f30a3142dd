"""Tables drawn from stated spreads: normal scores, and yes/no answers from a probit model."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate
from prereg.analyses.inference.design import Floats
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.columns import Label, TypedLabels
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions, key_for
from prereg.power.sources.constraints import Constraint, VarianceComponent, contrast_weights, solve_variances
from prereg.power.sources.layout import (
    DrawTable,
    GroupArms,
    RowLayout,
    Shifts,
    SimulatedTable,
    component_shapes,
    grid_layout,
    groups_of,
)
from prereg.power.sources.leaves import Leaves, label_columns, leaves_on, measured_columns
from prereg.registry.format.cells import combinations
from prereg.registry.format.phase import Phase
from prereg.registry.format.plan import Plan


@dataclass
class StatedSource:
    """A `TableSource` without data. Its columns are independent, and two levels of units are crossed."""

    conditions: list[TypedLabels]
    units: list[str]
    rollouts: int
    is_paired: Sequence[bool]
    """For each level, whether the conditions share their units."""
    components: Mapping[str, Sequence[VarianceComponent]]
    """Each measured column's variances, in the order of `component_shapes`. A yes/no column may have none."""
    yes_no_columns: Collection[str]
    origin: str = "stated spreads"

    def starting_values(self, leaf: Estimate, arms: Sequence[list[int]]) -> list[float]:
        return [0.0] * len(arms)

    def sampler(self, shape: Sequence[int]) -> tuple[RowLayout, DrawTable]:
        one_set = np.zeros(len(self.conditions), dtype=int)
        a_set_each = np.arange(len(self.conditions))
        unit_sets = [one_set if is_paired else a_set_each for is_paired in self.is_paired]
        layout = grid_layout(shape, self.units, unit_sets)

        def draw(rng: np.random.Generator, means: Shifts) -> SimulatedTable:
            columns = {name: self._draw_column(rng, name, means[name], shape) for name in self.components}
            return SimulatedTable(layout, columns, self.rollouts)

        return layout, draw

    def _draw_column(
        self, rng: np.random.Generator, name: str, means: Floats, shape: Sequence[int]
    ) -> Floats:
        components = self.components[name]
        by_condition = (-1, *[1] * len(shape))  # the shape in which a value a condition broadcasts over units
        noise = np.zeros((len(means), *shape))
        for component, drawn_shape in zip(components, component_shapes(shape), strict=False):
            own_sd = np.sqrt(component.own).reshape(by_condition)
            noise += own_sd * rng.standard_normal((len(means), *drawn_shape))
            noise += np.sqrt(component.shared) * rng.standard_normal(drawn_shape)
        if name not in self.yes_no_columns:
            return (noise + means.reshape(by_condition)).ravel()
        # The noise is added on the probit scale, so that a unit's true rate stays from 0 to 1. Scaling it by
        # the probit's slope keeps the stated spread to first order. Noise pulls the mean rate towards a
        # half, which is undone exactly, since E[Φ(c + sZ)] = Φ(c / √(1 + s²)).
        probit = ndtri(np.clip(means, 1e-12, 1 - 1e-12))
        slope = np.sqrt(2 * np.pi) * np.exp(probit**2 / 2)
        variance = sum(component.own + component.shared for component in components)
        centre = probit * np.sqrt(1 + slope**2 * variance)
        true_rates = ndtr(centre.reshape(by_condition) + slope.reshape(by_condition) * noise)
        return np.asarray(rng.binomial(self.rollouts, true_rates.ravel()) / self.rollouts)


def stated_source(
    plan: Plan, phase_name: str, leaves: Leaves, units: list[str], assumptions: Assumptions
) -> StatedSource:
    """Return the source for a phase with no pilot. Raise UsageError if the assumptions do not fix one."""
    phase = plan.phases[phase_name]
    for name, leaf in leaves.items():
        if not statistic_of(leaf).is_location or leaf.quantile != 0.5 or leaf.covariates:
            raise UsageError(
                f"{name} is the {describe_estimate(leaf)}, which a mean and a spread do not fix. "
                f"Give a pilot: --pilot {phase_name}=FILE."
            )
    conditions = _conditions(phase, leaves)
    # Without cluster columns, each row is a unit that no other condition has.
    unpaired = set(assumptions.unpaired).union(*(leaf.unpaired for leaf in leaves.values()))
    is_paired = [unit not in unpaired for unit in units] or [False]
    yes_no_columns = [column for column in measured_columns(leaves) if phase.types()[column] == "boolean"]
    components = {}
    for column in measured_columns(leaves):
        own_leaves = leaves_on(leaves, column)
        components[column] = _variance_components(plan, own_leaves, conditions, is_paired, assumptions.sd)
        if not components[column] and column not in yes_no_columns:
            name = next(iter(own_leaves))
            raise UsageError(f"{name} has no spread. Give --sd {name}=NUMBER, or --pilot {phase_name}=FILE.")
    return StatedSource(conditions, units, assumptions.rollouts, is_paired, components, yes_no_columns)


def _conditions(phase: Phase, leaves: Leaves) -> list[TypedLabels]:
    """Return each combination of labels that some estimate reads."""
    listed = phase.listed_labels()
    choices = {}
    for column in label_columns(leaves):
        choices[column] = listed.get(column) or _labels_named(leaves, column)
        if not choices[column]:
            advice = "Add them to `expect`, or give a pilot."
            raise UsageError(f"The plan does not list the labels of {column}. {advice}")
    conditions = []
    for labels in combinations(choices):
        if any(leaf.admits(labels) for leaf in leaves.values()):
            conditions.append(labels)
    return conditions


def _labels_named(leaves: Leaves, column: str) -> list[Label]:
    """Return the labels of a column that the estimates' `compare` and `where` name."""
    labels = []
    for leaf in leaves.values():
        labels += {**leaf.where, **leaf.compare}.get(column, [])
    return list(dict.fromkeys(labels))


def _variance_components(
    plan: Plan,
    leaves: Leaves,
    conditions: list[TypedLabels],
    is_level_paired: Sequence[bool],
    stated_sds: Mapping[str, list[float]],
) -> list[VarianceComponent]:
    """Return the components that give one column's estimates their `--sd`. If none has any, return none."""
    is_paired = list(is_level_paired)
    if len(is_paired) == 2:
        # The residual belongs to a run and an item together, so it is paired only if both are.
        is_paired.append(all(is_level_paired))
    constraints: list[list[Constraint]] = [[] for _ in is_paired]
    for name, leaf in leaves.items():
        for group in groups_of(leaf, conditions, plan.groups(leaf)):
            key = key_for(stated_sds, name, group.labels)
            if key is None:
                continue
            _require_one_sd_each(key, stated_sds[key], len(is_paired))
            for component, sd in enumerate(stated_sds[key]):
                for weights in _sums_with_that_sd(leaf, group, len(conditions), is_paired[component]):
                    constraints[component].append(Constraint(f"--sd {key}", weights, sd**2))
    if not constraints[0]:
        return []
    return [
        solve_variances(own, is_paired=paired) for own, paired in zip(constraints, is_paired, strict=True)
    ]


def _require_one_sd_each(key: str, sds: list[float], component_count: int) -> None:
    if len(sds) == component_count:
        return
    if component_count == 1:
        raise UsageError(f"--sd {key} takes one number.")
    raise UsageError(f"--sd {key} takes three numbers: between runs, between items, and left over.")


def _sums_with_that_sd(
    leaf: Estimate, group: GroupArms, condition_count: int, is_paired: bool
) -> list[Floats]:
    """Return the weights of what `--sd` describes: the difference if units are paired, or else each arm."""
    if is_paired:
        return [contrast_weights(condition_count, group.arms, leaf.signs())]
    weights = []
    for arm in group.arms:
        for condition in arm:
            weights.append(contrast_weights(condition_count, [[condition]], [1]))
    return weights
