"""A JSON Schema of plans, for completion and early warnings in an editor. It is derived from the models.

prereg reads every scalar as text and lets the models type it, whereas an editor types it first, by YAML 1.2.
So wherever the two could differ, the schema takes the wider view: it must not mark a plan that prereg
accepts. What relates one key to another is left to `prereg check`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema as core

from prereg.errors import UsageError
from prereg.registry.phases.entry_points import phase_type
from prereg.registry.phases.phase_type import GROUP, PhaseType
from prereg.registry.planfile.schema import PhaseModel, PlanModel

Schema = dict[str, Any]

_DEFINITIONS = "#/definitions/"
_SETTINGS = "with."
_SCALAR = ["string", "number", "boolean"]
_NULL = {"type": "null"}
_INTEGER = r"^\s*[+-]?\d[\d_]*(\.0+)?\s*$"
_NUMBER = r"^\s*[+-]?(\d[\d_]*\.?|\.\d)[\d_]*([eE][+-]?\d+)?\s*$"
# JSON Schema's patterns have no flag for letter case.
_TRUTH = re.sub(
    "[a-z]", lambda char: f"[{char[0]}{char[0].upper()}]", "^(t(rue)?|y(es)?|on|1|f(alse)?|no?|off|0)$"
)
_PLACEHOLDER = r"^$|\{\w+(\.\w+)?\}"


def plan_schema() -> dict[str, Any]:
    """In draft 7, which editors have read for longest. It covers the phase types that are installed now."""
    plan = PlanModel.model_json_schema(ref_template=_DEFINITIONS + "{model}", schema_generator=_AsWritten)
    definitions, kinds = plan.pop("$defs"), dict(_installed())
    references, settings = models_json_schema(
        [(kind, "validation") for kind in kinds.values()],
        ref_template=_DEFINITIONS + _SETTINGS + "{model}",
        schema_generator=_AsSettings,
    )
    definitions.update({_SETTINGS + name: found for name, found in settings.get("$defs", {}).items()})
    phase = definitions[PhaseModel.__name__]
    phase["properties"]["uses"] = {
        "description": PhaseModel.model_fields["uses"].description,
        "anyOf": [{"enum": sorted(entry_points(group=GROUP).names)}, _NULL],
    }
    for name, kind in kinds.items():
        reference = references[kind, "validation"]
        own = definitions[reference["$ref"].removeprefix(_DEFINITIONS)]
        phase.setdefault("allOf", []).append(_when_used(name, reference, own))
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **plan,
        "definitions": definitions,
    }


def _installed() -> Iterator[tuple[str, type[PhaseType]]]:
    for name in sorted(entry_points(group=GROUP).names):
        with suppress(UsageError):  # a broken plug-in is reported to the plan that uses it
            yield name, phase_type(name)


def _first(schema: Schema) -> Schema:
    """The full form, where there are short ones too."""
    return _first(schema["anyOf"][0]) if "anyOf" in schema else schema


def _when_used(name: str, reference: Schema, own: Schema) -> Schema:
    """`like` and a smoke run each give only the settings that differ, so neither lacks a required one."""
    own.setdefault("properties", {})["like"] = {
        "type": _SCALAR,
        "description": "A phase whose settings are the defaults.",
    }
    whole = {"if": {"required": ["like"]}, "else": {"required": own.pop("required", [])}}
    return {
        "if": {"properties": {"uses": {"const": name}}, "required": ["uses"]},
        "then": {
            "properties": {
                "with": {"allOf": [reference, whole]},
                "smoke": {"properties": {"with": reference}},
            }
        },
    }


class _AsWritten(GenerateJsonSchema):
    def typed(self, schema: Schema, spelling: str, what: str) -> Schema:
        """A value that is not text, or text that spells one, such as `"0.5"`, `10_000` or `yes`."""
        kinds = [schema["type"], "string"]
        return {**schema, "type": kinds, "pattern": spelling, "patternErrorMessage": f"Expected {what}."}

    def str_schema(self, schema: core.StringSchema) -> Schema:
        return {**super().str_schema(schema), "type": _SCALAR}

    def int_schema(self, schema: core.IntSchema) -> Schema:
        return self.typed(super().int_schema(schema), _INTEGER, "a whole number")

    def float_schema(self, schema: core.FloatSchema) -> Schema:
        return self.typed(super().float_schema(schema), _NUMBER, "a number, such as 0.15")

    def bool_schema(self, schema: core.BoolSchema) -> Schema:
        words = self.typed(super().bool_schema(schema), _TRUTH, "true or false")
        return {"anyOf": [words, {"type": "integer", "minimum": 0, "maximum": 1}]}

    def list_schema(self, schema: core.ListSchema) -> Schema:
        found = super().list_schema(schema)
        if _first(found["items"]).get("type") == _SCALAR:
            found["items"] = self.get_union_of_schemas([found["items"], _NULL])  # an arm called `null`
        return found

    def tuple_schema(self, schema: core.TupleSchema) -> Schema:
        found = super().tuple_schema(schema)
        if "prefixItems" in found:
            found["additionalItems"], found["items"] = found.get("items", True), found.pop("prefixItems")
        return found

    def dict_schema(self, schema: core.DictSchema) -> Schema:
        values = self.generate_inner(schema.get("values_schema", core.any_schema()))
        if values.get("type") == "object":  # as for a matrix's value that has no settings
            values = {**values, "type": ["object", "null"]}
        found = {"type": "object", "additionalProperties": values}
        self.update_with_validations(found, schema, self.ValidationsMapping.object)
        return found

    def default_schema(self, schema: core.WithDefaultSchema) -> Schema:
        found = super().default_schema(schema)
        if found.get("default") in (None, [], {}):  # an editor would type it in
            found.pop("default", None)
        return found

    def model_schema(self, schema: core.ModelSchema) -> Schema:
        found = super().model_schema(schema)
        del found["title"]  # a class's name means nothing to a researcher
        return found

    def function_before_schema(self, schema: core.BeforeValidatorFunctionSchema) -> Schema:
        full = super().function_before_schema(schema)
        if "json_schema_input_schema" in schema:
            return full
        short = list(self._shorthands(schema["function"]["function"], self.resolve_ref_schema(full)))
        if short and "properties" in full:
            # Of two forms that both fail, an editor reports the first: "expected object", for `score: float`.
            del full["type"]
            if choices := short[0].get("enum"):
                full["examples"] = choices  # completion does not look under `else`
            return {**full, "if": {"type": "object"}, "else": self.get_union_of_schemas(short)}
        return self.get_union_of_schemas([full, *short])

    def _shorthands(self, expand: Callable[..., Any], full: Schema) -> Iterator[Schema]:
        """Finds the short forms that a validator takes, such as one value for a list, by trying each shape.

        If it files the sample somewhere, the short form is whatever belongs there.
        """
        full = _first(full)
        for kind, sample in ((_SCALAR, "sample"), ("array", ["sample"]), ("object", {"sample": "sample"})):
            try:
                expanded = expand(sample) if kind != full.get("type") else sample
            except Exception:  # perhaps a stranger's code, which expects no such shape
                continue
            if expanded == [sample]:
                items = full.get("items", {})
                yield from (option for option in items.get("anyOf", [items]) if option != _NULL)
            elif isinstance(expanded, dict) and [*expanded.values()] == [sample]:
                yield full.get("properties", {}).get(*expanded, {"type": kind})
            elif expanded != sample:
                yield {"type": kind}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


class _AsSettings(_AsWritten):
    """Under `with`, any value may be a cell's `{placeholder}`, or be left empty for its default."""

    def typed(self, schema: Schema, spelling: str, what: str) -> Schema:
        return super().typed(schema, f"{spelling}|{_PLACEHOLDER}", f"{what}, or a {{placeholder}}")

    def str_schema(self, schema: core.StringSchema) -> Schema:
        found = super().str_schema(schema)
        return {**found, "pattern": f"{found['pattern']}|{_PLACEHOLDER}"} if "pattern" in found else found

    def literal_schema(self, schema: core.LiteralSchema) -> Schema:
        return {"anyOf": [super().literal_schema(schema), {"type": "string", "pattern": _PLACEHOLDER}]}

    def enum_schema(self, schema: core.EnumSchema) -> Schema:
        return {"anyOf": [super().enum_schema(schema), {"type": "string", "pattern": _PLACEHOLDER}]}

    def dict_schema(self, schema: core.DictSchema) -> Schema:
        found = super().dict_schema(schema)
        return {**found, "additionalProperties": {"anyOf": [found["additionalProperties"], _NULL]}}

    def default_schema(self, schema: core.WithDefaultSchema) -> Schema:
        found = super().default_schema(schema)
        default = {"default": found.pop("default")} if "default" in found else {}
        return {**self.get_union_of_schemas([found, _NULL]), **default}
