"""The design that a table shows once its columns have roles: its arms, its units and its missing rows.

It counts rows and distinct values, and never compares the arms' scores.
"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from prereg.analyses.estimation.lookalikes import plain_form
from prereg.artifacts.column_names import cross_validation_units, is_fold, is_seed, meaning_of
from prereg.artifacts.columns import Column
from prereg.artifacts.engine import connect, identifier, parquet
from prereg.artifacts.tables.reading import read_table
from prereg.authoring.roles import Roles

_BASELINE = re.compile(
    r"(?i)(base|control|ctrl|ref|orig|default|vanilla|placebo|before|untreated).*|none|no|false|0"
)
_FEWEST_UNITS = 2
_FEWEST_ANSWERS = 6
"""Five pairs of yes and no cannot exclude 0, however they fall."""


class TableDesign(NamedTuple):
    """What a drafted plan needs to know of a table's rows."""

    arms: list[str]
    """The baseline comes last. The list is empty unless there are arms to compare."""
    stray_labels: list[str]
    """Rarer spellings of an arm, such as `BASE` beside `base`."""
    cluster: list[str] | None
    """The independent units, or None if some arm has too few for an interval."""
    folds: int
    """How many folds a cross-validation has, or 0 if the table is of none."""
    fixed: list[str] | dict[str, str]
    """The seeds that the interval leaves out or, by its column, an arm that has only one run."""
    partly_shared: list[str]
    """The columns of `cluster` in which the arms have some labels in common, but not all."""
    missing: int
    """How many rows have no outcome."""
    is_fixed_by_arm: bool
    """Whether the outcome has one value in each arm, as a setting does."""


class _ArmProfile(NamedTuple):
    label: str
    rows: int
    missing: int
    outcomes: int
    """How many different values the outcome has."""
    units: list[int]
    """How many the arm has of each kind of unit."""


def design_of(table: Path, columns: dict[str, Column], roles: Roles) -> TableDesign:
    """Read a table as the plan will, and return its design. Raises TableError if it cannot be read so."""
    all_arms = _profile_arms(table, columns, roles)
    strays = [arm for arm in all_arms if _is_rarer_spelling(arm, all_arms)]
    arms = [arm for arm in all_arms if arm not in strays]
    labels = _baseline_last([arm.label for arm in arms if arm.label.strip()])
    is_yes_or_no = bool(roles.outcome and columns[roles.outcome].type == "boolean")
    needed = _FEWEST_ANSWERS if roles.arm and is_yes_or_no else _FEWEST_UNITS
    cluster = _cluster(arms, roles.units, needed)
    folds = 0
    fixed: list[str] | dict[str, str] = []
    other_columns = [name for name in roles.declared if name not in (roles.arm, roles.outcome)]
    model_columns = cross_validation_units(other_columns)  # Together they name one fitted model.
    if any(map(is_fold, model_columns)) and roles.declared[model_columns[-1]].distinct > 1:
        folds = roles.declared[model_columns[-1]].distinct
        cluster = model_columns[-2:]
        fixed = model_columns[:-2]
    elif roles.arm and _has_one_run_in_baseline(arms, labels, roles.units):
        cluster, fixed = roles.units, {roles.arm: labels[-1]}
    elif cluster:
        fixed = [name for name in model_columns if name not in cluster and (is_seed(name) or is_fold(name))]
    return TableDesign(
        arms=labels if len(labels) > 1 else [],
        stray_labels=[arm.label for arm in strays],
        cluster=cluster,
        folds=folds,
        fixed=fixed,
        partly_shared=[] if folds or isinstance(fixed, dict) else _partly_shared(arms, roles, cluster or []),
        missing=sum(arm.missing for arm in arms),
        is_fixed_by_arm=all(arm.rows > 2 and arm.outcomes <= 1 for arm in arms),
    )


def _profile_arms(table: Path, columns: dict[str, Column], roles: Roles) -> list[_ArmProfile]:
    """Count what each arm has. Without a column for the arm, all rows are one arm with an empty label."""
    arm = identifier(roles.arm) if roles.arm else "''"
    outcome = identifier(roles.outcome) if roles.outcome else "''"
    units = ", ".join(f"count(DISTINCT {identifier(name)})" for name in roles.units)
    with TemporaryDirectory(prefix="prereg-") as folder, connect() as connection:
        copy = Path(folder, "table.parquet")
        read_table(connection, table, str(table), columns, {}, into=copy)
        rows = connection.execute(
            f"SELECT {arm}, count(*), count(*) - count({outcome}), count(DISTINCT {outcome}), [{units}] "
            f"FROM {parquet([copy])} WHERE {arm} IS NOT NULL GROUP BY 1 ORDER BY 1"
        ).fetchall()
    return [_ArmProfile(*row) for row in rows]


def _is_rarer_spelling(arm: _ArmProfile, arms: list[_ArmProfile]) -> bool:
    spellings = [other for other in arms if plain_form(other.label) == plain_form(arm.label)]
    return any(other.rows > arm.rows for other in spellings)


def _baseline_last(labels: list[str]) -> list[str]:
    """Move the baseline to the end. It is the first label that sounds like one, or else the lowest."""
    named = [label for label in labels if _BASELINE.fullmatch(label)]
    baseline = named[0] if named else min(labels, default="")
    return sorted(labels, key=lambda label: label == baseline)


def _has_one_run_in_baseline(arms: list[_ArmProfile], labels: list[str], units: list[str]) -> bool:
    """Tell whether the baseline is one model, and each other arm has several runs."""
    if len(labels) < 2 or not units or meaning_of(units[:1]) != "run":
        return False
    for arm in arms:
        has_one_run = arm.units[0] <= 1
        is_baseline = arm.label == labels[-1]
        lacks_items = any(count < _FEWEST_UNITS for count in arm.units[1:])
        if has_one_run != is_baseline or lacks_items:
            return False
    return True


def _partly_shared(arms: list[_ArmProfile], roles: Roles, cluster: list[str]) -> list[str]:
    """Return the units that the arms neither all share nor all have to themselves."""
    partly = []
    for index, name in enumerate(roles.units):
        counts = [arm.units[index] for arm in arms]
        if name in cluster and min(counts) < roles.declared[name].distinct < sum(counts):
            partly.append(name)
    return partly


def _cluster(arms: list[_ArmProfile], units: list[str], needed: int) -> list[str] | None:
    """Return the units that vary in every arm, or None if an arm has fewer than `needed` of the innermost."""
    fewest_by_unit = {}
    for index, name in enumerate(units):
        fewest = min(arm.units[index] for arm in arms)
        if fewest > 1:
            fewest_by_unit[name] = fewest
    if not fewest_by_unit:
        fewest_by_unit["rows"] = min(arm.rows for arm in arms)
    innermost = list(fewest_by_unit.values())[-1]
    return list(fewest_by_unit) if innermost >= needed else None
