"""Guessing which of a table's columns are the arm, the units and the outcome, for a drafted plan."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from prereg.artifacts.survey import Found

# Each is matched against a whole name. Of the outcomes, an earlier one wins.
_ARM = re.compile(
    r"(.*_)?(arm|condition|cond|treatment|treated|variant|group|method|model|system|persona|policy)(_id|_name)?"
)
_RUN = re.compile(r"(.*_)?(seed|run|replicate|fold)(_id|_idx|_no)?")
_ITEM = re.compile(
    r"(.*_)?(id|uuid|qid|idx|index|item|prompt|question|sample|example|doc|subject|participant|claim|problem)"
)
_OUTCOMES = ("outcome", "score", "correct", "acc|accuracy|match", "reward|success|passed|rating|value|loss")
_RESULT = re.compile(r"(.*_)?(answer|label|pred|prediction|verdict|grade|result|target|status|reply|error)")
_BOOKKEEPING = re.compile(
    r"(.*_)?(tokens|length|time|timestamp|seconds|ms|latency|epoch|step|trial|n|count|temperature|lr|version)"
)
_MOST_ARMS = 12
_MOST_DECLARED = 12
_LONGEST_LABEL = 60


class Roles(NamedTuple):
    declared: dict[str, Found]
    """By the names that the plan gives them."""
    undeclared: list[str]
    arm: str | None
    units: list[str]
    """Outermost first."""
    outcome: str | None


def guess_roles(found: list[Found]) -> Roles:
    columns = _named(found)
    labels = {name: column for name, column in columns.items() if not column.is_score}
    arm = _arm(labels, by_name=True)
    units = _units({name: column for name, column in labels.items() if name != arm})
    if not arm and not any(column.is_score for column in found):
        arm = _arm({name: column for name, column in labels.items() if name not in units}, by_name=False)
    for name, column in labels.items():
        if name == arm or _RUN.fullmatch(name) or _ITEM.fullmatch(name):
            columns[name] = replace(column, type="text", strays=0)
    scores = [name for name, column in columns.items() if column.type != "text"]
    scores.sort(key=lambda name: _rank(name, columns[name]))
    # Free text stays undeclared, because declared columns go into git.
    others = [name for name, column in columns.items() if column.strays or _is_category(column)]
    chosen = [*dict.fromkeys([*filter(None, [arm]), *units, *scores, *others])][:_MOST_DECLARED] or [
        *columns
    ][:1]
    return Roles(
        {name: columns[name] for name in columns if name in chosen},
        [name for name in columns if name not in chosen],
        arm,
        units,
        next(iter(scores), None),
    )


def _named(found: list[Found]) -> dict[str, Found]:
    """Names that need no quotes in a query, and that differ in more than letter case."""
    columns: dict[str, Found] = {}
    for column in found:
        steps = [step for step in column.steps if step not in ("scores", "value", "metadata")] or column.steps
        stem = "_".join(re.findall(r"[^\W_]+", " ".join(steps).casefold()))[:_LONGEST_LABEL] or "column"
        names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(found) + 2))
        columns[next(name for name in names if name not in columns and name != "rows")] = column
    return columns


def _could_be_arm(column: Found) -> bool:
    return 2 <= column.distinct <= _MOST_ARMS and column.longest <= _LONGEST_LABEL


def _is_category(column: Found) -> bool:
    return column.type == "text" and _could_be_arm(column) and 2 * column.distinct <= column.filled


def _arm(columns: dict[str, Found], *, by_name: bool) -> str | None:
    def fits(name: str, column: Found) -> bool:
        if by_name:
            return bool(_ARM.fullmatch(name))
        return _is_category(column) and not (column.strays or _RESULT.fullmatch(name))

    return next(
        (name for name, column in columns.items() if _could_be_arm(column) and fits(name, column)), None
    )


def _units(columns: dict[str, Found]) -> list[str]:
    """A run and an item. Of several items, one that recurs: a row's own number would hide the pairing."""
    varying = {name: column for name, column in columns.items() if column.distinct > 1}
    runs = [
        name for name in varying if _RUN.fullmatch(name) and varying[name].distinct < varying[name].filled
    ]
    items = [name for name in varying if _ITEM.fullmatch(name) and name not in runs] or [
        name
        for name, column in varying.items()
        if column.type == "text" and not column.strays and column.longest <= _LONGEST_LABEL
        if _MOST_ARMS < column.distinct <= column.filled / 2
        and not _RESULT.fullmatch(name)
        and name not in runs
    ]
    items.sort(
        key=lambda name: (
            varying[name].distinct == varying[name].filled,
            varying[name].longest > _LONGEST_LABEL,
            -varying[name].distinct,
        )
    )
    return [*runs[:1], *items[:1]]


def _rank(name: str, column: Found) -> int:
    if column.is_score:
        return -1
    ranks = (at for at, words in enumerate(_OUTCOMES) if re.search(f"(^|_)({words})($|_)", name))
    return len(_OUTCOMES) + 1 if _BOOKKEEPING.fullmatch(name) else next(ranks, len(_OUTCOMES))
