"""A first plan for a table that already exists.

Guarantees: the plan is valid, and rests on names, types and labels alone. No outcome's value enters it, so
it sets no direction and no threshold.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from prereg.api.roles import Roles, guess_roles
from prereg.artifacts.columns import Column
from prereg.artifacts.engine import connect, identifier, parquet
from prereg.artifacts.formats import FORMATS, table_format
from prereg.artifacts.survey import Found, survey
from prereg.artifacts.tables import read_table
from prereg.errors import UsageError
from prereg.registry.plan_text import as_yaml
from prereg.registry.templates import PLACEHOLDER
from prereg.words import listing, plural

_BASELINE = re.compile(
    r"(?i)(base|control|ctrl|ref|orig|default|vanilla|placebo|before|untreated).*|none|no|false|0"
)
_FEWEST_ANSWERS = 6
"""Five pairs of yes and no cannot exclude 0, however they fall."""


class _Design(NamedTuple):
    arms: list[str]
    """The baseline comes last."""
    cluster: list[str] | None
    missing: int


def draft_plan(table: Path, path_in_study: str) -> str:
    """The YAML of a plan that reads `table` from `path_in_study`. Raises UsageError and TableError."""
    if not table.is_file():
        raise UsageError(f"There is no file {table}.")
    if not table_format(table):
        raise UsageError(f"{table} is not a table. Save it as one of {listing(FORMATS)}.")
    if "*" in path_in_study or PLACEHOLDER.search(path_in_study):
        raise UsageError(f"A plan cannot name {path_in_study}, because of its * or braces. Rename the file.")
    with connect() as connection:
        roles = guess_roles(survey(connection, table, str(table)))
    columns = {name: _column(name, found) for name, found in roles.declared.items()}
    design = _design(table, columns, roles)
    lines = [
        "# Drafted from the table's names, types and labels, never its scores. Settle each DECIDE, then",
        "# run `prereg add entry`. The table came first, so its verdicts will be marked `existing_data`.",
        f"title: {_flow(f'Analysis of {Path(path_in_study).name}')} # DECIDE: the question that you ask",
        "",
        *_phase(path_in_study, columns, roles, design),
        "",
        *_estimate(roles, design),
        "",
        *_gate(roles, design),
        "",
        *_hypothesis(roles, design),
    ]
    return "\n".join(lines) + "\n"


def _column(name: str, found: Found) -> Column:
    return Column(found.type, field=None if found.field == name else found.field)


def _design(table: Path, columns: dict[str, Column], roles: Roles) -> _Design:
    arm, outcome = (identifier(name) if name else "''" for name in (roles.arm, roles.outcome))
    units = "".join(f", count(DISTINCT {identifier(name)})" for name in roles.units)
    with TemporaryDirectory(prefix="prereg-") as folder, connect() as connection:
        read_table(connection, table, str(table), columns, {}, into=(copy := Path(folder, "table.parquet")))
        groups = connection.execute(
            f"SELECT {arm}, count(*) - count({outcome}), count(*){units} FROM {parquet([copy])} "
            f"WHERE {arm} IS NOT NULL GROUP BY ALL ORDER BY 1"
        ).fetchall()
    labels, missing, *sizes = zip(*groups, strict=True)
    rows, *fewest = map(min, sizes)
    usable = {name: count for name, count in zip(roles.units, fewest, strict=True) if count > 1} or {
        "rows": rows
    }
    needed = (
        _FEWEST_ANSWERS if roles.arm and roles.outcome and columns[roles.outcome].type == "boolean" else 2
    )
    arms = [label for label in labels if label.strip()]
    baseline = next(filter(_BASELINE.fullmatch, arms), min(arms, default=""))
    return _Design(
        sorted(arms, key=lambda label: label == baseline) if len(arms) > 1 else [],
        list(usable) if list(usable.values())[-1] >= needed else None,
        sum(missing),
    )


def _phase(path: str, columns: dict[str, Column], roles: Roles, design: _Design) -> Iterator[str]:
    yield from ("phases:", "  results:", f"    file: {_flow(path)}")
    yield "    columns: # these may go into git; `private: true` keeps them out"
    for name, column in columns.items():
        written = {"type": column.type, "field": column.field} if column.field else column.type
        strays = roles.declared[name].strays
        remark = (
            f" # DECIDE: text only because of {plural(strays, 'value')}; mend the table?" if strays else ""
        )
        yield f"      {_flow(name)}: {_flow(written)}{remark}"
    if roles.undeclared:
        yield f"      # Not declared: {listing(roles.undeclared, 6)}"
    if design.arms:
        yield f"    expect: {_flow({'cells': {roles.arm: design.arms}})} # DECIDE: the arms that you planned"


def _estimate(roles: Roles, design: _Design) -> Iterator[str]:
    yield from ("estimates:", f"  {_estimate_name(roles, design)}:", "    from: results")
    if not roles.outcome:
        yield "    count: rows # DECIDE: no outcome was found: plain numbers with no %, or yes and no"
        return
    yield f"    mean: {_flow(roles.outcome)} # DECIDE: is this the outcome?"
    if len(design.arms) == 2:
        yield f"    compare: {_flow({roles.arm: design.arms})} # DECIDE: the first minus the second"
    elif design.arms:
        yield f"    compare: {_flow({roles.arm: design.arms[:-1]})}"
        yield f"    against: {_flow(design.arms[-1])} # DECIDE: each arm is compared with this one"
    if design.cluster:
        units = _flow("rows" if design.cluster == ["rows"] else design.cluster)
        yield f"    cluster: {units} # DECIDE: the independent units; arms that share them are paired"
    else:
        yield "    # DECIDE: too few units for an interval. With more, name them under `cluster`."
    if design.missing:
        rows = plural(design.missing, "row has", "rows have")
        yield f"    # DECIDE: {rows} no outcome, so this is unknown unless you allow for a share of them:"
        yield "    # max_missing: SHARE"


def _gate(roles: Roles, design: _Design) -> Iterator[str]:
    name = _estimate_name(roles, design)
    yield "# DECIDE: if later work should wait on this, remove each # below and give the NUMBER. A phase"
    yield "# then takes `requires: [check]`, and a script of your own starts with `prereg gate check`."
    yield from ("# gates:", "#   check:", f"#     pass: {name} >= NUMBER")


def _hypothesis(roles: Roles, design: _Design) -> Iterator[str]:
    name = _estimate_name(roles, design)
    if name == "effect" and design.cluster:
        yield "# DECIDE: this only asks whether the arms differ. State the direction you predict, and the"
        yield "# smallest effect that would matter, as in `supported: effect >= NUMBER and effect.low > 0`."
        yield from ("hypotheses:", "  H1:", f"    claim: {_flow(f'{roles.outcome} differs by {roles.arm}.')}")
        yield "    outcomes: # the first that holds"
        yield from (
            "      higher: effect.low > 0",
            "      lower: effect.high < 0",
            "      inconclusive: otherwise",
        )
        return
    low, high = (f"{name}.low", f"{name}.high") if design.cluster and roles.outcome else (name, name)
    yield "# DECIDE: what you predict, and the NUMBER that would show it. Then remove each # below."
    yield from ("# hypotheses:", "#   H1:", "#     claim: What you predict.", "#     outcomes:")
    yield from (
        f"#       supported: {low} > NUMBER",
        f"#       refuted: {high} < NUMBER",
        "#       inconclusive: otherwise",
    )


def _estimate_name(roles: Roles, design: _Design) -> str:
    return "size" if not roles.outcome else "effect" if design.arms else "average"


def _flow(value: object) -> str:
    """A value as YAML on one line, quoted wherever it could be taken for something else."""
    return as_yaml({"key": value}, on_one_line=True).removeprefix("{key: ").removesuffix("}\n")
