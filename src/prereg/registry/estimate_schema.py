"""What a plan may write under `estimates:`, and its checked, normalised form for the ledger."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from prereg.analyses.estimate import MOST_RESAMPLES, Estimate, Filter
from prereg.analyses.options import misfits, normalised
from prereg.artifacts.columns import Column, Label, label_text, typed_label
from prereg.registry.slips import whole_number
from prereg.words import listing, suggestion

Problem = Callable[[tuple[str | int, ...], str], None]
Tables = Mapping[str, Mapping[str, Column]]
Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Labels = Annotated[list[Label], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]

_ONE = ("mean", "rate", "median", "quantile", "sd", "count", "cohens_d", "improved")
_TWO = ("spearman", "pearson", "kappa", "auc")
_STATISTICS = (*_ONE, *_TWO, "custom")
_ACROSS = ("mean", "median", "quantile", "sd", "spearman", "pearson", "custom")
_KEEP_UNIT = ("mean", "rate", "median", "quantile", "sd")
_LIMITS = {"integer": 2**63}
"""No label in a table is so large. Nor is any infinite or NaN."""


class EstimateModel(BaseModel):
    """One statistic of one phase's table, or of other estimates' groups."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    source: str | None = Field(None, alias="from", description="The phase whose table is read.")
    across: Names | None = Field(
        None, description="In place of `from`: the `by` columns of the estimates that the statistic names."
    )
    mean: str | None = Field(None, description="Mean of a column.")
    rate: str | None = Field(None, description="Share of true values, or of ones.")
    median: str | None = Field(None, description="Median of a column.")
    quantile: str | None = Field(None, description="Quantile `q` of a column.")
    q: float | None = Field(None, gt=0, lt=1, description="Which quantile, such as 0.9.")
    sd: str | None = Field(None, description="Sample standard deviation of a column.")
    count: str | None = Field(None, description="`rows`, or a column: its values, or its true ones.")
    cohens_d: str | None = Field(None, description="Difference of means over the pooled standard deviation.")
    improved: str | None = Field(None, description="Share of pairs in which the first arm is higher.")
    spearman: Names | None = Field(None, description="Rank correlation of two columns.")
    pearson: Names | None = Field(None, description="Linear correlation of two columns.")
    kappa: Names | None = Field(None, description="Cohen's kappa of two raters' columns.")
    auc: Names | None = Field(None, description="Area under the ROC curve: [score, label].")
    custom: Names | None = Field(None, description="The columns that `function` is given, as arrays.")
    function: str | None = Field(None, description="`path.py:name` of a custom statistic.")
    where: dict[str, Labels] = Field({}, description="Keep rows with this label, or one of these labels.")
    compare: dict[str, Labels] = Field(
        {}, description="First label minus second. Two columns give a difference of differences."
    )
    against: str | None = Field(
        None, description="Each label of `compare` minus this one, as a group of its own."
    )
    contrast: Literal["difference", "ratio"] = Field("difference", description="How arms are compared.")
    by: Names = Field([], description="One estimate for each group of these columns.")
    cluster: Names | None = Field(None, description="The independent units, outermost first, or `rows`.")
    interval: Literal["auto", "t", "percentile", "bca"] = Field("auto", description="The interval's method.")
    level: float = Field(0.95, ge=0.5, lt=1, description="The two-sided interval's confidence level.")
    resamples: Annotated[int, BeforeValidator(whole_number)] = Field(
        10_000, ge=100, le=MOST_RESAMPLES, description="For bootstraps and permutations."
    )
    test: Literal["t", "permutation", "wilcoxon", "mcnemar"] | None = Field(
        None, description="Where the p-value comes from; by default, the interval's own method."
    )
    alternative: Literal["two-sided", "greater", "less", "equivalent"] = Field(
        "two-sided", description="What a small p-value shows, relative to `margin`."
    )
    margin: float | None = Field(None, description="The value tested against; by default, no effect.")
    adjust: Literal["holm", "bh"] | None = Field(None, description="Correct p-values for multiple tests.")
    family: str | None = Field(None, description="Estimates with the same family are corrected together.")
    max_missing: float = Field(0.0, ge=0, lt=1, description="The share of each arm that may be missing.")


class _Fault(Exception):
    """Its arguments are the key at fault, if there is one, and the message."""


