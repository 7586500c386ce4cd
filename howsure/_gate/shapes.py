"""Find one's way in a JSON schema: what may stand at a place, and which of those a value is."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from typing_extensions import override

from howsure._core.validate import schema_error
from howsure.parsers.types.calls import same_value

Schema = Mapping[str, Any]
Shape = Mapping[str, Any]
"""A schema with no reference or union at its top. Its `type` is one of JSON's, or `enum`."""

NUMBER = re.compile(r"[+-]?(?:\d{1,999}(?:\.\d{0,999})?|\.\d{1,999})(?:[eE][+-]?\d{1,3})?", re.A)
_TYPES: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "number": int | float,
    "array": list,
    "object": dict,
    "null": type(None),
}
_LONG_INTEGER = re.compile(r"-?[1-9]\d{18,999}", re.A)
_NOT_INHERITED = ("$ref", "allOf", "anyOf", "oneOf", "title")
_MOST_REFERENCES = 32


@dataclass(frozen=True)
class Shapes:
    """The shapes of one schema.

    Attributes:
        root: The schema, in which references are looked up.
    """

    root: Schema

    def at(self, schema: Any, known: Sequence[Any] = ()) -> list[Shape]:
        """Return the shapes that a part of the schema allows. The model put `known` there."""
        shapes = self._flat(schema, 0)
        has_words = any(isinstance(text, str) and not NUMBER.fullmatch(text) for text in known)
        if self.root.get("marksDecimals") or has_words:
            return shapes
        # Pydantic writes a `Decimal` as a number or any text, and would refuse most of that text.
        kinds = [s["type"] for s in shapes if s["type"] != "null" and "format" not in s]
        if kinds != ["number", "string"] or not (isinstance(schema, Mapping) and "anyOf" in schema):
            return shapes
        others = (shape for shape in shapes if shape["type"] != "string")
        return [{**s, "format": "decimal"} if s["type"] == "number" else s for s in others]

    def choose(self, shapes: Sequence[Shape], value: Any) -> Shape | None:
        """Return the shape that a value comes nearest to, of those of its type."""
        possible = [shape for shape in shapes if is_type(shape, value)]
        if len(possible) < 2:
            return next(iter(possible), None)
        return min(possible, key=lambda shape: self._distance(shape, value))

    def _distance(self, shape: Shape, value: Any) -> tuple[int, int, bool]:
        tags = strays = 0
        if isinstance(value, dict):
            fields, names = shape.get("properties", {}), names_in(shape)
            inner = (self.at(fields[key]) for key in value if key in fields)
            given = (value[key] for key in value if key in fields)
            tags = sum(
                all(s["type"] == "enum" and not is_type(s, item) for s in options)
                for options, item in zip(inner, given, strict=True)
            )
            strays = 0 if is_open(shape) else len(value.keys() - names.keys())
        rules = {name: rule for name, rule in shape.items() if name != "type"}
        error = schema_error({**self._definitions(), **rules}, value, formats=True)
        return tags, strays, bool(error)

    def _definitions(self) -> Schema:
        """Keep what references may point to, without the root's own rules."""
        return {name: self.root[name] for name in ("$defs", "definitions") if name in self.root}

    def _flat(self, schema: Any, depth: int) -> list[Shape]:
        if not isinstance(schema, Mapping) or depth > _MOST_REFERENCES:
            schema = {}
        rest = {name: rule for name, rule in schema.items() if name not in _NOT_INHERITED}
        if "$ref" in schema or schema.get("allOf"):
            parts = [self._resolved(part) for part in [schema, *schema.get("allOf", ())]]
            own = {name: schema[name] for name in ("anyOf", "oneOf") if name in schema}
            inherited = parts if "$ref" in schema else parts[1:]
            return self._flat(reduce(_merged, [*inherited, rest, own]), depth + 1)
        if members := schema.get("anyOf") or schema.get("oneOf"):
            return [shape for m in members for shape in self._flat(_merged(rest, m), depth + 1)]
        return _by_type(schema)

    def _resolved(self, schema: Any) -> Any:
        if not (isinstance(schema, Mapping) and isinstance(schema.get("$ref"), str)):
            return schema
        target: Any = self.root
        with suppress(LookupError, TypeError, ValueError):
            for step in unquote(schema["$ref"]).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target[int(key) if isinstance(target, list) else key]
            return target if schema["$ref"].startswith("#") else {}
        return {}


def type_of(value: Any) -> str:
    """Return the name of a JSON value's type."""
    return next(name for name, kind in _TYPES.items() if isinstance(value, kind))


def is_type(shape: Shape, value: Any) -> bool:
    """Say whether a value is of a shape's type, whatever its other rules say."""
    kind = shape["type"]
    if kind == "enum":
        return any(same_value(value, option) for option in shape["enum"])
    if isinstance(value, str) and kind in ("integer", "number"):
        # A case holds an integer beyond 64 bits as digits.
        return bool((NUMBER if is_decimal(shape) else _LONG_INTEGER).fullmatch(value))
    if kind == "integer":
        return type_of(value) == "number" and value % 1 == 0
    return bool(kind == type_of(value))


def is_decimal(shape: Shape) -> bool:
    """Say whether a shape is a number that may be written as text, so as to stay exact."""
    return shape.get("format") == "decimal"


def is_open(shape: Shape) -> bool:
    """Say whether an object keeps keys besides its fields. Left unsaid, they would be dropped."""
    extra = shape.get("additionalProperties", "properties" not in shape)
    return extra is not False or "patternProperties" in shape


def names_in(shape: Shape) -> dict[str, str]:
    """Return the field that each key stands for, which is its own name or an alias."""
    fields = shape.get("properties", {})
    rules = {name: field for name, field in fields.items() if isinstance(field, Mapping)}
    aliases = {alias: name for name, field in rules.items() for alias in field.get("aliases", ())}
    return aliases | {name: name for name in fields}


def schema_in(shape: Shape, key: str | int) -> Any:
    """Return the schema of an object's field or a list's item."""
    if isinstance(key, str):
        return shape.get("properties", {}).get(key, shape.get("additionalProperties"))
    leading = shape.get("prefixItems", shape.get("items"))
    return leading[key] if isinstance(leading, list) and key < len(leading) else shape.get("items")


def _merged(one: Any, other: Any) -> Schema:
    one, other = (part if isinstance(part, Mapping) else {} for part in (one, other))
    both = {**one, **other}
    if "properties" in one and "properties" in other:
        both["properties"] = {**one["properties"], **other["properties"]}
    if all(isinstance(part.get("required"), list) for part in (one, other)):
        both["required"] = [*one["required"], *other["required"]]
    return both


def _by_type(schema: Schema) -> list[Shape]:
    if is_decimal(schema):
        return [{**schema, "type": "number"}]
    if options := [schema["const"]] if "const" in schema else schema.get("enum"):
        given = [option for option in options if option is not None]
        shapes: list[Shape] = [{**schema, "type": "enum", "enum": given}] if given else []
        return [*shapes, {"type": "null"}] if None in options else shapes
    named = schema.get("type", "object" if "properties" in schema else [])
    kinds = [*(named if isinstance(named, list) else [named])]
    kinds = [kind for kind in kinds if kind in (*_TYPES, "integer")] or [*_TYPES]
    return [{**schema, "type": kind} for kind in kinds]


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
