"""What a statistic declares and computes. The defaults suit a smooth, unbounded statistic of one column."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from prereg.analyses.contrasts import contrast
from prereg.analyses.estimate import RANGE_VERSION, ROUNDING, Estimate, Value
from prereg.artifacts.columns import Column

if TYPE_CHECKING:
    from prereg.analyses.inference.design import Codes, Floats, Sample
    from prereg.analyses.inference.intervals import Interval
    from prereg.analyses.inference.weighted import Weighted


class Misfit(NamedTuple):
    """A setting that cannot work, as its key in the plan and a message."""

    key: str
    message: str


class StatisticOption(NamedTuple):
    """A key that a plan gives with this statistic, and may give with none that lacks it."""

    key: str
    field: str
    """The field of `Estimate` that stores it."""
    type: type
    help: str
    example: str
    between: tuple[float, float] | None = None
    """A number must lie strictly between these."""
    fault: Callable[[Any], str | None] | None = None
    """It returns what is wrong with a value, or None."""
    is_required: bool = True


def one_of(*choices: str) -> Callable[[Any], str | None]:
    """Return the `fault` of an option that takes one of these words."""
    return lambda word: None if word in choices else f"{word} is not one of: {', '.join(choices)}."


class NumberKind(NamedTuple):
    """A kind of number that has no unit."""

    phrase: str
    names: tuple[str, ...]
    """The words by which a threshold's `unit` may name this kind, even if a column has such a unit."""


COUNT = NumberKind("a count", ("count", "row", "group", "unit", "item", "pair"))
SHARE = NumberKind("a share", ("share", "fraction", "proportion", "rate", "probability"))
CORRELATION = NumberKind("a correlation", ("correlation", "r", "rho", "pearson", "spearman"))


class RowCheck(NamedTuple):
    """An SQL condition on the measured columns x0, x1… that every row must meet, and the note otherwise."""

    condition: str
    note: str


