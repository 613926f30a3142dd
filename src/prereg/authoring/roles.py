"""Guessing which of a table's columns are the arm, the units and the outcome, for a drafted plan.

A role is given only where one column stands out. Otherwise its candidates are listed for the user.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from prereg.artifacts.tables.profiles import ColumnProfile, TableProfile
from prereg.authoring.column_names import last_word, meaning_of

_MOST_ARMS = 12
_MOST_DECLARED = 12
_LONGEST_LABEL = 60
_LARGEST_RATING = 100
_MOST_RATINGS = 11
_EARLIEST_TIMESTAMP = 1e9

Columns = dict[str, ColumnProfile]
"""Columns by the names that the plan gives them."""


class Roles(NamedTuple):
    declared: Columns
    undeclared: list[str]
    arm: str | None
    possible_arms: list[str]
    units: list[str]
    """Outermost first."""
    outcome: str | None
    possible_outcomes: list[str]
    """The likeliest come first."""


def may_have_role(steps: Sequence[str]) -> bool:
    return meaning_of(steps) in ("arm", "group", "run", "id", "item", "outcome")


def is_named_outcome(column: ColumnProfile) -> bool:
    return column.is_score or meaning_of(column.steps) == "outcome"


def guess_roles(survey: TableProfile) -> Roles:
    columns = _named(survey.columns)
    labels = {name: column for name, column in columns.items() if not column.is_score}
    arms = _named_arms(labels)
    units = _units({name: column for name, column in labels.items() if name not in arms})
    if not arms and len(labels) == len(columns):  # A harness's log is of one arm.
        arms = [name for name, column in labels.items() if name not in units and _is_unnamed_arm(column)]
    for name, column in labels.items():
        if name in arms or _is_run(column) or _is_item(column):
            columns[name] = replace(column, type="text", strays=0)

    measures = [name for name, column in columns.items() if column.type != "text"]
    measures.sort(key=lambda name: _unlikeliness(columns[name]))
    outcome = _outcome(columns, measures, has_unread=bool(survey.unread))

    if outcome and columns[outcome].type == "text":
        # Reading it as a number refuses the table at the first value that is none, with its line.
        columns[outcome] = replace(columns[outcome], type="number")

    # Free text stays undeclared, because declared columns go into git.
    others = [name for name, column in columns.items() if column.strays or _is_category(column)]
    wanted = [*filter(None, [outcome]), *arms[: _MOST_DECLARED // 2], *units, *measures, *others]
    chosen = list(dict.fromkeys(wanted or list(columns)[:1]))[:_MOST_DECLARED]
    return Roles(
        declared={name: column for name, column in columns.items() if name in chosen},
        undeclared=[name for name in columns if name not in chosen] + survey.unread,
        arm=arms[0] if len(arms) == 1 else None,
        possible_arms=[name for name in arms if name in chosen],
        units=units,
        outcome=outcome,
        possible_outcomes=[name for name in measures if name in chosen],
    )


def _named(found: list[ColumnProfile]) -> Columns:
    """Give names that need no quotes in a query, and that differ in more than letter case."""
    columns: Columns = {}
    for column in found:
        steps = [step for step in column.steps if step not in ("scores", "value", "metadata")] or column.steps
        stem = "_".join(re.findall(r"[^\W_]+", " ".join(steps).casefold()))[:_LONGEST_LABEL] or "column"
        names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(found) + 2))
        columns[next(name for name in names if name not in columns and name != "rows")] = column
    return columns


def _has_few_labels(column: ColumnProfile) -> bool:
    return 2 <= column.distinct <= _MOST_ARMS and column.longest <= _LONGEST_LABEL


def _is_category(column: ColumnProfile) -> bool:
    return column.type == "text" and _has_few_labels(column) and 2 * column.distinct <= column.filled


def _named_arms(columns: Columns) -> list[str]:
    """Return the columns that are called the arm or, failing that, something that often is one."""
    for meaning in ("arm", "group"):
        named = [name for name, column in columns.items() if meaning_of(column.steps) == meaning]
        if arms := [name for name in named if _has_few_labels(columns[name])]:
            return arms
    return []


def _is_plain_label(column: ColumnProfile) -> bool:
    """Tell whether a column is text that neither its name nor its values show to be a result or a record."""
    is_result = meaning_of(column.steps) in ("outcome", "answer", "bookkeeping")
    return column.type == "text" and not column.strays and not is_result


def _is_unnamed_arm(column: ColumnProfile) -> bool:
    return _is_category(column) and column.rarest > 1 and _is_plain_label(column)


def _is_run(column: ColumnProfile) -> bool:
    return meaning_of(column.steps) == "run" and column.type != "number"


def _is_item(column: ColumnProfile) -> bool:
    """Fractions are measurements, unless they are called an id or plainly an item, as question 1.2 is."""
    if column.type == "number" and last_word(column.steps) != "id" and not _is_bare(column):
        return False
    return meaning_of(column.steps) in ("id", "item")


def _units(columns: Columns) -> list[str]:
    """Return a run and an item. An item that recurs is preferred: a row's own number hides the pairing."""
    varying = {name: column for name, column in columns.items() if column.distinct > 1}
    runs = [name for name, column in varying.items() if _is_run(column) and column.distinct < column.filled]
    items = [name for name, column in varying.items() if _is_item(column)]
    if not items:
        items = [name for name, column in varying.items() if name not in runs and _is_unnamed_item(column)]

    def unlikeliness(name: str) -> tuple[bool, bool, int]:
        column = varying[name]
        return column.distinct == column.filled, column.longest > _LONGEST_LABEL, -column.distinct

    return [*runs[:1], *sorted(items, key=unlikeliness)[:1]]


