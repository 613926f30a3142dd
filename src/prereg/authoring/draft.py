"""A first plan for a table that already exists.

Guarantees: the plan sets no direction and no threshold, and is the same whichever arm wins. It is valid
once the user has made each choice that it leaves open as `CHOOSE(...)`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from prereg.analyses.estimation.lookalikes import plain_form
from prereg.artifacts.columns import Column, Layout, layout_of
from prereg.artifacts.engine import connect, identifier, parquet
from prereg.artifacts.tables.formats import FORMATS, format_of, table_format
from prereg.artifacts.tables.profiles import ColumnProfile, profile_table
from prereg.artifacts.tables.reading import read_table
from prereg.authoring.roles import Roles, guess_roles, is_named_outcome, may_have_role
from prereg.errors import UsageError
from prereg.registry.format.placeholders import PLACEHOLDER
from prereg.registry.planfile.yaml_writer import as_yaml
from prereg.words import listing, plural

_BASELINE = re.compile(
    r"(?i)(base|control|ctrl|ref|orig|default|vanilla|placebo|before|untreated).*|none|no|false|0"
)
_FEWEST_ANSWERS = 6
"""Five pairs of yes and no cannot exclude 0, however they fall."""


class _Group(NamedTuple):
    label: str
    rows: int
    missing: int
    outcomes: int
    """How many different values the outcome has."""
    units: list[int]
    """How many it has of each kind of unit."""


class _Design(NamedTuple):
    arms: list[str]
    """The baseline comes last."""
    stray_labels: list[str]
    cluster: list[str] | None
    missing: int
    is_fixed_by_arm: bool
    """Whether the outcome has one value in each arm, as a setting does."""


def draft_plan(table: Path, path_in_study: str, layout: Layout | None = None) -> str:
    """Return the YAML of a plan that reads `table` from `path_in_study`. Raises UsageError and TableError."""
    layout = layout or Layout()
    _check_arguments(table, path_in_study, layout)
    with connect() as connection:
        surveyed = profile_table(connection, table, str(table), layout, may_have_role)
    roles = guess_roles(surveyed)
    columns = {name: _column(name, found, surveyed.layout) for name, found in roles.declared.items()}
    design = _design(table, columns, roles)
    if roles.outcome and design.is_fixed_by_arm and not is_named_outcome(roles.declared[roles.outcome]):
        roles = roles._replace(outcome=None)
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


def _check_arguments(table: Path, path_in_study: str, layout: Layout) -> None:
    if not table.exists():
        raise UsageError(f"There is no file {table}.")
    if not table.is_dir() and not (table.is_file() and table_format(table)):
        raise UsageError(f"{table} is not a table. Save it as one of {listing(FORMATS, 20)}.")
    if "*" in path_in_study or PLACEHOLDER.search(path_in_study):
        raise UsageError(f"A plan cannot name {path_in_study}, because of its * or braces. Rename the file.")
    if layout.rows_at and not format_of(table).has_several_tables:
        raise UsageError(f"--rows-at is for .json and .xlsx, and the table is {table}. Leave it out.")
    if layout.encoding:
        if not format_of(table).is_text:
            raise UsageError(f"{table} is not a text file. Leave out --encoding.")
        try:
            "".encode(layout.encoding)
        except LookupError:
            raise UsageError(
                f"{layout.encoding} is not an encoding. Give one such as cp1252 or utf-16."
            ) from None


def _column(name: str, found: ColumnProfile, layout: Layout) -> Column:
    return Column(found.type, field=None if found.field == name else found.field, layout=layout)


def _design(table: Path, columns: dict[str, Column], roles: Roles) -> _Design:
    groups, stray_labels = _without_strays(_groups(table, columns, roles))
    arms = [group.label for group in groups if group.label.strip()]
    baseline = next(filter(_BASELINE.fullmatch, arms), min(arms, default=""))
    arms.sort(key=lambda label: label == baseline)
    is_yes_or_no = bool(roles.outcome and columns[roles.outcome].type == "boolean")
    return _Design(
        arms=arms if len(arms) > 1 else [],
        stray_labels=stray_labels,
        cluster=_cluster(groups, roles.units, needed=_FEWEST_ANSWERS if roles.arm and is_yes_or_no else 2),
        missing=sum(group.missing for group in groups),
        is_fixed_by_arm=all(group.rows > 2 and group.outcomes <= 1 for group in groups),
    )


def _groups(table: Path, columns: dict[str, Column], roles: Roles) -> list[_Group]:
    """Read the table as the plan will, and count what each arm has. Without an arm, there is one group."""
    arm, outcome = (identifier(name) if name else "''" for name in (roles.arm, roles.outcome))
    units = ", ".join(f"count(DISTINCT {identifier(name)})" for name in roles.units)
    with TemporaryDirectory(prefix="prereg-") as folder, connect() as connection:
        copy = Path(folder, "table.parquet")
        read_table(connection, table, str(table), columns, {}, into=copy)
        rows = connection.execute(
            f"SELECT {arm}, count(*), count(*) - count({outcome}), count(DISTINCT {outcome}), [{units}] "
            f"FROM {parquet([copy])} WHERE {arm} IS NOT NULL GROUP BY 1 ORDER BY 1"
        ).fetchall()
    return [_Group(*row) for row in rows]


def _without_strays(groups: list[_Group]) -> tuple[list[_Group], list[str]]:
    """Set aside the labels that are a rarer spelling of another, such as `BASE` beside `base`."""
    kept, strays = [], []
    for group in groups:
        twins = [other for other in groups if plain_form(other.label) == plain_form(group.label)]
        if any(twin.rows > group.rows for twin in twins):
            strays.append(group.label)
        else:
            kept.append(group)
    return kept, strays


def _cluster(groups: list[_Group], units: list[str], needed: int) -> list[str] | None:
    """Return the units that vary in every arm, or None if an arm has too few for an interval."""
    usable = {}
    for at, name in enumerate(units):
        fewest = min(group.units[at] for group in groups)
        if fewest > 1:
            usable[name] = fewest
    usable = usable or {"rows": min(group.rows for group in groups)}
    innermost = list(usable.values())[-1]
    return list(usable) if innermost >= needed else None


def _phase(path: str, columns: dict[str, Column], roles: Roles, design: _Design) -> Iterator[str]:
    yield from ("phases:", "  results:", f"    file: {_flow(path)}")
    layout = layout_of(columns) or Layout()
    if layout.encoding:
        yield f"    encoding: {_flow(layout.encoding)}"
    if layout.rows_at:
        yield f"    rows_at: {_flow(layout.rows_at)} # DECIDE: the right rows? If not, use --rows-at"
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
    if design.stray_labels:
        spellings = listing(map(repr, design.stray_labels))
        yield f"    # DECIDE: some rows spell their arm as {spellings}. Mend the table, or add the arm."
    if design.arms:
        yield f"    expect: {_flow({'cells': {roles.arm: design.arms}})} # DECIDE: the arms that you planned"


def _estimate(roles: Roles, design: _Design) -> Iterator[str]:
    yield from ("estimates:", f"  {_estimate_name(roles, design)}:", "    from: results")
    if not roles.possible_outcomes:
        yield "    count: rows # DECIDE: no outcome was found: plain numbers with no %, or yes and no"
        return
    if roles.outcome:
        yield f"    mean: {_flow(roles.outcome)} # DECIDE: is this the outcome?"
    else:
        yield f"    mean: {_open_choice(roles.possible_outcomes)} # DECIDE: which is the outcome?"
    if len(roles.possible_arms) > 1:
        yield "    # DECIDE: which holds the arms? Write {COLUMN: [first, second]}, or remove the next line."
        yield f"    compare: {_open_choice(roles.possible_arms)}"
    elif len(design.arms) == 2:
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
        claim = f"{roles.outcome or 'The outcome'} differs by {roles.arm or 'arm'}."
        yield from ("hypotheses:", "  H1:", f"    claim: {_flow(claim)}")
        yield "    outcomes: # the first that holds"
        yield from (
            "      higher: effect.low > 0",
            "      lower: effect.high < 0",
            "      inconclusive: otherwise",
        )
        return
    has_interval = design.cluster and roles.possible_outcomes
    low, high = (f"{name}.low", f"{name}.high") if has_interval else (name, name)
    yield "# DECIDE: what you predict, and the NUMBER that would show it. Then remove each # below."
    yield from ("# hypotheses:", "#   H1:", "#     claim: What you predict.", "#     outcomes:")
    yield from (
        f"#       supported: {low} > NUMBER",
        f"#       refuted: {high} < NUMBER",
        "#       inconclusive: otherwise",
    )


def _estimate_name(roles: Roles, design: _Design) -> str:
    if not roles.possible_outcomes:
        return "size"
    return "effect" if design.arms or len(roles.possible_arms) > 1 else "average"


def _open_choice(candidates: list[str]) -> str:
    """Return a value that no plan accepts. The names that a draft gives need no quotes."""
    return f"CHOOSE({', '.join(candidates)})"


def _flow(value: object) -> str:
    """A value as YAML on one line, quoted wherever it could be taken for something else."""
    return as_yaml({"key": value}, on_one_line=True).removeprefix("{key: ").removesuffix("}\n")
