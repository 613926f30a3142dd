"""Pydantic's complaints about a plan, in plain words and each at its line."""

from typing import Any, NoReturn, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from prereg.registry.planfile.document import Document, Place
from prereg.words import suggestion


def report_faults(
    error: ValidationError, document: Document, model: type[BaseModel], place: Place = ()
) -> NoReturn:
    faults = error.errors()
    misspelt = {fault["loc"][:-1] for fault in faults if fault["type"] == "extra_forbidden"}
    for fault in faults:
        if fault["type"] != "missing" or fault["loc"][:-1] not in misspelt:
            document.problem((*place, *fault["loc"]), _explain(fault, model))
    document.raise_problems()
    raise AssertionError("a validation error names at least one fault")


def _explain(fault: ErrorDetails, model: type[BaseModel]) -> str:
    kind, given = fault["type"], fault["input"]
    if kind == "extra_forbidden":
        comma = " Inside { }, put text that holds a comma in quotes." if given is None else ""
        return f"unknown key. {suggestion(str(fault['loc'][-1]), _keys_at(model, fault['loc'][:-1]))}{comma}"
    if kind == "missing":
        return "this key is required. Add it."
    if kind == "value_error":
        return fault["msg"].removeprefix("Value error, ")
    if kind == "literal_error" and isinstance(given, str):
        choices = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{given!r} is not allowed here. {suggestion(given, choices)}"
    if kind == "string_pattern_mismatch" and given.strip():
        return f"{given[:60]!r} cannot be a name. Use letters, digits and _."
    if not given or kind == "string_pattern_mismatch":
        return "this is empty. Fill it in, or remove it."
    if kind in ("model_type", "dict_type"):
        return "this should be a mapping, with one `key: value` for each item."
    found = f", not {given[:60]!r}" if isinstance(given, str) else ""
    return f"{fault['msg'].split(', unable')[0].replace('Input should', 'this should')}{found}."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    steps = list(place)
    while steps:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        annotation = fields[str(steps.pop(0))].annotation
        inner: list[Any] = [
            kind for kind in (annotation, *get_args(annotation)) if hasattr(kind, "model_fields")
        ]
        if not inner:
            break
        if getattr(annotation, "__origin__", None) in (dict, list):
            steps.pop(0)
        model = inner[0]
    return [field.alias or name for name, field in model.model_fields.items()]
