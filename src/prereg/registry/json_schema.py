"""A JSON Schema of plans, for completion and early warnings in an editor. It is derived from the models.

prereg reads every scalar as text and lets the models type it, whereas an editor types it first, by YAML 1.2.
So wherever the two could differ, the schema takes the wider view: it must not mark a plan that prereg
accepts. What relates one key to another is left to `prereg check`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema as core

from prereg.errors import UsageError
from prereg.registry.phases.entry_points import installed_names, phase_type
from prereg.registry.phases.phase_type import PhaseType
from prereg.registry.planfile.schema import PhaseModel, PlanModel

Schema = dict[str, Any]

_DEFINITIONS = "#/definitions/"
_SETTINGS = "with."
_SCALAR = ["string", "number", "boolean"]
_NULL = {"type": "null"}
_INTEGER = r"^\s*[+-]?\d[\d_]*(\.0+)?\s*$"
_NUMBER = r"^\s*[+-]?(\d[\d_]*\.?|\.\d)[\d_]*([eE][+-]?\d+)?\s*$"
_LOWER_CASE_TRUTH = "^(t(rue)?|y(es)?|on|1|f(alse)?|no?|off|0)$"
# JSON Schema's patterns have no flag for letter case, so each letter becomes a class such as [tT].
_TRUTH = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", _LOWER_CASE_TRUTH)
_PLACEHOLDER = r"^$|\{\w+(\.\w+)?\}"
_SAMPLES = ((_SCALAR, "sample"), ("array", ["sample"]), ("object", {"sample": "sample"}))
"""A value of each shape, after its JSON type."""


def plan_schema() -> dict[str, Any]:
    """Return the JSON Schema of a plan file, with the settings of the phase types that are installed now.

    It is in draft 7, which editors have read for longest.
    """
    plan = PlanModel.model_json_schema(ref_template=_DEFINITIONS + "{model}", schema_generator=_PlanGenerator)
    definitions = plan.pop("$defs")
    _add_phase_types(definitions)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **plan,
        "definitions": definitions,
    }


def _add_phase_types(definitions: Schema) -> None:
    """Define each phase type's settings, and apply them to the `with` of a phase that uses it."""
    phase_types = _loadable_phase_types()
    references, settings = models_json_schema(
        [(model, "validation") for model in phase_types.values()],
        ref_template=_DEFINITIONS + _SETTINGS + "{model}",
        schema_generator=_SettingsGenerator,
    )
    for name, definition in settings.get("$defs", {}).items():
        definitions[_SETTINGS + name] = definition
    phase = definitions[PhaseModel.__name__]
    phase["properties"]["uses"] = {
        "description": PhaseModel.model_fields["uses"].description,
        "anyOf": [{"enum": installed_names()}, _NULL],
    }
    for name, model in phase_types.items():
        reference = references[model, "validation"]
        definition = definitions[reference["$ref"].removeprefix(_DEFINITIONS)]
        phase.setdefault("allOf", []).append(_when_used(name, reference, definition))


def _loadable_phase_types() -> dict[str, type[PhaseType]]:
    phase_types = {}
    for name in installed_names():
        try:
            phase_types[name] = phase_type(name)
        except UsageError:
            continue  # A broken plug-in is reported to the plan that uses it.
    return phase_types


def _full_form(schema: Schema) -> Schema:
    """Return the full form of a value that may have short forms too. It is always listed first."""
    return _full_form(schema["anyOf"][0]) if "anyOf" in schema else schema


def _when_used(name: str, reference: Schema, definition: Schema) -> Schema:
    """Return the condition that applies one phase type's settings, and move its required keys there.

    `like` and a smoke run each give only the settings that differ, so neither can lack a required one.
    """
    definition.setdefault("properties", {})["like"] = {
        "type": _SCALAR,
        "description": "A phase whose settings are the defaults.",
    }
    required = {"if": {"required": ["like"]}, "else": {"required": definition.pop("required", [])}}
    return {
        "if": {"properties": {"uses": {"const": name}}, "required": ["uses"]},
        "then": {
            "properties": {
                "with": {"allOf": [reference, required]},
                "smoke": {"properties": {"with": reference}},
            }
        },
    }


