"""Committing what a command has appended to the ledger, together with an up-to-date `PREREG.md`.

The records are safe on disk before this starts. So a commit that fails is a warning, and the next one makes
up for it.
"""

from collections.abc import Iterable

from prereg.audit.replay import Replay
from prereg.ledger.git.repository import GitError
from prereg.workspace.page import PAGE, Page
from prereg.workspace.signals import uninterrupted
from prereg.workspace.workspace import Workspace

_LONGEST_SUBJECT = 100


def open_page(workspace: Workspace) -> Page:
    """Return the study's `PREREG.md`, able to write itself."""
    return Page(workspace, render_sections)


def render_sections(replay: Replay, entries: Iterable[str]) -> str:
    """Return the sections of `PREREG.md` for some entries. Their wording is imported only now."""
    from prereg.report.documents import ledger_page

    return ledger_page.render_sections(replay, entries)


def commit_records(workspace: Workspace, message: str) -> None:
    """Bring `PREREG.md` up to date, and commit it with all that is in the ledger and not yet in git."""
    with workspace.ledger.lock(), uninterrupted():
        try:
            _commit(workspace, message)
        except (GitError, OSError) as error:
            workspace.watcher.warning(
                f"The records are on disk, but git could not commit them: {error}\n"
                "Put that right, and the next `prereg run` or `prereg add` commits them."
            )


def _commit(workspace: Workspace, message: str) -> None:
    ledger = workspace.ledger
    dropped = ledger.dropped_files(workspace.shared_files)
    if not dropped and not ledger.uncommitted_files():
        return
    open_page(workspace).update()
    one_line = " ".join(message.split())
    ledger.commit(f"prereg: {one_line}"[:_LONGEST_SUBJECT], dropped, also=[PAGE])
    branch = ledger.git.branch_if_detached()
    if branch:
        workspace.watcher.warning(
            f"HEAD is detached, so the records are on the new branch {branch}. Merge it into yours."
        )
