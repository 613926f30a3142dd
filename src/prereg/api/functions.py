"""A function of a notebook or a running script as a file of its own, which can be pinned and called.

The file holds all that the function uses of its module. Whatever cannot be written down is refused,
since it could then change without a trace.
"""

import ast
import inspect
import symtable
import sys
from collections.abc import Callable, Iterator
from pathlib import PurePath
from pprint import pformat
from textwrap import dedent
from types import FunctionType, ModuleType
from typing import Any

from prereg.errors import PlanError

HEADER = "# Written by prereg from a function that was passed to it. Change the function, not this file.\n"


def source_for(function: Callable[..., Any]) -> str:
    writer = _Writer(function.__name__)
    writer.bind(function.__name__, function)
    blocks = ["\n".join(sorted(writer.imports)), *writer.definitions.values()]
    return HEADER + "\n\n\n".join(filter(None, blocks)) + "\n"


class _Writer:
    def __init__(self, name: str) -> None:
        self.name = name
        self.imports: set[str] = set()
        self.definitions: dict[str, str] = {}
        self._seen: set[str] = set()

    def bind(self, name: str, value: Any) -> None:
        if name in self._seen:
            return
        self._seen.add(name)
        if isinstance(value, ModuleType):
            self.imports.add(_aliased(f"import {value.__name__}", value.__name__, name))
        elif home := _importable_from(value):
            self.imports.add(_aliased(f"from {home} import {value.__name__}", value.__name__, name))
        elif isinstance(function := inspect.unwrap(value) if callable(value) else None, FunctionType):
            self._define(name, function)
        elif isinstance(value, PurePath):
            self.imports.add("import pathlib")
            self.definitions[name] = f"{name} = pathlib.Path({str(value)!r})"
        elif _is_literal(value):
            self.definitions[name] = f"{name} = {pformat(value, sort_dicts=False)}"
        else:
            raise self._refusal(
                f"it uses `{name}`, of the type {type(value).__name__}, which only this process has. Make it "
                "inside the "
                "function, or import it from a file in the study"
            )

    def _define(self, name: str, function: FunctionType) -> None:
        if function.__name__ == "<lambda>":
            raise self._refusal("it is or uses a lambda. Write that with `def`")
        try:
            source = dedent(inspect.getsource(function)).rstrip()
        except OSError:
            raise self._refusal(f"Python has no source for `{name}`. Put it in a file in the study") from None
        scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        for used in sorted(set(_globals_of(symtable.symtable(source, name, "exec"))) & scope.keys()):
            self.bind(used, scope[used])
        # `import scipy.stats` binds only `scipy`.
        dotted = {
            ast.unparse(node) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)
        }
        self.imports.update(
            f"import {path}"
            for path in dotted & sys.modules.keys()
            if f"import {path.partition('.')[0]}" in self.imports
        )
        alias = "" if name == function.__name__ else f"\n\n\n{name} = {function.__name__}"
        self.definitions[name] = source + alias

    def _refusal(self, why: str) -> PlanError:
        return PlanError(f"The function {self.name} cannot be pinned: {why}.")


def _aliased(statement: str, own_name: str, name: str) -> str:
    return statement if name == own_name else f"{statement} as {name}"


def _importable_from(value: Any) -> str | None:
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if isinstance(home, str) and isinstance(name, str) and home != "__main__":
        found = getattr(sys.modules.get(home), name, None)
        return home if found is value else None
    return None


def _is_literal(value: object) -> bool:
    """By exact type: a subclass or a numpy number would come back as something else."""
    if type(value) is dict:
        return all(map(_is_literal, value.items()))
    if type(value) in (list, tuple, set):
        return all(map(_is_literal, value))  # type: ignore[call-overload]
    if type(value) is float:
        return value - value == 0
    return type(value) in (str, bytes, int, bool, range, type(None))


def _globals_of(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()
    )
    for child in table.get_children():
        yield from _globals_of(child)
