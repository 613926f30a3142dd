"""The rows and columns of a paper's results tables, as plain text.

Estimates without groups share one table, and each of the others has its own. Values as registered that a
rerun or a change has replaced come first, in one more.
"""

import math
from statistics import median
from typing import NamedTuple

from prereg.analyses.estimate import Value
from prereg.audit.lineage_audit import LineageAudit
from prereg.registry.format.graph import ESTIMATES, Node
from prereg.report.summary.readings import dropped_groups
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.definitions import (
    define_estimate,
    group_key,
    keys_in_order,
    listed_order,
    short_label,
)
from prereg.report.wording.estimates import group_name, tell_dropped
from prereg.report.wording.standings import standing_of_plan
from prereg.words import figure

_NUMBER_COLUMNS = ("Value", "Interval", "p", "Adjusted p", "n", "Missing")
_MOST_ACROSS = 6
_MOST_DECIMALS = 6
_LEAST_P = 0.001


class ResultTable(NamedTuple):
    """One table. Its first `name_columns` columns name a row, and the others hold numbers."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    name_columns: int


def result_tables(lineage_audit: LineageAudit, audit: AuditSummary) -> list[ResultTable]:
    """Return the tables of the latest plan's estimates that have been computed."""
    computed = {name: values for name, values in audit.estimates.items() if values}
    single = [name for name, values in computed.items() if not values[0].group]
    tables = [_as_registered(audit)] if audit.registered_estimates else []
    if single:
        rows = [[_with_unit(audit, name), *_cells(computed[name], name in audit.tests)[0]] for name in single]
        header = ["Estimate", *_NUMBER_COLUMNS]
        caption = _caption(lineage_audit, audit, single)
        tables.append(_without_empty_columns(ResultTable(audit.entry, caption, header, rows, 1)))
    for name, values in computed.items():
        if name not in single:
            tables.append(_by_group(lineage_audit, audit, name, values))
    return tables


def _as_registered(audit: AuditSummary) -> ResultTable:
    """Return the replaced values. The latest plan may define them otherwise, so each row names its group."""
    rows = []
    for name, values in audit.registered_estimates.items():
        for value, cells in zip(values, _cells(values, name in audit.tests), strict=True):
            rows.append([f"{name}: {group_name(value.group)}" if value.group else name, *cells])
    caption = f"Entry {audit.entry}: the values as registered, which a rerun or a change has since replaced."
    header = ["Estimate", *_NUMBER_COLUMNS]
    return _without_empty_columns(ResultTable(f"{audit.entry}-as-registered", caption, header, rows, 1))


def _by_group(
    lineage_audit: LineageAudit, audit: AuditSummary, name: str, values: list[Value]
) -> ResultTable:
    """Return an estimate's table. Of several `by` columns, the last runs across if it has few labels."""
    estimate = lineage_audit.plan.estimates[name]
    order = listed_order(lineage_audit.plan, estimate)
    groups = [value.group for value in values]
    texts_by_value = _cells(values, name in audit.tests)
    cells = dict(zip((group_key(group, estimate.by) for group in groups), texts_by_value, strict=True))
    caption = _caption(lineage_audit, audit, [name])
    *down, last = estimate.by
    across = keys_in_order(order, groups, [last])
    if not down or len(across) > _MOST_ACROSS:
        rows = [[*map(short_label, key), *cells[key]] for key in keys_in_order(order, groups, estimate.by)]
        header = [*estimate.by, _with_unit(audit, name), *_NUMBER_COLUMNS[1:]]
        table = ResultTable(f"{audit.entry}-{name}", caption, header, rows, len(estimate.by))
        return _without_empty_columns(table)

    rows = []
    for key in keys_in_order(order, groups, down):
        found = [cells.get((*key, label), ["", ""]) for (label,) in across]
        rows.append([*map(short_label, key), *(" ".join(texts[:2]).strip() for texts in found)])
    unit = f" It is in {audit.units[name]}." if name in audit.units else ""
    header = [*down, *(short_label(label) for (label,) in across)]
    caption += f"{unit} There is a column for each {last}."
    return ResultTable(f"{audit.entry}-{name}", caption, header, rows, len(down))


def _caption(lineage_audit: LineageAudit, audit: AuditSummary, names: list[str]) -> str:
    sentences = [f"Entry {audit.entry}:", *(define_estimate(lineage_audit.plan, name) for name in names)]
    for name in names:
        sentences += tell_dropped(name, dropped_groups(lineage_audit.current, Node(ESTIMATES, name))).values()
    sentences.append(f"The entry's standing is {standing_of_plan(audit).replace('_', ' ')}.")
    if late := [name for name in names if name in audit.late_estimates]:
        sentences.append(f"Added or changed after work had begun: {', '.join(late)}.")
    if any(name in audit.registered_estimates for name in names):
        sentences.append("These are the latest values, and not all are as registered.")
    elif audit.is_flagged:
        sentences.append("These are the latest values, from a study with a flagged deviation.")
    return " ".join(sentences)


def _with_unit(audit: AuditSummary, name: str) -> str:
    return f"{name} ({audit.units[name]})" if name in audit.units else name


def _cells(values: list[Value], is_a_test: bool) -> list[list[str]]:
    """Return the texts of each value, under `_NUMBER_COLUMNS`. A plain mean's p, against 0, is left out."""
    decimals = _decimals(values)
    rows = []
    for value in values:
        rows.append(
            [
                _number(value.value, decimals),
                _interval(value, decimals),
                _probability(value.p) if is_a_test else "",
                _probability(value.p_adjusted),
                f"{value.n:,}",
                f"{value.missing:,}" if value.missing else "",
            ]
        )
    return rows


def _interval(value: Value, decimals: int) -> str:
    if not value.has_interval:
        return ""
    return f"[{_number(value.low, decimals)}, {_number(value.high, decimals)}]"


def _decimals(values: list[Value]) -> int:
    """Return the decimals that show three digits of the largest value, and two of a typical interval."""
    largest = max(abs(value.value or 0) for value in values)
    decimals = 2 - math.floor(math.log10(largest)) if largest else 2
    widths = [value.high - value.low for value in values if value.low is not None and value.high is not None]
    if widths and 0 < median(widths) < math.inf:
        needed = 1 - math.floor(math.log10(median(widths)))
        decimals = max(decimals, min(needed, _MOST_DECIMALS))
    return max(decimals, 0)


def _number(number: float | None, decimals: int) -> str:
    """Return a number with a true minus sign. It never rounds to zero, as a rule may turn on its sign."""
    if number is None or decimals > _MOST_DECIMALS or abs(number) >= 1e12:
        text = figure(number)
    elif number and not round(number, decimals):
        text = figure(number, 1)
    else:
        text = f"{number + 0.0:.{decimals}f}"
    return text.replace("-", "−")


def _probability(p: float | None) -> str:
    if p is None:
        return ""
    return f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.3f}"


def _without_empty_columns(table: ResultTable) -> ResultTable:
    numbers = range(table.name_columns, len(table.header))
    kept = [*range(table.name_columns), *(at for at in numbers if any(row[at] for row in table.rows))]
    rows = [[row[at] for at in kept] for row in table.rows]
    return table._replace(header=[table.header[at] for at in kept], rows=rows)
