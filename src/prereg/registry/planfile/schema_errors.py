"""Pydantic's complaints about a plan, in plain words and each at its line."""

from typing import NoReturn, cast, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from prereg.registry.planfile.document import Document, Place
from prereg.words import suggestion


def report_faults(
    error: ValidationError, document: Document, model: type[BaseModel], place: Place = ()
) -> NoReturn:
    """Raise PlanError with the faults that validating `model`, at `place` in the plan, has found."""
    faults = error.errors()
    with_unknown_keys = {fault["loc"][:-1] for fault in faults if fault["type"] == "extra_forbidden"}
    for fault in faults:
        # A key that is missing next to an unknown one was probably misspelt, which is one fault and not two.
        if fault["type"] == "missing" and fault["loc"][:-1] in with_unknown_keys:
            continue
        document.problem((*place, *fault["loc"]), _explain(fault, model))
    raise document.error()


def _explain(fault: ErrorDetails, model: type[BaseModel]) -> str:
    kind = fault["type"]
    value = fault["input"]
    if kind == "extra_forbidden":
        return _explain_unknown_key(fault, model)
    if kind == "missing":
        return "this key is required. Add it."
    if kind == "value_error":
        return fault["msg"].removeprefix("Value error, ")
    if kind == "literal_error" and isinstance(value, str):
        # Pydantic gives the choices only as a phrase: 'a', 'b' or 'c'.
        choices = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{value!r} is not allowed here. {suggestion(value, choices)}"
    if kind == "string_pattern_mismatch" and value.strip():
        return f"{value[:60]!r} cannot be a name. Use letters, digits and _."
    if not value or kind == "string_pattern_mismatch":
        return "this is empty. Fill it in, or remove it."
    if kind in ("model_type", "dict_type"):
        return "this should be a mapping, with one `key: value` for each item."
    requirement = fault["msg"].split(", unable")[0].replace("Input should", "this should")
    if isinstance(value, str):
        return f"{requirement}, not {value[:60]!r}."
    return f"{requirement}."


def _explain_unknown_key(fault: ErrorDetails, model: type[BaseModel]) -> str:
    place = fault["loc"]
    message = f"unknown key. {suggestion(str(place[-1]), _keys_at(model, place[:-1]))}"
    if fault["input"] is None:  # In {claim: a, b}, YAML takes b for a key without a value.
        message += " Inside { }, put text that holds a comma in quotes."
    return message


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    """Return the keys that may be written at a place within `model`."""
    steps = list(place)
    while steps:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        annotation = fields[str(steps.pop(0))].annotation
        inner_models = [kind for kind in (annotation, *get_args(annotation)) if hasattr(kind, "model_fields")]
        if not inner_models:
            break
        if get_origin(annotation) in (dict, list):
            steps.pop(0)  # This step is an item's name or position, and no field.
        model = cast(type[BaseModel], inner_models[0])
    return [field.alias or name for name, field in model.model_fields.items()]
