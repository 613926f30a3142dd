"""A plan file as plain data, with the problems that have been found in it, each at its line."""

from pathlib import Path
from typing import Any, NoReturn

from prereg.errors import PlanError, UsageError
from prereg.registry.planfile.markdown import is_markdown, refuse_misplaced_plan, split_markdown, title_of
from prereg.registry.planfile.yaml_reader import YamlReader

Place = tuple[str | int, ...]
"""The keys and positions that lead from the top of a plan to one value."""

_MOST_BYTES = 2_000_000
_SECTIONS = frozenset(("phases", "estimates", "thresholds", "gates", "hypotheses", "adopt", "held_out"))
"""Front matter with any of these is a plan. Any other is what a typesetter reads, such as the authors."""


def read_start(file: Path) -> bytes:
    """Return as much of a file as a plan may have, and one byte more if it is longer."""
    with file.open("rb") as stream:
        return stream.read(_MOST_BYTES + 1)


def read_plan_bytes(file: Path, shown: str) -> bytes:
    """Return a plan file's content. One that is too long, or that may never end, is refused unread."""
    if not file.exists():
        raise UsageError(f"There is no plan file {shown}.")
    if not file.is_file():
        raise UsageError(f"{shown} is a folder, a pipe or a device. Save the plan in a file, and name that.")
    content = read_start(file)
    if len(content) > _MOST_BYTES:
        raise PlanError(
            f"{shown}: a plan may have {_MOST_BYTES:,} bytes, and this has {file.stat().st_size:,}. "
            "Keep data in files of their own, and name them in the plan."
        )
    return content


class Document:
    """A parsed plan file. It collects problems, so that a researcher hears of several at once."""

    def __init__(self, content: bytes, shown: str) -> None:
        """Parse `content`, or raise PlanError. `shown` is the file's name in messages."""
        self.shown = shown
        self.prose = ""
        self.is_prose_alone = False
        """If this is true, `data` has only a title."""
        self._problems: set[tuple[int, str]] = set()
        parts = split_markdown(content, shown) if is_markdown(shown) else None
        reader = YamlReader(parts.front_matter.encode() if parts else content, shown)
        self.data: dict[str, Any] = {} if parts and not parts.front_matter.strip() else reader.read()
        self._line_of = reader.line_of
        if parts and _SECTIONS.isdisjoint(key.lower() for key in self.data):
            refuse_misplaced_plan(parts, shown)
            title = self.data.get("title")
            self.data = {"title": title if isinstance(title, str) and title else title_of(parts.body, shown)}
            self.prose = parts.whole
            self.is_prose_alone = True
        elif parts:
            self.prose = parts.body

    def describe(self, place: Place, message: str) -> str:
        """Return a message with the file, the line and the keys that it is about in front of it."""
        keys = ".".join(step for step in place if isinstance(step, str))
        subject = f"{keys}: " if keys else ""
        return f"{self.shown} line {self._line_of(place)}: {subject}{message}"

    def problem(self, place: Place, message: str) -> None:
        """Note a problem, to be raised with the others by `raise_problems`."""
        self._problems.add((self._line_of(place), self.describe(place, message)))

    def raise_problems(self) -> None:
        """Raise PlanError with all the problems so far, in the order of their lines, if there are any."""
        if self._problems:
            raise self.error()

    def refuse(self, place: Place, message: str) -> NoReturn:
        """Note a problem past which nothing more can be checked, and raise it with the others."""
        self.problem(place, message)
        raise self.error()

    def error(self) -> PlanError:
        """Return the error that lists all the problems so far."""
        return PlanError("\n".join(message for _, message in sorted(self._problems)))


class DocumentPart:
    """Reports the problems of one part of a plan, such as a phase, by the dotted keys within that part."""

    def __init__(self, document: Document, place: Place) -> None:
        self.document = document
        self.place = place

    def problem(self, key: str, message: str) -> None:
        """Note a problem at a key such as `expect.files`."""
        self.document.problem((*self.place, *key.split(".")), message)

    def refuse(self, key: str, message: str) -> NoReturn:
        """Note a problem past which nothing more can be checked, and raise it with the others."""
        self.problem(key, message)
        raise self.document.error()
