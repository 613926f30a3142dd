"""HTML from the Jinja templates, in which users' text stays text."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from prereg.report.escaping import escape_controls
from prereg.report.wording import (
    choices,
    deviations,
    entries,
    estimates,
    meters,
    opening,
    outcomes,
    phases,
    prose,
    reads,
    sentences,
    sweeps,
    tones,
    verdicts,
)
from prereg.version import __version__
from prereg.words import plural

if TYPE_CHECKING:
    from prereg.report.figures.flow import Flow
    from prereg.report.figures.forests import Forest
    from prereg.report.html.chapters import ReportContents
    from prereg.report.summary.structs import AuditSummary

# Users' text is escaped, so a `>` that comes before the next `<` is the end of a tag.
_EXPONENT_OUTSIDE_TAGS = re.compile(r"e-(?<=\de-)\d+(?![^<>]*>)")

# A template calls the shared wording by its module, as in `wording.tones.tone_of(word)`.
_WORDING = {
    "choices": choices,
    "deviations": deviations,
    "entries": entries,
    "estimates": estimates,
    "meters": meters,
    "opening": opening,
    "outcomes": outcomes,
    "phases": phases,
    "prose": prose,
    "reads": reads,
    "sentences": sentences,
    "sweeps": sweeps,
    "tones": tones,
    "verdicts": verdicts,
}


def report_page(contents: ReportContents) -> str:
    """Return the reviewer's report as one page, with its figures inside it."""
    from prereg.report.figures.canvas import drawing  # matplotlib is slow to import
    from prereg.report.figures.rendering import render

    urls: dict[bytes, str] = {}

    def picture(subject: Flow | Forest) -> str:
        """Return a figure as an image's URL. Inline SVGs would share their ids and styles."""
        key = msgspec.json.encode(subject)
        if key not in urls:
            urls[key] = f"data:image/svg+xml;base64,{b64encode(render(subject, 'svg')).decode()}"
        return urls[key]

    with drawing():
        return _with_numbers_whole(_render("report.html", contents=contents, picture=picture))


def audits_fragment(audits: Sequence[AuditSummary]) -> str:
    """Return audits as tables, for a notebook."""
    return _render("audits.html", audits=audits)


def rows_fragment(columns: Sequence[str], rows: Sequence[Sequence[str]], count: int) -> str:
    """Return the first rows of a query's answer, for a notebook. `count` is how many it has in all."""
    return _render("rows.html", columns=columns, rows=rows, count=count)


def framed(page: str) -> str:
    """Return a whole page inside a frame, so that it cannot touch a notebook's styles."""
    return _render("frame.html", page=page)


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("prereg.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_finalize,
    )
    environment.globals.update(wording=_WORDING, plural=plural, version=__version__)
    return environment


def _finalize(value: object) -> object:
    """Escape the control characters of plain text. Jinja's own Markup is a subclass of str, and is left."""
    return escape_controls(value) if type(value) is str else value


def _with_numbers_whole(page: str) -> str:
    """Keep a browser from ending a line inside a number such as `2e-05`, whose minus it takes for a dash."""
    head, start, body = page.rpartition("</style>")
    return head + start + _EXPONENT_OUTSIDE_TAGS.sub(r'<span class="whole">\g<0></span>', body)
