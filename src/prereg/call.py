"""The program behind a `call` phase: it calls one Python function, and writes what that returns as a table.

Plans in ledgers hold its name and options, so those are part of the format.
"""

import inspect
import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from itertools import takewhile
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


def load(file: Path, name: str) -> Callable[..., Any]:
    """The file can import what lies beside it, as a script can, and the rest of its package."""
    file = file.absolute()
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), file.parents))
    sys.path[:0] = [str(folder.parent) for folder in (file, *packages[-1:])]
    dotted = ".".join([*(folder.name for folder in reversed(packages)), file.stem])
    spec = spec_from_file_location(dotted, file)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(dotted, module)
    spec.loader.exec_module(module)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise PhaseError(f"{file.name} has no function {name}. {suggestion(name, vars(module))}")
    return function


def arguments(function: Callable[..., Any], cell: dict[str, str], given: dict[str, str]) -> dict[str, Any]:
    """Each parameter gets the setting, the label or the part of the job that has its name."""
    job = {
        "seed": os.environ["PREREG_SEED"],
        "out": Path(os.environ["PREREG_OUT"]),
        "work": Path(os.environ["PREREG_WORK"]),
        "smoke": "PREREG_SMOKE" in os.environ,
    }
    offered, found = {**job, **cell, **given}, {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            rest = {**cell, **given}.items()
            found.update({key: _untyped(key, text) for key, text in rest if key not in found})
        elif name in offered:
            found[name] = _typed(offered[name], parameter, function)
        elif folder := os.environ.get(input_variable(name)):
            found[name] = Path(folder)
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL:
            raise PhaseError(
                f"Nothing gives the function its parameter {name}. It may take {listing(offered, 20)}, and "
                "the phases that it requires. Add others under `with`."
            )
    if unused := given.keys() - found.keys():
        raise PhaseError(f"`with` gives {listing(sorted(unused))}, which the function does not take.")
    if cell and found.keys() <= job.keys() - cell.keys():
        raise PhaseError(
            f"Every cell would do the same work. Give the function the parameter {listing(cell)}."
        )
    return found


def _typed(value: object, parameter: inspect.Parameter, function: Callable[..., Any]) -> object:
    if not isinstance(value, str):
        return value
    kind = parameter.annotation
    if isinstance(kind, str):
        alone = SimpleNamespace(__annotations__={"it": kind})
        kind = get_type_hints(alone, inspect.unwrap(function).__globals__)["it"]
    if kind in (parameter.empty, object, Any):
        if not isinstance(parameter.default, str | bool):
            return _untyped(parameter.name, value)
        kind = type(parameter.default)
    try:
        if kind in _COLUMN_TYPES:
            return typed_label(value, _COLUMN_TYPES[kind])
        return msgspec.convert(value, kind, strict=False, dec_hook=lambda kind, text: kind(text))
    except ValueError:
        raise PhaseError(f"The function's {parameter.name} cannot be {value!r}, by its type.") from None


def _untyped(name: str, text: str) -> object:
    """Plans keep every value as text, but nobody wants "0.1" for a learning rate."""
    if text.lower() in ("yes", "no", "on", "off"):
        raise PhaseError(
            f"{name} is {text!r}, which could be a label or a switch. Annotate it with str or bool."
        )
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[+-]?(0|[1-9]\d*)", text):
        return int(text)
    return float(text) if re.fullmatch(r"[+-]?(\d+\.\d*|\.\d+|0|[1-9]\d*)([eE][+-]?\d+)?", text) else text


def main() -> None:
    parser = ArgumentParser(prog="python -m prereg.call")
    parser.add_argument("file", type=Path)
    parser.add_argument("function")
    for option in ("--cell", "--with"):
        parser.add_argument(option, action="append", default=[], metavar="NAME=VALUE")
    options = vars(parser.parse_args())
    cell, given = (dict(pair.split("=", 1) for pair in options[key]) for key in ("cell", "with"))
    sys.argv = [str(options["file"])]
    try:
        function = load(options["file"], options["function"])
        write_return_value(
            function(**arguments(function, cell, given)), Path(os.environ["PREREG_OUT"], RETURNED_TABLE)
        )
    except PhaseError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
