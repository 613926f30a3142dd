"""The reviewer's report, and the other documents that are made from the same audits.

A report shows no row or code that is kept out of git, and is never saved over part of the study's record.
The modules that draw it are imported only when they are used, since they are slow to load.
"""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from prereg.api.arguments import Entry, Names, as_names, find_lineage_audit
from prereg.api.audits import build_audits
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.ledger.checkpoints import blinded
from prereg.ledger.disk import write_whole
from prereg.ledger.manifest import MANIFEST
from prereg.ledger.record import Record
from prereg.registry.pins.differences import line_diff
from prereg.registry.pins.references import REPORT, is_own
from prereg.report.audits import Audit
from prereg.report.formats import FIGURE_FORMATS, REPORT_FORMATS, Format
from prereg.verify.assurance import Assurance
from prereg.words import listing, suggestion
from prereg.workspace.entries.seals import current_checkpoint
from prereg.workspace.location import PathLike
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.report.figures.promised.contents import PromisedFigure
    from prereg.report.html.chapters import Chapter, ReportContents
    from prereg.submission.mask import Mask

Data = TypeVar("Data")

_FORMAT_BY_SUFFIX: dict[str, Format] = {
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".json": "json",
}
_MOST_DIAGNOSED = 10
"""A report of more lineages than this has diagnostics only if they are asked for."""
_LONGEST_FIGURE_NAME = 100


def report(
    workspace: Workspace,
    entry: Entry | None,
    diagnostics: bool | None,
    with_text: bool,
    assurance: Assurance,
    mask: Mask | None,
) -> Report:
    """Return the report of one lineage or, if `entry` is None, of all. Raises UsageError if there is none."""
    if entry is None and workspace.replay().lineages:
        lineage_audits = list(workspace.lineage_audits().values())
    else:
        lineage_audits = [find_lineage_audit(workspace, entry)]
    if diagnostics is None and len(lineage_audits) > _MOST_DIAGNOSED:
        diagnostics = False
    return Report(workspace, lineage_audits, diagnostics, with_text, assurance, mask)


