"""A plan's prose in a Markdown document.

It is parsed and written out again as a quotation, with every piece of text escaped. So it keeps its lists,
tables and emphasis, but cannot pass for the page's own headings or verdicts, whichever program shows it.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from prereg.report.documents.markdown import code, escape, paragraph, table_blocks
from prereg.report.escaping import escape_controls
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.prose import EDITS_HEADING, HEADING, NOTICE, parser

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_EMPHASIS = {"em": "*", "strong": "**"}


def prose_blocks(audit: AuditSummary, level: str) -> list[str]:
    """Return the registered prose and then any later edits, under headings that start with `level`."""
    blocks = []
    if audit.prose:
        from markdown_it.tree import SyntaxTreeNode

        tree = SyntaxTreeNode(parser().parse(escape_controls(audit.prose)))
        blocks += [f"{level} {HEADING}", NOTICE, _prefixed(_children(tree), "> ", "> ")]
    if audit.prose_edits:
        blocks += [f"{level} {EDITS_HEADING}", _fenced(escape_controls("\n".join(audit.prose_edits)), "diff")]
    return blocks


def _children(node: SyntaxTreeNode) -> str:
    return "\n\n".join(map(_block, node.children))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "heading":
            return f"#### {_inline(node)}"
        case "blockquote":
            return _prefixed(_children(node), "> ", "> ")
        case "bullet_list" | "ordered_list":
            return "\n".join(map(_item, node.children))
        case "fence" | "code_block":
            return _fenced(node.content.removesuffix("\n"))
        case "hr":
            return "___"
        case "table":
            header, *rows = [list(map(_inline, row.children)) for row in node.walk() if row.type == "tr"]
            return table_blocks(header, rows or [[""] * len(header)])[0]
    return _inline(node)


def _item(node: SyntaxTreeNode) -> str:
    marker = f"{node.info}. " if node.info else "- "
    return _prefixed(_children(node), marker, " " * len(marker))


def _inline(node: SyntaxTreeNode) -> str:
    match node.type:
        case "text":
            return _text(node)
        case "code_inline":
            is_in_table = _lies_in(node, "table")
            return code(node.content) if is_in_table else code(node.content).replace("\\|", "|")
        case "softbreak":
            return " "
        case "hardbreak":
            return "<br>"
    mark = _EMPHASIS.get(node.type, "")
    return f"{mark}{''.join(map(_inline, node.children))}{mark}"


def _text(node: SyntaxTreeNode) -> str:
    """Return a text escaped, with the spaces that part it from its neighbours."""
    text = node.content
    if not text.strip():
        return text and " "
    escaped = escape(text) if node.previous_sibling else paragraph(text)
    return " " * text[0].isspace() + escaped + " " * text[-1].isspace()


def _lies_in(node: SyntaxTreeNode, kind: str) -> bool:
    return node.parent is not None and (node.parent.type == kind or _lies_in(node.parent, kind))


def _fenced(text: str, language: str = "") -> str:
    longest_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_backticks + 1)
    return f"{fence}{language}\n{text.expandtabs(4)}\n{fence}"


def _prefixed(text: str, first: str, others: str) -> str:
    lines = text.split("\n")
    return "\n".join(((others if number else first) + line).rstrip() for number, line in enumerate(lines))
