"""What callers may pass as an entry, as labels or as names, and how each is read."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from prereg.artifacts.columns import Label, label_text
from prereg.audit.lineage import SMOKE, Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.registry.format.cells import Labels
from prereg.workspace.workspace import Workspace


class HasEntry(Protocol):
    """A result that says which entry it is about."""

    @property
    def entry(self) -> str: ...


Entry = int | str | HasEntry
"""A number such as 18, a name such as "G1", or what `add_entry` or `audit` returned."""
LabelsLike = Mapping[str, Label]
Names = str | Sequence[str]


def entry_name(entry: Entry) -> str:
    """Return an entry's number or name as text."""
    return str(getattr(entry, "entry", entry))


def entry_names(entries: Entry | Sequence[Entry]) -> list[str]:
    """Return the name of one entry, or of each of several."""
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        return [entry_name(entries)]
    return [entry_name(entry) for entry in entries]


def as_labels(labels: LabelsLike | None) -> Labels:
    """Return labels as the text that the ledger holds, so that `0` and `"0"` select the same cells."""
    return {key: label_text(label) for key, label in (labels or {}).items()}


def as_names(names: Names) -> tuple[str, ...]:
    """Return one name, or several, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(names)


def required_text(text: str, complaint: str) -> str:
    """Return the text without the space around it. Raises UsageError with `complaint` if it is blank."""
    if not text.strip():
        raise UsageError(complaint)
    return text.strip()


def find_lineage(workspace: Workspace, entry: Entry | None) -> Lineage:
    """Return the lineage that an entry belongs to. None stands for the study's only lineage."""
    return workspace.replay().lineage(None if entry is None else entry_name(entry))


def find_lineage_audit(workspace: Workspace, entry: Entry | None, *, smoke: bool = False) -> LineageAudit:
    """Return the audit of an entry's lineage or, with `smoke`, of that lineage's smoke runs."""
    lineage_id = find_lineage(workspace, entry).id
    return workspace.lineage_audit(lineage_id + SMOKE if smoke else lineage_id)
