"""Labels in `compare` and `where` that no row will have."""

from collections.abc import Iterator
from pathlib import Path

from prereg.artifacts.columns import label_text
from prereg.registry.checks.findings import Finding
from prereg.registry.checks.sizes import files_of, listed_labels, present_labels
from prereg.registry.graph import ESTIMATES
from prereg.registry.plan import Plan
from prereg.words import suggestion


def check_labels(plan: Plan, root: Path | None) -> Iterator[Finding]:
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
        present = present_labels(phase, columns, root) if columns and root and files_of(phase, root) else {}
        for place, column, label in wanted:
            text = label_text(label)
            if label not in listed.get(column, [label]):
                advice = suggestion(text, map(label_text, listed[column]))
                yield Finding(place, f"{source} lists no {column} {text}. {advice}")
            elif label not in present.get(column, [label]):
                # A warning is kept in the entry, where nothing of a private table may go.
                advice = "" if phase.private else f" {suggestion(text, map(label_text, present[column]))}"
                yield Finding(place, f"{phase.source} has no row whose {column} is {text}.{advice}", False)
