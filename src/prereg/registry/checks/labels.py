"""Labels in `compare` and `where` that no row will have."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from prereg.analyses.estimate import Filter
from prereg.artifacts.columns import Label, label_text
from prereg.artifacts.engine import identifier
from prereg.registry.checks.file_tables import FileTables
from prereg.registry.checks.findings import Finding, error, warning
from prereg.registry.format.figure import FIGURES
from prereg.registry.format.graph import ESTIMATES
from prereg.registry.format.plan import Plan
from prereg.registry.planfile.document import Place
from prereg.words import suggestion


class _LabelUse(NamedTuple):
    """One label that an estimate or a figure asks for."""

    place: Place
    column: str
    label: Label


def check_labels(plan: Plan, tables: FileTables) -> Iterator[Finding]:
    """Refuse a label that the plan does not list, and warn of one that an existing file lacks.

    The second is only a warning because it is missing evidence, which the run reports.
    """
    for name, phase in plan.phases.items():
        uses = _labels_used(plan, name)
        listed = phase.listed_labels()
        file_columns = sorted({use.column for use in uses} - phase.matrix.keys())
        in_file = _labels_in_file(tables, name, file_columns)
        for place, column, label in uses:
            text = label_text(label)
            if column in listed and label not in listed[column]:
                yield error(place, f"{name} lists no {column} {text}. {_nearest(label, listed[column])}")
            elif column in in_file and label not in in_file[column]:
                message = f"{phase.source} has no row whose {column} is {text}."
                if tables.may_be_quoted(name):
                    message += f" {_nearest(label, in_file[column])}"
                yield warning(place, message)


def _nearest(label: Label, choices: Iterable[Label]) -> str:
    return suggestion(label_text(label), map(label_text, choices))


def _labels_used(plan: Plan, phase: str) -> list[_LabelUse]:
    uses: list[_LabelUse] = []
    for name, estimate in plan.estimates.items():
        if estimate.source != phase:
            continue
        # Several contrasts have their labels in their leaves. The parts of an estimate across groups are
        # estimates of the plan, which are checked under their own names.
        leaves = estimate.leaves() if estimate.versus else [estimate]
        for leaf in leaves:
            uses += _labels_in_filter((ESTIMATES, name, "compare"), leaf.compare)
            uses += _labels_in_filter((ESTIMATES, name, "where"), leaf.where)
    for name, figure in plan.figures.items():
        if figure.source == phase:
            uses += _labels_in_filter((FIGURES, name, "where"), figure.where)
    return uses


def _labels_in_filter(place: Place, labels_by_column: Filter) -> Iterator[_LabelUse]:
    for column, labels in labels_by_column.items():
        for label in labels:
            yield _LabelUse(place, column, label)


def _labels_in_file(tables: FileTables, phase: str, columns: list[str]) -> dict[str, list[Label]]:
    """Return each column's labels. The result is empty unless the phase's table is already there."""
    if not columns:
        return {}
    lists = [f"list(DISTINCT {name}) FILTER ({name} IS NOT NULL)" for name in map(identifier, columns)]
    rows = tables.query(phase, lambda table: f"SELECT {', '.join(lists)} FROM {table}")
    if not rows:
        return {}
    return {column: sorted(labels or []) for column, labels in zip(columns, rows[0], strict=True)}
