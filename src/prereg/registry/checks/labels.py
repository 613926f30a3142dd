"""Labels in `compare` and `where` that no row will have."""

from collections.abc import Iterator

from prereg.artifacts.columns import Label, label_text
from prereg.artifacts.engine import identifier
from prereg.registry.checks.files import Files
from prereg.registry.checks.findings import Finding
from prereg.registry.checks.sizes import listed_labels
from prereg.registry.graph import ESTIMATES
from prereg.registry.plan import Plan
from prereg.words import suggestion


def check_labels(plan: Plan, files: Files) -> Iterator[Finding]:
    """An arm that a file lacks is missing evidence, which the run reports, so that is only a warning."""
    for source, phase in plan.phases.items():
        wanted = [
            ((ESTIMATES, name, key), column, label)
            for name, estimate in plan.estimates.items()
            if estimate.source == source
            for leaf in (estimate.leaves() if estimate.versus else [estimate])
            for key, chosen in (("compare", leaf.compare), ("where", leaf.where))
            for column, labels in chosen.items()
            for label in labels
        ]
        listed = listed_labels(phase)
        columns = sorted({column for _, column, _ in wanted} - phase.matrix.keys())
        present = _present(files, source, columns) if columns else {}
        for place, column, label in wanted:
            text = label_text(label)
            if label not in listed.get(column, [label]):
                advice = suggestion(text, map(label_text, listed[column]))
                yield Finding(place, f"{source} lists no {column} {text}. {advice}")
            elif label not in present.get(column, [label]):
                message = f"{phase.source} has no row whose {column} is {text}."
                if files.may_be_quoted(source):
                    message += f" {suggestion(text, map(label_text, present[column]))}"
                yield Finding(place, message, is_error=False)


def _present(files: Files, phase: str, columns: list[str]) -> dict[str, list[Label]]:
    """Each column's labels. Empty unless the phase's table is already there."""
    lists = ", ".join(
        f"list(DISTINCT {name}) FILTER ({name} IS NOT NULL)" for name in map(identifier, columns)
    )
    rows = files.ask(phase, lambda table: f"SELECT {lists} FROM {table}")
    return {name: sorted(labels or []) for row in rows for name, labels in zip(columns, row, strict=True)}
