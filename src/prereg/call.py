"""The program behind a `call` phase: it calls one Python function, and writes what that returns as a table.

Plans in ledgers hold its name and options, so those are part of the format.
"""

import inspect
import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Mapping
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import msgspec

from prereg.artifacts.engine import connect, literal
from prereg.errors import PhaseError
from prereg.registry.templates import RETURNED, input_variable
from prereg.words import listing, suggestion


def load(file: Path, name: str) -> Callable[..., Any]:
    """The file can import what lies beside it, as a script can."""
    sys.path.insert(0, str(file.parent.absolute()))
    spec = spec_from_file_location(file.stem, file)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules.setdefault(file.stem, module)
    spec.loader.exec_module(module)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise PhaseError(f"{file} has no function {name}. {suggestion(name, vars(module))}")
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
            found.update({key: _guessed(text) for key, text in {**cell, **given}.items() if key not in found})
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
    return found


def _typed(value: object, parameter: inspect.Parameter, function: Callable[..., Any]) -> object:
    if not isinstance(value, str):
        return value
    if parameter.annotation is parameter.empty:
        return value if isinstance(parameter.default, str) else _guessed(value)
    kind = inspect.signature(function, eval_str=True).parameters[parameter.name].annotation
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=lambda kind, text: kind(text))
    except msgspec.ValidationError:
        raise PhaseError(f"The function's {parameter.name} cannot be {value!r}, by its type.") from None


def _guessed(text: str) -> object:
    """Plans keep every value as text, but nobody wants "0.1" for a learning rate."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return msgspec.json.decode(text, type=int | float)
    except msgspec.DecodeError:
        return text


def write(returned: Any, target: Path) -> None:
    if hasattr(returned, "__arrow_c_stream__") or hasattr(returned, "__dataframe__"):
        _write_frame(returned, target)
    elif isinstance(returned, Mapping):
        _write_rows([returned], target)
    elif isinstance(returned, Iterable) and not isinstance(returned, str | bytes):
        _write_rows(returned, target)
    elif returned is not None:
        raise PhaseError(
            f"The function returned a {type(returned).__name__}. Return rows, such as "
            '[{"item": 1, "score": 0.5}], or a data frame.'
        )


def _write_frame(frame: Any, target: Path) -> None:
    if any(getattr(getattr(frame, "index", None), "names", ())):  # pandas keeps a groupby's labels there
        frame = frame.reset_index(drop=set(frame.index.names) <= set(frame.columns))
    with connect() as connection:
        connection.register("frame", frame)
        connection.execute(f"COPY frame TO {literal(str(target))} (FORMAT json)")


def _write_rows(rows: Iterable[object], target: Path) -> None:
    """One at a time, so that the ledger learns of rows that were made before a crash."""
    encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
    with target.open("wb", buffering=0 if inspect.isgenerator(rows) else -1) as file:
        for row in rows:
            line = encoder.encode(row._asdict() if hasattr(row, "_asdict") else row)
            if not line.startswith(b"{"):
                raise PhaseError(
                    f"Each row must be a dict or a dataclass, and one is a {type(row).__name__}."
                )
            file.write(line + b"\n")


def _plain(value: Any) -> object:
    """numpy and torch have `tolist`, for single numbers too."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)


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
        write(function(**arguments(function, cell, given)), Path(os.environ["PREREG_OUT"], RETURNED))
    except PhaseError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
