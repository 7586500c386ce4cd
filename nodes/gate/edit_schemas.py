"""The schema that an edit of a record has to fit, also where its class is not at hand."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import override

from howsure.nodes.gate.shapes import Schema, type_of


class _ForEdits(GenerateJsonSchema):
    """Adds what a plain schema does not say: which numbers are decimals, and each alias."""

    @override
    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        bounds: JsonSchemaValue = {}
        self.update_with_validations(bounds, schema, self.ValidationsMapping.numeric)
        rules = {name: float(bound) for name, bound in bounds.items() if name != "multipleOf"}
        if (places := schema.get("decimal_places")) is not None:
            rules["decimalPlaces"] = places
        return {"type": ["number", "string"], "format": "decimal", **rules}

    @override
    def model_field_schema(self, schema: Any) -> JsonSchemaValue:
        return _with_aliases(super().model_field_schema(schema), schema)

    @override
    def dataclass_field_schema(self, schema: Any) -> JsonSchemaValue:
        return _with_aliases(super().dataclass_field_schema(schema), schema)

    @override
    def typed_dict_field_schema(self, schema: Any) -> JsonSchemaValue:
        return _with_aliases(super().typed_dict_field_schema(schema), schema)


@lru_cache(maxsize=256)
def class_schema(kind: type[BaseModel]) -> Schema:
    """Return the schema of a class by field name, as its answers are stored."""
    schema = kind.model_json_schema(by_alias=False, schema_generator=_ForEdits)
    return {**schema, "marksDecimals": True}


def inferred_schema(values: Sequence[Any]) -> Schema:
    """Return a schema for data that has none, from the values that samples gave."""
    kinds = dict.fromkeys(type_of(value) for value in values if value is not None)
    members: list[Schema] = []
    for kind in kinds:
        alike = [value for value in values if type_of(value) == kind]
        if kind == "object":
            names = dict.fromkeys(name for value in alike for name in value)
            fields = {n: inferred_schema([v[n] for v in alike if n in v]) for n in names}
            members.append({"type": kind, "properties": fields, "additionalProperties": True})
        elif kind == "array":
            items = inferred_schema([item for value in alike for item in value])
            members.append({"type": kind, "items": items})
        else:
            members.append({"type": kind})
    if None in values or not kinds.keys() & {"object", "array"}:
        members.append({"type": "null"})
    return {"oneOf": members} if kinds else {}


def _with_aliases(written: JsonSchemaValue, field: Mapping[str, Any]) -> JsonSchemaValue:
    """An alias is a name, a path, or a list of paths. Only a name can be a key."""
    alias = field.get("validation_alias")
    paths = [[alias]] if isinstance(alias, str) else alias or []
    paths = paths if all(isinstance(path, list) for path in paths) else [paths]
    names = [path[0] for path in paths if len(path) == 1]
    return {**written, "aliases": names} if names else written
