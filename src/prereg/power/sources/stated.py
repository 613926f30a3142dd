"""Tables drawn from stated spreads: normal scores, and a probit model for scores with a range."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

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
from prereg.power.sources.score_ranges import (
    YES_OR_NO,
    ScoreRange,
    column_ranges,
    on_probit_scale,
    shares_from_noise,
)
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
    """Each measured column's variances, in the order of `component_shapes`."""
    ranges: Mapping[str, ScoreRange]
    yes_no_columns: Collection[str]
    """The spreads of these are of the units' true rates, and the answers add their own."""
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
        bounds = self.ranges.get(name)
        if bounds is None:
            unscaled = np.ones((len(components), len(means)))
            return _by_row(means, shape) + _noise(rng, components, unscaled, shape)

        mean_shares = bounds.share_of(means)
        variances = np.array([component.own + component.shared for component in components])
        of_noise = np.zeros_like(variances)
        for condition, mean in enumerate(mean_shares.tolist()):
            of_shares = variances[:, condition] / bounds.span**2
            of_noise[:, condition] = on_probit_scale(of_shares.tolist(), mean, mean)
        of_noise = of_noise.clip(min=0)  # Runs and items may use up all the spread that the range allows.
        scales = np.sqrt(of_noise / np.where(variances > 0, variances, 1.0))
        noise = _noise(rng, components, scales, shape)
        shares = shares_from_noise(_by_row(mean_shares, shape), noise, _by_row(of_noise.sum(axis=0), shape))
        if name in self.yes_no_columns:
            shares = rng.binomial(self.rollouts, shares) / self.rollouts
        return bounds.score_at(shares)


def _noise(
    rng: np.random.Generator, components: Sequence[VarianceComponent], scales: Floats, shape: Sequence[int]
) -> Floats:
    """Return each row's sum of normal terms. `scales` multiplies them, by component and then by condition."""
    conditions = scales.shape[1]
    by_condition = (conditions, *[1] * len(shape))
    noise = np.zeros((conditions, *shape))
    for component, scale, drawn_shape in zip(components, scales, component_shapes(shape), strict=False):
        own = np.sqrt(component.own).reshape(by_condition) * rng.standard_normal((conditions, *drawn_shape))
        shared = np.sqrt(component.shared) * rng.standard_normal(drawn_shape)
        noise += scale.reshape(by_condition) * (own + shared)
    return noise.ravel()


def _by_row(by_condition: Floats, shape: Sequence[int]) -> Floats:
    return np.repeat(by_condition, math.prod(shape))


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
    ranges = column_ranges(phase, leaves)
    # A whole number from 0 to 1 is a yes or a no, as a boolean is.
    yes_no_columns = [
        name for name in ranges if ranges[name] == YES_OR_NO and phase.types()[name] != "number"
    ]
    components = {}
    for column in measured_columns(leaves):
        own_leaves = leaves_on(leaves, column)
        components[column] = _variance_components(plan, own_leaves, conditions, is_paired, assumptions.sd)
        if components[column]:
            continue
        if column not in yes_no_columns:
            name = next(iter(own_leaves))
            raise UsageError(f"{name} has no spread. Give --sd {name}=NUMBER, or --pilot {phase_name}=FILE.")
        components[column] = [VarianceComponent(own=np.zeros(len(conditions)), shared=0.0)]
    return StatedSource(
        conditions, units, assumptions.rollouts, is_paired, components, ranges, yes_no_columns
    )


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