def resolve(
    models: Mapping[str, EstimateModel], tables: Tables, seed: int, problem: Problem
) -> dict[str, Estimate]:
    """The estimates that are sound, in the plan's order. Each of the others is reported to `problem`."""
    found: dict[str, Estimate] = {}
    for name, model in sorted(models.items(), key=lambda item: item[1].across is not None):
        try:
            draft = _draft(model)
            if model.across is None:
                draft = _of_table(_first_contrast(model), draft, tables)
            elif any(part in models and not models[part].across for part in {*draft.columns} - {*found}):
                continue  # that part's own fault has been reported
            else:
                draft = _across(model, draft, models, found)
            if misfit := next(misfits(draft), None):
                raise _Fault(*misfit)
            if model.against is not None:
                given = {key: [*labels, model.against] for key, labels in model.compare.items()}
                [(column, labels)] = _typed("against", given, tables[draft.source]).items()
                draft = replace(draft, versus=labels[:-1], by=[*draft.by, column])
            found[name] = normalised(replace(draft, family=_family(name, models)), seed)
        except _Fault as fault:
            key, message = fault.args
            problem(("estimates", name, key) if key else ("estimates", name), message)
    return {name: found[name] for name in models if name in found}


def _first_contrast(model: EstimateModel) -> EstimateModel:
    if model.against is None:
        return model
    if len(model.compare) != 1 or not all(model.compare.values()):
        raise _Fault("against", "against needs one compared column. Write compare: {arm: [a, b, c]}.")
    first = {key: [labels[0], model.against] for key, labels in model.compare.items()}
    return model.model_copy(update={"compare": first})


def _draft(model: EstimateModel) -> Estimate:
    named = [key for key in _STATISTICS if getattr(model, key) is not None]
    if len(named) != 1:
        cause = f"it has both {named[0]} and {named[1]}" if named else "it names no statistic"
        raise _Fault(named[1] if named else "", f"{cause}. Give one of: {listing(_STATISTICS, 20)}.")
    statistic = named[0]
    given = getattr(model, statistic)
    columns = [given] if isinstance(given, str) else given
    if statistic in _TWO and (len(columns) != 2 or columns[0] == columns[1]):
        raise _Fault(statistic, f"{statistic} takes two different columns. Write {statistic}: [a, b].")
    if not columns:
        raise _Fault(statistic, "custom names no columns. List those that the function takes.")
    for owner, key, example in (("quantile", "q", "0.9"), ("custom", "function", "analyses/stats.py:name")):
        if statistic == owner and getattr(model, key) is None:
            raise _Fault(owner, f"{owner} needs {key}. Add, for example, {key}: {example}.")
        if statistic != owner and getattr(model, key) is not None:
            raise _Fault(key, f"{key} goes with {owner}, not {statistic}. Remove it.")
    if model.function is not None:
        path, _, function = model.function.rpartition(":")
        if not path.endswith(".py") or not function.isidentifier():
            raise _Fault("function", f"{model.function} names no function. Write path.py:name.")
    copied = ("contrast", "interval", "level", "resamples", "test", "alternative", "margin", "adjust")
    return Estimate(
        source=model.source or "",
        statistic=statistic,
        columns=columns,
        quantile=model.q or 0.5,
        **{key: getattr(model, key) for key in (*copied, "max_missing", "function")},
    )


def _of_table(model: EstimateModel, draft: Estimate, tables: Tables) -> Estimate:
    if model.source is None:
        raise _Fault("", "it names no table. Add from: PHASE, or across: for a statistic of other estimates.")
    if model.source not in tables:
        advice = suggestion(model.source, tables)
        raise _Fault("from", f"{model.source} is not a phase with a table. {advice}")
    declared, statistic = tables[model.source], draft.statistic
    measured = [] if statistic == "count" and draft.columns == ["rows"] else draft.columns
    if model.cluster == []:
        raise _Fault("cluster", "cluster is empty. Name the independent units, or write cluster: rows.")
    cluster = [] if model.cluster == ["rows"] else model.cluster
    roles = {statistic: measured, "compare": [*model.compare], "by": model.by, "cluster": cluster or []}
    for key, columns in {**roles, "where": [*model.where]}.items():
        for column in columns:
            if column not in declared:
                advice = suggestion(column, declared)
                raise _Fault(key, f"{model.source} declares no column {column}. {advice}")
    _check_roles(roles, model)
    _check_types(statistic, {column: declared[column] for column in measured})
    if statistic == "mean" and declared[measured[0]].type == "boolean":
        statistic = "rate"
    keeps_unit = statistic in _KEEP_UNIT and model.contrast == "difference"
    where = _typed("where", model.where, declared)
    return replace(
        draft,
        statistic=statistic,
        columns=measured,
        where={column: sorted(where[column]) for column in sorted(where)},
        compare=dict(sorted(_typed("compare", model.compare, declared).items())),
        by=model.by,
        cluster=cluster,
        unit=declared[measured[0]].unit if keeps_unit else None,
    )


