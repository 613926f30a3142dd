"""What is said of a plan's prose, and how its Markdown is read.

Guarantee: raw HTML, links and images are never interpreted. They stay as the text that was typed, so
nothing in the prose can be hidden, fetched or run.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from prereg.audit.standing import PROSE_ONLY
from prereg.report.escaping import escape_controls
from prereg.report.summary.structs import AuditSummary

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

HEADING = "Prose, as registered"
EDITS_HEADING = "Edits to the prose since"
NOTICE = (
    "These are the authors' words. prereg keeps them, and has neither checked nor decided any claim in them."
)
_HEADINGS_ABOVE = 3
"""The prose's own headings come below those of the page that shows it."""


def prose_lines(audit: AuditSummary) -> list[str]:
    """Return what a reader of the verdicts should know of the prose."""
    lines = []
    if audit.standing == PROSE_ONLY:
        lines.append("This entry is prose alone. prereg runs nothing for it, and decides none of its claims.")
    elif audit.prose:
        lines.append(f"It has prose, whose claims prereg does not decide: prereg show {audit.prose_entry}")
    if audit.prose_edits:
        lines.append(
            f"Its prose was edited when results may have been known: prereg diff {audit.prose_entry}"
        )
    return lines


@cache
def parser() -> MarkdownIt:
    """Return the parser of CommonMark, with tables."""
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    return markdown.disable(["link", "image", "autolink", "reference", "entity"])


def prose_html(prose: str) -> str:
    """Return prose as HTML that is safe to put into a page."""
    markdown = parser()
    tokens = markdown.parse(escape_controls(prose))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(6, int(token.tag[1]) + _HEADINGS_ABOVE)}"
        token.info = ""  # A fence's language would become a class.
    html: str = markdown.renderer.render(tokens, markdown.options, {})
    return html
