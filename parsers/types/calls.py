"""The tool calls of one reply."""

import json
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import regex
from langchain_core.utils.json_schema import dereference_refs
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import override

from howsure._core.conversation import recorded_calls
from howsure._core.tools import VALIDATED, CallData, schemas_of, tool_name
from howsure._core.validate import misfit
from howsure.parsers.text.normalise import figures_fit
from howsure.parsers.types.base import AnswerType

Schema = Mapping[str, Any]

_QUOTABLE: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float),
    "boolean": TypeAdapter(bool),
}
_FIXED_FORMS = ("enum", "const", "format", "pattern")
# A later word with no capital, or a run of a script without spaces. A name or an id has neither.
_PROSE = regex.compile(r"\s[\p{Ll}\p{Lo}]{2}|[\p{Han}\p{Hiragana}\p{Thai}]{5}")


class Difference(NamedTuple):
    """An argument that two calls give differently. `path` names it as `fields=` does."""

    path: str
    one: Any
    other: Any
    schema: Any

    @property
    def is_case(self) -> bool:
        """Whether it is the same text in another case."""
        is_text = isinstance(self.one, str) and isinstance(self.other, str)
        return is_text and self.one.casefold() == self.other.casefold()

    @property
    def is_free_text(self) -> bool:
        """Whether it is prose, where the tool takes any text, and has no figures that conflict."""
        one, other = ("" if value is None else value for value in (self.one, self.other))
        if not (isinstance(one, str) and isinstance(other, str)):
            return False
        forms = self.schema.get("anyOf", [self.schema]) if isinstance(self.schema, dict) else []
        is_fixed = any(keyword in form for form in forms for keyword in _FIXED_FORMS)
        return not is_fixed and any(map(_PROSE.search, (one, other))) and figures_fit(one, other)


class Calls(AnswerType):
    """A list of calls, perhaps empty, of which only those to gated tools count.

    Calls are compared as their tools receive them, in any order.
    """

    structured = True
    placeholder = 'a list of calls, such as [{"name": "f", "args": {"x": 1}}]'

    @cached_property
    def schemas(self) -> dict[str, Schema]:
        """The schema of each tool's arguments, by its name."""
        return dict(schemas_of(self.question.tools or ()))

    @property
    @override
    def schema(self) -> Schema:
        raise ValueError("tool calls have a graph of their own: call the estimator, not its .graph")

    @override
    def read(self, span: str) -> list[CallData] | None:
        """Return a recorded reply's calls, unless one of them is not valid for its tool."""
        try:
            calls = self.adopt(json.loads(span)["calls"])
        except (ValueError, LookupError, TypeError):
            return None
        return calls if all(map(self._is_valid, calls)) else None

    @override
    def adopt(self, value: Any) -> list[CallData]:
        """Check only the form. An existing call that its tool would refuse gets no votes."""
        try:
            given = json.loads(value) if isinstance(value, str) else value
            calls = to_jsonable_python(recorded_calls(given))
        except (ValueError, LookupError, TypeError):
            raise self.refusal(value) from None
        gated = self.question.gated
        return [call for call in calls if gated is None or call["name"] in gated]

    @override
    def write(self, answer: Any) -> str:
        return write_calls(answer)

    @override
    def key(self, answer: Any) -> Hashable:
        calls = Counter((call["name"], _key(self._filled(call))) for call in answer)
        return frozenset(calls.items())

    @override
    def parts(self, answer: Any) -> Mapping[str, Hashable]:
        named = zip(_call_names(answer), answer, strict=True)
        given = {path for prefix, call in named for path, _ in _walk(call["args"], prefix)}
        return {path: key for path, key in self.parts_like(answer, answer).items() if path in given}

    @override
    def parts_like(self, other: Any, answer: Any) -> Mapping[str, Hashable]:
        return {path: _key(value) for path, value in self.arguments(other, answer).items()}

    def arguments(self, other: list[CallData], answer: list[CallData]) -> dict[str, Any]:
        """Return a reply's arguments by path, with each call named as the answer's nearest is."""

        def values(call: CallData) -> set[Hashable]:
            return {(path, _key(value)) for path, value in _walk(self._filled(call), "")}

        pairs = [
            (len(values(own) ^ values(call)), prefix, position)
            for prefix, own in zip(_call_names(answer), answer, strict=True)
            for position, call in enumerate(other)
            if call["name"] == own["name"]
        ]
        paired: dict[str, int] = {}
        for _, prefix, position in sorted(pairs):
            if prefix not in paired and position not in paired.values():
                paired[prefix] = position
        return {
            path: value
            for prefix, position in paired.items()
            for path, value in _walk(self._filled(other[position]), prefix)
        }

    def alike(self, one: CallData, other: CallData) -> bool:
        """Say whether two calls are the same, or differ only in free text or in case."""
        return one["name"] == other["name"] and all(
            each.is_case or each.is_free_text for each in self.differences(one, other)
        )

    def differences(self, one: CallData, other: CallData) -> Iterator[Difference]:
        """Yield the innermost arguments at which two calls to one tool differ."""
        _, schema = self._received(one)
        return _differences(one["name"], self._filled(one), self._filled(other), schema)

    def _filled(self, call: CallData) -> Any:
        """Return a call's arguments with their defaults.

        A null is a default only where LangChain fills it in: for a validated tool's own arguments.
        A record within them knows which fields were set, and a server is sent the call as it is.
        """
        args, schema = self._received(call)
        return _with_defaults(args, schema, nulls=call["name"] in self._validated)

    def _received(self, call: CallData) -> tuple[Any, Schema]:
        """Return the arguments as the tool converts them, and their schema."""
        schema = self.schemas.get(call["name"], {})
        schema = dereference_refs(dict(schema)) if "$defs" in schema else schema
        is_converted = call["name"] in self._validated
        return _unquoted(call["args"], schema) if is_converted else call["args"], schema

    @cached_property
    def _validated(self) -> set[str]:
        return {tool_name(tool) for tool in self.question.tools or () if tool.get(VALIDATED)}

    def _is_valid(self, call: CallData) -> bool:
        schema = self.schemas.get(call["name"])
        return schema is not None and not misfit(schema, self._received(call)[0])


