"""HTML: the reviewer's report, and what a notebook shows. It holds no script, and fetches nothing."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from prereg.report.terminal.screen import plain
from prereg.report.wording import meters, phrases
from prereg.version import __version__
from prereg.words import plural

if TYPE_CHECKING:
    from prereg.report.figures.flow import Flow
    from prereg.report.figures.forests import Forest
    from prereg.report.html.chapters import Book
    from prereg.report.summary.structs import AuditSummary


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("prereg.report", "pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.globals.update(phrases=phrases, meters=meters, plural=plural, version=__version__)
    return environment


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def report_page(book: Book) -> str:
    from prereg.report.figures.canvas import drawing
    from prereg.report.figures.rendering import render
    from prereg.report.wording.sweeps import stretches

    drawn: dict[bytes, str] = {}

    def picture(subject: Flow | Forest) -> str:
        """As an image, so that no two figures share a name or a style."""
        if (key := msgspec.json.encode(subject)) not in drawn:
            drawn[key] = f"data:image/svg+xml;base64,{b64encode(render(subject, 'svg')).decode()}"
        return drawn[key]

    with drawing():
        return _render("report.html", book=book, picture=picture, stretches=stretches)


def audits_fragment(audits: Sequence[AuditSummary]) -> str:
    return _render("audits.html", audits=audits)


def rows_fragment(columns: Sequence[str], rows: Sequence[Sequence[str]], count: int) -> str:
    return _render("rows.html", columns=columns, rows=rows, count=count)


def framed(page: str) -> str:
    """A whole page inside a notebook, whose styles it must not touch."""
    return _render("frame.html", page=page)
