"""A plan file as plain data that remembers its lines.

Every scalar stays text, so that the schema decides types: a label `1.10` and a revision `1234e56`
are not numbers, and `no` is not false.
"""

from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from prereg.errors import PlanError

Place = tuple[str | int, ...]

_MOST_BYTES = 2_000_000
_MOST_VALUES = 200_000
_MOST_DEPTH = 20
_ADVICE = {
    "'\\t'": "Indent with spaces, not tabs.",
    "mapping values are not allowed": "Put text that holds a colon in quotes, and check the indentation.",
    "expected ',' or": "Close the bracket, and inside brackets put text with { } [ ] or a comma in quotes.",
}


class Document:
    def __init__(self, content: bytes, shown: str) -> None:
        self.shown = shown
        self._lines: dict[Place, int] = {(): 1}
        self._problems: list[tuple[int, str]] = []
        self._values = 0
        self.data = self._plain(self._compose(content), ())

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

    def _compose(self, content: bytes) -> Any:
        if len(content) > _MOST_BYTES:
            self._refuse(1, f"a plan may have {_MOST_BYTES:,} bytes, and this has {len(content):,}.")
        try:
            root = YAML(typ="safe", pure=True).compose(content.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            self._refuse(
                content.count(b"\n", 0, error.start) + 1, "this is not UTF-8 text. Save it as UTF-8."
            )
        except MarkedYAMLError as error:
            cause = ", ".join(filter(None, (error.context, error.problem)))
            advice = next(
                (text for sign, text in _ADVICE.items() if sign in cause), "Check indentation and quotes."
            )
            self._refuse(
                (error.problem_mark or error.context_mark).line + 1, f"not valid YAML: {cause}. {advice}"
            )
        except (YAMLError, RecursionError, AssertionError) as error:
            self._refuse(1, f"not valid YAML: {str(error).splitlines()[0]}.")
        if not isinstance(root, MappingNode):
            self._refuse(1, "a plan is a YAML mapping with at least `title:` and `phases:`.")
        return root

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
        if "\0" in node.value:
            self._refuse(node.start_mark.line + 1, "text may not hold a NUL character.")
        # An arm may be called `null`, so inside a list that word is text.
        is_null = node.tag.endswith(":null") and not (node.value and isinstance(place[-1], int))
        return None if is_null else node.value

    def _mapping(self, node: Any, place: Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key.value, str):
                self._refuse(line, "a key must be plain text.")
            if key.tag.endswith(":merge"):
                merged = self._plain(value, (*place, "<<"))
                for base in merged if isinstance(merged, list) else [merged]:
                    if not isinstance(base, dict):
                        self._refuse(line, "`<<` takes a mapping, or a list of them.")
                    inherited = {**base, **inherited}
            elif key.value in own:
                first = self._lines[*place, key.value]
                self._refuse(
                    line, f"duplicate key {key.value}, first given on line {first}. Remove or rename one."
                )
            else:
                self._lines[*place, key.value] = line
                own[key.value] = self._plain(value, (*place, key.value))
        return {**inherited, **own}
