"""Data goes to standard output. Progress and warnings go to standard error."""

import io
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import msgspec

from prereg.errors import Exit
from prereg.ledger.secrets.search import without_secrets
from prereg.report.escaping import escape_controls
from prereg.report.terminal.marks import mark
from prereg.report.terminal.screen import Screen, TextPart
from prereg.words import plural
from prereg.workspace.watcher import Watcher

_PROGRESS_EVERY_S = 30
_STATES = {"done": "done", "interrupted": "waiting", "preempted": "waiting"}


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _screen(stream: TextIO) -> Screen:
    return Screen(colour=_is_terminal(stream) and not os.environ.get("NO_COLOR"))


def _print(text: str, stream: TextIO) -> None:
    """A reader that has left, as `head` does, must not stop a command from doing what it announced."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


class Console(Watcher):
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._progress_due = 0.0
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace", encoding="utf-8" if as_json else None)

    def result(self, data: object, draw: Callable[[Screen], object]) -> None:
        if self.as_json:
            text = msgspec.json.format(msgspec.json.encode(data, enc_hook=str), indent=2).decode()
            _print(text, sys.stdout)
        else:
            self.draw(draw, sys.stdout)

    def document(self, text: str) -> None:
        """A file's content, for a pipe."""
        if self.as_json:
            self.result({"text": text}, lambda _: None)
            return
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        sys.stdout.write(text)

    def draw(self, draw: Callable[[Screen], object], stream: TextIO | None = None) -> None:
        stream = stream or sys.stderr
        draw(screen := _screen(stream))
        if not screen.is_empty():
            _print(screen.text(), stream)

    def say(self, *parts: TextPart) -> None:
        with suppress(OSError):  # a terminal that has gone away must not cost a record
            self.draw(lambda screen: screen.line(*parts))

    def _message(self, message: str, style: str) -> None:
        for line in without_secrets(message).split("\n"):
            self.say((line, "" if line.startswith(" ") else style))

    def warning(self, message: str) -> None:
        self._message(message, "yellow")

    def problem(self, message: str) -> None:
        self._message(message, "red")

    def fail(self, message: str, code: Exit) -> int:
        self.problem(message)
        if self.as_json:
            self.result(
                {"error": escape_controls(without_secrets(message)), "exit_code": code}, lambda _: None
            )
        return int(code)

    def confirm(self, question: str) -> bool:
        """Scripts are never asked."""
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            return True
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    @contextmanager
    def working(self, name: str, position: int, total: int, log: Path) -> Iterator[None]:
        if _is_terminal(sys.stderr):
            self._progress_due = math.inf  # the log's last line shows it
            with _live(escape_controls(_title(name, position, total)), log):
                yield
            self._progress_due = 0.0
        else:
            self.started(name, position, total)
            yield

    def started(self, name: str, position: int, total: int) -> None:
        self.say(mark("running"), f" {_title(name, position, total)}")
        self._progress_due = 0.0

    def logs_to(self, name: str, log: Path) -> None:
        if not _is_terminal(sys.stderr):
            self.say((f"  log of {name}: {os.path.relpath(log)}", "dim"))

    def sent(self, phase: str, what: str) -> None:
        self.say(mark("running"), f" {phase}", (f"  {what}", "dim"))

    def progress(self, text: str) -> None:
        if time.monotonic() >= self._progress_due:
            self._progress_due = time.monotonic() + _PROGRESS_EVERY_S
            self.say((f"  {text}", "dim"))

    def finished(self, name: str, status: str, seconds: float, rows: int | None) -> None:
        facts = (
            [status.replace("_", " ")]
            if status != "done"
            else [plural(rows, "row")]
            if rows is not None
            else []
        )
        self.say(
            mark(_STATES.get(status, "failed")),
            f" {name}",
            (f"  {', '.join([*facts, _duration(seconds)])}", "dim"),
        )

    def committing(self, untracked: list[str]) -> None:
        self.say(f"Committing {plural(len(untracked), 'untracked file')}: {', '.join(untracked)}")

    def decided(self, gate: str, verdict: str) -> None:
        self.say(mark(verdict), f" {gate} {verdict}")


def _title(name: str, position: int, total: int) -> str:
    return name + (f" ({position:,} of {total:,})" if total > 1 else "")


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.1f} s"
        if seconds < 60
        else f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}:{int(seconds % 60):02}"
    )


@contextmanager
def _live(title: str, log: Path) -> Iterator[None]:
    """A spinner, the time so far, and the last line of the log."""
    from rich.console import Console as RichConsole
    from rich.console import Group
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    from prereg.runner.tasks.logs import log_tail

    spinner, started = Spinner("dots", style="yellow"), time.monotonic()

    def frame() -> Group:
        spinner.update(text=Text.assemble(title, (f"  {_duration(time.monotonic() - started)}", "dim")))
        lines = (Text.from_ansi(line).plain for line in log_tail(log, 1))
        return Group(
            spinner,
            *(Text(f"  {escape_controls(line)}", "dim", no_wrap=True, overflow="ellipsis") for line in lines),
        )

    with Live(
        console=RichConsole(stderr=True),
        get_renderable=frame,
        transient=True,
        refresh_per_second=8,
        redirect_stdout=False,
        redirect_stderr=False,
    ):
        yield
