"""The SQL that picks an estimate's rows. It gives columns names of our own, so that no user's can clash."""

from collections.abc import Iterable

from prereg.analyses.estimate import Estimate, Filter
from prereg.analyses.statistics import statistic_of
from prereg.artifacts.engine import identifier, literal


def aliases(prefix: str, columns: Iterable[str] | None) -> list[str]:
    """Return the names that `rows_query` gives these columns, such as g0 and g1."""
    return [f"{prefix}{index}" for index, _ in enumerate(columns or ())]


def rows_query(estimate: Estimate, table: str) -> str:
    """Return a query for each row that belongs to the estimate, or might if its labels were all there.

    Its columns are g0… (`by`), c0… (`compare`), u0… (`cluster`), w0… (`where`), x0… (measured), `placed`
    (no label is missing) and `usable` (nor is any value that the statistic needs).
    """
    labels = {
        **_fields("g", estimate.by),
        **_fields("c", estimate.compare),
        **_fields("u", estimate.cluster or ()),
        **_fields("w", estimate.where),
    }
    if estimate.fixed_arm and estimate.cluster:
        labels["u0"] = _run_with_one_for_fixed_arm(estimate.fixed_arm, estimate.cluster[0], table)
    categories = statistic_of(estimate).category_columns()
    fields = dict(labels)
    for alias, column in zip(aliases("x", estimate.columns), estimate.columns, strict=True):
        fields[alias] = _finite(column) + ("" if column in categories else "::DOUBLE")
    select = ", ".join(f"{sql} AS {alias}" for alias, sql in fields.items()) or "1"
    conditions = _conditions("c", estimate.compare) + _conditions("w", estimate.where)
    return (
        f"SELECT *, {all_present(labels)} AS placed, placed AND {_has_values(estimate)} AS usable"
        f" FROM (SELECT {select} FROM {table}) WHERE {' AND '.join(conditions) or 'true'}"
    )


def _run_with_one_for_fixed_arm(fixed_arm: Filter, run: str, table: str) -> str:
    """Return SQL for a row's run. A fixed model has one, whatever labels its rows have or lack."""
    [(column, [label])] = fixed_arm.items()
    any_run = f"(SELECT min({identifier(run)}) FROM {table})"
    return f"if({identifier(column)} = {literal(label)}, {any_run}, {_finite(run)})"


def all_present(columns: Iterable[str]) -> str:
    """Return the condition that none of these columns is NULL."""
    return "(" + (" AND ".join(f"{name} IS NOT NULL" for name in columns) or "true") + ")"


def _has_values(estimate: Estimate) -> str:
    statistic = statistic_of(estimate)
    measured = dict(zip(aliases("x", estimate.columns), estimate.columns, strict=True))
    required = [alias for alias, column in measured.items() if column not in statistic.optional_columns()]
    filled = " + ".join(f"({alias} IS NOT NULL)::INTEGER" for alias in measured)
    has_enough = f" AND {filled} >= {statistic.fewest_values}" if statistic.fewest_values and filled else ""
    return all_present(required) + has_enough


def _fields(prefix: str, columns: Iterable[str]) -> dict[str, str]:
    """Return the SQL for each column, by its alias."""
    return {f"{prefix}{index}": _finite(column) for index, column in enumerate(columns)}


def _conditions(prefix: str, allowed: Filter) -> list[str]:
    """Return a condition for each column. A row that lacks the label passes, to be counted as missing."""
    conditions = []
    for alias, labels in zip(aliases(prefix, allowed), allowed.values(), strict=True):
        conditions.append(f"coalesce({alias} IN ({', '.join(map(literal, labels))}), true)")
    return conditions


def _finite(column: str) -> str:
    """Return the column with NaN and infinity as NULL. DuckDB folds the test away for other types."""
    name = identifier(column)
    is_not_finite = f"typeof({name}) = 'DOUBLE' AND NOT isfinite(TRY_CAST({name} AS DOUBLE))"
    return f"(CASE WHEN {is_not_finite} THEN NULL ELSE {name} END)"
