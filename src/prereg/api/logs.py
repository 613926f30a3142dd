"""Where a study's messages go if the program gives it no watcher: to the logger `prereg`."""

from collections.abc import Iterator
from contextlib import contextmanager
from logging import INFO, WARNING, getLogger
from pathlib import Path

from prereg.ledger.secrets.search import without_secrets
from prereg.report.escaping import escape_controls
from prereg.workspace.watcher import Watcher

_log = getLogger("prereg")


class LoggingWatcher(Watcher):
    """A watcher that logs. Python shows its warnings and problems by default, and progress is at INFO."""

    @contextmanager
    def working(self, name: str, position: int, total: int, log: Path) -> Iterator[None]:
        self.started(name, position, total)
        yield

    def started(self, name: str, position: int, total: int) -> None:
        _log.info("%s started (%d of %d)", escape_controls(name), position, total)

    def logs_to(self, name: str, log: Path) -> None:
        _log.info("%s logs to %s", escape_controls(name), escape_controls(str(log)))

    def sent(self, phase: str, what: str) -> None:
        _log.info("%s: %s", phase, escape_controls(what))

    def progress(self, text: str) -> None:
        _log.info("%s", escape_controls(text))

    def finished(self, name: str, status: str, seconds: float, rows: int | None) -> None:
        _log.info("%s %s in %.1f s", escape_controls(name), status, seconds)

    def decided(self, gate: str, verdict: str) -> None:
        level = INFO if verdict == "passed" else WARNING
        _log.log(level, "Gate %s: %s", gate, verdict)

    def committing(self, untracked: list[str]) -> None:
        _log.info("Committing untracked files: %s", escape_controls(", ".join(untracked)))

    def problem(self, message: str) -> None:
        _log.error("%s", escape_controls(without_secrets(message)))

    def warning(self, message: str) -> None:
        _log.warning("%s", escape_controls(without_secrets(message)))
