"""The program behind a `call` phase: it calls one Python function, and writes what that returns as a table.

Plans in ledgers hold its name and options, so those are part of the format.
"""

import inspect
import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Collection
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

import msgspec

from prereg.artifacts.columns import ColumnType, typed_label
from prereg.artifacts.tables.return_values import write_return_value
from prereg.errors import PhaseError
from prereg.registry.format.placeholders import RETURNED_TABLE, input_variable
from prereg.words import listing, suggestion

_COLUMN_TYPES: dict[object, ColumnType] = {bool: "boolean", int: "integer", float: "number"}
# A whole number with a leading zero, such as 007, is an id, and stays text.
_INTEGER = re.compile(r"[+-]?(0|[1-9]\d*)")
_NUMBER = re.compile(r"[+-]?(\d+\.\d*|\.\d+|0|[1-9]\d*)([eE][+-]?\d+)?")


def load(file: Path, name: str) -> Callable[..., Any]:
    """Import a file and return its function `name`, or raise PhaseError if it has none.

    The file can import what lies beside it, as a script can, and the rest of its package.
    """
    file = file.absolute()
    module_name = file.stem
    import_root = file.parent
    while (import_root / "__init__.py").is_file() and import_root != import_root.parent:
        module_name = f"{import_root.name}.{module_name}"
        import_root = import_root.parent
    sys.path[:0] = dict.fromkeys([str(file.parent), str(import_root)])

    spec = spec_from_file_location(module_name, file)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(module_name, module)
    spec.loader.exec_module(module)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise PhaseError(f"{file.name} has no function {name}. {suggestion(name, vars(module))}")
    return function


def arguments(function: Callable[..., Any], cell: dict[str, str], settings: dict[str, str]) -> dict[str, Any]:
    """Return the function's arguments. Each parameter gets the setting, label or input that has its name.

    Raises PhaseError if a parameter gets nothing, a setting goes unused, or all cells would be alike.
    """
    job = _job_values()
    from_plan = {**cell, **settings}
    offered = {**job, **from_plan}
    values: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            for key, text in from_plan.items():
                if key not in values:
                    values[key] = _convert_by_look(key, text)
        elif name in offered:
            values[name] = _convert_for(parameter, offered[name], function)
        elif folder := os.environ.get(input_variable(name)):
            values[name] = Path(folder)
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
            raise PhaseError(
                f"Nothing gives the function its parameter {name}. It may take {listing(offered, 20)}, and "
                "the phases that it requires. Add others under `with`."
            )

    if unused := settings.keys() - values.keys():
        raise PhaseError(f"`with` gives {listing(sorted(unused))}, which the function does not take.")
    same_in_every_cell = job.keys() - cell.keys()
    if cell and values.keys() <= same_in_every_cell:
        raise PhaseError(
            f"Every cell would do the same work. Give the function the parameter {listing(cell)}."
        )
    return values


def _job_values() -> dict[str, object]:
    """Return what any function may ask for, from the variables that the runner sets."""
    return {
        "seed": os.environ["PREREG_SEED"],
        "out": Path(os.environ["PREREG_OUT"]),
        "work": Path(os.environ["PREREG_WORK"]),
        "smoke": "PREREG_SMOKE" in os.environ,
    }


def _convert_for(parameter: inspect.Parameter, value: object, function: Callable[..., Any]) -> object:
    """Convert text to a parameter's annotation, or else to the type of a default that is text or a switch."""
    if not isinstance(value, str):
        return value
    kind = _annotation_of(parameter, function)
    if kind in (parameter.empty, object, Any):
        if not isinstance(parameter.default, str | bool):
            return _convert_by_look(parameter.name, value)
        kind = type(parameter.default)
    try:
        if kind in _COLUMN_TYPES:
            return typed_label(value, _COLUMN_TYPES[kind])
        # A class that msgspec does not know, such as Path, is called on the text.
        return msgspec.convert(value, kind, strict=False, dec_hook=lambda kind, text: kind(text))
    except ValueError:
        raise PhaseError(f"The function's {parameter.name} cannot be {value!r}, by its type.") from None


def _annotation_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    # It is evaluated alone, because the function's others may name what only a type checker imports.
    alone = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    return get_type_hints(alone, inspect.unwrap(function).__globals__)[parameter.name]


def _convert_by_look(name: str, text: str) -> object:
    """Convert text to the type that it looks like, since plans keep even a learning rate as text."""
    if text.lower() in ("yes", "no", "on", "off"):
        raise PhaseError(
            f"{name} is {text!r}, which could be a label or a switch. Annotate it with str or bool."
        )
    if text.lower() in ("true", "false"):
        return typed_label(text, "boolean")
    if _INTEGER.fullmatch(text):
        return typed_label(text, "integer")
    if _NUMBER.fullmatch(text):
        return typed_label(text, "number")
    return text


def _parse_pairs(pairs: Collection[str]) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in pairs)


def main() -> None:
    """Call the function that the command line names, and write what it returns into $PREREG_OUT."""
    parser = ArgumentParser(prog="python -m prereg.call")
    parser.add_argument("file", type=Path)
    parser.add_argument("function")
    parser.add_argument("--cell", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--with", action="append", default=[], metavar="NAME=VALUE", dest="settings")
    options = parser.parse_args()
    cell = _parse_pairs(options.cell)
    settings = _parse_pairs(options.settings)

    sys.argv = [str(options.file)]  # The file may parse the command line as it is imported.
    try:
        function = load(options.file, options.function)
        returned = function(**arguments(function, cell, settings))
        write_return_value(returned, Path(os.environ["PREREG_OUT"], RETURNED_TABLE))
    except PhaseError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
