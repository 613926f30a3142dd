"""The reviewer's report, and the other documents that are made from the same audits."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from msgspec.structs import replace

from prereg.api.auditing import assure, audited
from prereg.api.given import Entry, Names, PathLike, as_names
from prereg.api.sealing import checkpoint
from prereg.api.witnessing import NO_TRUST, Trust
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.ledger.disk import write_whole
from prereg.ledger.record import Record
from prereg.registry.pins.files import line_diff
from prereg.registry.pins.references import REPORT, is_own
from prereg.report.audits import Audit
from prereg.words import listing, suggestion

if TYPE_CHECKING:
    from prereg.api.study import Study
    from prereg.report.html.chapters import Book, Chapter

Format = Literal["html", "markdown", "latex", "csv", "model-card", "osf", "aspredicted"]
FIGURE_FORMATS = ("png", "svg", "pdf")
_BY_SUFFIX: dict[str, Format] = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
}
_MOST_DIAGNOSED = 10


def report(
    study: Study,
    entry: Entry | None = None,
    *,
    diagnostics: bool | None = None,
    with_text: bool = False,
    trust: Trust = NO_TRUST,
) -> Report:
    """Of one plan, or of all. It shows no row or code that is kept out of git, and texts only `with_text`."""
    lineage_audits = (
        list(study.workspace.lineage_audits().values()) if entry is None else [study.lineage_audit(entry)]
    )
    return Report(study, lineage_audits or [study.lineage_audit(None)], diagnostics, with_text, trust)


class Report:
    """A snapshot of the ledger, which can be written in several formats."""

    def __init__(
        self,
        study: Study,
        lineage_audits: list[LineageAudit],
        diagnostics: bool | None,
        with_text: bool,
        trust: Trust,
    ) -> None:
        self._study, self._stories, self._with_text = study, lineage_audits, with_text
        self._replay = lineage_audits[0].replay
        self._wants_diagnostics = (
            False if diagnostics is None and len(lineage_audits) > _MOST_DIAGNOSED else diagnostics
        )
        self._ledger = assure(study, trust)
        self._audits = audited(study, lineage_audits, False, self._ledger)
        self._checkpoint, self._left_out = (
            str(checkpoint(study)),
            len(self._replay.lineages) - len(lineage_audits),
        )

    def render(self, format: Format = "html") -> str:
        """`markdown`, `latex` and `csv` give the deviations table."""
        from prereg.report.documents import card, forms, paper

        tables = {"markdown": paper.as_markdown, "latex": paper.as_latex, "csv": paper.as_csv}
        if format in tables:
            return tables[format](self._audits, self._checkpoint)
        if format == "model-card":
            return card.model_card(self._audits, self._checkpoint, self._left_out)
        if format in ("osf", "aspredicted"):
            each = zip(self._stories, self._audits, strict=True)
            return "\n".join(
                forms.form(format, lineage_audit, audit, self._checkpoint) for lineage_audit, audit in each
            )
        if format != "html":
            raise UsageError(f"There is no format {format}. {suggestion(format, get_args(Format))}")
        from prereg.report.html.pages import report_page

        return report_page(self._book)

    def save(self, file: PathLike | None = None, format: Format | None = None) -> Path:
        """By default as report.html in the study, and in the format that the file's ending stands for."""
        path = Path(file).absolute() if file else self._study.root / REPORT
        if not (format := format or _BY_SUFFIX.get(path.suffix.lower())):
            raise UsageError(
                f"The name {path.name} does not tell the format. "
                f"End it in {listing(_BY_SUFFIX)}, or name a format."
            )
        return self._write(path, self.render(format).encode("utf-8-sig" if format == "csv" else "utf-8"))

    def save_figures(self, folder: PathLike, formats: Names = FIGURE_FORMATS) -> list[Path]:
        """Each is named for its entry, its gate or hypothesis, and its estimate."""
        from prereg.report.figures.canvas import drawing
        from prereg.report.figures.rendering import render

        for kind in set(kinds := as_names(formats)).difference(FIGURE_FORMATS):
            raise UsageError(f"Figures cannot be saved as {kind}. {suggestion(kind, FIGURE_FORMATS)}")
        files: list[Path] = []
        taken: set[str] = set()
        with drawing():
            for chapter in self._chapters:
                for name, subject in chapter.figures().items():
                    stem = re.sub(r"[^\w@.-]", "_", f"{chapter.audit.entry}-{name}")[:100]
                    while stem.casefold() in taken:  # some file systems take H1 and h1 for one name
                        stem += "_"
                    taken.add(stem.casefold())
                    files += (
                        self._write(Path(folder, f"{stem}.{kind}").absolute(), render(subject, kind))
                        for kind in kinds
                    )
        return files

    def _repr_html_(self) -> str:
        from prereg.report.html.pages import framed

        return framed(self.render())

    @cached_property
    def _registered_files(self) -> set[str]:
        versions = (version for lineage in self._replay.lineages.values() for version in lineage.versions)
        arrived = (path for lineage in self._replay.lineages.values() for path in lineage.late_files())
        return {*arrived, *(path for item in versions for path in (item.body.path, *item.body.all_pins()))}

    def _write(self, path: Path, content: bytes) -> Path:
        inside = os.path.relpath(path.resolve(), self._study.root)
        if inside in self._registered_files or (is_own(inside) and inside != REPORT):
            raise UsageError(f"{inside} is part of the study's record. Write to another file.")
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file.")
        write_whole(path, content, synced=False)
        return path

    @cached_property
    def _entries(self) -> dict[str | None, list[Record]]:
        from prereg.report.html.timeline import entries_by_lineage

        return entries_by_lineage(self._replay)

    @cached_property
    def _chapters(self) -> list[Chapter]:
        from prereg.report.html.chapters import build_chapter

        each = zip(self._stories, self._audits, strict=True)
        return [
            build_chapter(lineage_audit, audit, self._entries[lineage_audit.lineage.id], self._diff)
            for lineage_audit, audit in each
        ]

    def _diff(self, path: str, before: str, after: str) -> list[str] | None:
        is_public = {before, after} <= self._replay.shared
        return line_diff(self._study.workspace.store, path, before, after) if is_public else None

    @cached_property
    def _book(self) -> Book:
        from prereg.report.html.chapters import Book
        from prereg.report.html.timeline import entry_event

        if self._wants_diagnostics is not False:
            for lineage_audit, audit in zip(self._stories, self._audits, strict=True):
                self._diagnose(lineage_audit, audit)
        notes = [entry_event(self._replay, record) for record in self._entries.get(None, ())]
        return Book(self._chapters, self._left_out, notes, self._checkpoint, self._ledger)

    def _diagnose(self, lineage_audit: LineageAudit, audit: Audit) -> None:
        from prereg.api.diagnosing import diagnose_entry

        audit.diagnostics = diagnose_entry(self._study, lineage_audit, any_size=bool(self._wants_diagnostics))
        for found in audit.diagnostics:
            is_public = all(
                table.file in self._replay.shared for table in lineage_audit.latest.tables(found.phase)
            )
            for rows in (found.highest, found.lowest):
                rows[:] = [row if self._with_text else replace(row, text=None) for row in rows if is_public]
