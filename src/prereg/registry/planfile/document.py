"""A plan file as plain data that remembers its lines.

Every scalar stays text, so that the schema decides types: a label `1.10` and a revision `1234e56`
are not numbers, and `no` is not false.
"""

from pathlib import Path
from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from prereg.errors import PlanError, UsageError
from prereg.registry.planfile import yaml_lint as slips

Place = tuple[str | int, ...]

_MOST_BYTES = 2_000_000
_MOST_VALUES = 200_000
_MOST_DEPTH = 20
_ADVICE = {
    "'\\t'": "Use spaces, not tabs.",
    "'`'": "Remove the Markdown fence, or put text that starts with ` in quotes.",
    "mapping values are not allowed": "Put text that holds a colon in quotes, and check the indentation.",
    "expected ',' or": "Close the bracket, and inside brackets put text with { } [ ] or a comma in quotes.",
}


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
    def __init__(self, content: bytes, shown: str) -> None:
        self.shown = shown
        self._lines: dict[Place, int] = {(): 1}
        self._problems: list[tuple[int, str]] = []
        self._values = 0
        self._source = self._decode(content)
        root = self._compose()
        self._is_json = bool(root.flow_style) and all(key.style == '"' for key, _ in root.value)
        self.data = self._plain(root, ())

    def describe(self, place: Place, message: str) -> str:
        where = ".".join(str(step) for step in place if isinstance(step, str))
        return f"{self.shown} line {self._line(place)}: {where + ': ' if where else ''}{message}"

    def problem(self, place: Place, message: str) -> None:
        self._problems.append((self._line(place), self.describe(place, message)))

    def raise_problems(self) -> None:
        if self._problems:
            raise PlanError("\n".join(message for _, message in sorted(set(self._problems))))

    def _line(self, place: Place) -> int:
        return self._lines.get(place) or self._line(place[:-1])

    def _refuse(self, line: int, message: str) -> NoReturn:
        raise PlanError(f"{self.shown} line {line}: {message}")

    def _decode(self, content: bytes) -> str:
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            self._refuse(
                content.count(b"\n", 0, error.start) + 1, "this is not UTF-8 text. Save it as UTF-8."
            )

    def _compose(self) -> Any:
        try:
            documents = YAML(typ="safe", pure=True).compose_all(self._source)
            roots = [root for root in documents if root.value != ""]  # a spare `---` starts an empty one
        except MarkedYAMLError as error:
            self._refuse_syntax(error)
        except ReaderError as error:
            self._refuse(
                self._source.count("\n", 0, error.position) + 1,
                f"not valid YAML: it has the control character U+{error.character:04X}. Remove it.",
            )
        except (YAMLError, RecursionError, AssertionError) as error:
            self._refuse(1, f"not valid YAML: {str(error).splitlines()[0]}.")
        if len(roots) > 1:
            self._refuse(
                roots[1].start_mark.line + 1,
                "a second YAML document starts here, and a file holds one plan. Remove the `---` above it.",
            )
        if not roots or not isinstance(roots[0], MappingNode):
            self._refuse(1, "a plan is a YAML mapping with at least `title:` and `phases:`.")
        return roots[0]

    def _refuse_syntax(self, error: MarkedYAMLError) -> NoReturn:
        line = (error.problem_mark or error.context_mark).line + 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        # YAML stumbles up to two lines after a no-break space, and blames something else.
        for number, text in list(enumerate(self._source.splitlines()[:line], 1))[-3:]:
            if slip := slips.unseen_in_syntax(text):
                self._refuse(number, slip)
        advice = next(
            (text for sign, text in _ADVICE.items() if sign in cause), "Check indentation and quotes."
        )
        self._refuse(line, f"not valid YAML: {cause}. {advice}")

    def _plain(self, node: Any, place: Place) -> Any:
        self._values += 1
        if len(place) > _MOST_DEPTH or self._values > _MOST_VALUES:
            self._refuse(
                self._line(place),
                f"with its aliases expanded, a plan may hold {_MOST_VALUES:,} values, nested {_MOST_DEPTH} "
                "deep.",
            )
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self._lines[*place, index] = item.start_mark.line + 1
            return [self._plain(item, (*place, index)) for index, item in enumerate(node.value)]
        text = self._text(node, place)
        # An arm may be called `null`, so inside a list that word is text.
        is_null = node.tag.endswith(":null") and not (node.value and isinstance(place[-1], int))
        return None if is_null else text

    def _text(self, node: Any, place: Place) -> str:
        """A key or a value. A key has no place."""
        text: str = node.value
        line = node.start_mark.line + 1
        if "\0" in text:
            self._refuse(line, "text may not hold a NUL character.")
        if slip := self._slip(node, place):
            self._refuse(line, slip)
        try:  # JSON escapes an emoji as two halves
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            self._refuse(line, "an escape here is half of a character. Remove it.")

    def _slip(self, node: Any, place: Place) -> str | None:
        text, found = node.value, slips.dropped_tag(self._source, node.start_mark.index)
        match place:
            case ("phases", _, "run") | ("phases", _, "smoke", "run"):
                found = found or slips.in_command(text)
            case ("phases", _, "matrix", _) | ("phases", _, "matrix", _, int()) if not node.style:
                found = found or slips.in_matrix(text, is_listed=isinstance(place[-1], int))
        if found or node.style:
            return found
        # Seeds are whole, and JSON has no decimal commas.
        if not self._is_json and "seed" not in place[-2:]:
            found = slips.split_number(self._source, node.end_mark.index - len(text), len(text))
        return found or slips.in_text(text)

    def _mapping(self, node: Any, place: Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key.value, str):
                self._refuse(line, "a key must be plain text.")
            name = self._text(key, ())
            if node.flow_style and ":" in name and not key.style and value.value == "":
                self._refuse(line, f"{name[:60]} is read as one key. Put a space after its colon.")
            if key.tag.endswith(":merge"):
                merged = self._plain(value, (*place, "<<"))
                for base in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(base, dict):
                        self._refuse(line, "`<<` takes a mapping, or a list of them.")
                    inherited = {**base, **inherited}
            elif name in own:
                first = self._lines[*place, name]
                self._refuse(
                    line, f"duplicate key {name}, first given on line {first}. Remove or rename one."
                )
            else:
                self._lines[*place, name] = line
                own[name] = self._plain(value, (*place, name))
        return {**inherited, **own}