class Statistic:
    """One statistic, as one estimate uses it. A subclass must give `help` and `of_arm`."""

    # How a plan writes it.

    help: str
    """One sentence, which an editor shows for the plan's key."""
    phrase = "{estimate.statistic} of {columns}"
    """What a report calls it."""
    column_count: int | None = 1
    """The number of columns that it takes, or None for any number."""
    options: tuple[StatisticOption, ...] = ()
    reads_categories = False
    """Whether values are only matched or counted. They may then be text, and must be of one type."""
    row_check: RowCheck | None = None
    fewest_values = 0
    """How many of its columns a row must fill, which matters only if some are `optional_columns`."""

    # Which other settings it goes with.

    has_interval = True
    compares_arms = False
    """Whether it is itself a comparison of two arms, and not a number for each arm."""
    needs_pairs = False
    """Whether it is a share of the pairs that the two arms' units form."""
    allows_ratio = False
    works_across_groups = False

    # What kind of number it is.

    least = -math.inf
    most = math.inf
    is_whole = False
    keeps_unit = False
    """Whether it has its column's unit, as a mean does."""
    kind: NumberKind | None = None
    """What it is when it has no unit, if that is known."""
    is_location = False
    """Whether it lies among its values and shifts with them, so that `power` can set it to a number."""
    is_slope = False
    """Whether adding a multiple of its second column to its first adds as much to it, as `power` does."""
    is_mean = False
    """Whether it is a plain mean of units. Only those have the named tests."""
    is_share = False
    """Whether it is a share of yeses, whose automatic interval stays within its range."""

    # How it treats the data.

    is_smooth = True
    """False if one unit can make it jump. The jackknife then fails, and `auto` resamples."""
    allows_averaging = True
    """Whether it has a meaning on the averages of units, which `weight: units` asks for. Labels have none."""
    depends_on_ties = False
    """Whether a simulation must keep a pilot's ties."""
    needs_spread = True
    """Whether a constant column leaves it without an interval."""
    divides_by_spread = False
    """Whether a constant column leaves it undefined, even if rounding error makes that column vary."""
    can_be_simulated = True
    checks_design = True
    """Whether the table is held against the design that the plan states."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate

    @property
    def is_rate(self) -> bool:
        """Return whether it is the mean of a column whose values lie from 0 to 1."""
        return self.is_mean and self.is_share

    @property
    def averages_rows(self) -> bool:
        """Return whether the sample has one observation for each unit in each arm, and not one for each row.

        Clusters decide only the uncertainty, so by default a statistic sees every row. `Design` says which
        rows share a unit, and the jackknife and the bootstrap weight those together. A mean loses nothing
        by averaging, and a pair needs one number from each arm.
        """
        return self.is_mean or self.needs_pairs or self.estimate.weight == "units"

    @property
    def weighs_rows(self) -> bool:
        """Return whether an average counts for as many rows as went into it."""
        return self.is_mean and self.estimate.weight == "rows"

    @property
    def is_unitless(self) -> bool:
        """Return whether it is known to have no unit, whatever its columns have."""
        return self.kind is not None and not self.keeps_unit

    # Checking a plan.

    def measured_columns(self) -> list[str]:
        """Return the table's columns that it measures, given what the plan wrote."""
        return self.estimate.columns

    def optional_columns(self) -> list[str]:
        """Return the measured columns that may be empty in a usable row. The sample then has NaN there."""
        return []

    def text_columns(self) -> list[str]:
        """Return the measured columns that may be text."""
        return self.category_columns()

    def category_columns(self) -> list[str]:
        """Return the measured columns whose values are only matched. The sample has a code for each."""
        return self.estimate.columns if self.reads_categories else []

    def describe(self) -> str:
        """Return what a report calls it, with its columns."""
        columns = " and ".join(self.estimate.columns) or "rows"
        return self.phrase.format(estimate=self.estimate, columns=columns)

    def for_columns(self, columns: Mapping[str, Column]) -> Estimate:
        """Return the estimate as it is meant for measured columns of these declared types."""
        return self.estimate

    def misfits(self) -> Iterator[Misfit]:
        """Yield the settings that this statistic cannot take, beyond what the attributes above say."""
        yield from ()

    def normalised(self) -> Estimate:
        """Return the one spelling of the estimate that is stored, so that another is no amendment."""
        if self.estimate.margin == self.no_effect():
            return replace(self.estimate, margin=None)
        return self.estimate

    def contrast_range(self) -> tuple[float, float]:
        """Return the least and the most that the estimate can be, once its arms are compared."""
        if self.estimate.contrast == "ratio":
            return (0.0 if self.least >= 0 else -math.inf), math.inf
        if self.estimate.compare and not self.compares_arms:
            widest = (self.most - self.least) * len(self.estimate.compare)
            return -widest, widest
        return self.least, self.most

    def no_effect(self) -> float:
        """Return the value that means that there is no effect."""
        return 1.0 if self.estimate.contrast == "ratio" else 0.0

    def null(self) -> float:
        """Return the value that the p-value tests."""
        return self.no_effect() if self.estimate.margin is None else self.estimate.margin

    def auto_resamples(self) -> bool:
        """Return whether `auto` is a bootstrap for this estimate, which then needs a seed."""
        return not self.is_smooth

    def units_needed(self, attribute: str) -> int:
        """Return how many units each arm needs for `auto` to give this attribute at all."""
        return 2

    def exact_test_chance(self) -> float | None:
        """Return c if the p-value is a binomial test's, whose tail on n units is at least cⁿ; else None."""
        return None

    # Computing.

    def of_arm(self, sample: Sample, rows: Codes) -> Weighted:
        """Return the statistic of the arm that has these observations, in the form of `inference.weighted`.

        The observations are the table's rows, unless `averages_rows` says otherwise.
        """
        raise NotImplementedError

    def combine(self, arms: Sequence[Any]) -> Any:
        """Return the estimate, given the result of `of_arm` for each arm."""
        return contrast(self.estimate, arms)

    def weighted(self, sample: Sample) -> Weighted:
        """Return the whole estimate as a function of the observations' weights."""
        arms = [(rows, self.of_arm(sample, rows)) for rows in sample.design.arm_rows]

        def evaluate(weights: Floats) -> Any:
            return self.combine([of_arm(weights.take(rows, axis=1)) for rows, of_arm in arms])

        return evaluate

    def value(self, sample: Sample) -> float:
        """Return the estimate on the data itself. It may be NaN or infinite."""
        import numpy as np

        return float(self.weighted(sample)(np.ones((1, len(sample.design.arm))))[0])

    def interval(self, sample: Sample, value: float) -> Interval:
        """Return the interval that the plan names. Raises Unknown if the sample gives none."""
        from prereg.analyses.inference import bootstrap, jackknife_intervals

        method = self.estimate.interval
        if method == "t":
            return jackknife_intervals.plain(sample.design, value, self.weighted(sample))
        if method == "auto" and not self.auto_resamples():
            return self.auto_interval(sample, value)
        return bootstrap.of_any_statistic(self.estimate, sample.design, value, self.weighted(sample))

    def auto_interval(self, sample: Sample, value: float) -> Interval:
        """Return the `auto` interval: a jackknife t interval, for one arm on a scale that has no edge."""
        from prereg.analyses.inference import jackknife_intervals
        from prereg.analyses.inference.intervals import within

        transform = jackknife_intervals.transform_for(self.least, self.most)
        if transform and sample.design.arms == 1:
            return jackknife_intervals.transformed(sample.design, value, self.weighted(sample), transform)
        # A unit's influence on a spread or a correlation is skewed even if the units are normal, so it is
        # the values that must show a long tail. Categories cannot.
        allow_for_skew = not self.allows_averaging or jackknife_intervals.has_long_tail(sample)
        interval = jackknife_intervals.plain(sample.design, value, self.weighted(sample), allow_for_skew)
        keeps_range = (self.estimate.auto_version or 1) >= RANGE_VERSION
        return within(interval, *self.contrast_range()) if keeps_range else interval

    def infer(self, sample: Sample, standard: Callable[[Estimate, Sample], Value]) -> Value:
        """Return the value, interval and p-value. `standard` finds them from `value` and `interval`.

        A statistic that is another statistic of derived data overrides this, and passes that one on.
        """
        return standard(self.estimate, sample)

    def tie_tolerance(self) -> float:
        """Return the share of their size by which tied values may differ, since they carry rounding error."""
        return ROUNDING

    def sql_aggregates(self) -> list[str]:
        """Return aggregates of x0, x1… that give an arm's number without arrays, if there are any.

        They are used when the plan names no units, and so asks for no interval. They take the values exactly
        as they are, and stored estimates must recompute by them. ORDER BY fixes the order of a sum's terms.
        """
        return []

    def from_aggregates(self, aggregates: Sequence[Any]) -> Any:
        """Return what `combine` needs of one arm, given the results of `sql_aggregates`."""
        return float(aggregates[0])
