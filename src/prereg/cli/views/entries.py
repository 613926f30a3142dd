"""What is said of a single entry, when it is added or listed."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prereg.api.entries import Added
    from prereg.api.history import JsonFields
    from prereg.cli.console import Console


def report_added(console: Console, added: Added, remark: str = "") -> None:
    """Print that an entry was recorded."""
    text = f"Recorded entry {added.entry} ({added.kind}). {remark}"
    console.result(added, lambda screen: screen.line(text))


def lineage_if_other(row: JsonFields) -> str | None:
    """Return the lineage that an entry belongs to, or None if the entry began it or belongs to none."""
    lineage: str | None = row["lineage"]
    return None if lineage == row["entry"] else lineage
