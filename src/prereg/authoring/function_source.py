"""A function of a notebook or a running script as a file of its own, which can be pinned and called.

The file holds all that the function uses. Whatever might come out otherwise there than it does here, or
change without a trace, is refused. Comments are left out, so that editing one is no change.
"""

import ast
import inspect
import os
import subprocess
import symtable
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from prereg.artifacts.boundary import repository_top
from prereg.authoring.literals import expression
from prereg.errors import PlanError
from prereg.ledger.secrets.search import find_secrets

HEADER = "# Written by prereg from a function that was passed to it. Change the function, not this file.\n"
_MOST_CONSTANT_CHARACTERS = 5000
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "clear", "sort"}
_IN_A_FILE = "Put it in a file in the study, and import it from there"


def source_for(function: Callable[..., Any], root: Path) -> str:
    writer = _Writer(function.__name__, root)
    writer.bind(function.__name__, function)
    paths = [f"import sys\n\nsys.path[:0] = {sorted(writer.folders)}"] if writer.folders else []
    blocks = [*paths, "\n".join(sorted(writer.imports)), *writer.definitions]
    return HEADER + "\n\n\n".join(filter(None, blocks)) + "\n"


class _Writer:
    def __init__(self, name: str, root: Path) -> None:
        self.name, self.root = name, root
        self.imports: set[str] = set()
        self.folders: set[str] = set()
        self.definitions: list[str] = []
        self._bound: dict[str, object] = {}

    def refusal(self, why: str) -> PlanError:
        return PlanError(f"The function {self.name} cannot be pinned: {why}.")

    def bind(self, name: str, value: Any) -> None:
        if name in self._bound:
            if self._bound[name] is not value:
                raise self.refusal(f"it uses two different things that are called `{name}`. Rename one")
            return
        self._bound[name] = value
        if statement := self._import(name, value):
            self.imports.add(statement)
        elif callable(value) and isinstance(function := inspect.unwrap(value), FunctionType):
            if function.__name__ == "<lambda>":
                raise self.refusal("it is or uses a lambda. Write that with `def`")
            if name == function.__name__:
                self._define(value, function)
            else:
                self.bind(function.__name__, value)
                self.definitions.append(f"{name} = {function.__name__}")
        else:
            self.definitions.append(f"{name} = {self._constant(name, value)}")

    def _constant(self, name: str, value: object) -> str:
        try:
            text = expression(value, self.imports)
        except (TypeError, RecursionError):
            what = "a class" if isinstance(value, type) else f"of the type {type(value).__name__}"
            raise self.refusal(
                f"it uses `{name}`, which is {what}. Make it inside the function, or import it from a file"
            ) from None
        if len(text) > _MOST_CONSTANT_CHARACTERS:
            raise self.refusal(f"`{name}` is too large for a constant. Save it as a file, and read that")
        if find_secrets(f"{name} = {text}"):
            raise self.refusal(
                f"`{name}` looks like a secret, and would go into git. Read it from os.environ"
            )
        return text

    def _import(self, name: str, value: Any) -> str | None:
        """The statement that gives this value, if it is installed or in the repository."""
        own = getattr(value, "__name__", None)
        if isinstance(value, ModuleType):
            if not self._can_import(value):
                raise self.refusal(f"the module {own} is neither installed nor in the study. Move it there")
            statement = f"import {own}"
        else:
            home = sys.modules.get(str(getattr(value, "__module__", "")))
            if not (home and getattr(home, str(own), None) is value and self._can_import(home)):
                return None
            statement = f"from {home.__name__} import {own}"
        return statement if name == own else f"{statement} as {name}"

    def _can_import(self, module: ModuleType) -> bool:
        top = sys.modules.get(module.__name__.partition(".")[0], module)
        if top.__name__ == "__main__":
            return False
        place = next(iter(getattr(top, "__path__", ())), None) or getattr(top, "__file__", None)
        if top.__name__ in sys.stdlib_module_names or not place or is_installed(Path(place)):
            return True
        if (folder := Path(place).resolve().parent).is_relative_to(repository_top(self.root)):
            self.folders.update({os.path.relpath(folder, self.root)} - {"."})  # pinning follows this too
            return True
        found = f"import importlib.util as u; raise SystemExit(not u.find_spec({top.__name__!r}))"
        return not subprocess.run([sys.executable, "-EP", "-c", found]).returncode  # an editable install

    def _define(self, value: object, function: FunctionType) -> None:
        name, tree, scope = function.__name__, self._parse(function), function.__globals__
        if function.__closure__:
            used = ", ".join(function.__code__.co_freevars)
            raise self.refusal(f"`{name}` takes {used} from a function around it. Pass that under `with`")
        self._check_decorators(value, tree, scope)
        self._fix_defaults(function, tree)
        self._drop_foreign_annotations(tree, scope)
        source = ast.unparse(tree)
        used_names = set(_globals_of(symtable.symtable(source, name, "exec"))) & scope.keys()
        for changed in _changed(tree):
            if changed in used_names and isinstance(scope[changed], list | dict | set | int | float | str):
                raise self.refusal(f"`{name}` changes `{changed}`, so that may hold results. Make it a local")
        for used in sorted(used_names):
            self.bind(used, scope[used])
        # `import scipy.stats` binds only `scipy`.
        dotted = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        packages = {
            path for path in dotted & sys.modules.keys() if f"import {path.split('.')[0]}" in self.imports
        }
        self.imports.update(f"import {path}" for path in packages)
        self.definitions.append(source)

    def _parse(self, function: FunctionType) -> ast.FunctionDef:
        try:
            source = inspect.getsource(function)
            # Taking an indent off would alter strings that span lines.
            trees = ast.walk(ast.parse(f"if True:\n{source}" if source[0].isspace() else source))
            return next(
                node for node in trees if isinstance(node, ast.FunctionDef) and node.name == function.__name__
            )
        except (OSError, SyntaxError, StopIteration):
            raise self.refusal(f"Python has no source for `{function.__name__}`. {_IN_A_FILE}") from None

    def _check_decorators(self, value: Any, tree: ast.FunctionDef, scope: dict[str, Any]) -> None:
        """One that was defined here may have been redefined since it was applied."""
        depth = 0
        while hasattr(value, "__wrapped__"):
            value, depth = value.__wrapped__, depth + 1
        names = set().union(*map(_names, tree.decorator_list)) & scope.keys()
        if depth != len(tree.decorator_list) or not all(self._import(name, scope[name]) for name in names):
            raise self.refusal(
                f"`{tree.name}` is wrapped by something other than an imported decorator. {_IN_A_FILE}"
            )

    def _fix_defaults(self, function: FunctionType, tree: ast.FunctionDef) -> None:
        """They are the values that they had when it was defined."""

        def spelled(written: ast.expr | None, name: str, value: object) -> Any:
            if written is None or (callable(value) and isinstance(written, ast.Attribute)):
                return written
            if (
                isinstance(written, ast.Name)
                and callable(value)
                and function.__globals__.get(written.id) is value
            ):
                return written
            if name in _changed(tree) and isinstance(value, list | dict | set):
                raise self.refusal(f"`{tree.name}` changes its default for `{name}`. Make it a local")
            return ast.parse(self._constant(name, value), mode="eval").body

        arguments, named = tree.args, function.__kwdefaults__ or {}
        values = function.__defaults__ or ()
        last = [*arguments.posonlyargs, *arguments.args][-len(values) :]
        arguments.defaults = list(map(spelled, arguments.defaults, (item.arg for item in last), values))
        arguments.kw_defaults = [
            spelled(written, item.arg, named.get(item.arg))
            for item, written in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        ]

    def _drop_foreign_annotations(self, tree: ast.FunctionDef, scope: dict[str, Any]) -> None:
        """Only a parameter's matters, and only if it is a type that a plan's text can be converted to."""
        tree.returns = None
        for node in ast.walk(tree):
            if isinstance(node, ast.arg | ast.AnnAssign) and node.annotation:
                names = _names(node.annotation) & scope.keys()
                if not all(self._import(name, scope[name]) for name in names):
                    node.annotation = ast.Name("object")


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def _names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _changed(tree: ast.AST) -> Iterator[str]:
    """The names whose values it plainly alters."""
    for node in ast.walk(tree):
        match node:
            case ast.Global(names=names):
                yield from names
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store() | ast.Del()):
                yield name
            case ast.Attribute(value=ast.Name(id=name), attr=method) if method in _MUTATORS:
                yield name


def _globals_of(table: symtable.SymbolTable) -> Iterator[str]:
    symbols = table.get_symbols()
    yield from (symbol.get_name() for symbol in symbols if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        yield from _globals_of(child)
