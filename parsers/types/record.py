"""An instance of a pydantic class."""

import json
from collections.abc import Hashable, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import islice
from random import Random
from typing import Any, cast

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import override

from howsure._core.serialise import load_instance
from howsure.parsers.text.markup import json_values
from howsure.parsers.types.base import AnswerType
from howsure.parsers.types.values import Path, children, key_of, parts_of, path_name, walk

_MOST_RIVALS = 8


class Record(AnswerType):
    """A validated instance. Two agree when all their fields do."""

    structured = True
    placeholder = "JSON on one line that fits the schema"

    @property
    def _class(self) -> type[BaseModel]:
        return cast("type[BaseModel]", self.question.answer_type)

    @property
    @override
    def schema(self) -> Mapping[str, Any]:
        return _json_schema(self._class)

    @override
    def details(self) -> str:
        return f"JSON schema of the answer:\n{json.dumps(self.schema, ensure_ascii=False)}"

    @override
    def read(self, span: str) -> BaseModel | None:
        values = [value for _, _, value in islice(json_values(span), 2)]
        if not values or any(
            isinstance(other, dict) and other != values[0] for other in values[1:]
        ):
            return None
        with suppress(Exception):  # the class's own validators may raise anything
            record, data = _load(self._class, values[0])
            # Under a misnamed key a value is dropped, and the default in its place always agrees.
            if _has_defaults(record) and self._class.model_config.get("extra") != "allow":
                load_instance(self._class, data, extra="forbid")
            return record
        return None

    @override
    def is_plainly(self, span: str) -> bool:
        return self.read(span) is not None

    @override
    def adopt(self, value: Any) -> BaseModel:
        if isinstance(value, self._class):
            return value
        try:
            return load_instance(
                self._class, json.loads(value) if isinstance(value, str) else value
            )
        except ValidationError as error:
            problems = (f"{path_name(e['loc']) or 'it'}: {e['msg']}" for e in error.errors())
            raise self.refusal(value, "; ".join(problems)) from None
        except ValueError as error:
            raise self.refusal(value, f"it is not JSON ({error})") from None

    @override
    def write(self, answer: Any) -> str:
        return str(answer.model_dump_json(by_alias=True))

    @override
    def key(self, answer: Any) -> Hashable:
        return key_of(children(answer))  # an existing answer may be of a subclass

    @override
    def parts(self, answer: Any) -> Mapping[str, Hashable]:
        return parts_of(answer)

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        """Return valid records that differ in one field."""
        data = answer.model_dump(mode="json")
        places = list(walk(answer))
        rivals: list[BaseModel] = []
        for path, value in random.sample(places, len(places)):
            for changed in _variations(value, random):
                with suppress(Exception):  # a change that the class refuses makes no hint
                    rivals.append(load_instance(self._class, _with(data, path, changed)))
                    break
            if len(rivals) == _MOST_RIVALS:
                break
        return rivals


@cache
def _json_schema(schema: type[BaseModel]) -> dict[str, Any]:
    return schema.model_json_schema()


def _load(schema: type[BaseModel], data: Any) -> tuple[BaseModel, Any]:
    """Validate data. Where the class refuses a string that holds JSON, try what it holds."""
    try:
        return load_instance(schema, data), data
    except ValidationError as error:
        inputs = (problem["input"] for problem in error.errors())
        refused = {text for text in inputs if isinstance(text, str) and text.lstrip()[:1] in "[{"}
        if (opened := _decoded(data, refused)) == data:
            raise
    return _load(schema, opened)


def _decoded(data: Any, texts: set[str]) -> Any:
    if isinstance(data, dict):
        return {name: _decoded(value, texts) for name, value in data.items()}
    if isinstance(data, list):
        return [_decoded(value, texts) for value in data]
    return json.loads(data) if isinstance(data, str) and data in texts else data


def _has_defaults(record: BaseModel) -> bool:
    values = (record, *(value for _, value in walk(record)))
    records = (value for value in values if isinstance(value, BaseModel))
    return any(type(each).model_fields.keys() - each.model_fields_set for each in records)


def _variations(value: Any, random: Random) -> list[Any]:
    """Return other values of the same kind."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, Enum):
        return [member for member in type(value) if member is not value]
    if isinstance(value, int | float | Decimal):
        return [value + random.randint(1, 9), value - 1]
    if isinstance(value, date):
        return [value + timedelta(days=random.randint(1, 9))]
    if isinstance(value, str) and value:
        return [value.rpartition(" ")[0] or value[:-1], None]
    return [value[:-1]] if isinstance(value, list) and value else []


def _with(data: Any, path: Path, value: Any) -> Any:
    """Return a copy of JSON data with one value replaced."""
    data = holder = deepcopy(data)
    for name in path[:-1]:
        holder = holder[name]
    holder[path[-1]] = to_jsonable_python(value)
    return data