def _check_roles(roles: Mapping[str, list[str]], model: EstimateModel) -> None:
    seen: dict[str, str] = {}
    for key, columns in roles.items():
        for column in columns:
            if column in seen:
                places = f"twice in {key}" if seen[column] == key else f"in both {seen[column]} and {key}"
                raise _Fault(key, f"{column} is {places}. A column can play one part in an estimate.")
            seen[column] = key
    for column in model.where:
        if column in model.compare:
            raise _Fault("where", f"{column} is in both compare and where. compare already picks its rows.")


def _check_types(statistic: str, measured: Mapping[str, Column]) -> None:
    if statistic == "kappa" and len({column.type for column in measured.values()}) > 1:
        raise _Fault(statistic, f"{' and '.join(measured)} differ in type. Declare both with the same one.")
    for name, column in measured.items():
        if column.type == "text" and statistic not in ("kappa", "count"):
            raise _Fault(statistic, f"{name} is text. {statistic} needs a number, integer or boolean column.")


def _typed(key: str, given: Filter, declared: Mapping[str, Column]) -> Filter:
    typed: Filter = {}
    for column, labels in given.items():
        kind, typed[column] = declared[column].type, []
        for text in map(label_text, labels):
            try:
                label = typed_label(text, kind)
                if not isinstance(label, str) and not abs(label) < _LIMITS.get(kind, math.inf):
                    raise ValueError(text)
            except ValueError:
                raise _Fault(key, f"{column} is declared {kind}, and {text} is not. Change either.") from None
            if label in typed[column]:
                raise _Fault(key, f"{column} lists {text} twice. Give different labels.")
            typed[column].append(label)
        if key == "compare" and len(labels) != 2:
            raise _Fault(key, f"{column} needs exactly two labels. Write [first, second], or add `against`.")
        if not labels:
            raise _Fault(key, f"{column} lists no labels, so no row would match. Give at least one.")
    return typed


def _across(
    model: EstimateModel, draft: Estimate, models: Mapping[str, EstimateModel], found: Mapping[str, Estimate]
) -> Estimate:
    statistic, across = draft.statistic, sorted(model.across or ())
    for key in ("source", "where", "compare", "against", "by", "cluster"):
        if getattr(model, key):
            key = "from" if key == "source" else key
            raise _Fault(key, f"an estimate across groups takes no {key}. Put it on those that it names.")
    if statistic not in _ACROSS:
        raise _Fault(statistic, f"{statistic} cannot be taken across groups. Use one of: {listing(_ACROSS)}.")
    grouped = [name for name, other in models.items() if other.by and not (other.across or other.against)]
    for name in draft.columns:
        if name not in grouped:
            raise _Fault(statistic, f"{name} is not an estimate with groups. {suggestion(name, grouped)}")
        if sorted(found[name].by) != across:
            raise _Fault("across", f"{name} is grouped by {listing(found[name].by)}. List just those here.")
        if found[name].function:
            raise _Fault(statistic, f"{name} is a custom statistic. Compute it in a phase to use it here.")
    parts = [found[name] for name in draft.columns]
    unit = parts[0].unit if statistic in _KEEP_UNIT else None
    return replace(draft, source=parts[0].source, parts=parts, cluster=across, unit=unit)


def _family(name: str, models: Mapping[str, EstimateModel]) -> list[str]:
    model = models[name]
    if model.family is None:
        return [name] if model.adjust else []
    if model.adjust is None:
        raise _Fault("family", "a family needs a correction. Add adjust: holm or adjust: bh.")
    members = sorted(member for member, other in models.items() if other.family == model.family)
    if members == [name] and not (model.by or model.against):
        raise _Fault("family", f"no other estimate is in family {model.family}. Check its spelling.")
    for member in members:
        if models[member].adjust not in (None, model.adjust):
            raise _Fault("adjust", f"{member}, in the same family, uses {models[member].adjust}. Choose one.")
    return members
