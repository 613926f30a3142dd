"""Checking a plan's estimates against its tables, and putting them in the form that the ledger stores."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from prereg.analyses.estimate import AUTO_VERSION, Estimate, Filter
from prereg.analyses.options import TESTS_OF_UNITS, misfits, normalised
from prereg.analyses.statistics import all_statistics, statistic_of
from prereg.analyses.statistics.base import StatisticOption
from prereg.analyses.versions import as_registered, with_range_version
from prereg.artifacts.columns import INTEGER_LIMIT, Column, Label, label_text, typed_label
from prereg.registry.planfile.document import Place
from prereg.registry.planfile.estimate_schema import EstimateModel
from prereg.registry.resolver.design import are_runs, with_design
from prereg.words import listing, suggestion

ReportProblem = Callable[[Place, str], None]
DeclaredTables = Mapping[str, Mapping[str, Column]]
"""The declared columns of each phase that has a table."""

_COPIED_KEYS = (
    "contrast",
    "interval",
    "level",
    "resamples",
    "test",
    "alternative",
    "margin",
    "adjust",
    "max_missing",
)


class _EstimateFault(Exception):
    """Something is wrong with one estimate. `key` is empty if no one key is at fault."""

    def __init__(self, key: str, message: str) -> None:
        self.key = key
        self.message = message


def resolve_estimates(
    models: Mapping[str, EstimateModel],
    tables: DeclaredTables,
    seed: int,
    report: ReportProblem,
    earlier: Sequence[Mapping[str, Estimate]] = (),
) -> dict[str, Estimate]:
    """Return the estimates that are sound, in the plan's order. Each of the others is reported once.

    `earlier` has the estimates of each plan that this one amends, the oldest first.
    """
    sound: dict[str, Estimate] = {}
    # Estimates across groups come last, because they are built from the others.
    for name, model in sorted(models.items(), key=lambda item: item[1].across is not None):
        try:
            estimate = _without_source(model)
            if model.across is None:
                estimate = _on_table(model, estimate, tables)
            elif _has_faulty_part(estimate, models, sound):
                continue  # That part's own fault has been reported.
            else:
                estimate = _across_groups(model, estimate, models, sound)
                _check_groups_can_match(estimate, tables)
            misfit = next(misfits(estimate), None)
            if misfit:
                raise _EstimateFault(misfit.key, misfit.message)
            if model.against is not None:
                estimate = _with_every_contrast(model, estimate, tables[estimate.source])
            estimate = normalised(replace(estimate, family=_family(name, models)), seed)
            if model.version != AUTO_VERSION:
                estimate = with_range_version(estimate)
            if model.version is None:
                forerunners = _forerunners(name, earlier)
                if model.weight == "rows":  # Version 1 did not weigh rows, so this asks for a later one.
                    forerunners = [other for other in forerunners if not other.is_version_1]
                estimate = as_registered(estimate, forerunners)
            sound[name] = estimate
        except _EstimateFault as fault:
            report(("estimates", name, fault.key) if fault.key else ("estimates", name), fault.message)
    return {name: sound[name] for name in models if name in sound}


def _forerunners(name: str, earlier: Sequence[Mapping[str, Estimate]]) -> list[Estimate]:
    """Return the earlier estimates of this name, the newest first. A new name may be any one's, renamed."""
    namesakes = [estimates[name] for estimates in reversed(earlier) if name in estimates]
    if namesakes or not earlier:
        return namesakes
    return list(earlier[-1].values())


def _without_source(model: EstimateModel) -> Estimate:
    """Return an estimate with the statistic and the settings that need no table to be checked."""
    name = _statistic_name(model)
    written = getattr(model, name)
    columns = [written] if isinstance(written, str) else written
    is_a_pair = len(columns) == 2 and columns[0] != columns[1]
    if all_statistics()[name].column_count == 2 and not is_a_pair:
        raise _EstimateFault(name, f"{name} takes two different columns. Write {name}: [a, b].")
    if not columns:
        raise _EstimateFault(name, f"{name} names no columns. List those that the function takes.")
    settings = {key: getattr(model, key) for key in _COPIED_KEYS}
    return Estimate(
        source=model.source or "",
        statistic=name,
        columns=columns,
        weight=model.weight or _default_weight(model),
        score_range=model.range,
        unpaired=sorted(model.unpaired),
        folds=model.folds or 0,
        auto_version=AUTO_VERSION,
        **settings,
        **_options(model, name),
    )


