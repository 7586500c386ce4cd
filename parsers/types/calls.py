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
from howsure._core.validate import schema_error
from howsure.parsers.text.normalise import figures_fit
from howsure.parsers.types.base import AnswerType
from howsure.parsers.types.values import Path, children, pair_all, walk

Schema = Mapping[str, Any]

_QUOTABLE: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(float),
    "boolean": TypeAdapter(bool),
}
_FIXED_FORMS = ("enum", "const", "format", "pattern")
# A later word with no capital, or a run of a script without spaces. A name or an id has neither.
_PROSE = regex.compile(r"\s[\p{Ll}\p{Lo}]{2}|[\p{Han}\p{Hiragana}\p{Thai}]{5}")


LEFT_OUT = object()


class Difference(NamedTuple):
    """An argument that two calls give differently. Either value may be `LEFT_OUT`."""

    path: Path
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
        one, other = ("" if each in (None, LEFT_OUT) else each for each in (self.one, self.other))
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
    def schemas(self) -> Mapping[str, Schema]:
        """The schema of each tool's arguments, by its name."""
        return schemas_of(self.question.tools or ())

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
        calls = Counter((call["name"], json_key(self._filled(call))) for call in answer)
        return frozenset(calls.items())

    @override
    def content(self, answer: Any) -> dict[str, list[Any]]:
        """Return the arguments of each call as its tool receives them, under the tool's name."""
        by_tool: dict[str, list[Any]] = {}
        for call in answer:
            by_tool.setdefault(call["name"], []).append(self._filled(call))
        return by_tool

    def pairs(self, calls: list[CallData], others: list[CallData]) -> dict[int, int]:
        """Return the position among other calls of the one that is nearest to each of these."""

        def values(calls: list[CallData], tool: str) -> dict[int, set[Hashable]]:
            return {
                at: {(path, json_key(value)) for path, value in walk(self._filled(call))}
                for at, call in enumerate(calls)
                if call["name"] == tool
            }

        each = (pair_all(values(calls, t), values(others, t)) for t in {c["name"] for c in calls})
        return {at: other for pairs in each for at, other in pairs.items()}

    def alike(self, one: CallData, other: CallData) -> bool:
        """Say whether two calls are the same, or differ only in free text or in case."""
        return one["name"] == other["name"] and all(
            each.is_case or each.is_free_text for each in self.differences(one, other)
        )

    def differences(self, one: CallData, other: CallData) -> Iterator[Difference]:
        """Yield the innermost arguments at which two calls to one tool differ."""
        schema = self._opened.get(one["name"])
        return _differences((), self._filled(one), self._filled(other), schema)

    def _filled(self, call: CallData) -> Any:
        """Return a call's arguments with their defaults.

        LangChain fills in a validated tool's own arguments, but a record within them knows which
        fields were set. A server is sent the call as it is, and may take a null for an order.
        """
        args, schema = self._received(call), self._opened.get(call["name"])
        if call["name"] in self._validated:
            return _defaults(_schema_for(args, schema)) | args
        return _with_defaults(args, schema)

    def _received(self, call: CallData) -> Any:
        """Return the arguments as the tool converts them."""
        if call["name"] not in self._validated:
            return call["args"]
        return _unquoted(call["args"], self._opened[call["name"]])

    @cached_property
    def _opened(self) -> dict[str, Schema]:
        return {name: without_references(schema) for name, schema in self.schemas.items()}

    @cached_property
    def _validated(self) -> set[str]:
        return {tool_name(tool) for tool in self.question.tools or () if tool.get(VALIDATED)}

    def _is_valid(self, call: CallData) -> bool:
        schema = self.schemas.get(call["name"])
        return schema is not None and not schema_error(schema, self._received(call))


def write_calls(calls: list[CallData]) -> str:
    """Return calls as a person reads them."""

    def write(call: CallData) -> str:
        args = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in call["args"].items())
        return f"{call['name']}({', '.join(args)})"

    return ", ".join(map(write, calls)) or "no call"


def call_names(calls: list[CallData]) -> list[str]:
    """Name each call by its tool, and by its number where the tool is called more than once."""
    totals, seen, names = Counter(call["name"] for call in calls), Counter[str](), []
    for tool in (call["name"] for call in calls):
        names.append(tool if totals[tool] == 1 else f"{tool}.{seen[tool]}")
        seen[tool] += 1
    return names


def without_references(schema: Schema) -> Schema:
    """Return a schema with its definitions written out in their places."""
    return dereference_refs(dict(schema)) if "$defs" in schema else schema


def same_value(one: Any, other: Any) -> bool:
    """Say whether two JSON values are equal. `True` is not 1, as it is to Python."""
    return json_key(one) == json_key(other)


def _schema_for(value: Any, schema: Any) -> Schema:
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
    shape = _schema_for(value, schema)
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


def _defaults(shape: Schema) -> dict[str, Any]:
    required = shape.get("required", ())
    return {
        name: field["default"]
        for name, field in shape.get("properties", {}).items()
        if isinstance(field, Mapping) and "default" in field and name not in required
    }


def _with_defaults(value: Any, schema: Any) -> Any:
    shape = _schema_for(value, schema)
    if isinstance(value, list):
        return [_with_defaults(item, shape.get("items")) for item in value]
    if not isinstance(value, dict):
        return value
    fields = shape.get("properties", {})
    defaults = {name: each for name, each in _defaults(shape).items() if each is not None}
    return {k: _with_defaults(item, fields.get(k)) for k, item in (defaults | value).items()}


def _differences(path: Path, one: Any, other: Any, schema: Any) -> Iterator[Difference]:
    if type(one) is type(other) and isinstance(one, dict | list):
        ones, others, shape = children(one) or {}, children(other) or {}, _schema_for(one, schema)
        for name in ones | others:
            inner = shape.get("items") or shape.get("properties", {}).get(name)
            pair = ones.get(name, LEFT_OUT), others.get(name, LEFT_OUT)
            yield from _differences((*path, name), *pair, inner)
    elif not same_value(one, other):
        yield Difference(path, one, other, schema)


def json_key(value: Any) -> Hashable:
    """Return what is equal for the same JSON values."""
    if isinstance(value, dict):
        return frozenset((name, json_key(child)) for name, child in value.items())
    if isinstance(value, list):
        return tuple(map(json_key, value))
    return isinstance(value, bool), value
