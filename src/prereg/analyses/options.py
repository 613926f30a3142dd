"""Which settings of an estimate go together, and which of them can affect its numbers."""

from collections.abc import Iterator

from msgspec.structs import replace

from prereg.analyses.estimate import AUTO_VERSION, Estimate
from prereg.analyses.statistics import statistic_of
from prereg.analyses.statistics.base import Misfit

TESTS_OF_UNITS = ("permutation", "wilcoxon", "mcnemar")
"""These tests count every unit the same, however many rows it has."""

_DEFAULTS = Estimate(source="", statistic="", columns=[])
_KEYS_THAT_NEED_UNITS = ("interval", "level", "resamples", "test", "alternative", "margin", "adjust")


def misfits(estimate: Estimate) -> Iterator[Misfit]:
    """Yield each setting that cannot work, the most basic first."""
    yield from _contrast_misfits(estimate)
    yield from _cluster_misfits(estimate)
    yield from _range_misfits(estimate)
    yield from _weight_misfits(estimate)
    yield from _design_misfits(estimate)
    yield from _fold_misfits(estimate)
    yield from statistic_of(estimate).misfits()
    yield from _equivalence_misfits(estimate)
    yield from _test_misfits(estimate)


def normalised(estimate: Estimate, seed: int) -> Estimate:
    """Return the estimate with all that decides its numbers and nothing else.

    Two estimates that are equal in this form give the same numbers, so a change between them is none.
    """
    estimate = statistic_of(estimate).normalised()
    is_random = is_bootstrapped(estimate) or estimate.test == "permutation"
    return replace(
        estimate,
        weight=estimate.weight if estimate.cluster and not estimate.parts else _DEFAULTS.weight,
        seed=seed if is_random else None,
        resamples=estimate.resamples if is_random else _DEFAULTS.resamples,
        parts=[_without_interval(part) for part in estimate.parts],
    )


def is_bootstrapped(estimate: Estimate) -> bool:
    """Return whether the estimate's interval comes from resamples."""
    if estimate.interval == "auto":
        return estimate.cluster is not None and statistic_of(estimate).auto_resamples()
    return estimate.interval in ("percentile", "bca")


def _without_interval(part: Estimate) -> Estimate:
    """An estimate across groups reads no interval of its parts, so changing one must not amend it."""
    defaults = {key: getattr(_DEFAULTS, key) for key in (*_KEYS_THAT_NEED_UNITS, "seed")}
    version = None if part.is_version_1 else AUTO_VERSION
    return replace(replace(part, **defaults), family=[], row_key=[], interval="none", auto_version=version)


def _contrast_misfits(estimate: Estimate) -> Iterator[Misfit]:
    name = estimate.statistic
    statistic = statistic_of(estimate)
    compared = len(estimate.compare)
    if compared > 2:
        advice = "Use by for others."
        yield Misfit("compare", f"compare takes one column, or two for a difference of differences. {advice}")
    if statistic.compares_arms and compared != 1:
        yield Misfit(name, f"{name} compares two arms. Give compare: {{COLUMN: [first, second]}}.")
    if estimate.contrast == "ratio" and compared != 1:
        advice = "Give compare: {COLUMN: [numerator, denominator]}."
        yield Misfit("contrast", f"a ratio compares two arms. {advice}")
    if estimate.contrast == "ratio" and not statistic.allows_ratio:
        yield Misfit("contrast", f"a ratio of {name} has no meaning. Remove contrast.")


def _cluster_misfits(estimate: Estimate) -> Iterator[Misfit]:
    name = estimate.statistic
    statistic = statistic_of(estimate)
    if not statistic.has_interval and estimate.cluster is not None:
        yield Misfit("cluster", f"a {name} is exact and has no interval. Remove cluster, or estimate a rate.")
    if statistic.needs_pairs and not estimate.cluster:
        yield Misfit(name, f"{name} needs to know the pairs. Give cluster: [COLUMN] that both arms share.")
    if estimate.cluster is None:
        for key in _KEYS_THAT_NEED_UNITS:
            if getattr(estimate, key) != getattr(_DEFAULTS, key):
                advice = "Add cluster: [COLUMN], or cluster: rows."
                yield Misfit(key, f"{key} needs the independent units. {advice}")
    elif len(estimate.cluster) > 2 and not estimate.parts:
        advice = "Leave out the innermost: its rows stay together anyway."
        yield Misfit("cluster", f"cluster takes at most two levels. {advice}")


