"""A first plan for a table that already exists.

Guarantees: the plan sets no direction and no threshold, and is the same whichever arm wins. It is valid
once the user has made each choice that it leaves open as `CHOOSE(...)`.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from prereg.artifacts.columns import Column, Layout
from prereg.artifacts.engine import connect
from prereg.artifacts.tables.files.names import tracker_of
from prereg.artifacts.tables.formats import FORMATS, format_of, table_format
from prereg.artifacts.tables.profiles import ColumnProfile, TableProfile, profile_table
from prereg.authoring.roles import Roles, guess_roles, is_named_outcome, may_have_role
from prereg.authoring.table_design import TableDesign, design_of
from prereg.errors import UsageError
from prereg.registry.format.placeholders import PLACEHOLDER
from prereg.registry.planfile.yaml_writer import as_yaml
from prereg.words import listing, plural


def draft_plan(table: Path, path_in_study: str, layout: Layout | None = None) -> str:
    """Return the YAML of a plan that reads `table` from `path_in_study`. Raises UsageError and TableError."""
    layout = layout or Layout()
    _check_arguments(table, path_in_study, layout)
    with connect() as connection:
        profile = profile_table(connection, table, str(table), layout, may_have_role)
    roles = guess_roles(profile)
    columns = {name: _declaration(name, column, profile.layout) for name, column in roles.declared.items()}
    design = design_of(table, columns, roles)
    if roles.outcome and design.is_fixed_by_arm and not is_named_outcome(roles.declared[roles.outcome]):
        # It was only the likeliest column, and it turns out to be a setting of each arm.
        roles = roles._replace(outcome=None)
    lines = [
        "# Drafted from the table's names, types and labels, never its scores. Settle each DECIDE, then",
        "# run `prereg add entry`. The table came first, so its verdicts will be marked `existing_data`.",
        f"title: {_inline(f'Analysis of {Path(path_in_study).name}')} # DECIDE: the question that you ask",
        "",
        *_source_lines(path_in_study, profile),
        *_content_lines(columns, roles, design),
        "",
        *_estimate_lines(roles, design),
        "",
        *_gate_lines(roles, design),
        "",
        *_hypothesis_lines(roles, design),
    ]
    return "\n".join(lines) + "\n"


def _check_arguments(table: Path, path_in_study: str, layout: Layout) -> None:
    if not table.exists():
        raise UsageError(f"There is no file {table}.")
    if not table.is_dir() and not (table.is_file() and (table_format(table) or tracker_of(table))):
        raise UsageError(f"{table} is not a table. Save it as one of {listing(FORMATS, 20)}.")
    if "*" in path_in_study or PLACEHOLDER.search(path_in_study):
        raise UsageError(f"A plan cannot name {path_in_study}, because of its * or braces. Rename the file.")
    if layout.rows_at and not format_of(table).has_several_tables:
        raise UsageError(
            f"--rows-at is for .json, .xlsx and trackers, and the table is {table}. Leave it out."
        )
    if layout.encoding:
        _check_encoding(table, layout.encoding)


def _check_encoding(table: Path, encoding: str) -> None:
    if not format_of(table).is_text:
        raise UsageError(f"{table} is not a text file. Leave out --encoding.")
    try:
        "".encode(encoding)
    except LookupError:
        raise UsageError(f"{encoding} is not an encoding. Give one such as cp1252 or utf-16.") from None


def _declaration(name: str, column: ColumnProfile, layout: Layout) -> Column:
    """Return a column as the plan declares it. It has a `field` only if the table calls it something else."""
    return Column(column.type, field=None if column.field == name else column.field, layout=layout)


def _source_lines(path: str, profile: TableProfile) -> Iterator[str]:
    yield "phases:"
    yield "  results:"
    yield f"    file: {_inline(path)}"
    layout = profile.layout
    if layout.encoding:
        yield f"    encoding: {_inline(layout.encoding)}"
    if len(profile.possible_places) > 1:
        yield f"    rows_at: {_open_choice(profile.possible_places)} # DECIDE: which of these is the table?"
    elif layout.rows_at:
        yield f"    rows_at: {_inline(layout.rows_at)} # DECIDE: the right rows? If not, use --rows-at"


def _content_lines(columns: dict[str, Column], roles: Roles, design: TableDesign) -> Iterator[str]:
    yield "    columns: # these may go into git; `private: true` keeps them out"
    for name, column in columns.items():
        yield _column_line(name, column, roles.declared[name].strays)
    if roles.undeclared:
        yield f"      # Not declared: {listing(roles.undeclared, 6)}"
    if design.stray_labels:
        spellings = listing(map(repr, design.stray_labels))
        yield f"    # DECIDE: some rows spell their arm as {spellings}. Mend the table, or add the arm."
    if design.arms:
        expected = {"cells": {roles.arm: design.arms}}
        yield f"    expect: {_inline(expected)} # DECIDE: the arms that you planned"


def _column_line(name: str, column: Column, strays: int) -> str:
    """Return a column's declaration. `strays` counts the values that keep it from being numbers."""
    declaration = {"type": column.type, "field": column.field} if column.field else column.type
    line = f"      {_inline(name)}: {_inline(declaration)}"
    if strays:
        line += f" # DECIDE: text only because of {plural(strays, 'value')}; mend the table?"
    return line


