"""The audits that the API returns: summaries that can show themselves at a prompt and in a notebook.

The views import the summary, so the summary cannot import them. These classes stand above both.
"""

from collections.abc import Callable

from msgspec.structs import asdict

from prereg.audit.lineage_audit import LineageAudit
from prereg.report.summary.builder import summarise
from prereg.report.summary.structs import AuditSummary
from prereg.report.terminal.audit import audits_text


class Audit(AuditSummary):
    """The audit of one plan with its amendments. Its attributes are the fields of `prereg audit --json`."""

    def __repr__(self) -> str:
        return repr(Audits([self]))

    def _repr_html_(self) -> str:
        return Audits([self])._repr_html_()


class Audits(list[Audit]):
    """A list of audits that shows itself as `prereg audit` does, and as tables in a notebook."""

    def __repr__(self) -> str:
        return audits_text(self)

    def _repr_html_(self) -> str:
        from prereg.report.html.pages import audits_fragment  # Jinja is slow to import

        return audits_fragment(self)


def build_audit(lineage_audit: LineageAudit, exists: Callable[[str], bool] = lambda _: True) -> Audit:
    """Return the audit of a lineage. `exists` says whether the study has a file at a path."""
    return Audit(**asdict(summarise(lineage_audit, exists)))
