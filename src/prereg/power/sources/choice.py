"""Where one phase's simulated tables come from: a pilot file, or stated spreads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from prereg.analyses.estimate import MEANS, Estimate, Unknown
from prereg.analyses.estimation.row_counts import RowCounts
from prereg.analyses.options import QUANTILES
from prereg.artifacts.columns import Label
from prereg.artifacts.engine import connect, identifier, parquet
from prereg.artifacts.tables import read_table
from prereg.errors import UsageError
from prereg.power.assumptions import Assumptions, key_for
from prereg.power.sources import effects as power_effects
from prereg.power.sources.effects import Demand
from prereg.power.sources.layout import Cell, Layout, arms_of
from prereg.power.sources.pilot import Rows
from prereg.power.sources.stated import Spread, Stated
from prereg.registry.checks.sizes import listed_labels
from prereg.registry.plan import Phase, Plan, combinations
from prereg.words import plural

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Leaves = Mapping[str, Estimate]
"""The estimates that read one phase."""


def label_columns(leaves: Leaves) -> list[str]:
    return list({name: None for leaf in leaves.values() for name in (*leaf.by, *leaf.compare, *leaf.where)})


def measured_columns(leaves: Leaves, *statistics: str) -> list[str]:
    chosen = [leaf for leaf in leaves.values() if not statistics or leaf.statistic in statistics]
    return list({name: None for leaf in chosen for name in leaf.columns})


def leaves_on(leaves: Leaves, column: str) -> dict[str, Estimate]:
    """Those that measure this column and no other."""
    return {name: leaf for name, leaf in leaves.items() if leaf.columns == [column]}


def read_pilot(phase: Phase, leaves: Leaves, units: Sequence[str], shown: str, notes: list[str]) -> Rows:
    if not Path(shown).is_file():
        raise UsageError(f"There is no pilot file {shown}.")
    labels, measured, types = label_columns(leaves), measured_columns(leaves), phase.columns
    columns = {name: types[name] for name in (*labels, *units, *measured)}
    complete = [f"{identifier(name)} IS NOT NULL" for name in columns]
    complete += [f"isfinite({identifier(name)}::DOUBLE)" for name in measured]
    keys = ", ".join(map(identifier, labels)) or "NULL::INTEGER"
    ranks = [f"dense_rank() OVER (ORDER BY {key}) - 1" for key in (keys, *map(identifier, units))]
    fields = [*ranks, *(f"{identifier(name)}::DOUBLE" for name in measured)]
    with TemporaryDirectory() as folder, connect() as connection:
        read_table(connection, Path(shown), shown, columns, {}, into=(copy := Path(folder, "pilot.parquet")))
        table = f"FROM {parquet([copy])} WHERE {' AND '.join(complete)}"
        [(total,)] = connection.execute(f"SELECT count(*) FROM {parquet([copy])}").fetchall()
        doubts = list(_too_many_missing(connection, leaves, parquet([copy])))
        cells = connection.execute(f"SELECT DISTINCT {keys} {table} ORDER BY ALL").fetchall()
        named = ", ".join(f"{field} AS f{index}" for index, field in enumerate(fields))
        arrays = connection.execute(f"SELECT {named} {table} ORDER BY ALL").fetchnumpy()
    cell, *rest = map(np.asarray, arrays.values())
    if not cells:
        raise UsageError(f"{shown} has no complete row.")
    if total > len(cell):
        notes.append(f"{shown}: {plural(total - len(cell), 'row')} with a missing value left out.")
        notes += doubts
    values = dict(zip(measured, rest[len(units) :], strict=True))
    for name in measured_columns(leaves, "rate"):
        if values[name].min() < 0 or values[name].max() > 1:
            raise UsageError(f"{shown}: {name} is read as a rate, so it needs values from 0 to 1.")
    layout = Layout(cell, dict(zip(units, rest, strict=False)))
    return Rows(shown, [dict(zip(labels, row, strict=False)) for row in cells], layout, values)


def _too_many_missing(connection: DuckDBPyConnection, leaves: Leaves, table: str) -> Iterator[str]:
    for name, leaf in leaves.items():
        census = RowCounts(connection, leaf, table)
        try:
            for group in filter(census.missing, census.groups):
                census.check(group)
        except Unknown as why:
            yield (
                f"A real run with such rows would leave {name} unknown and its rules undecidable ({why}). "
                "These figures assume that nothing is missing."
            )


def stated_source(plan: Plan, name: str, leaves: Leaves, units: Sequence[str], given: Assumptions) -> Stated:
    phase = plan.phases[name]
    for key, leaf in leaves.items():
        if leaf.statistic not in (*MEANS, *QUANTILES) or leaf.quantile != 0.5:
            raise UsageError(
                f"{key} is the {leaf.describe()}, which a mean and a spread do not fix. "
                f"Give a pilot: --pilot {name}=FILE."
            )
    possible = combinations(_labels(phase, leaves))
    cells = [cell for cell in possible if any(leaf.admits(cell) for leaf in leaves.values())]
    unpaired = [unit in given.unpaired for unit in units] or [True]
    answers = [column for column in measured_columns(leaves) if phase.types()[column] == "boolean"]
    spreads = {
        column: _spreads(plan, leaves_on(leaves, column), cells, unpaired, given, column in answers)
        for column in measured_columns(leaves)
    }
    return Stated(cells, units, unpaired, spreads, dict.fromkeys(answers, given.rollouts))


def _labels(phase: Phase, leaves: Leaves) -> dict[str, list[Label]]:
    listed, found = listed_labels(phase), {}
    filters = [{**leaf.where, **leaf.compare} for leaf in leaves.values()]
    for column in label_columns(leaves):
        named = [label for chosen in filters for label in chosen.get(column, [])]
        found[column] = listed.get(column) or list(dict.fromkeys(named))
        if not found[column]:
            advice = "Add them to `expect`, or give a pilot."
            raise UsageError(f"The plan does not list the labels of {column}. {advice}")
    return found


def _spreads(
    plan: Plan,
    leaves: Leaves,
    cells: list[Cell],
    unpaired: Sequence[bool],
    given: Assumptions,
    is_answer: bool,
) -> list[Spread]:
    """Where units are paired, `--sd` is of the differences; where they are not, of each arm."""
    apart = [*unpaired, any(unpaired)] if len(unpaired) == 2 else unpaired
    demands: list[list[Demand]] = [[] for _ in apart]
    for name, leaf in leaves.items():
        for group, arms in arms_of(leaf, cells, plan.groups(leaf)):
            if (key := key_for(given.sd, name, group)) is None:
                continue
            if len(given.sd[key]) != len(apart):
                three = "three numbers: between runs, between items, and left over"
                raise UsageError(f"--sd {key} takes {three if len(apart) > 1 else 'one number'}.")
            paired = [power_effects.weights(len(cells), arms, leaf.signs())]
            alone = [power_effects.weights(len(cells), [[cell]], [1]) for arm in arms for cell in arm]
            for part, sd, is_apart in zip(demands, given.sd[key], apart, strict=True):
                part += [Demand(f"--sd {key}", weights, sd**2) for weights in (alone if is_apart else paired)]
    if not demands[0] and not is_answer:
        name, leaf = next(iter(leaves.items()))
        raise UsageError(f"{name} has no spread. Give --sd {name}=NUMBER, or --pilot {leaf.source}=FILE.")
    return [
        Spread(*power_effects.variances(part, not is_apart))
        for part, is_apart in zip(demands, apart, strict=True)
        if part
    ]
