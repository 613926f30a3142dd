"""The results tables for a paper, in Markdown and LaTeX: one for each estimate, and then how to read them.

The notes are part of the document, so that no number is copied out without its verdict's standing.
"""

from collections.abc import Sequence
from typing import NamedTuple

from prereg.analyses.estimate import Value
from prereg.artifacts.columns import label_text
from prereg.report.documents import markdown
from prereg.report.documents.latex import escape_latex, opening_paragraphs, table_row
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.estimates import describe_interval
from prereg.report.wording.standings import standing_of_plan
from prereg.words import figure

_MOST_COLUMNS = 6


class _Table(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


def as_markdown(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """Return the tables in Markdown, each below its caption."""
    blocks = []
    for audit in audits:
        for table in _tables(audit):
            blocks.append(markdown.paragraph(table.caption))
            rows = [markdown.escape_all(*row) for row in table.rows]
            blocks += markdown.table_blocks(markdown.escape_all(*table.header), rows)
        blocks += markdown.opening_blocks(audit)
    return markdown.document([*blocks, markdown.paragraph(f"Checkpoint: {checkpoint}")])


def as_latex(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """Return the tables as floats that need no package, with the notes as paragraphs."""
    lines = []
    for audit in audits:
        for table in _tables(audit):
            lines += [
                rf"\begin{{table}}\centering\small\caption{{{escape_latex(table.caption)}}}",
                rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
                rf"\hline {table_row(table.header)} \hline",
                *map(table_row, table.rows),
                r"\hline\end{tabular}\end{table}",
            ]
        lines.append(opening_paragraphs(audit))
    return "\n".join([*lines, escape_latex(f"Checkpoint: {checkpoint}"), ""])


def _tables(audit: AuditSummary) -> list[_Table]:
    tables = []
    standing = standing_of_plan(audit)
    for name, values in audit.estimates.items():
        if values:
            unit = f" in {audit.units[name]}" if name in audit.units else ""
            interval = ", with its interval" if any(map(describe_interval, values)) else ""
            caption = f"Entry {audit.entry}: {name}{unit}{interval}. The entry is {standing}."
            if audit.is_flagged:
                caption += " These are the current values, which follow a flagged deviation."
            tables.append(_Table(caption, *_lay_out(name, values)))
    return tables


def _lay_out(name: str, values: list[Value]) -> tuple[list[str], list[list[str]]]:
    """Return a header and rows. Of several keys, the last one's labels are the columns, if they are few."""
    keys = list(values[0].group)
    labels = list(dict.fromkeys(label_text(value.group[keys[-1]]) for value in values)) if keys else []
    has_columns = len(keys) > 1 and len(labels) <= _MOST_COLUMNS
    row_keys = keys[:-1] if has_columns else keys
    columns = labels if has_columns else [name]

    cells: dict[tuple[str, ...], dict[str, str]] = {}
    for value in values:
        row = tuple(label_text(value.group[key]) for key in row_keys)
        column = label_text(value.group[keys[-1]]) if has_columns else name
        interval = describe_interval(value)
        cells.setdefault(row, {})[column] = figure(value.value) + (f" ({interval})" if interval else "")
    rows = []
    for row, texts in cells.items():
        rows.append([*row, *(texts.get(column, "") for column in columns)])
    return [*row_keys, *columns], rows
