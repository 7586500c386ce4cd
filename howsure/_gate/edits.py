"""Check a reviewer's edit against its schema or class, and say in plain words what does not fit."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from howsure._core.display import as_text
from howsure._core.serialise import load_instance
from howsure._core.validate import schema_error
from howsure._gate.case import CaseData
from howsure._gate.shapes import (
    NUMBER,
    Schema,
    Shape,
    Shapes,
    class_schema,
    inferred_schema,
    is_decimal,
    is_open,
    names_in,
    schema_in,
)
from howsure._question import find_class
from howsure.parsers.types.calls import same_value
from howsure.parsers.types.values import Path, path_name

FORMATS: dict[str, tuple[Any, str, str]] = {
    "date": (date, "a date", "2030-12-31"),
    "date-time": (datetime, "a date and time", "2030-12-31T14:30"),
    "time": (time, "a time", "14:30"),
    "duration": (timedelta, "a duration", "PT1H30M"),
    "uuid": (UUID, "a UUID", "123e4567-e89b-12d3-a456-426614174000"),
    "uri": (AnyUrl, "an address", "https://example.com"),
}
"""The type that reads each format, its name, and an example."""

_ROWS_KNOWN = 30  # a row may have moved, but holding each against all would take too long
_NOUNS = {
    "string": "text",
    "boolean": "true or false",
    "number": "a number such as 1234.5",
    "integer": "a whole number such as 1234",
    "array": "a list",
    "object": "a group of fields",
    "null": "null",
}
_RULES = {
    "minimum": "it has to be at least {}",
    "maximum": "it has to be at most {}",
    "exclusiveMinimum": "it has to be more than {}",
    "exclusiveMaximum": "it has to be less than {}",
    "minLength": "it needs at least {} character(s)",
    "maxLength": "it may have at most {} character(s)",
    "pattern": "it has to match {}",
    "minItems": "it needs at least {} item(s)",
    "maxItems": "it may have at most {} item(s)",
}
_adapter = cache(TypeAdapter)


class MisfitError(ValueError):
    """An edit was refused. `reasons` says why, for each path in it."""

    def __init__(self, reasons: Mapping[Path, str], subject: str = "answer") -> None:
        super().__init__(reasons, subject)
        self.reasons, self._subject = dict(reasons), subject

    def __str__(self) -> str:
        each = (f"{path_name(at)}: {why}" if at else why for at, why in self.reasons.items())
        return f"the edit is not a valid {self._subject}: {'; '.join(each)}"


@dataclass
class Fit:
    """One edit, held against a schema.

    Attributes:
        schema: What it has to fit.
        own: The model's answer. A key that it has is not misspelt.
        is_call: Whether these are a tool's arguments. Other answers have passed their class, so a
            value of the model's stands although the schema refuses it.
        strays: The reason for each key that would be dropped, by its path.
        faults: The reason for each value that does not fit.
    """

    schema: Schema
    own: Any
    is_call: bool = False
    strays: dict[Path, str] = field(default_factory=dict)
    faults: dict[Path, str] = field(default_factory=dict)

    @property
    def reasons(self) -> dict[Path, str]:
        """All that is wrong."""
        return self.strays | self.faults

    def read(self, edit: Any) -> Any:
        """Note what is wrong with an edit. Return it by field name, with long integers restored."""
        data = self._value(edit, self.schema, [self.own], ())
        rest = None if self.reasons else schema_error(self.schema, data)
        if rest and (self.is_call or not schema_error(self.schema, self.own)):
            self.faults[()] = rest
        return data

    def _value(self, value: Any, schema: Any, known: list[Any], path: Path) -> Any:
        shapes = Shapes(self.schema)
        options = shapes.at(schema, known)
        shape = shapes.choose(options, value)
        reason = not_one_of(options, value) if shape is None else _broken_rule(shape, value)
        if reason and (self.is_call or not any(same_value(value, own) for own in known)):
            self.faults[path] = reason
        if shape is None or shape["type"] == "enum":
            return value
        if isinstance(value, dict):
            alike = [own for own in known if shapes.choose(options, own) is shape]
            return self._object(value, shape, alike, path)
        if isinstance(value, list):
            items = [item for own in known if isinstance(own, list) for item in own]
            first = items[:_ROWS_KNOWN]
            return [
                self._value(item, schema_in(shape, at), items[at : at + 1] + first, (*path, at))
                for at, item in enumerate(value)
            ]
        is_long = isinstance(value, str) and shape["type"] in ("integer", "number")
        return int(value) if is_long and not is_decimal(shape) else value

    def _object(self, value: dict[str, Any], shape: Shape, known: list[Any], path: Path) -> Any:
        names, data = names_in(shape), {}
        given = {names.get(key) for key in value}
        absent = [key for key, name in names.items() if name not in given]
        for key, item in value.items():
            name = names.get(key, key)
            if name != key and (name in value or name in data):
                self.strays[*path, key] = f"it is another name for {name!r}, which is given too"
            elif key not in names and (reason := self._stray(key, shape, absent, known)):
                self.strays[*path, key] = reason
            else:
                inner = [own[name] for own in known if name in own]
                data[name] = self._value(item, schema_in(shape, name), inner, (*path, name))
        required = shape.get("required")
        for name in required if isinstance(required, list) else ():
            if name not in data:
                self.faults[*path, name] = "it is required"
        return data

    def _stray(self, key: str, shape: Shape, absent: list[str], known: list[Any]) -> str | None:
        if shape.get("additionalProperties") is not False and any(key in own for own in known):
            return None
        folded = {name.casefold(): name for name in absent}
        likely = get_close_matches(key.casefold(), folded, 1, 0.75)
        if is_open(shape) and not likely:
            return None
        reason = f"there is no {'argument' if self.is_call else 'field'} {key!r}"
        return f"{reason} (is it {folded[likely[0]]!r}?)" if likely else reason


def not_one_of(shapes: Sequence[Shape], value: Any) -> str:
    """Say what a value should have been."""
    wanted = [
        f"one of {', '.join(map(as_text, s['enum']))}" if s["type"] == "enum" else _NOUNS[s["type"]]
        for s in shapes
        if s["type"] != "null" or len(shapes) == 1
    ]
    given = repr(value) if isinstance(value, str) else as_text(value)
    return f"{given:.80} is not {' or '.join(dict.fromkeys(wanted))}"


def class_reasons(error: ValidationError, data: Any) -> dict[Path, str]:
    """Return a class's reasons by path, without the names that it gives to a union's members."""
    reasons: dict[Path, str] = {}
    for problem in error.errors():
        path = tuple(_present(data, problem["loc"]))
        path += problem["loc"][-1:] if problem["type"] == "missing" else ()
        reasons.setdefault(path, problem["msg"].removeprefix("Value error, "))
    return reasons


def _present(data: Any, steps: Path) -> Iterator[Any]:
    for step in steps:
        keys = range(len(data)) if isinstance(data, list) else data
        if isinstance(data, list | dict) and step in keys:
            data = data[step]
            yield step


def _broken_rule(shape: Shape, value: Any) -> str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return "numbers have to be finite"  # NaN would pass any limit that is checked with < or >
    if is_decimal(shape):
        decimals = -int(Decimal(str(value)).normalize().as_tuple().exponent)
        if decimals > shape.get("decimalPlaces", decimals):
            return f"it may have at most {shape['decimalPlaces']} decimal(s)"
        value = float(value)
    if isinstance(value, str) and (known := FORMATS.get(shape.get("format", ""))):
        kind, noun, example = known
        if not _is_read(kind, value):
            return f"{value!r:.80} is not {noun} such as {example}"
    rules = (rule for rule in _RULES if type(shape.get(rule)) in (int, float, str))
    broken = (rule for rule in rules if schema_error({rule: shape[rule]}, value))
    return next((_RULES[rule].format(shape[rule]) for rule in broken), None)


def _is_read(kind: Any, text: str) -> bool:
    try:
        _adapter(kind).validate_python(text)
    except ValidationError:
        return False
    return kind is UUID or not NUMBER.fullmatch(text)  # "2030" would count as seconds since 1970


def is_record(case: CaseData) -> bool:
    """Say whether a case's answer has fields."""
    question = case["question"]
    is_data = "chain_output" in question and isinstance(case["estimate"]["answer"], dict | list)
    return is_data or not isinstance(question["answer_type"], str)


