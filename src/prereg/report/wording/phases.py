"""What phases were planned to deliver, and what they did deliver, in words."""

import re
from collections import Counter

from prereg.artifacts.columns import label_text
from prereg.registry.format.cells import common_and_own
from prereg.registry.format.phase import Phase
from prereg.report.summary.structs import PhaseSummary
from prereg.words import listing, plural

_LONG_HASH = re.compile(r"\b([0-9a-f]{12})[0-9a-f]{28,}")


def describe_promise(phase: Phase) -> str:
    """Return what a phase was planned to deliver."""
    expect = phase.expect
    parts = []
    if phase.matrix:
        parts.append(plural(len(phase.cells()), "cell"))
    for key, labels in expect.cells.items():
        parts.append(f"{key}: {listing(map(label_text, labels), 12)}")
    if expect.rows_per_cell:
        parts.append(f"{plural(expect.rows_per_cell, 'row')} a cell")
    if expect.rows:
        parts.append(plural(expect.rows, "row"))
    if expect.rows_from:
        parts.append(f"the rows of {expect.rows_from}")
    if expect.max_loss:
        parts.append(f"a loss of at most {expect.max_loss * 100:g}%")
    has_stated_size = expect.rows_per_cell or expect.rows or expect.rows_from
    if phase.table and not has_stated_size:
        parts.append("a table of no stated size")
    parts.extend(expect.files)
    return "; ".join(parts) or "one job"


def describe_cells_done(phase: PhaseSummary) -> str:
    """Return how many of a phase's cells are done, or an empty text if it has only one."""
    return f"{phase.cells_done:,} of {phase.cells:,} cells" if phase.cells > 1 else ""


def describe_delivery(phase: PhaseSummary) -> str:
    """Return what a phase has delivered so far, and why it is held up if it is."""
    parts = []
    if phase.why:
        parts.append(phase.why)
    if phase.cells > 1:
        parts.append(describe_cells_done(phase))
    if phase.rows is not None:
        rows = plural(phase.rows, "row")
        if phase.rows_read not in (None, phase.rows):
            rows += f" from {phase.rows_read:,}"
        parts.append(rows)
    for entry, count in Counter(phase.made_by.values()).items():
        origin = f"made by entry {entry}'s code"
        parts.append(f"{plural(count, 'cell')} {origin}" if phase.cells > 1 else origin)
    if phase.attempts not in (0, phase.cells_done):  # one attempt for each cell is nothing to remark on
        parts.append(plural(phase.attempts, "attempt"))
    return ", ".join(parts)


def fact_lines(phase: PhaseSummary) -> list[str]:
    """Return a line for what all a phase's cells recorded alike, and one for each fact that differs.

    Hashes are cut to twelve digits.
    """
    if not phase.facts:
        return []
    common, own = common_and_own(phase.facts)
    lines = []
    if common:
        lines.append("; ".join(f"{key}: {text}" for key, text in common.items()))
    texts_by_key: dict[str, list[str]] = {}
    for label, facts in own.items():
        for key, text in facts.items():
            texts_by_key.setdefault(key, []).append(f"{text} for {label}")
    for key, texts in texts_by_key.items():
        lines.append(f"{key}: {listing(texts, 6)}")
    return [_LONG_HASH.sub(r"\1", line) for line in lines]