def _default_weight(model: EstimateModel) -> str:
    """Rows count equally, unless the value would then not be the one that the plan's test is of."""
    has_units = model.cluster not in (None, ["rows"])
    return "units" if has_units and model.test in TESTS_OF_UNITS else "rows"


def _statistic_name(model: EstimateModel) -> str:
    statistics = all_statistics()
    names = [name for name in statistics if getattr(model, name) is not None]
    advice = f"Give one of: {', '.join(statistics)}."
    if not names:
        raise _EstimateFault("", f"it names no statistic. {advice}")
    if len(names) > 1:
        raise _EstimateFault(names[1], f"it has both {names[0]} and {names[1]}. {advice}")
    return names[0]


def _options(model: EstimateModel, name: str) -> dict[str, Any]:
    """Return the values of the statistic's own options, by the fields of `Estimate` that store them."""
    statistics = all_statistics()
    fields: dict[str, Any] = {"quantile": 0.5}  # A median has no `q`, and its record still says which it is.
    owners: dict[StatisticOption, list[str]] = {}
    for owner, statistic in statistics.items():
        for option in statistic.options:
            owners.setdefault(option, []).append(owner)
    for option, names in owners.items():
        value = getattr(model, option.key)
        if value is not None and name not in names:
            fault = f"{option.key} goes with {' or '.join(names)}, not {name}."
            raise _EstimateFault(option.key, f"{fault} Remove it.")
        if name in names and (value is not None or option.is_required):
            _check_option(name, option, value)
            fields[option.field] = value
    return fields


def _check_option(statistic: str, option: StatisticOption, value: Any) -> None:
    key = option.key
    if value is None:
        advice = f"Add, for example, {key}: {option.example}."
        raise _EstimateFault(statistic, f"{statistic} needs {key}. {advice}")
    fault = option.fault(value) if option.fault else None
    if fault:
        raise _EstimateFault(key, fault)


def _on_table(model: EstimateModel, estimate: Estimate, tables: DeclaredTables) -> Estimate:
    """Return the estimate with its columns and labels, checked against its table's declared columns."""
    compare = _first_contrast(model)
    if model.source is None:
        advice = "Add from: PHASE, or across: for a statistic of other estimates."
        raise _EstimateFault("", f"it names no table. {advice}")
    if model.source not in tables:
        advice = suggestion(model.source, tables)
        raise _EstimateFault("from", f"{model.source} is not a phase with a table. {advice}")
    if model.cluster == []:
        advice = "Name the independent units, or write cluster: rows."
        raise _EstimateFault("cluster", f"cluster is empty. {advice}")

    declared = tables[model.source]
    statistic = statistic_of(estimate)
    measured = statistic.measured_columns()
    cluster = [] if model.cluster == ["rows"] else model.cluster
    roles = {estimate.statistic: measured, "compare": list(compare), "by": model.by, "cluster": cluster or []}
    fixed_arm = model.fixed if isinstance(model.fixed, dict) else {}
    roles["fixed"] = [] if fixed_arm else sorted(model.fixed)
    _check_declared({**roles, "where": list(model.where), "fixed": list(model.fixed)}, model.source, declared)
    _check_one_role_each(roles, model.where)
    measured_types = {column: declared[column] for column in measured}
    _check_types(estimate, measured_types)

    where = _typed_filter("where", model.where, declared)
    keeps_unit = statistic.keeps_unit and model.contrast == "difference"
    estimate = replace(
        statistic.for_columns(measured_types),
        columns=measured,
        where={column: sorted(where[column]) for column in sorted(where)},
        compare=dict(sorted(_typed_filter("compare", compare, declared).items())),
        by=model.by,
        cluster=cluster,
        fixed=roles["fixed"],
        fixed_arm=_typed_filter("fixed", fixed_arm, declared),
        unit=declared[measured[0]].unit if keeps_unit else None,
    )
    return with_design(estimate, declared)


