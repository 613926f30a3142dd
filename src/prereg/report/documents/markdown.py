"""Pieces of Markdown, in which users' text stays text.

A document is a list of blocks, such as headings, paragraphs and tables, with blank lines between them.
"""

import re
from collections.abc import Iterable, Sequence

from prereg.report.escaping import escape_controls
from prereg.report.summary.structs import GATE_OUTCOME, AuditSummary, DeviationSummary, RuleStep
from prereg.report.wording.deviations import DEVIATION_COLUMNS, deviation_row
from prereg.report.wording.entries import entry_title
from prereg.report.wording.opening import NOTES_HEADING, build_opening
from prereg.report.wording.sentences import Sentence

_SPECIAL = re.compile(
    r"[\\`*\[\]<>|#&~$@!]"
    r"|(?<!\w)_|_(?!\w)"  # an underscore inside a word starts no emphasis
    r"|(?<=:)/(?=/)|(?<=www)\."  # GitHub would turn a bare address into a link
)
_BEFORE_LIST_MARKER = re.compile(r"^\d*(?=[-+=]|(?<=\d)[.)] )")


def escape(text: str) -> str:
    """Return text as Markdown that stays on one line, so that it can stand in a table's cell."""
    text = escape_controls(text.replace("\r\n", "\n")).strip()
    return _SPECIAL.sub(r"\\\g<0>", text).replace("\n", "<br>")


def escape_all(*texts: str) -> list[str]:
    """Return texts as the cells of a table's row."""
    return [escape(text) for text in texts]


def paragraph(text: str) -> str:
    """Return text as Markdown that can start a line without starting a list."""
    return _BEFORE_LIST_MARKER.sub(r"\g<0>\\", escape(text))


def bullets(lines: Iterable[str]) -> str:
    """Return a list with an item for each line of text."""
    return "\n".join(f"- {paragraph(line)}" for line in lines)


def code(text: str) -> str:
    """Return a code span for a table's cell, where a bar would end the cell even inside the span."""
    text = " ".join(escape_controls(text).split())
    if not text:
        return ""
    longest_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_backticks + 1)
    padding = " " if longest_backticks else ""
    return f"{fence}{padding}{text}{padding}{fence}".replace("|", "\\|")


def rule(step: RuleStep) -> str:
    """Return a rule as code, after its outcome if it is a hypothesis's."""
    if step.outcome == GATE_OUTCOME:
        return code(step.rule)
    return f"{escape(step.outcome)}: {code(step.rule)}"


def table_blocks(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return a table as one block, or no block if it has no rows. The cells must be escaped already."""
    body = [f"| {' | '.join(row)} |" for row in rows]
    if not body:
        return []
    lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|", *body]
    return ["\n".join(lines)]


def deviation_blocks(deviations: Sequence[DeviationSummary]) -> list[str]:
    """Return the table of deviations, in which the kind of a flagged one is bold."""
    rows = []
    for deviation in deviations:
        kind, *others = escape_all(*deviation_row(deviation))
        rows.append([f"**{kind}**" if deviation.flagged else kind, *others])
    return table_blocks(DEVIATION_COLUMNS, rows)


def entry_heading(audit: AuditSummary, level: str = "###") -> str:
    """Return a heading with a plan's number and title."""
    return f"{level} {escape(entry_title(audit))}"


def opening_blocks(audit: AuditSummary) -> list[str]:
    """Return a plan's opening: its headline, a paragraph and a list for each claim, and its notes."""
    opening = build_opening(audit)
    blocks = [_prose(opening.headline)]
    for finding in opening.findings:
        blocks.append(f"**{escape(finding.title)}**")
        blocks.append(_prose([finding.verdict, *finding.grounds]))
        if finding.cautions:
            blocks.append(bullets(sentence.text for sentence in finding.cautions))
        if finding.now:
            blocks.append(_prose(finding.now))
    if opening.notes:
        blocks += [f"**{NOTES_HEADING}**", bullets(note.text for note in opening.notes)]
    return blocks


def _prose(sentences: Iterable[Sentence]) -> str:
    return paragraph(" ".join(sentence.text for sentence in sentences))


def document(blocks: Iterable[str]) -> str:
    """Return blocks as the text of a file."""
    return "\n\n".join(blocks) + "\n"
