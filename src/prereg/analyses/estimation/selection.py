"""The SQL that picks an estimate's rows, under names of our own so that no user's column clashes."""

from collections.abc import Iterable, Sequence

from prereg.analyses.estimate import Estimate
from prereg.artifacts.engine import identifier, literal


def aliases(prefix: str, columns: Iterable[str] | None) -> list[str]:
    return [f"{prefix}{index}" for index, _ in enumerate(columns or ())]


def rows_query(estimate: Estimate, table: str) -> str:
    """A query for each row that belongs to the estimate, or might if its labels were all there.

    Its columns are g0… (`by`), c0… (`compare`), u0… (`cluster`), x0… (measured), `placed` (no label
    is missing) and `usable` (nor is any value).
    """
    roles = {"g": estimate.by, "c": estimate.compare, "u": estimate.cluster or (), "w": estimate.where}
    labels = {
        name: _finite(column)
        for prefix, columns in roles.items()
        for name, column in zip(aliases(prefix, columns), columns, strict=True)
    }
    # Categories are only matched or counted, so they keep their type.
    cast = "" if estimate.statistic in ("kappa", "count") else "::DOUBLE"
    measured = {f"x{index}": _finite(column) + cast for index, column in enumerate(estimate.columns)}
    fields = ", ".join(f"{sql} AS {name}" for name, sql in {**labels, **measured}.items())
    filters = [
        f"coalesce({prefix}{index} IN ({', '.join(map(literal, wanted))}), true)"
        for prefix, chosen in (("c", estimate.compare), ("w", estimate.where))
        for index, wanted in enumerate(chosen.values())
    ]
    return (
        f"SELECT *, {_present(labels)} AS placed, {_present([*labels, *measured])} AS usable"
        f" FROM (SELECT {fields or 1} FROM {table}) WHERE {' AND '.join(filters) or 'true'}"
    )


def midrank(value: str, within: Sequence[str] = ()) -> str:
    """A window for the value's rank, with ties given their mean."""
    partition = f"PARTITION BY {', '.join(within)} " if within else ""
    ties = f"count(*) OVER (PARTITION BY {', '.join([*within, value])})"
    return f"rank() OVER ({partition}ORDER BY {value}) + ({ties} - 1) / 2"


def _finite(column: str) -> str:
    """The column, with NaN and infinity as NULL. DuckDB folds the test away for other types."""
    name = identifier(column)
    broken = f"typeof({name}) = 'DOUBLE' AND NOT isfinite(TRY_CAST({name} AS DOUBLE))"
    return f"(CASE WHEN {broken} THEN NULL ELSE {name} END)"


def _present(columns: Iterable[str]) -> str:
    return "(" + (" AND ".join(f"{name} IS NOT NULL" for name in columns) or "true") + ")"