def record_schema(case: CaseData) -> Schema:
    """Return the schema of a record."""
    stored, estimate = case["question"]["answer_type"], case["estimate"]
    if kind := _class_of(case):
        return class_schema(kind)
    if not isinstance(stored, str):
        return case.get("schema") or dict(stored["schema"])
    answers = [each["answer"] for each in [estimate, *estimate["alternatives"]]]
    return inferred_schema([a for a in answers if type(a) is type(estimate["answer"])])


def checked_record(case: CaseData, edit: Any) -> Any:
    """Return an edit as JSON data by field name. One of an answer with no fields stays as it is.

    Raises:
        MisfitError: If it has a key that would be dropped, or a value that does not fit.
    """
    if not is_record(case):
        return edit
    given = to_jsonable_python(json_data(edit), by_alias=False)
    fit = Fit(record_schema(case), case["estimate"]["answer"])
    data = fit.read(given)
    reasons = fit.reasons
    if kind := _class_of(case):  # which knows best what its values may be
        reasons = fit.strays
        try:
            load_instance(kind, data)
        except ValidationError as error:
            reasons |= class_reasons(error, data)
    if reasons:
        raise MisfitError(reasons)
    return data


def _class_of(case: CaseData) -> type[BaseModel] | None:
    stored = case["question"]["answer_type"]
    with suppress(LookupError):  # then the process that has it checks the edit again on resume
        return None if isinstance(stored, str) else find_class(stored)
    return None


def fitting_schema(schema: Mapping[str, Any], value: Any) -> Any:
    """Return an answer's data, checked against a JSON schema for want of a class."""
    data = json_data(value)
    if reason := schema_error(schema, data, formats=True):
        raise ValueError(f"the answer is not valid {reason}")
    return data


def json_data(value: Any) -> Any:
    """Return what a person gave as data, since front ends send every value as a string."""
    try:
        return json.loads(value, object_pairs_hook=_once_each) if isinstance(value, str) else value
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{value!r:.200} is not a valid answer: it is not JSON ({error})"
        ) from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"the key {repeated[0]!r} is given twice, and one value would be lost")
    return dict(pairs)
