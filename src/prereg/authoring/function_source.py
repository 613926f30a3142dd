"""A function of a notebook or a running script as a file of its own, which can be pinned and called.

The file holds all that the function uses. Whatever might come out otherwise there than it does here, or
change without a trace, is refused. Comments are left out, so that editing one is no change.
"""

import ast
import inspect
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from prereg.artifacts.boundary import repository_top
from prereg.authoring.literals import as_literal
from prereg.authoring.syntax import changed_names, dotted_names_in, globals_read_by, names_in, parse_function
from prereg.errors import PlanError
from prereg.ledger.secrets.search import find_secrets

HEADER = "# Written by prereg from a function that was passed to it. Change the function, not this file.\n"
_MOST_CONSTANT_CHARACTERS = 5000
_IN_A_FILE = "Put it in a file in the study, and import it from there"


def source_for(function: Callable[..., Any], root: Path) -> str:
    """Return a module that defines a function, for the study at `root`. Raises PlanError if none can."""
    writer = _ModuleWriter(function.__name__, root)
    writer.bind(function.__name__, function)
    return writer.text()


def is_installed(path: Path) -> bool:
    """Tell whether a file belongs to an installed package."""
    return "site-packages" in path.parts or "dist-packages" in path.parts


class _ModuleWriter:
    """The imports, constants and functions of the module, gathered by following the names that are used."""

    def __init__(self, function_name: str, root: Path) -> None:
        self._function_name = function_name
        self._root = root
        self._search_folders: set[str] = set()
        self._imports: set[str] = set()
        self._definitions: list[str] = []
        self._bound: dict[str, object] = {}

    def text(self) -> str:
        """Return the module's source."""
        blocks = []
        if self._search_folders:
            blocks.append(f"import sys\n\nsys.path[:0] = {sorted(self._search_folders)}")
        if self._imports:
            blocks.append("\n".join(sorted(self._imports)))
        return HEADER + "\n\n\n".join([*blocks, *self._definitions]) + "\n"

    def bind(self, name: str, value: Any) -> None:
        """Make a name stand for a value in the module: by an import, a function or a constant."""
        if name in self._bound:
            if self._bound[name] is not value:
                raise self._refusal(f"it uses two different things that are called `{name}`. Rename one")
            return
        self._bound[name] = value

        statement = self._import_statement(name, value)
        if statement:
            self._imports.add(statement)
            return
        function = inspect.unwrap(value) if callable(value) else None
        if not isinstance(function, FunctionType):
            self._definitions.append(f"{name} = {self._constant(name, value)}")
        elif function.__name__ == "<lambda>":
            raise self._refusal("it is or uses a lambda. Write that with `def`")
        elif function.__name__ == name:
            self._define(value, function)
        else:
            self.bind(function.__name__, value)
            self._definitions.append(f"{name} = {function.__name__}")

    def _refusal(self, why: str) -> PlanError:
        return PlanError(f"The function {self._function_name} cannot be pinned: {why}.")

    def _constant(self, name: str, value: object) -> str:
        """Return a value as code, unless it cannot be spelled out, is large, or looks like a secret."""
        try:
            text = as_literal(value, self._imports)
        except (TypeError, RecursionError):
            what = "a class" if isinstance(value, type) else f"of the type {type(value).__name__}"
            raise self._refusal(
                f"it uses `{name}`, which is {what}. Make it inside the function, or import it from a file"
            ) from None
        if len(text) > _MOST_CONSTANT_CHARACTERS:
            raise self._refusal(f"`{name}` is too large for a constant. Save it as a file, and read that")
        if find_secrets(f"{name} = {text}"):
            raise self._refusal(
                f"`{name}` looks like a secret, and would go into git. Read it from os.environ"
            )
        return text

    def _import_statement(self, name: str, value: Any) -> str | None:
        """Return the statement that imports a value under a name, or None if it cannot be imported."""
        own_name = getattr(value, "__name__", None)
        if isinstance(value, ModuleType):
            if not self._make_importable(value):
                raise self._refusal(
                    f"the module {own_name} is neither installed nor in the study. Move it there"
                )
            statement = f"import {own_name}"
        else:
            module = sys.modules.get(str(getattr(value, "__module__", "")))
            if module is None or getattr(module, str(own_name), None) is not value:
                return None
            if not self._make_importable(module):
                return None
            statement = f"from {module.__name__} import {own_name}"
        return statement if name == own_name else f"{statement} as {name}"

    def _make_importable(self, module: ModuleType) -> bool:
        """Tell whether a new process can import a module. One in the repository gets its folder searched."""
        package = sys.modules.get(module.__name__.partition(".")[0], module)
        if package.__name__ == "__main__":
            return False
        location = _location_of(package)
        if package.__name__ in sys.stdlib_module_names or location is None or is_installed(location):
            return True
        folder = location.resolve().parent
        if not folder.is_relative_to(repository_top(self._root)):
            return _is_editable_install(package.__name__)
        # Pinning follows the file's changes to `sys.path`, so the module is pinned too.
        relative = os.path.relpath(folder, self._root)
        if relative != ".":
            self._search_folders.add(relative)
        return True

    def _define(self, value: object, function: FunctionType) -> None:
        """Add a function's definition, after all that it uses. `value` is the decorated function."""
        name = function.__name__
        scope = function.__globals__
        tree = parse_function(function)
        if tree is None:
            raise self._refusal(f"Python has no source for `{name}`. {_IN_A_FILE}")
        if function.__closure__:
            taken = ", ".join(function.__code__.co_freevars)
            raise self._refusal(f"`{name}` takes {taken} from a function around it. Pass that under `with`")
        self._check_decorators(value, tree, scope)
        self._freeze_defaults(function, tree)
        self._drop_local_annotations(tree, scope)

        source = ast.unparse(tree)
        used_names = globals_read_by(source) & scope.keys()
        for changed in changed_names(tree):
            if changed in used_names and isinstance(scope[changed], list | dict | set | int | float | str):
                raise self._refusal(
                    f"`{name}` changes `{changed}`, so that may hold results. Make it a local"
                )
        for used in sorted(used_names):
            self.bind(used, scope[used])
        self._import_submodules(tree)
        self._definitions.append(source)

    def _import_submodules(self, tree: ast.FunctionDef) -> None:
        """Import the submodules that a function uses. `import scipy.stats` left only the name `scipy`."""
        for dotted_name in dotted_names_in(tree) & sys.modules.keys():
            package = dotted_name.partition(".")[0]
            if f"import {package}" in self._imports:
                self._imports.add(f"import {dotted_name}")

    def _can_import_names_in(self, tree: ast.AST, scope: dict[str, Any]) -> bool:
        return all(self._import_statement(name, scope[name]) for name in names_in(tree) & scope.keys())

    def _check_decorators(self, value: Any, tree: ast.FunctionDef, scope: dict[str, Any]) -> None:
        """Refuse all but imported decorators. One from the notebook may have changed since it was applied."""
        wrappers = 0
        while hasattr(value, "__wrapped__"):
            value = value.__wrapped__
            wrappers += 1
        decorators = tree.decorator_list
        if wrappers != len(decorators) or not all(
            self._can_import_names_in(node, scope) for node in decorators
        ):
            raise self._refusal(
                f"`{tree.name}` is wrapped by something other than an imported decorator. {_IN_A_FILE}"
            )

    def _freeze_defaults(self, function: FunctionType, tree: ast.FunctionDef) -> None:
        """Replace each default by the value that it had when the function was defined."""
        arguments = tree.args
        values = function.__defaults__ or ()
        parameters = [*arguments.posonlyargs, *arguments.args][-len(values) :]
        arguments.defaults = [
            self._frozen_default(function, tree, parameter.arg, code, value)
            for parameter, code, value in zip(parameters, arguments.defaults, values, strict=False)
        ]
        keyword_values = function.__kwdefaults__ or {}
        for index, parameter in enumerate(arguments.kwonlyargs):
            code = arguments.kw_defaults[index]
            if code is not None:
                value = keyword_values.get(parameter.arg)
                arguments.kw_defaults[index] = self._frozen_default(
                    function, tree, parameter.arg, code, value
                )

    def _frozen_default(
        self, function: FunctionType, tree: ast.FunctionDef, parameter: str, code: ast.expr, value: object
    ) -> ast.expr:
        """Return the code for one default. A function stays as it is written, and is bound like any name."""
        if callable(value):
            is_unchanged_global = isinstance(code, ast.Name) and function.__globals__.get(code.id) is value
            if is_unchanged_global or isinstance(code, ast.Attribute):
                return code
        if parameter in changed_names(tree) and isinstance(value, list | dict | set):
            raise self._refusal(f"`{tree.name}` changes its default for `{parameter}`. Make it a local")
        return ast.parse(self._constant(parameter, value), mode="eval").body

    def _drop_local_annotations(self, tree: ast.FunctionDef, scope: dict[str, Any]) -> None:
        """Remove the annotations that cannot be imported, so that they are no cause for a refusal.

        Only a parameter's annotation matters, and only if a plan's text can be converted to that type.
        """
        tree.returns = None
        for node in ast.walk(tree):
            if not isinstance(node, ast.arg | ast.AnnAssign) or node.annotation is None:
                continue
            if not self._can_import_names_in(node.annotation, scope):
                node.annotation = ast.Name("object")


def _location_of(package: ModuleType) -> Path | None:
    """Return a package's folder or a module's file. A module that is built into Python has neither."""
    folders = list(getattr(package, "__path__", ()))
    location = folders[0] if folders else getattr(package, "__file__", None)
    return Path(location) if location else None


def _is_editable_install(name: str) -> bool:
    """Tell whether a new Python finds a package without the help of PYTHONPATH or the working folder."""
    probe = f"import importlib.util as u; raise SystemExit(not u.find_spec({name!r}))"
    return subprocess.run([sys.executable, "-EP", "-c", probe]).returncode == 0