def _estimate_lines(roles: Roles, design: TableDesign) -> Iterator[str]:
    yield "estimates:"
    yield f"  {_estimate_name(roles, design)}:"
    yield "    from: results"
    if not roles.possible_outcomes:
        yield "    count: rows # DECIDE: no outcome was found: plain numbers with no %, or yes and no"
        return
    if roles.outcome:
        yield f"    mean: {_inline(roles.outcome)} # DECIDE: is this the outcome?"
    else:
        yield f"    mean: {_open_choice(roles.possible_outcomes)} # DECIDE: which is the outcome?"
    yield from _comparison_lines(roles, design)
    if design.cluster:
        units = _inline("rows" if design.cluster == ["rows"] else design.cluster)
        yield f"    cluster: {units} # DECIDE: the independent units; arms that share them are paired"
        yield from _design_lines(design)
    else:
        yield "    # DECIDE: too few units for an interval. With more, name them under `cluster`."
    if design.missing:
        rows = plural(design.missing, "row has", "rows have")
        yield f"    # DECIDE: {rows} no outcome, so this is unknown unless you allow for a share of them:"
        yield "    # max_missing: SHARE"


def _design_lines(design: TableDesign) -> Iterator[str]:
    if design.folds:
        yield f"    folds: {design.folds} # DECIDE: is this a cross-validation with so many folds a round?"
    if design.fixed:
        yield f"    fixed: {_inline(design.fixed)} # DECIDE: the interval allows for no other runs of this"
    if design.partly_shared:
        yield "    # DECIDE: one arm lacks units that another has, so this is unknown. If they were lost,"
        yield "    # allow for a share of them with max_missing. If each arm has its own, write:"
        yield f"    # unpaired: {_inline(design.partly_shared)}"


def _comparison_lines(roles: Roles, design: TableDesign) -> Iterator[str]:
    if _is_arm_open(roles):
        yield "    # DECIDE: which holds the arms? Write {COLUMN: [first, second]}, or remove the next line."
        yield f"    compare: {_open_choice(roles.possible_arms)}"
    elif len(design.arms) == 2:
        yield f"    compare: {_inline({roles.arm: design.arms})} # DECIDE: the first minus the second"
    elif design.arms:
        yield f"    compare: {_inline({roles.arm: design.arms[:-1]})}"
        yield f"    against: {_inline(design.arms[-1])} # DECIDE: each arm is compared with this one"


def _gate_lines(roles: Roles, design: TableDesign) -> Iterator[str]:
    name = _estimate_name(roles, design)
    yield "# DECIDE: if later work should wait on this, remove each # below and give the NUMBER. A phase"
    yield "# then takes `requires: [check]`, and a script of your own starts with `prereg gate check`."
    yield "# gates:"
    yield "#   check:"
    yield f"#     pass: {name} >= NUMBER"


def _hypothesis_lines(roles: Roles, design: TableDesign) -> Iterator[str]:
    name = _estimate_name(roles, design)
    if name == "effect" and design.cluster:
        return _two_sided_hypothesis(roles)
    return _hypothesis_to_fill_in(name, has_interval=bool(design.cluster and roles.possible_outcomes))


def _two_sided_hypothesis(roles: Roles) -> Iterator[str]:
    """Yield a hypothesis that the arms differ, which needs no direction and no number from the user."""
    yield "# DECIDE: this only asks whether the arms differ. State the direction you predict, and the"
    yield "# smallest effect that would matter, as in `supported: effect >= NUMBER and effect.low > 0`."
    claim = f"{roles.outcome or 'The outcome'} differs by {roles.arm or 'arm'}."
    yield "hypotheses:"
    yield "  H1:"
    yield f"    claim: {_inline(claim)}"
    yield "    outcomes: # the first that holds"
    yield "      higher: effect.low > 0"
    yield "      lower: effect.high < 0"
    yield "      inconclusive: otherwise"


def _hypothesis_to_fill_in(estimate: str, *, has_interval: bool) -> Iterator[str]:
    """Yield a hypothesis as comments, since it means nothing until the user gives it a number."""
    low = f"{estimate}.low" if has_interval else estimate
    high = f"{estimate}.high" if has_interval else estimate
    yield "# DECIDE: what you predict, and the NUMBER that would show it. Then remove each # below."
    yield "# hypotheses:"
    yield "#   H1:"
    yield "#     claim: What you predict."
    yield "#     outcomes:"
    yield f"#       supported: {low} > NUMBER"
    yield f"#       refuted: {high} < NUMBER"
    yield "#       inconclusive: otherwise"


def _estimate_name(roles: Roles, design: TableDesign) -> str:
    if not roles.possible_outcomes:
        return "size"
    return "effect" if design.arms or _is_arm_open(roles) else "average"


def _is_arm_open(roles: Roles) -> bool:
    """Tell whether some column could hold the arms, and the user must say which, if any."""
    return bool(roles.possible_arms) and not roles.arm


def _open_choice(candidates: list[str]) -> str:
    """Return a value that no plan accepts. It has no quotes, so what would end it in YAML is left out."""
    names = re.sub(r"[\s:#]+", " ", ", ".join(candidates))
    return f"CHOOSE({names})"


def _inline(value: object) -> str:
    """Return a value as YAML on one line, quoted wherever it could be taken for something else."""
    return as_yaml({"key": value}, on_one_line=True).removeprefix("{key: ").removesuffix("}\n")
