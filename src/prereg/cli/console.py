"""All printing. Data goes to standard output, and progress and warnings go to standard error."""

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

from prereg.cli.live import describe_duration, show_live
from prereg.errors import Exit
from prereg.ledger.secrets.search import without_secrets
from prereg.report.escaping import escape_controls
from prereg.report.terminal.marks import mark
from prereg.report.terminal.screen import Screen, Styled, TextPart, dim
from prereg.words import plural
from prereg.workspace.watcher import Watcher

_SECONDS_BETWEEN_PROGRESS = 30
_STATE_OF_STATUS = {"done": "done", "interrupted": "waiting", "preempted": "waiting"}

View = Callable[[Screen], object]
"""A function that draws something on a screen."""


class Console(Watcher):
    """Where a command sends its result. As a `Watcher`, it also shows how a run is going."""

    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._next_progress_time = 0.0
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace", encoding="utf-8" if as_json else None)

    def result(self, data: object, view: View | None = None) -> None:
        """Print a command's answer: the data under `--json`, and otherwise the view, if there is one."""
        if self.as_json:
            encoded = msgspec.json.encode(data, enc_hook=str)
            _print(msgspec.json.format(encoded, indent=2).decode(), sys.stdout)
        elif view:
            _draw(view, sys.stdout)

    def document(self, text: str) -> None:
        """Print a file's content in UTF-8, for a pipe."""
        if self.as_json:
            self.result({"text": text})
            return
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")
        sys.stdout.write(text)

    def say(self, *parts: TextPart) -> None:
        """Print a line on standard error."""
        with suppress(OSError):  # a terminal that has gone away must not cost a record
            _draw(lambda screen: screen.line(*parts), sys.stderr)

    def fail(self, message: str, code: Exit) -> int:
        """Print the error that ends a command, and return its exit code."""
        self.problem(message)
        self.result({"error": escape_controls(without_secrets(message)), "exit_code": code})
        return int(code)

    def confirm(self, question: str) -> bool:
        """Ask a person a question, and say whether they agreed. A script is never asked, and agrees."""
        is_interactive = sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
        if not is_interactive:
            return True
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def warning(self, message: str) -> None:
        self._say_in_colour(message, "yellow")

    def problem(self, message: str) -> None:
        self._say_in_colour(message, "red")

    def _say_in_colour(self, message: str, colour: str) -> None:
        """Print a message without any secrets in it. Its indented lines, such as a log's, stay plain."""
        for line in without_secrets(message).split("\n"):
            self.say(line if line.startswith(" ") else Styled(line, colour))

    @contextmanager
    def working(self, name: str, position: int, total: int, log: Path) -> Iterator[None]:
        if not _is_terminal(sys.stderr):
            self.started(name, position, total)
            yield
            return
        self._next_progress_time = math.inf  # the live display shows progress, as the log's last line
        with show_live(_cell_title(name, position, total), log):
            yield
        self._next_progress_time = 0.0

    def started(self, name: str, position: int, total: int) -> None:
        self.say(mark("running"), f" {_cell_title(name, position, total)}")
        self._next_progress_time = 0.0

    def logs_to(self, name: str, log: Path) -> None:
        if not _is_terminal(sys.stderr):
            self.say(dim(f"  log of {name}: {os.path.relpath(log)}"))

    def sent(self, phase: str, what: str) -> None:
        self.say(mark("running"), f" {phase}", dim(f"  {what}"))

    def progress(self, text: str) -> None:
        if time.monotonic() >= self._next_progress_time:
            self._next_progress_time = time.monotonic() + _SECONDS_BETWEEN_PROGRESS
            self.say(dim(f"  {text}"))

    def finished(self, name: str, status: str, seconds: float, rows: int | None) -> None:
        facts = []
        if status != "done":
            facts.append(status.replace("_", " "))
        elif rows is not None:
            facts.append(plural(rows, "row"))
        facts.append(describe_duration(seconds))
        self.say(mark(_STATE_OF_STATUS.get(status, "failed")), f" {name}", dim(f"  {', '.join(facts)}"))

    def committing(self, untracked: list[str]) -> None:
        self.say(f"Committing {plural(len(untracked), 'untracked file')}: {', '.join(untracked)}")

    def decided(self, gate: str, verdict: str) -> None:
        self.say(mark(verdict), f" {gate} {verdict}")


def discard_output(stream: TextIO) -> None:
    """Send all that is still written to a stream nowhere, because its reader has left."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _draw(view: View, stream: TextIO) -> None:
    screen = Screen(colour=_is_terminal(stream) and not os.environ.get("NO_COLOR"))
    view(screen)
    if not screen.is_empty():
        _print(screen.text(), stream)


def _print(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        # A reader that has left, as `head` does, must not stop a command from doing what it announced.
        discard_output(stream)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _cell_title(name: str, position: int, total: int) -> str:
    return f"{name} ({position:,} of {total:,})" if total > 1 else name