class Report:
    """A snapshot of the ledger, which can be written in several formats."""

    def __init__(
        self,
        workspace: Workspace,
        lineage_audits: list[LineageAudit],
        diagnostics: bool | None,
        with_text: bool,
        assurance: Assurance,
        mask: Mask | None,
    ) -> None:
        self._workspace = workspace
        self._diagnostics = diagnostics
        self._with_text = with_text
        self._replay = lineage_audits[0].replay
        self._assurance = assurance
        self._mask = mask
        # Only the HTML page shows diagnostics, so they are added when it is made.
        self._audits = build_audits(workspace, lineage_audits, False, self._assurance)
        self._lineages = list(zip(lineage_audits, self._audits, strict=True))
        checkpoint = current_checkpoint(workspace)
        self._checkpoint = str(blinded(checkpoint) if mask else checkpoint)
        self._left_out = len(self._replay.lineages) - len(lineage_audits)

    @property
    def hidden(self) -> list[str]:
        """The texts that an anonymous report has replaced, in all that has been rendered or saved so far."""
        return self._mask.hidden if self._mask else []

    def _shown(self, data: Data) -> Data:
        """Return data as a view may have it. It is masked first, since escaping and wrapping split names."""
        return self._mask.data(data) if self._mask else data

    def render(self, format: Format = "html") -> str:
        """Return the report as text. The formats `markdown`, `latex` and `csv` give the deviations table."""
        from prereg.report.documents import forms, json_report, paper, results
        from prereg.report.documents.model_card import model_card
        from prereg.report.documents.result_tables import result_tables

        if format == "html":
            from prereg.report.html.pages import report_page

            return report_page(self._shown(self._contents))
        audits = self._shown(self._audits)
        lineages = list(zip((lineage_audit for lineage_audit, _ in self._lineages), audits, strict=True))
        deviations = {"markdown": paper.as_markdown, "latex": paper.as_latex, "csv": paper.as_csv}
        if format in deviations:
            return deviations[format](audits, self._checkpoint)
        if format in ("results", "results-latex"):
            plans = [results.Results(audit, result_tables(item, audit)) for item, audit in self._lineages]
            write = results.as_markdown if format == "results" else results.as_latex
            return write(self._shown(plans), self._checkpoint)
        if format == "model-card":
            return model_card(audits, self._checkpoint, self._left_out)
        if format in ("osf", "aspredicted"):
            filled = [
                forms.form(format, item, audit, self._checkpoint, self._shown) for item, audit in lineages
            ]
            return "\n".join(filled)
        if format == "json":
            return json_report.as_json(audits, self._checkpoint)
        raise UsageError(f"There is no format {format}. {suggestion(format, REPORT_FORMATS)}")

    def save(self, file: PathLike | None = None, format: Format | None = None) -> Path:
        """Write the report, by default to report.html in the study, and return its path.

        For an archive, the default is the current folder. Without a `format`, the name's ending decides it.
        """
        path = Path(file).absolute() if file else self._default_folder() / REPORT
        format = format or _FORMAT_BY_SUFFIX.get(path.suffix.lower())
        if not format:
            raise UsageError(
                f"The name {path.name} does not tell the format. "
                f"End it in {listing(_FORMAT_BY_SUFFIX)}, or name a format."
            )
        # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
        encoding = "utf-8-sig" if format == "csv" else "utf-8"
        self._write(path, self.render(format).encode(encoding))
        return path

    def _default_folder(self) -> Path:
        root = self._workspace.root
        return Path.cwd() if (root / MANIFEST).exists() else root

    def save_figures(self, folder: PathLike, formats: Names = FIGURE_FORMATS) -> list[Path]:
        """Write each figure, and return the paths. Warn of each registered one that cannot be drawn."""
        from prereg.report.figures.canvas import drawing
        from prereg.report.figures.rendering import render

        suffixes = as_names(formats)
        for suffix in suffixes:
            if suffix not in FIGURE_FORMATS:
                raise UsageError(f"Figures cannot be saved as {suffix}. {suggestion(suffix, FIGURE_FORMATS)}")
        files = []
        taken: set[str] = set()
        with drawing():
            for chapter in self._shown(self._chapters):
                for name, subject in [*self._drawable(chapter).items(), *chapter.figures().items()]:
                    stem = _take_file_stem(f"{chapter.audit.entry}-{name}", taken)
                    for suffix in suffixes:
                        path = Path(folder, f"{stem}.{suffix}").absolute()
                        self._write(path, render(subject, suffix))
                        files.append(path)
        return files

    def _drawable(self, chapter: Chapter) -> dict[str, PromisedFigure]:
        """Return the registered figures that can be drawn. A file has no caption, so its notes are said."""
        figures = {}
        for figure in chapter.promised:
            subject = f"The figure {figure.name} of entry {chapter.audit.entry}"
            if figure.obstacle:
                self._workspace.watcher.warning(f"{subject} is not drawn, because {figure.obstacle}.")
                continue
            if figure.notes:
                self._workspace.watcher.warning(f"{subject}: {' '.join(figure.notes)}")
            figures[figure.name] = figure
        return figures

    def _repr_html_(self) -> str:
        from prereg.report.html.pages import framed

        return framed(self.render())

    def _write(self, path: Path, content: bytes) -> None:
        in_study = os.path.relpath(path.resolve(), self._workspace.root)
        is_reserved = is_own(in_study) and in_study != REPORT
        if is_reserved or in_study in self._registered_files:
            raise UsageError(f"{in_study} is part of the study's record. Write to another file.")
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Name a file.")
        write_whole(path, content, synced=False)

    @cached_property
    def _registered_files(self) -> set[str]:
        return self._replay.registered_files()

    @cached_property
    def _entries(self) -> dict[str | None, list[Record]]:
        """The entries of each lineage. Those under None belong to no lineage."""
        from prereg.report.html.timeline import entries_by_lineage

        return entries_by_lineage(self._replay)

    @cached_property
    def _chapters(self) -> list[Chapter]:
        from prereg.report.figures.promised.gathering import promised_figures
        from prereg.report.html.chapters import build_chapter

        chapters = []
        for lineage_audit, audit in self._lineages:
            entries = self._entries[lineage_audit.lineage.id]
            chapters.append(build_chapter(lineage_audit, audit, entries, self._public_diff))
            chapters[-1].promised = promised_figures(self._workspace, lineage_audit)
        return chapters

    def _public_diff(self, path: str, before: str, after: str) -> list[str] | None:
        """Return the diff between two versions of a pinned file, or None unless both are in git."""
        if {before, after} <= self._replay.shared:
            return line_diff(self._workspace.store, path, before, after)
        return None

    @cached_property
    def _contents(self) -> ReportContents:
        from prereg.report.html.chapters import ReportContents
        from prereg.report.html.origin import public_address
        from prereg.report.html.timeline import entry_event

        if self._diagnostics is not False:
            for lineage_audit, audit in self._lineages:
                self._add_diagnostics(lineage_audit, audit)
        notes = [entry_event(self._replay, record) for record in self._entries.get(None, ())]
        repository = self._workspace.ledger.repository
        remotes = repository.settings(r"^remote\.origin\.url$") if repository and not self._mask else {}
        origin = public_address(remotes.get("remote.origin.url", ""))
        return ReportContents(
            self._chapters, self._left_out, notes, self._checkpoint, self._assurance, origin, bool(self._mask)
        )

    def _add_diagnostics(self, lineage_audit: LineageAudit, audit: Audit) -> None:
        """Add diagnostics to an audit, with example rows only from tables that are in git."""
        from prereg.workspace.diagnostics import diagnose_lineage

        audit.diagnostics = diagnose_lineage(self._workspace, lineage_audit, any_size=bool(self._diagnostics))
        for diagnosis in audit.diagnostics:
            tables = lineage_audit.latest.tables(diagnosis.phase)
            is_public = all(table.file in self._replay.shared for table in tables)
            for rows in (diagnosis.highest, diagnosis.lowest):
                if not is_public:
                    rows.clear()
                elif not self._with_text:
                    rows[:] = [replace(row, text=None) for row in rows]


def _take_file_stem(name: str, taken: set[str]) -> str:
    """Return a safe file name that is not in `taken`, and add it there."""
    stem = re.sub(r"[^\w@.-]", "_", name)[:_LONGEST_FIGURE_NAME]
    while stem.casefold() in taken:  # Some file systems take H1 and h1 for one name.
        stem += "_"
    taken.add(stem.casefold())
    return stem
