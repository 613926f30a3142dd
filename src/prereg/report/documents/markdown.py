"""Pieces of Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from prereg.report.summary.structs import DeviationSummary, Step
from prereg.report.terminal.screen import plain
from prereg.report.wording import phrases

_SPECIAL = re.compile(r"[\\`*\[\]<>|#&~$@!]|(?<!\w)_|_(?!\w)|(?<=:)/(?=/)|(?<=www)\.")
_LIST_START = re.compile(r"^\d*(?=[-+=]|(?<=\d)[.)] )")


def text(content: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", plain(content.replace("\r\n", "\n")).strip())
    return escaped.replace("\n", "<br>")


def paragraph(content: str) -> str:
    return _LIST_START.sub(r"\g<0>\\", text(content))


def code(content: str) -> str:
    """For a table's cell, where a bar would end the cell even inside a code span."""
    content = " ".join(plain(content).split())
    fence = "`" * (max(map(len, re.findall("`+", content)), default=0) + 1)
    padding = " " if "`" in content else ""
    return f"{fence}{padding}{content}{padding}{fence}".replace("|", "\\|") if content else ""


def rule(step: Step) -> str:
    return ("" if step.outcome == "pass" else f"{text(step.outcome)}: ") + code(step.rule)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """The cells are already escaped."""
    if body := [f"| {' | '.join(row)} |" for row in rows]:
        yield "\n".join([f"| {' | '.join(header)} |", "|---" * len(header) + "|", *body])


def texts(*cells: str) -> list[str]:
    return [text(cell) for cell in cells]


def deviations_table(deviations: Sequence[DeviationSummary]) -> Iterator[str]:
    rows = ((item.flagged, texts(*phrases.deviation_row(item))) for item in deviations)
    return table(
        phrases.DEVIATION_COLUMNS,
        ([f"**{kind}**" if is_flagged else kind, *rest] for is_flagged, (kind, *rest) in rows),
    )
