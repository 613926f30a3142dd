"""Guessing which of a table's columns are the arm, the units and the outcome, for a drafted plan.

A role is given only where one column stands out. Otherwise its candidates are listed for the user.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from prereg.artifacts.column_names import last_word, meaning_of
from prereg.artifacts.tables.profiles import ColumnProfile, TableProfile

_MOST_ARMS = 12
_MOST_DECLARED = 12
_LONGEST_LABEL = 60
_LARGEST_RATING = 100
_MOST_RATINGS = 11
_EARLIEST_TIMESTAMP = 1e9
_ARM_MEANINGS = ("arm", "group")
_WRAPPER_KEYS = ("scores", "value", "metadata")
"""Keys under which harnesses nest their values. They are left out of a column's name."""

ColumnProfiles = dict[str, ColumnProfile]
"""Columns by the names that the plan gives them."""


class Roles(NamedTuple):
    """What each column is taken for. `arm` and `outcome` are None unless one column stands out."""

    declared: ColumnProfiles
    undeclared: list[str]
    arm: str | None
    possible_arms: list[str]
    units: list[str]
    """The outermost comes first."""
    outcome: str | None
    possible_outcomes: list[str]
    """The likeliest come first."""


def may_have_role(steps: Sequence[str]) -> bool:
    """Tell whether a column's name makes it worth a look, even in a very wide table."""
    return meaning_of(steps) in ("arm", "group", "run", "id", "item", "outcome")


def is_named_outcome(column: ColumnProfile) -> bool:
    """Tell whether a column's name, or the harness that wrote it, says that it is an outcome."""
    return column.is_score or meaning_of(column.steps) == "outcome"


