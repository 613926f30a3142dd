"""Which settings of an estimate go together, and which of them can affect its numbers."""

from collections.abc import Iterator

from msgspec.structs import replace

from prereg.analyses.estimate import AUTO_VERSION, MEANS, Estimate

QUANTILES = ("median", "quantile")
ROUGH = (*QUANTILES, "custom")
"""Statistics that may jump as one unit changes, for which a jackknife fails and `auto` resamples."""

MOST_ENUMERATED = 7
"""So few units have so few distinct resamples that the seed would move a bound by a whole step."""

Misfits = Iterator[tuple[str, str]]
_DEFAULTS = Estimate(source="", statistic="", columns=[])
_NEED_UNITS = ("interval", "level", "resamples", "test", "alternative", "margin", "adjust")


def misfits(estimate: Estimate) -> Misfits:
    """Each setting that cannot work, as its key in the plan and a message."""
    yield from _contrasts(estimate)
    yield from _units(estimate)
    yield from _tests(estimate)


def normalised(estimate: Estimate, seed: int) -> Estimate:
    """The estimate with all that decides its numbers and nothing else, so that equal means unchanged."""
    if estimate.statistic == "quantile" and estimate.quantile == 0.5:
        estimate = replace(estimate, statistic="median")
    # A margin of 0.5 tests the share of all pairs that improved, and none tests only the untied ones.
    if estimate.statistic != "improved" and estimate.margin == estimate.no_effect():
        estimate = replace(estimate, margin=None)
    auto = estimate.interval == "auto" and estimate.cluster is not None
    resamples = is_bootstrapped(estimate) or estimate.test == "permutation"
    return replace(
        estimate,
        auto_version=AUTO_VERSION if auto else None,
        seed=seed if resamples else None,
        resamples=estimate.resamples if resamples else _DEFAULTS.resamples,
        parts=[_values_only(part) for part in estimate.parts],
    )


def is_bootstrapped(estimate: Estimate) -> bool:
    if estimate.interval == "auto":
        is_rough = estimate.statistic in ROUGH and not by_order_statistics(estimate)
        return is_rough and estimate.cluster is not None
    return estimate.interval in ("percentile", "bca")


def by_order_statistics(estimate: Estimate) -> bool:
    """Whether `auto` has an exact interval for this quantile."""
    return estimate.statistic in QUANTILES and not estimate.compare and has_one_level(estimate)


def has_one_level(estimate: Estimate) -> bool:
    """Groups are one level of units, however many columns name them."""
    return bool(estimate.parts) or len(estimate.cluster or ()) < 2


def _values_only(part: Estimate) -> Estimate:
    """An estimate across groups reads no interval of its parts, so changing one must not amend it."""
    unread = {key: getattr(_DEFAULTS, key) for key in (*_NEED_UNITS, "seed", "auto_version")}
    return replace(part, family=[], **{**unread, "interval": "none"})


def _contrasts(estimate: Estimate) -> Misfits:
    statistic, compared = estimate.statistic, len(estimate.compare)
    if compared > 2:
        advice = "Use by for others."
        yield "compare", f"compare takes one column, or two for a difference of differences. {advice}"
    if statistic in ("cohens_d", "improved") and compared != 1:
        yield statistic, f"{statistic} compares two arms. Give compare: {{COLUMN: [first, second]}}."
    if estimate.contrast == "ratio" and compared != 1:
        yield "contrast", "a ratio compares two arms. Give compare: {COLUMN: [numerator, denominator]}."
    if estimate.contrast == "ratio" and statistic not in (*MEANS, *ROUGH, "sd", "count"):
        yield "contrast", f"a ratio of {statistic} has no meaning. Remove contrast."


def _units(estimate: Estimate) -> Misfits:
    statistic, cluster = estimate.statistic, estimate.cluster
    if statistic == "count" and cluster is not None:
        yield "cluster", "a count is exact and has no interval. Remove cluster, or estimate a rate."
    if statistic == "improved" and not cluster:
        yield statistic, "improved needs to know the pairs. Give cluster: [COLUMN] that both arms share."
    if cluster is None:
        for key in _NEED_UNITS:
            if getattr(estimate, key) != getattr(_DEFAULTS, key):
                yield key, f"{key} needs the independent units. Add cluster: [COLUMN], or cluster: rows."
    elif len(cluster) > 2 and not estimate.parts:
        yield "cluster", "cluster takes at most two levels. Leave out the innermost: its rows are averaged."
    if estimate.interval == "t" and statistic in QUANTILES:
        yield "interval", f"a {statistic} has no t interval. Use auto, percentile or bca."


def _tests(estimate: Estimate) -> Misfits:
    test, margin = estimate.test, estimate.margin
    if estimate.alternative == "equivalent":
        centre = estimate.no_effect()
        if estimate.statistic == "improved":
            advice = "Put bounds on .low and .high in the rule."
            yield "alternative", f"improved has no test of equivalence. {advice}"
        elif margin is None or margin <= centre:
            advice = f"Give a margin above {centre:g}."
            yield "alternative", f"equivalence needs the upper end of its range. {advice}"
    if test is None:
        return
    if estimate.statistic not in MEANS:
        yield "test", f"the {test} test is for a mean or rate. Remove test: the interval gives a p-value."
    if test == "t":
        return
    if not has_one_level(estimate):
        yield "test", f"the {test} test takes one level of units. Use test: t for runs and items."
    if estimate.contrast == "ratio" or len(estimate.compare) > 1:
        yield "test", f"the {test} test is for one arm or a difference of two. Use test: t."
    if test == "mcnemar":
        if estimate.statistic != "rate" or not estimate.compare or not estimate.cluster:
            advice = "Give rate, compare and cluster: [COLUMN]."
            yield "test", f"McNemar's test is for paired yes/no values. {advice}"
        if margin:
            yield "margin", "McNemar's test has no margin. Remove test: the interval's own test takes one."