def write_calls(calls: list[CallData]) -> str:
    """Return calls as a person reads them."""

    def write(call: CallData) -> str:
        args = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in call["args"].items())
        return f"{call['name']}({', '.join(args)})"

    return ", ".join(map(write, calls)) or "no call"


def same_value(one: Any, other: Any) -> bool:
    """Say whether two JSON values are equal. `True` is not 1, as it is to Python."""
    return _key(one) == _key(other)


def shape_of(value: Any, schema: Any) -> Schema:
    """Return the schema of an object or a list: of a union, the only member that it can be."""
    if not isinstance(schema, Mapping):
        return {}
    members = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if not members or "properties" in schema:
        return schema
    kind = "object" if isinstance(value, dict) else "array"
    fitting = [m for m in members if isinstance(m, Mapping) and m.get("type", kind) == kind]
    return fitting[0] if len(fitting) == 1 else {}


def _unquoted(value: Any, schema: Any) -> Any:
    """Convert `"12"` as pydantic does, where the schema leaves it no way to stay a string."""
    shape = shape_of(value, schema)
    if isinstance(value, list):
        return [_unquoted(item, shape.get("items")) for item in value]
    if isinstance(value, dict):
        fields, other = shape.get("properties", {}), shape.get("additionalProperties")
        return {name: _unquoted(item, fields.get(name, other)) for name, item in value.items()}
    if not isinstance(value, str) or not isinstance(schema, Mapping):
        return value
    members = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    if all(str(m.get("type")) in _QUOTABLE and not m.keys() & {"enum", "const"} for m in members):
        for member in members:
            with suppress(ValidationError, OverflowError):
                if math.isfinite(converted := _QUOTABLE[member["type"]].validate_python(value)):
                    return converted
    return value


def _with_defaults(value: Any, schema: Any, *, nulls: bool = False) -> Any:
    shape = shape_of(value, schema)
    if isinstance(value, list):
        return [_with_defaults(item, shape.get("items")) for item in value]
    if not isinstance(value, dict):
        return value
    fields, required = shape.get("properties", {}), shape.get("required", ())
    defaults = {
        name: field["default"]
        for name, field in fields.items()
        if isinstance(field, Mapping) and "default" in field and name not in required
        if nulls or field["default"] is not None
    }
    return {k: _with_defaults(item, fields.get(k)) for k, item in (defaults | value).items()}


def _differences(path: str, one: Any, other: Any, schema: Any) -> Iterator[Difference]:
    shape = shape_of(one, schema)
    if same_value(one, other):
        return
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            inner = shape.get("properties", {}).get(name)
            yield from _differences(f"{path}.{name}", one.get(name), other.get(name), inner)
            if one.get(name) is other.get(name) is None and (name in one) != (name in other):
                yield Difference(f"{path}.{name}", one, other, None)  # a null may clear a field
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for item, counterpart in zip(one, other, strict=True):
            yield from _differences(path, item, counterpart, shape.get("items"))
    else:
        yield Difference(path, one, other, schema)


def _call_names(calls: list[CallData]) -> list[str]:
    """Name each call by its tool, and by its number where the tool is called more than once."""
    names = [call["name"] for call in calls]
    return [
        name if names.count(name) == 1 else f"{name}.{names[:at].count(name)}"
        for at, name in enumerate(names)
    ]


def _walk(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{path}.{name}", child
            yield from _walk(child, f"{path}.{name}")


def _key(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _key(child)) for name, child in value.items())
    if isinstance(value, list):
        return tuple(map(_key, value))
    return isinstance(value, bool), value
