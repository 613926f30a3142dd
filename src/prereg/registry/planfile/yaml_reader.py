"""Parsing a plan file into plain data, and remembering the line of each value.

Guarantees: every scalar stays text, so that the schema decides types. A label `1.10` and a revision
`1234e56` are not numbers, and `no` is not false. A duplicate key is refused, and so is a file whose aliases
expand beyond a limit.
"""

from typing import Any, NoReturn

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from prereg.errors import PlanError
from prereg.registry.planfile import yaml_lint

_Place = tuple[str | int, ...]

_MOST_VALUES = 200_000
_MOST_DEPTH = 20
_SYNTAX_ADVICE = {
    "'\\t'": "Use spaces, not tabs.",
    "'`'": "Remove the Markdown fence, or put text that starts with ` in quotes.",
    "mapping values are not allowed": "Put text that holds a colon in quotes, and check the indentation.",
    "expected ',' or": "Close the bracket, and inside brackets put text with { } [ ] or a comma in quotes.",
}
"""Advice, by a part of ruamel's message. Its errors have no codes to tell them apart by."""


class YamlReader:
    """Reads one plan file. It stops at the first fault, with a PlanError."""

    def __init__(self, content: bytes, shown: str) -> None:
        self._shown = shown
        self._lines: dict[_Place, int] = {(): 1}
        self._value_count = 0
        self._is_json = False
        try:
            self._source = content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            self._refuse(line, "this is not UTF-8 text. Save it as UTF-8.")

    def read(self) -> dict[str, Any]:
        """Return the file's mapping, as dicts, lists, text and None."""
        root = self._root_node()
        self._is_json = bool(root.flow_style) and all(key.style == '"' for key, _ in root.value)
        data: dict[str, Any] = self._value(root, ())
        return data

    def line_of(self, place: _Place) -> int:
        """Return the line of a value or, if the file lacks it, of the nearest value that would hold it."""
        while place not in self._lines:
            place = place[:-1]
        return self._lines[place]

    def _refuse(self, line: int, message: str) -> NoReturn:
        raise PlanError(f"{self._shown} line {line}: {message}")

    def _root_node(self) -> Any:
        try:
            documents = YAML(typ="safe", pure=True).compose_all(self._source)
            roots = [root for root in documents if root.value != ""]  # A spare `---` starts an empty one.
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
                _line_at(roots[1]),
                "a second YAML document starts here, and a file holds one plan. Remove the `---` above it.",
            )
        if not roots or not isinstance(roots[0], MappingNode):
            self._refuse(1, "a plan is a YAML mapping with at least `title:` and `phases:`.")
        return roots[0]

    def _refuse_syntax(self, error: MarkedYAMLError) -> NoReturn:
        line = (error.problem_mark or error.context_mark).line + 1
        # YAML stumbles up to two lines after a no-break space, and blames something else.
        lines_so_far = list(enumerate(self._source.splitlines()[:line], 1))
        for number, text in lines_so_far[-3:]:
            if fault := yaml_lint.invisible_space_fault(text):
                self._refuse(number, fault)
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        self._refuse(line, f"not valid YAML: {cause}. {_syntax_advice(cause)}")

    def _value(self, node: Any, place: _Place) -> Any:
        self._value_count += 1
        if len(place) > _MOST_DEPTH or self._value_count > _MOST_VALUES:
            self._refuse(
                self.line_of(place),
                f"with its aliases expanded, a plan may hold {_MOST_VALUES:,} values, nested {_MOST_DEPTH} "
                "deep.",
            )
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        if isinstance(node, SequenceNode):
            return self._sequence(node, place)
        text = self._text(node, place)
        if not node.tag.endswith(":null"):
            return text
        # An arm may be called `null`, so inside a list that word is text.
        is_in_list = isinstance(place[-1], int)
        return text if text and is_in_list else None

    def _sequence(self, node: Any, place: _Place) -> list[Any]:
        items = []
        for index, item in enumerate(node.value):
            self._lines[*place, index] = _line_at(item)
            items.append(self._value(item, (*place, index)))
        return items

    def _mapping(self, node: Any, place: _Place) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = _line_at(key)
            name = self._key(node, key, value)
            if key.tag.endswith(":merge"):
                for base in self._merged_mappings(value, place, line):
                    inherited = {**base, **inherited}
            elif name in own:
                first = self._lines[*place, name]
                self._refuse(
                    line, f"duplicate key {name}, first given on line {first}. Remove or rename one."
                )
            else:
                self._lines[*place, name] = line
                own[name] = self._value(value, (*place, name))
        return {**inherited, **own}

    def _key(self, mapping: Any, key: Any, value: Any) -> str:
        if not isinstance(key.value, str):
            self._refuse(_line_at(key), "a key must be plain text.")
        name = self._text(key, ())
        is_bare_key = mapping.flow_style and not key.style and value.value == ""
        if is_bare_key and ":" in name:
            self._refuse(_line_at(key), f"{name[:60]} is read as one key. Put a space after its colon.")
        return name

    def _merged_mappings(self, node: Any, place: _Place, line: int) -> list[dict[str, Any]]:
        """Return the mappings that a `<<` key brings in. The earlier ones take precedence."""
        merged = self._value(node, (*place, "<<"))
        bases = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(base, dict) for base in bases):
            self._refuse(line, "`<<` takes a mapping, or a list of them.")
        return bases

    def _text(self, node: Any, place: _Place) -> str:
        """Return the text of a key or a value. A key's `place` is empty."""
        text: str = node.value
        line = _line_at(node)
        if "\0" in text:
            self._refuse(line, "text may not hold a NUL character.")
        if fault := self._lint(node, place):
            self._refuse(line, fault)
        try:
            # JSON escapes an emoji as two halves, which this joins.
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            self._refuse(line, "an escape here is half of a character. Remove it.")

    def _lint(self, node: Any, place: _Place) -> str | None:
        """Return how YAML would misread a scalar, or None if it would not."""
        fault = yaml_lint.tag_fault(self._source, node.start_mark.index) or _fault_by_place(node, place)
        is_quoted = bool(node.style)
        if fault or is_quoted:
            return fault
        # Seeds are whole, and JSON has no decimal commas.
        if not self._is_json and "seed" not in place[-2:]:
            length = len(node.value)
            fault = yaml_lint.split_number_fault(self._source, node.end_mark.index - length, length)
        return fault or yaml_lint.text_fault(node.value)


def _fault_by_place(node: Any, place: _Place) -> str | None:
    match place:
        case ("phases", _, "run") | ("phases", _, "smoke", "run"):
            return yaml_lint.command_fault(node.value)
        case ("phases", _, "matrix", _) | ("phases", _, "matrix", _, int()) if not node.style:
            return yaml_lint.matrix_value_fault(node.value, is_listed=isinstance(place[-1], int))
    return None


def _syntax_advice(cause: str) -> str:
    for sign, advice in _SYNTAX_ADVICE.items():
        if sign in cause:
            return advice
    return "Check indentation and quotes."


def _line_at(node: Any) -> int:
    return int(node.start_mark.line) + 1