def _range_misfits(estimate: Estimate) -> Iterator[Misfit]:
    if not estimate.score_range:
        return
    if estimate.statistic != "mean":
        yield Misfit("range", f"range goes with a mean of numbers, not a {estimate.statistic}. Remove it.")
    # Only a table's rows are held against a range, so other estimates must keep to it by their nature.
    least, most = estimate.score_range
    for name, part in zip(estimate.columns, estimate.parts, strict=False):
        part_least, part_most = statistic_of(part).contrast_range()
        if part_least < least or part_most > most:
            advice = f"Give {name} a range too, widen this one, or remove it."
            yield Misfit("range", f"{name} can lie outside {least:g} to {most:g}. {advice}")


def _weight_misfits(estimate: Estimate) -> Iterator[Misfit]:
    statistic = statistic_of(estimate)
    has_units_of_rows = bool(estimate.cluster) and not estimate.parts
    if estimate.weight == "rows" and estimate.test in TESTS_OF_UNITS and has_units_of_rows:
        yield Misfit(
            "weight", f"the {estimate.test} test counts units equally. Remove weight, or use test: t."
        )
    if estimate.weight != "units":
        return
    if not estimate.cluster:
        yield Misfit("weight", "weight: units needs to know the units. Add cluster: [COLUMN].")
    if not statistic.allows_averaging:
        yield Misfit("weight", f"{estimate.statistic} cannot average a unit's rows. Remove weight.")
    for column in estimate.categories:
        yield Misfit("weight", f"{column} is text, so a unit's rows cannot be averaged. Remove weight.")


def _design_misfits(estimate: Estimate) -> Iterator[Misfit]:
    statistic = statistic_of(estimate)
    cluster = estimate.cluster or []
    if estimate.fixed and estimate.cluster is None:
        yield Misfit("fixed", "fixed says what an interval may ignore. Add cluster, or remove it.")
    if not set(estimate.unpaired) <= set(cluster) or (estimate.unpaired and not estimate.compare):
        yield Misfit("unpaired", "unpaired takes columns of cluster, and needs compare.")
    if estimate.unpaired and (statistic.needs_pairs or estimate.fixed_arm or estimate.folds):
        yield Misfit("unpaired", "this estimate needs its arms paired. Remove unpaired.")
    if not estimate.fixed_arm:
        return
    [(column, labels), *others] = estimate.fixed_arm.items()
    is_one_arm = not others and len(labels) == 1 and labels[0] in estimate.compare.get(column, ())
    if not is_one_arm or len(estimate.compare) > 1:
        yield Misfit("fixed", "a fixed arm is one of the two in compare. Write fixed: {COLUMN: LABEL}.")
    if not cluster:
        yield Misfit("fixed", "a fixed arm needs the other arm's runs. Add cluster: [seed, item].")
    if not (statistic.is_mean or statistic.needs_pairs):
        yield Misfit(
            "fixed", "a fixed arm goes with a mean, a rate or pairs. Compute one number for each run."
        )


def _fold_misfits(estimate: Estimate) -> Iterator[Misfit]:
    if not estimate.folds:
        return
    if estimate.cluster is None or estimate.parts:
        yield Misfit("folds", "folds needs to know the folds. Add cluster: [fold], or [repeat, fold].")
    if not statistic_of(estimate).is_mean or estimate.contrast == "ratio":
        yield Misfit("folds", "folds goes with a mean or a difference of means. Score each fold first.")
    if estimate.interval != "auto" or estimate.test:
        yield Misfit("folds", "only the corrected t interval allows for folds. Remove interval and test.")


def _equivalence_misfits(estimate: Estimate) -> Iterator[Misfit]:
    if estimate.alternative != "equivalent":
        return
    no_effect = statistic_of(estimate).no_effect()
    if estimate.margin is None or estimate.margin <= no_effect:
        advice = f"Give a margin above {no_effect:g}."
        yield Misfit("alternative", f"equivalence needs the upper end of its range. {advice}")


def _test_misfits(estimate: Estimate) -> Iterator[Misfit]:
    test = estimate.test
    statistic = statistic_of(estimate)
    if test is None:
        return
    if not statistic.is_mean:
        advice = "Remove test: the interval gives a p-value."
        yield Misfit("test", f"the {test} test is for a mean or rate. {advice}")
    if test == "t":
        return
    if not estimate.has_one_level():
        yield Misfit("test", f"the {test} test takes one level of units. Use test: t for runs and items.")
    if estimate.contrast == "ratio" or len(estimate.compare) > 1:
        yield Misfit("test", f"the {test} test is for one arm or a difference of two. Use test: t.")
    if test != "mcnemar":
        return
    if not (statistic.is_rate and estimate.compare and estimate.cluster):
        advice = "Give rate, compare and cluster: [COLUMN]."
        yield Misfit("test", f"McNemar's test is for paired yes/no values. {advice}")
    if estimate.margin:
        advice = "Remove test: the interval's own test takes one."
        yield Misfit("margin", f"McNemar's test has no margin. {advice}")
