"""What a plan may write under `estimates:`. The keys of the statistics come from their own files."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from prereg.analyses.estimate import AUTO_VERSION, MOST_RESAMPLES, RANGE_VERSION
from prereg.analyses.statistics import all_statistics
from prereg.artifacts.columns import Label
from prereg.registry.planfile.yaml_lint import whole_number


def _names_as_list(written: Any) -> Any:
    return [written] if isinstance(written, str) else written


def _labels_as_list(written: Any) -> Any:
    return written if isinstance(written, list) else [written]


NameList = Annotated[list[str], BeforeValidator(_names_as_list)]
LabelList = Annotated[list[Label], BeforeValidator(_labels_as_list)]


class _SourceKeys(BaseModel):
    # Only the whole model is ever used, so its bases need no validators of their own.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    source: str | None = Field(None, alias="from", description="The phase whose table is read.")
    across: NameList | None = Field(
        None,
        description="In place of `from`: the statistic is of other estimates, across their groups of "
        "these columns.",
    )


def _statistic_fields() -> dict[str, Any]:
    """Return a field for each statistic, which takes its columns, and one for each of its options."""
    fields: dict[str, Any] = {}
    for name, statistic in all_statistics().items():
        columns: Any = str if statistic.column_count == 1 else NameList
        fields[name] = (columns | None, Field(None, description=statistic.help))
        for option in statistic.options:
            above, below = option.between or (None, None)
            values: Any = NameList if option.type is list else option.type
            fields[option.key] = (values | None, Field(None, gt=above, lt=below, description=option.help))
    return fields


_StatisticKeys = create_model("_StatisticKeys", __base__=_SourceKeys, **_statistic_fields())


class EstimateModel(_StatisticKeys):  # type: ignore[misc, valid-type]
    """One statistic of one phase's table, or of other estimates' groups."""

    where: dict[str, LabelList] = Field(
        {}, description="Keep only the rows with these labels, as `{column: label}` or `{column: [a, b]}`."
    )
    compare: dict[str, LabelList] = Field(
        {},
        description="`{column: [first, second]}` gives first minus second. Two columns give a difference "
        "of differences.",
    )
    against: str | None = Field(
        None,
        description="Compare each label of `compare` with this one. Each is a group, whose column comes "
        "after those of `by`.",
    )
    contrast: Literal["difference", "ratio"] = Field(
        "difference", description="Whether the first arm is taken minus the second, or over it."
    )
    by: NameList = Field([], description="One estimate for each group of these columns.")
    cluster: NameList | None = Field(
        None,
        description="The independent units: one or two columns, outermost first, or `rows`. Without it "
        "there is no interval or p-value.",
    )
    weight: Literal["rows", "units"] | None = Field(
        None,
        description="What counts equally: `rows`, or `units`, whose rows are averaged first. The default "
        "is `rows`, but `units` with a permutation, Wilcoxon or McNemar test.",
    )
    fixed: dict[str, LabelList] | NameList = Field(
        [],
        description="Columns, such as `seed`, whose labels are all that the claim is about."
        " Or `{arm: base}`, if that arm is one fixed model against the other's runs.",
    )
    unpaired: NameList = Field(
        [], description="Columns of `cluster` whose labels mean other units in each arm."
    )
    folds: float | None = Field(
        None, gt=1, description="How many folds a cross-validation has in each round."
    )
    range: list[float] = Field(
        [],
        min_length=2,
        max_length=2,
        description="The least and the most that a mean's scores can be, such as `[1, 5]`. The mean then "
        "gets a rate's interval.",
    )
    version: int | None = Field(
        None,
        ge=AUTO_VERSION,
        le=RANGE_VERSION,
        description="In an amendment, move an estimate from an older version of the methods to this one.",
    )
    interval: Literal["auto", "t", "percentile", "bca"] = Field("auto", description="The interval's method.")
    level: float = Field(
        0.95,
        ge=0.5,
        lt=1,
        description="The interval's confidence level. It is two-sided, so one bound at 0.95 is a "
        "one-sided test at 0.025.",
    )
    resamples: Annotated[int, BeforeValidator(whole_number)] = Field(
        10_000,
        ge=100,
        le=MOST_RESAMPLES,
        description="How many resamples a bootstrap or a permutation test draws.",
    )
    test: Literal["t", "permutation", "wilcoxon", "mcnemar"] | None = Field(
        None, description="Where the p-value comes from; by default, the interval's own method."
    )
    alternative: Literal["two-sided", "greater", "less", "equivalent"] = Field(
        "two-sided", description="What a small p-value shows, relative to `margin`."
    )
    margin: float | None = Field(
        None, description="The value that the p-value tests against. By default, no effect."
    )
    adjust: Literal["holm", "bh"] | None = Field(
        None, description="Correct p-values and intervals for multiple tests."
    )
    family: str | None = Field(None, description="Estimates with the same family are corrected together.")
    max_missing: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="The share of each arm that may be missing before the estimate is unknown.",
    )