def _is_unnamed_item(column: ColumnProfile) -> bool:
    recurs = _MOST_ARMS < column.distinct <= column.filled / 2
    return recurs and _is_plain_label(column) and column.longest <= _LONGEST_LABEL


def _outcome(columns: Columns, measures: list[str], *, has_unread: bool) -> str | None:
    """Return the outcome, if a harness, a name or the lack of any rival shows which it is."""
    if scores := [name for name in measures if columns[name].is_score]:
        return scores[0]  # That is the harness's own headline.
    varying = [name for name in measures if columns[name].distinct > 1]
    named = []
    for name, column in columns.items():
        # A constant is a setting, such as `passing_score`, unless it is a plain `score` or `is_correct`.
        is_setting = column.distinct == 1 < column.filled and not (
            _is_bare(column) or column.type == "boolean"
        )
        if is_named_outcome(column) and not is_setting and (name in measures or column.strays):
            named.append(name)
    if len({last_word(columns[name].steps) for name in named}) == 1 and len(named) > 1:
        named = [name for name in named if _is_bare(columns[name])][:1] or named  # `loss` beside `eval_loss`
    if named:
        return named[0] if len(named) == 1 else None
    has_rival = has_unread or any(column.strays or is_named_outcome(column) for column in columns.values())
    if len(varying) == 1 and not has_rival and _looks_measured(columns[varying[0]]):
        return varying[0]
    return None


def _is_bare(column: ColumnProfile) -> bool:
    return column.field.strip().casefold() == last_word(column.steps)


def _looks_measured(column: ColumnProfile) -> bool:
    """Tell a measurement from a setting, a counter or a timestamp. Large whole numbers are seldom scores."""
    if column.distinct == 1 or meaning_of(column.steps) == "bookkeeping":
        return False
    if column.type == "integer":
        is_counter = column.is_consecutive and (
            column.distinct == column.filled or column.distinct > _MOST_RATINGS
        )
        return column.largest <= _LARGEST_RATING and not is_counter
    return column.largest < _EARLIEST_TIMESTAMP


def _unlikeliness(column: ColumnProfile) -> tuple[bool, bool, bool, bool]:
    return (
        not column.is_score,
        not is_named_outcome(column),
        not _looks_measured(column),
        column.distinct == 1,
    )