class _PlanGenerator(GenerateJsonSchema):
    """Widens the schema of each of Pydantic's types to all that prereg would read as that type."""

    def or_as_text(self, schema: Schema, spelling: str, what: str) -> Schema:
        """Widen a schema of numbers or truths to text that spells one, such as `10_000` or `yes`."""
        kinds = [schema["type"], "string"]
        return {**schema, "type": kinds, "pattern": spelling, "patternErrorMessage": f"Expected {what}."}

    def str_schema(self, schema: core.StringSchema) -> Schema:
        return {**super().str_schema(schema), "type": _SCALAR}

    def int_schema(self, schema: core.IntSchema) -> Schema:
        return self.or_as_text(super().int_schema(schema), _INTEGER, "a whole number")

    def float_schema(self, schema: core.FloatSchema) -> Schema:
        return self.or_as_text(super().float_schema(schema), _NUMBER, "a number, such as 0.15")

    def bool_schema(self, schema: core.BoolSchema) -> Schema:
        words = self.or_as_text(super().bool_schema(schema), _TRUTH, "true or false")
        return {"anyOf": [words, {"type": "integer", "minimum": 0, "maximum": 1}]}

    def list_schema(self, schema: core.ListSchema) -> Schema:
        result = super().list_schema(schema)
        if _full_form(result["items"]).get("type") == _SCALAR:
            result["items"] = self.get_union_of_schemas([result["items"], _NULL])  # an arm called `null`
        return result

    def tuple_schema(self, schema: core.TupleSchema) -> Schema:
        result = super().tuple_schema(schema)
        if "prefixItems" in result:
            # Pydantic writes draft 2020-12, which has other names for these two keys.
            result["additionalItems"] = result.get("items", True)
            result["items"] = result.pop("prefixItems")
        return result

    def dict_schema(self, schema: core.DictSchema) -> Schema:
        values = self.generate_inner(schema.get("values_schema", core.any_schema()))
        if values.get("type") == "object":  # as for a matrix's value that has no settings
            values = {**values, "type": ["object", "null"]}
        result = {"type": "object", "additionalProperties": values}
        self.update_with_validations(result, schema, self.ValidationsMapping.object)
        return result

    def default_schema(self, schema: core.WithDefaultSchema) -> Schema:
        result = super().default_schema(schema)
        if result.get("default") in (None, [], {}):  # an editor would type it in
            result.pop("default", None)
        return result

    def model_schema(self, schema: core.ModelSchema) -> Schema:
        result = super().model_schema(schema)
        del result["title"]  # a class's name means nothing to a researcher
        return result

    def function_before_schema(self, schema: core.BeforeValidatorFunctionSchema) -> Schema:
        """Add the short forms that a validator expands, such as `score: number` for a column."""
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
        """Yield the short forms that a validator takes, such as one value for a list, by trying each shape.

        If the validator puts the sample into a list or under a key, the short form is what belongs there.
        """
        full = _full_form(full)
        for kind, sample in _SAMPLES:
            if kind == full.get("type"):
                continue
            try:
                expanded = expand(sample)
            except Exception:  # A plug-in's validator may expect no such shape.
                continue
            if expanded == [sample]:
                items = full.get("items", {})
                yield from (option for option in items.get("anyOf", [items]) if option != _NULL)
            elif isinstance(expanded, dict) and [*expanded.values()] == [sample]:
                [key] = expanded
                yield full.get("properties", {}).get(key, {"type": kind})
            elif expanded != sample:
                yield {"type": kind}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


class _SettingsGenerator(_PlanGenerator):
    """Under `with`, any value may be a cell's `{placeholder}`, or be left empty for its default."""

    def or_as_text(self, schema: Schema, spelling: str, what: str) -> Schema:
        return super().or_as_text(schema, f"{spelling}|{_PLACEHOLDER}", f"{what}, or a {{placeholder}}")

    def str_schema(self, schema: core.StringSchema) -> Schema:
        result = super().str_schema(schema)
        if "pattern" in result:
            result["pattern"] += f"|{_PLACEHOLDER}"
        return result

    def literal_schema(self, schema: core.LiteralSchema) -> Schema:
        return {"anyOf": [super().literal_schema(schema), {"type": "string", "pattern": _PLACEHOLDER}]}

    def enum_schema(self, schema: core.EnumSchema) -> Schema:
        return {"anyOf": [super().enum_schema(schema), {"type": "string", "pattern": _PLACEHOLDER}]}

    def dict_schema(self, schema: core.DictSchema) -> Schema:
        result = super().dict_schema(schema)
        return {**result, "additionalProperties": {"anyOf": [result["additionalProperties"], _NULL]}}

    def default_schema(self, schema: core.WithDefaultSchema) -> Schema:
        result = super().default_schema(schema)
        default = {"default": result.pop("default")} if "default" in result else {}
        return {**self.get_union_of_schemas([result, _NULL]), **default}