def _first_contrast(model: EstimateModel) -> Filter:
    """Return `compare`. With `against`, the first of the contrasts stands for all while they are checked."""
    if model.against is None:
        return model.compare
    if len(model.compare) != 1 or not all(model.compare.values()):
        raise _EstimateFault("against", "against needs one compared column. Write compare: {arm: [a, b, c]}.")
    [(column, labels)] = model.compare.items()
    return {column: [labels[0], model.against]}


def _with_every_contrast(
    model: EstimateModel, estimate: Estimate, declared: Mapping[str, Column]
) -> Estimate:
    """Return the estimate with a group for each label that is compared with `against`."""
    [(column, labels)] = model.compare.items()
    typed = _typed_filter("against", {column: [*labels, model.against or ""]}, declared)
    if estimate.fixed_arm and estimate.fixed_arm[column] != typed[column][-1:]:
        raise _EstimateFault("fixed", f"only {model.against} is in every contrast, so only it can be fixed.")
    return replace(estimate, versus=typed[column][:-1], by=[*estimate.by, column])


def _check_declared(roles: Mapping[str, list[str]], phase: str, declared: Mapping[str, Column]) -> None:
    for key, columns in roles.items():
        for column in columns:
            if column not in declared:
                advice = suggestion(column, declared)
                raise _EstimateFault(key, f"{phase} declares no column {column}. {advice}")


def _check_one_role_each(roles: Mapping[str, list[str]], where: Filter) -> None:
    role_of: dict[str, str] = {}
    for key, columns in roles.items():
        for column in columns:
            if column in role_of:
                earlier = role_of[column]
                places = f"twice in {key}" if earlier == key else f"in both {earlier} and {key}"
                raise _EstimateFault(key, f"{column} is {places}. A column can play one part in an estimate.")
            role_of[column] = key
    for column in where:
        if column in roles["compare"]:
            reason = "compare already picks its rows."
            raise _EstimateFault("where", f"{column} is in both compare and where. {reason}")


def _check_types(estimate: Estimate, measured: Mapping[str, Column]) -> None:
    name = estimate.statistic
    statistic = statistic_of(estimate)
    if statistic.reads_categories and len({column.type for column in measured.values()}) > 1:
        advice = "Declare them with the same one."
        raise _EstimateFault(name, f"{' and '.join(measured)} differ in type. {advice}")
    for column_name, column in measured.items():
        if column.type == "text" and column_name not in statistic.text_columns():
            need = f"{name} needs a number, integer or boolean column."
            raise _EstimateFault(name, f"{column_name} is text. {need}")


def _typed_filter(key: str, written: Filter, declared: Mapping[str, Column]) -> Filter:
    """Return the labels that the plan wrote under `key`, each in its column's declared type."""
    typed: Filter = {}
    for column, labels in written.items():
        typed[column] = []
        for text in map(label_text, labels):
            label = _possible_label(text, declared[column])
            if label is None:
                mismatch = f"{column} is declared {declared[column].type}, and {text} is not."
                raise _EstimateFault(key, f"{mismatch} Change either.")
            if label in typed[column]:
                raise _EstimateFault(key, f"{column} lists {text} twice. Give different labels.")
            typed[column].append(label)
        if key == "compare" and len(labels) != 2:
            advice = "Write [first, second], or add `against`."
            raise _EstimateFault(key, f"{column} needs exactly two labels. {advice}")
        if not labels:
            raise _EstimateFault(key, f"{column} lists no labels, so no row would match. Give at least one.")
    return typed


def _possible_label(text: str, column: Column) -> Label | None:
    """Return the label in the column's type, or None if no row could have it, as with NaN or 10³⁰."""
    try:
        label = typed_label(text, column.type)
    except ValueError:
        return None
    limit = INTEGER_LIMIT if column.type == "integer" else math.inf
    return label if isinstance(label, str) or abs(label) < limit else None


