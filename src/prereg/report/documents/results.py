"""The results tables for a paper, in Markdown and LaTeX, and then how to read them.

The verdicts are part of the document, so that no number is copied out without its standing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from prereg.report.documents import markdown
from prereg.report.documents.latex import escape_latex, opening_paragraphs
from prereg.report.documents.latex_tables import latex_floats
from prereg.report.documents.result_tables import ResultTable
from prereg.report.summary.structs import AuditSummary


class Results(NamedTuple):
    """One plan's tables, with its audit."""

    audit: AuditSummary
    tables: list[ResultTable]


def as_markdown(plans: Sequence[Results], checkpoint: str) -> str:
    """Return the tables in Markdown, each below its caption."""
    blocks = []
    for audit, tables in plans:
        for table in tables:
            blocks.append(markdown.paragraph(table.caption))
            rows = [markdown.escape_all(*row) for row in table.rows]
            blocks += markdown.table_blocks(markdown.escape_all(*table.header), rows)
        blocks += [markdown.entry_heading(audit), *markdown.opening_blocks(audit)]
    return markdown.document([*blocks, markdown.paragraph(f"Checkpoint: {checkpoint}")])


def as_latex(plans: Sequence[Results], checkpoint: str) -> str:
    """Return the tables as floats that need no package, with the verdicts as paragraphs."""
    blocks = []
    for audit, tables in plans:
        for table in tables:
            blocks += latex_floats(table)
        blocks.append(opening_paragraphs(audit))
    blocks.append(rf"{{\raggedright {escape_latex(f'Checkpoint: {checkpoint}')}\par}}")
    return "\n\n".join(blocks) + "\n"
