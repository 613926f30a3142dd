"""The deviations table for a paper, in Markdown, LaTeX and CSV."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from textwrap import wrap

from prereg.report.documents import markdown
from prereg.report.documents.spreadsheet import csv_text
from prereg.report.summary.structs import AuditSummary
from prereg.report.terminal.screen import plain
from prereg.report.wording import phrases

_WIDTHS = (0.07, 0.15, 0.16, 0.16, 0.13, 0.18, 0.15)
_MOST_FLOATED_CHARACTERS = 600
_MOST_CELL_CHARACTERS = 300
_PLAIN_TEX = {
    "→": r"$\rightarrow$",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
}


def _rows(audits: Sequence[AuditSummary]) -> list[list[str]]:
    """With their header."""
    rows = [[audit.entry, *phrases.deviation_row(item)] for audit in audits for item in audit.deviations]
    return [["Entry", *phrases.DEVIATION_COLUMNS], *rows]


def _caption(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    plans = f"{phrases.entries([audit.entry for audit in audits])} of the pre-registration"
    if not any(audit.deviations for audit in audits):
        return f"No deviation is recorded from {plans}. Checkpoint: {checkpoint}"
    return f"Deviations from {plans}. A flagged one could change a verdict. Checkpoint: {checkpoint}"


def as_csv(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    return csv_text(_rows(audits))


def as_markdown(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    header, *rows = _rows(audits)
    table = markdown.table(header, (markdown.texts(*row) for row in rows))
    return "\n\n".join([markdown.paragraph(_caption(audits, checkpoint)), *table]) + "\n"


def as_latex(audits: Sequence[AuditSummary], checkpoint: str) -> str:
    """A float that needs no package or, if that could run off its page, a longtable."""
    header, *rows = _rows(audits)
    caption = tex(_caption(audits, checkpoint))
    if not rows:
        return f"{caption}\n"
    columns = "".join(rf"p{{\dimexpr{share}\linewidth-2\tabcolsep}}" for share in _WIDTHS)
    head = rf"\hline {_tex_row(header)} \hline"
    # A page can end only between rows, so a long one goes on in further rows.
    parts = (
        zip_longest(
            *(wrap(cell, _MOST_CELL_CHARACTERS, break_on_hyphens=False) for cell in row), fillvalue=""
        )
        for row in rows
    )
    body = [rf"{' '.join(map(_tex_row, part))} \hline" for part in parts]
    small, caption = (
        r"\scriptsize\setlength{\tabcolsep}{2pt}",
        rf"\caption{{{caption}}}\label{{tab:deviations}}",
    )
    if sum(max(map(len, row)) for row in rows) <= _MOST_FLOATED_CHARACTERS:
        lines = [
            rf"\begin{{table*}}{caption}{small}",
            rf"\begin{{tabular}}{{{columns}}}",
            head,
            *body,
            r"\end{tabular}\end{table*}",
        ]
    else:
        start = [
            "% Needs \\usepackage{longtable}, and a page of one column.",
            rf"{{{small}\begin{{longtable}}{{{columns}}}",
        ]
        lines = [
            *start,
            rf"{caption}\\ {head} \endfirsthead",
            rf"{head} \endhead",
            *body,
            r"\end{longtable}}",
        ]
    return "\n".join(lines) + "\n"


def _tex_row(cells: Sequence[str]) -> str:
    return " & ".join(rf"\raggedright\hspace{{0pt}}{tex(cell)}" for cell in cells) + r" \tabularnewline"


def tex(text: str) -> str:
    """Paths and hashes may break between lines, and no two characters join into a dash or a quote."""
    from pylatexenc.latexencode import unicode_to_latex

    def word(found: str) -> str:
        parts = [_PLAIN_TEX.get(char) or unicode_to_latex(char, unknown_char_warning=False) for char in found]
        is_code = len(found) > 12 and not re.fullmatch(r"[^\W\d_]{1,20}(-[^\W\d_]+)?\W?", found)
        for at in range(1, len(found)):
            if is_code and (at % 10 == 0 or (found[at - 1] in "._/" and found[at].isalpha())):
                parts[at] = r"\allowbreak{}" + parts[at]
            elif found[at - 1] == found[at] and found[at] in "-',":
                parts[at] = "{}" + parts[at]
        return "".join(parts)

    return " ".join(map(word, re.split(r"\s+", plain(text).strip())))