def _has_faulty_part(
    estimate: Estimate, models: Mapping[str, EstimateModel], sound: Mapping[str, Estimate]
) -> bool:
    """Return whether an estimate across groups names an estimate of a table that was itself refused."""
    for part in estimate.columns:
        was_refused = part in models and part not in sound
        if was_refused and not models[part].across:
            return True
    return False


def _across_groups(
    model: EstimateModel,
    estimate: Estimate,
    models: Mapping[str, EstimateModel],
    sound: Mapping[str, Estimate],
) -> Estimate:
    """Return the estimate with the estimates that it names as its parts."""
    _refuse_keys_of_a_table(model)
    name = estimate.statistic
    statistic = statistic_of(estimate)
    if not statistic.works_across_groups:
        choices = ", ".join(key for key, other in all_statistics().items() if other.works_across_groups)
        raise _EstimateFault(name, f"{name} cannot be taken across groups. Use one of: {choices}.")

    across = sorted(model.across or ())
    _check_parts(estimate, across, models, sound)
    parts = [sound[part] for part in estimate.columns]
    unit = parts[0].unit if statistic.keeps_unit else None
    return replace(
        estimate, source=parts[0].source, parts=parts, cluster=across, unit=unit, has_runs=are_runs(across)
    )


def _refuse_keys_of_a_table(model: EstimateModel) -> None:
    """Refuse the keys that choose rows, since an estimate across groups reads no table of its own."""
    written = {
        "from": model.source,
        "where": model.where,
        "compare": model.compare,
        "against": model.against,
        "by": model.by,
        "cluster": model.cluster,
        "fixed": model.fixed,
    }
    for key, value in written.items():
        if value:
            advice = "Put it on those that it names."
            raise _EstimateFault(key, f"an estimate across groups takes no {key}. {advice}")


def _check_parts(
    estimate: Estimate, across: list[str], models: Mapping[str, EstimateModel], sound: Mapping[str, Estimate]
) -> None:
    """Check that each estimate that this one names is a built-in statistic, grouped by just `across`."""
    name = estimate.statistic
    grouped = [key for key, other in models.items() if _can_be_a_part(other)]
    for part in estimate.columns:
        if part not in grouped:
            raise _EstimateFault(name, f"{part} is not an estimate with groups. {suggestion(part, grouped)}")
        if sorted(sound[part].by) != across:
            advice = "List just those here."
            raise _EstimateFault("across", f"{part} is grouped by {listing(sound[part].by)}. {advice}")
        if sound[part].function:
            raise _EstimateFault(name, f"{part} is a custom statistic. Compute it in a phase to use it here.")


def _check_groups_can_match(estimate: Estimate, tables: DeclaredTables) -> None:
    """Refuse groups whose labels are text in one part's table and not in another's. None would match."""
    for column in estimate.cluster or ():
        as_text = [part.source for part in estimate.parts if tables[part.source][column].type == "text"]
        if 0 < len(as_text) < len(estimate.parts):
            advice = "Declare it with the same type in every table."
            raise _EstimateFault("across", f"{column} is text in {as_text[0]}, but not everywhere. {advice}")


def _can_be_a_part(model: EstimateModel) -> bool:
    return bool(model.by) and not model.across and not model.against


def _family(name: str, models: Mapping[str, EstimateModel]) -> list[str]:
    """Return the estimates whose p-values are corrected together with this one's, itself included."""
    model = models[name]
    if model.family is None:
        return [name] if model.adjust else []
    if model.adjust is None:
        raise _EstimateFault("family", "a family needs a correction. Add adjust: holm or adjust: bh.")
    members = sorted(member for member, other in models.items() if other.family == model.family)
    if members == [name] and not (model.by or model.against):
        raise _EstimateFault("family", f"no other estimate is in family {model.family}. Check its spelling.")
    for member in members:
        correction = models[member].adjust
        if correction not in (None, model.adjust):
            raise _EstimateFault("adjust", f"{member}, in the same family, uses {correction}. Choose one.")
    return members