def guess_roles(table: TableProfile) -> Roles:
    """Give roles to a table's columns, and choose those that the plan declares."""
    columns = _by_plan_name(table.columns)
    arms, units = _arms_and_units(columns)
    columns = _with_labels_as_text(columns, arms)

    measures = [name for name, column in columns.items() if column.type != "text"]
    measures.sort(key=lambda name: _outcome_rank(columns[name]))
    outcome = _outcome(columns, measures, has_unread=bool(table.unread))
    if outcome and columns[outcome].type == "text":
        # Reading it as a number refuses the table at the first value that is none, with its line.
        columns[outcome] = replace(columns[outcome], type="number")

    by_priority = [outcome] if outcome else []
    by_priority += [*arms[: _MOST_DECLARED // 2], *units, *measures]
    declared = _declared_columns(columns, by_priority)
    return Roles(
        declared=declared,
        undeclared=[name for name in columns if name not in declared] + table.unread,
        arm=_arm(columns, arms),
        possible_arms=[name for name in arms if name in declared],
        units=units,
        outcome=outcome,
        possible_outcomes=[name for name in measures if name in declared],
    )


def _by_plan_name(profiles: list[ColumnProfile]) -> ColumnProfiles:
    """Give the columns names that need no quotes in a query, and that differ in more than letter case."""
    columns: ColumnProfiles = {}
    for column in profiles:
        steps = [step for step in column.steps if step not in _WRAPPER_KEYS] or column.steps
        words = re.findall(r"[^\W_]+", " ".join(steps).casefold())
        stem = "_".join(words)[:_LONGEST_LABEL] or "column"
        name = stem
        number = 1
        while name in columns or name == "rows":  # In a plan, `rows` has a meaning of its own.
            number += 1
            name = f"{stem}_{number}"
        columns[name] = column
    return columns


def _with_labels_as_text(columns: ColumnProfiles, arms: list[str]) -> ColumnProfiles:
    """Return the columns with arms, runs and items typed as text, even if they are written in digits."""
    retyped = dict(columns)
    for name, column in columns.items():
        is_label = name in arms or _is_run(column) or _is_item(column)
        if is_label and not column.is_score:
            retyped[name] = replace(column, type="text", strays=0)
    return retyped


def _declared_columns(columns: ColumnProfiles, by_priority: list[str]) -> ColumnProfiles:
    """Return the columns to declare, in the table's order: those with a role first, then other labels."""
    # Free text stays undeclared, because declared columns go into git.
    others = [name for name, column in columns.items() if column.strays or _is_category(column)]
    wanted = [*by_priority, *others] or list(columns)[:1]
    chosen = list(dict.fromkeys(wanted))[:_MOST_DECLARED]
    return {name: column for name, column in columns.items() if name in chosen}


# The arm and the units


def _arms_and_units(columns: ColumnProfiles) -> tuple[list[str], list[str]]:
    """Return the columns that may hold the arm, and those that hold the independent units."""
    labels = {name: column for name, column in columns.items() if not column.is_score}
    arms = _named_arms(labels)
    units = _units({name: column for name, column in labels.items() if name not in arms})
    is_harness_log = len(labels) < len(columns)
    if not arms and not is_harness_log:  # A harness's log is of one arm.
        for name, column in labels.items():
            if name not in units and _is_unnamed_arm(column):
                arms.append(name)
    return arms, units


def _arm(columns: ColumnProfiles, arms: list[str]) -> str | None:
    """Return the arm, if only one column is named like one. Any other category could as well be a topic."""
    if len(arms) == 1 and meaning_of(columns[arms[0]].steps) in _ARM_MEANINGS:
        return arms[0]
    return None


def _named_arms(columns: ColumnProfiles) -> list[str]:
    """Return the columns that are called the arm or, failing that, something that often is one."""
    for meaning in _ARM_MEANINGS:
        named = [name for name, column in columns.items() if meaning_of(column.steps) == meaning]
        arms = [name for name in named if _has_few_labels(columns[name])]
        if arms:
            return arms
    return []


def _units(columns: ColumnProfiles) -> list[str]:
    """Return at most one column of runs, followed by at most one of items."""
    varying = {name: column for name, column in columns.items() if column.distinct > 1}
    runs = [name for name, column in varying.items() if _is_repeated_run(column)]
    items = [name for name, column in varying.items() if _is_item(column)]
    if not items:
        for name, column in varying.items():
            if name not in runs and _is_unnamed_item(column):
                items.append(name)
    items.sort(key=lambda name: _item_rank(varying[name]))
    return [*runs[:1], *items[:1]]


def _item_rank(column: ColumnProfile) -> tuple[bool, bool, int]:
    """Sort the likeliest item first. One that recurs is best, since a row's own number hides the pairing."""
    return column.distinct == column.filled, column.longest > _LONGEST_LABEL, -column.distinct


def _has_few_labels(column: ColumnProfile) -> bool:
    return 2 <= column.distinct <= _MOST_ARMS and column.longest <= _LONGEST_LABEL


def _is_category(column: ColumnProfile) -> bool:
    return column.type == "text" and _has_few_labels(column) and 2 * column.distinct <= column.filled


def _is_plain_label(column: ColumnProfile) -> bool:
    """Tell whether a column is text that neither its name nor its values show to be a result or a record."""
    is_result = meaning_of(column.steps) in ("outcome", "answer", "bookkeeping")
    return column.type == "text" and not column.strays and not is_result


def _is_unnamed_arm(column: ColumnProfile) -> bool:
    return _is_category(column) and column.rarest > 1 and _is_plain_label(column)


def _is_run(column: ColumnProfile) -> bool:
    return meaning_of(column.steps) == "run" and column.type != "number"


def _is_repeated_run(column: ColumnProfile) -> bool:
    return _is_run(column) and column.distinct < column.filled


def _is_item(column: ColumnProfile) -> bool:
    """Tell whether a column's name says that it holds items.

    Fractions are measurements, unless they are called an id or plainly an item, as question 1.2 is.
    """
    if column.type == "number" and last_word(column.steps) != "id" and not _has_one_word_name(column):
        return False
    return meaning_of(column.steps) in ("id", "item")


def _is_unnamed_item(column: ColumnProfile) -> bool:
    recurs = _MOST_ARMS < column.distinct <= column.filled / 2
    return recurs and _is_plain_label(column) and column.longest <= _LONGEST_LABEL


def _has_one_word_name(column: ColumnProfile) -> bool:
    return column.field.strip().casefold() == last_word(column.steps)


# The outcome


def _outcome(columns: ColumnProfiles, measures: list[str], *, has_unread: bool) -> str | None:
    """Return the outcome, if a harness, a name or the lack of any rival shows which it is."""
    scores = [name for name in measures if columns[name].is_score]
    named = scores or _named_outcomes(columns, measures)
    if named:
        return named[0] if len(named) == 1 else None

    # A column that was not read, or not as numbers, may be the real outcome.
    has_rival = has_unread or any(column.strays or is_named_outcome(column) for column in columns.values())
    if has_rival:
        return None
    varying = [name for name in measures if columns[name].distinct > 1]
    if len(varying) == 1 and _looks_measured(columns[varying[0]]):
        return varying[0]
    return None


def _named_outcomes(columns: ColumnProfiles, measures: list[str]) -> list[str]:
    """Return the columns of numbers that are named like an outcome. `loss` wins over `eval_loss`."""
    named = []
    for name, column in columns.items():
        holds_numbers = name in measures or column.strays
        if holds_numbers and is_named_outcome(column) and not _is_setting(column):
            named.append(name)
    last_words = {last_word(columns[name].steps) for name in named}
    if len(last_words) == 1:
        for name in named:
            if _has_one_word_name(columns[name]):
                return [name]
    return named


def _is_setting(column: ColumnProfile) -> bool:
    """Tell whether a column is a constant such as `passing_score`. A plain `score` or `is_correct` is not."""
    is_constant = column.distinct == 1 and column.filled > 1
    return is_constant and not _has_one_word_name(column) and column.type != "boolean"


def _looks_measured(column: ColumnProfile) -> bool:
    """Tell a measurement from a setting, a counter or a timestamp. Large whole numbers are seldom scores."""
    if column.distinct == 1 or meaning_of(column.steps) == "bookkeeping":
        return False
    if column.type == "boolean":
        return True
    if column.type != "integer":
        is_like_a_sweep = column.distinct <= _MOST_RATINGS and column.rarest > 1
        return column.largest < _EARLIEST_TIMESTAMP and not is_like_a_sweep
    is_unlike_a_rating = column.distinct == column.filled or column.distinct > _MOST_RATINGS
    is_counter = column.is_consecutive and is_unlike_a_rating
    return column.largest <= _LARGEST_RATING and not is_counter


def _outcome_rank(column: ColumnProfile) -> tuple[bool, bool, bool, bool]:
    """Sort the likeliest outcome first."""
    return (
        not column.is_score,
        not is_named_outcome(column),
        not _looks_measured(column),
        column.distinct == 1,
    )
