"""Keeping `PREREG.md` in step with the ledger, without rereading a long ledger for each new entry."""

from contextlib import suppress
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.replay import Replay
from prereg.ledger.disk import read_if_there, write_whole
from prereg.ledger.record import Record
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import Workspace

PAGE = "PREREG.md"


class Written(Struct):
    """What this machine last wrote the page from."""

    heads: list[str] = []
    checksum: int = 0
    plans: dict[str, str] = {}
    """The latest lineage that each plan file belongs to."""
    stopped: list[str] = []


class Page:
    def __init__(self, workspace: Workspace, watcher: Watcher) -> None:
        self.workspace, self.watcher = workspace, watcher
        self.path = workspace.root / PAGE

    def _written(self) -> Written:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(read_if_there(self.workspace.ledger.local / "page"), type=Written)
        return Written()

    def content(self) -> bytes:
        return b"" if self.path.is_symlink() else read_if_there(self.path)

    def render(self) -> bytes:
        from prereg.report.documents.ledger_page import render_page

        replay = self.workspace.replay()
        return render_page(
            replay, {key: LineageAudit(replay, lineage) for key, lineage in replay.lineages.items()}
        ).encode()

    def plans(self) -> dict[str, str]:
        return self._current().plans

    def is_stopped(self, lineage: str) -> bool:
        return lineage in self._current().stopped

    def _current(self) -> Written:
        written = self._written()
        return (
            written if written.heads == self.workspace.ledger.tip().heads else _index(self.workspace.replay())
        )

    def extend(self, record: Record) -> None:
        """Add the section of a new plan or note, if the page was current until that record."""
        from prereg.report.documents.ledger_page import render_page

        written, content = self._written(), self.content()
        if written.heads == record.parents and written.checksum == crc32(content):
            alone = Replay([replace(record, parents=[])])
            lineage_audits = {key: LineageAudit(alone, lineage) for key, lineage in alone.lineages.items()}
            written.plans.update(_index(alone).plans)
            self._write(content + render_page(alone, lineage_audits, header="").encode(), written)

    def update(self) -> None:
        written, content = self._written(), self.content()
        untouched = written.checksum == crc32(content)
        if untouched and written.heads == self.workspace.ledger.tip().heads:
            return
        if content and not untouched and not self.workspace.ledger.git.is_clean(PAGE):
            kept = self.workspace.store.local / f"PREREG-{crc32(content):08x}.md"
            kept.write_bytes(content)
            self.watcher.warning(
                f"{PAGE} is generated, so your edits were moved to {kept.relative_to(self.workspace.root)}. "
                "To put text on the page, use `prereg add note`."
            )
        self._write(self.render(), _index(self.workspace.replay()))

    def _write(self, content: bytes, index: Written) -> None:
        write_whole(self.path, content, synced=False)
        written = replace(index, heads=self.workspace.ledger.tip().heads, checksum=crc32(content))
        write_whole(self.workspace.ledger.local / "page", msgspec.json.encode(written), synced=False)


def _index(replay: Replay) -> Written:
    names = {replay.lineage_name(lineage): lineage for lineage in replay.lineages.values()}
    return Written(
        plans={version.body.path: name for name, lineage in names.items() for version in lineage.versions},
        stopped=[name for name, lineage in names.items() if lineage.stops],
    )
