"""The JSON Schema of a scenario file, from which an editor can complete and check its keys."""

from collections.abc import Iterable
from typing import Any, get_args

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticOmit, core_schema

from queuesim.config.plugins import BUILT_IN_LEARNERS, find_learner
from queuesim.config.scenario import Scenario
from queuesim.config.tables.rules import Entry, kinds
from queuesim.config.tables.sections import Method
from queuesim.model.metrics import METRICS
from queuesim.model.targets import Targets
from queuesim.model.units import in_units

_READ_TARGETS = get_args(Targets)[1].func
_TIME = {"type": "string", "pattern": r"^\s*[-.\d]", "examples": ["250ms", "20s", "5min"]}


def json_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema(schema_generator=_AsWritten)
    about = {"title": "queuesim scenario", "description": "A scenario file of queuesim."}
    return {"$schema": _AsWritten.schema_dialect} | schema | about


class _AsWritten(GenerateJsonSchema):
    """Describes each key as a file may give it, where pydantic knows only what that becomes."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        raise PydanticOmit  # a function, which only Python can give

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])  # TOML has no null

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: item for key, item in found.items() if (key, item) != ("default", None)}

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        forms = {"anyOf": [self.generate_inner(form) for form in schema["choices"].values()]}
        tag = schema["discriminator"]
        return forms | ({"required": [tag]} if isinstance(tag, str) else {})

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        inner, reader = super().function_before_schema(schema), schema["function"]["function"]
        if reader is in_units:
            return {"anyOf": [inner, _TIME]}
        if reader is _READ_TARGETS:  # an unquoted delay_p99.9 is a table
            limit = {"anyOf": [{"type": "number", "minimum": 0}, _TIME, {"type": "object"}]}
            usual = {name: limit for name, metric in METRICS.items() if metric.less_is_better}
            return {"type": "object", "properties": usual, "additionalProperties": limit}
        return inner

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        table, cls = super().model_schema(schema), schema["cls"]
        if issubclass(cls, Entry):
            table["properties"]["kind"] = name = _these_or_own(kinds(cls.hook))
            return {"anyOf": [name, table]}
        if issubclass(cls, Method):
            table["properties"] = _learners_keys() | table["properties"]
            table["properties"]["method"] = _these_or_own(BUILT_IN_LEARNERS)
        return table


def _these_or_own(names: Iterable[str]) -> JsonSchemaValue:
    return {"anyOf": [{"enum": list(names)}, {"type": "string"}]}


def _learners_keys() -> JsonSchemaValue:
    """Learners may share a key and differ on its values, so each is named and left unchecked."""
    owners: dict[str, list[str]] = {}
    for method in BUILT_IN_LEARNERS:
        for key in find_learner(method).model_fields:
            owners.setdefault(key, []).append(method)
    return {key: {"description": f"For {', '.join(methods)}."} for key, methods in owners.items()}
