"""The deviations table for a paper, in Markdown, LaTeX and CSV. Each plan's opening comes with it."""

from collections.abc import Sequence
from itertools import zip_longest
from textwrap import wrap

from prereg.report.documents import markdown
from prereg.report.documents.latex import escape_latex, opening_paragraphs, table_row
from prereg.report.documents.spreadsheet import csv_text
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.deviations import DEVIATION_COLUMNS, deviation_row
from prereg.report.wording.entries import entry_title, name_entries
from prereg.report.wording.opening import build_opening

_HEADER = ("Entry", *DEVIATION_COLUMNS)
_COLUMN_SHARES = (0.07, 0.15, 0.16, 0.16, 0.13, 0.18, 0.15)
_SMALL_PRINT = r"\scriptsize\setlength{\tabcolsep}{2pt}"
_MOST_FLOATED_CHARACTERS = 600
_MOST_CELL_CHARACTERS = 300


def as_csv(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """Return the table as CSV. Titles, openings and the checkpoint follow, in rows of the kind `summary`."""
    rows = _rows(audits)
    for audit in audits:
        for text in (entry_title(audit), *build_opening(audit).paragraphs()):
            rows.append(_summary_row(audit.entry, text))
    return csv_text([_HEADER, *rows, _summary_row("", f"Checkpoint: {checkpoint}")])


def _summary_row(entry: str, text: str) -> list[str]:
    """Return a row that has a text under `Done`."""
    return [entry, "summary", "", text, "", "", ""]


def as_markdown(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """Return the table in Markdown, below the openings and its caption."""
    blocks = []
    for audit in audits:
        blocks += [markdown.entry_heading(audit), *markdown.opening_blocks(audit)]
    caption = markdown.paragraph(_caption(audits, checkpoint))
    rows = [markdown.escape_all(*row) for row in _rows(audits)]
    return markdown.document([*blocks, caption, *markdown.table_blocks(_HEADER, rows)])


def as_latex(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """Return the openings as paragraphs, and then the table."""
    return "".join(map(opening_paragraphs, audits)) + _latex_table(audits, checkpoint)


def _latex_table(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """Return the table as a float that needs no package or, if that could run off its page, a longtable."""
    rows = _rows(audits)
    caption_text = escape_latex(_caption(audits, checkpoint))
    if not rows:
        return f"{caption_text}\n"
    caption = rf"\caption{{{caption_text}}}\label{{tab:deviations}}"
    columns = "".join(rf"p{{\dimexpr{share}\linewidth-2\tabcolsep}}" for share in _COLUMN_SHARES)
    head = rf"\hline {table_row(_HEADER)} \hline"
    body = [_latex_row(row) for row in rows]
    height_in_characters = sum(max(map(len, row)) for row in rows)
    if height_in_characters <= _MOST_FLOATED_CHARACTERS:
        lines = [
            rf"\begin{{table*}}{caption}{_SMALL_PRINT}",
            rf"\begin{{tabular}}{{{columns}}}",
            head,
            *body,
            r"\end{tabular}\end{table*}",
        ]
    else:
        lines = [
            "% Needs \\usepackage{longtable}, and a page of one column.",
            rf"{{{_SMALL_PRINT}\begin{{longtable}}{{{columns}}}",
            rf"{caption}\\ {head} \endfirsthead",
            rf"{head} \endhead",
            *body,
            r"\end{longtable}}",
        ]
    return "\n".join(lines) + "\n"


def _latex_row(row: list[str]) -> str:
    """Return one deviation. A page can end only between rows, so a long one goes on in further rows."""
    pieces_of_cells = [wrap(cell, _MOST_CELL_CHARACTERS, break_on_hyphens=False) for cell in row]
    table_rows = [table_row(pieces) for pieces in zip_longest(*pieces_of_cells, fillvalue="")]
    return " ".join(table_rows) + r" \hline"


def _rows(audits: Sequence[AuditSummary]) -> list[list[str]]:
    rows = []
    for audit in audits:
        rows += [[audit.entry, *deviation_row(deviation)] for deviation in audit.deviations]
    return rows


def _caption(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    plans = f"{name_entries([audit.entry for audit in audits])} of the pre-registration"
    if any(audit.real_deviations for audit in audits):
        return f"Deviations from {plans}. A flagged one could change a verdict. Checkpoint: {checkpoint}"
    return f"No deviation is recorded from {plans}. Checkpoint: {checkpoint}"
