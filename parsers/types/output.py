"""Whatever the user's own chain returns."""

import json
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from operator import or_
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_json, to_jsonable_python
from typing_extensions import override

from howsure._core.serialise import unpacked
from howsure._estimate import Estimate
from howsure._question import ChainQuestion, Question, explain
from howsure.parsers.types.base import AnswerType
from howsure.parsers.types.choice import Boolean
from howsure.parsers.types.number import Number
from howsure.parsers.types.record import Record
from howsure.parsers.types.values import calls_in, is_record, key_of, parts_of

_WITH_RAW = {"raw", "parsed", "parsing_error"}
_WRITTEN_AS_TEXT = (date, time, timedelta, Decimal, UUID, Enum, int)


class Output(AnswerType):
    """An object, a dict, a list, text or a message. The chain asks for it and reads it."""

    structured = True
    rated = False
    question: ChainQuestion
    placeholder = "an output of the chain"
    schema: Mapping[str, Any] = {}

    @override
    def read(self, span: str) -> None:
        return None

    @override
    def key(self, answer: Any) -> Hashable:
        return key_of(self.content(answer))

    @override
    def parts(self, answer: Any) -> Mapping[str, Hashable]:
        return parts_of(self.content(answer))

    @override
    def content(self, answer: Any) -> Any:
        return content_of(answer)

    @override
    def with_gold(self, answer: Any, gold: Any) -> tuple[Any, Any]:
        """That type is JSON data, if the gold leaves fields out."""
        content = self.content(answer)
        with suppress(ValueError):
            return answer, with_content(answer, typed_like(content, gold))
        data = to_jsonable_python(content, by_alias=False)
        return data, typed_like(data, gold)

    @override
    def adopt(self, value: Any) -> Any:
        if not isinstance(self.question.answer_type, str):
            return Record(self.question).adopt(value)
        try:
            output = unpacked(self.question.chain_output)
        except LookupError:  # the process that has the class checks it on resume
            return json.loads(value) if isinstance(value, str) else value
        return typed_like(content_of(output), value)


def content_of(output: Any) -> Any:
    """Return what an output says: a message's text, and of `include_raw` what was parsed."""
    if isinstance(output, dict) and output.keys() == _WITH_RAW:
        return output["parsed"]
    if isinstance(output, BaseMessage):
        return calls_in(output) or str(output.text)
    return output


def with_content(output: Any, content: Any) -> Any:
    """Return an output of the same kind that says something else."""
    if isinstance(output, dict) and output.keys() == _WITH_RAW:
        return {**output, "parsed": content}
    if not isinstance(output, BaseMessage):
        return content
    if isinstance(content, str):
        return AIMessage(content)
    return AIMessage("", tool_calls=[{"id": f"edit_{n}", **call} for n, call in enumerate(content)])


def typed_like(content: Any, value: Any) -> Any:
    """Return a person's answer, or a gold one, in the type of the chain's own.

    Raises:
        ValueError: If it does not fit that type.
    """
    if content is None:
        return value
    if isinstance(content, BaseModel):
        return Record(Question("?", answer_type=type(content))).adopt(value)
    is_text = isinstance(content, str) and not isinstance(content, Enum)
    if is_text and isinstance(value, str | int | float):
        return str(value)
    if type(content) in (bool, int, float):
        reader = (Boolean if isinstance(content, bool) else Number)(Question("?"))
        if isinstance(value, str) and not reader.is_exactly(value):
            raise reader.refusal(value)
        return reader.adopt(value)
    is_json = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    try:
        typed = TypeAdapter(type(content)).validate_json(value if is_json else to_json(value))
        return _with_records([content], typed)
    except ValueError as error:
        raise ValueError(f"{value!r:.200} is not a valid answer: {explain(error)}") from None


def _with_records(patterns: list[Any], value: Any) -> Any:
    """Rebuild the records inside JSON data, where the chain's own output has some."""
    if type(value) in (list, tuple):
        items = [item for each in patterns if isinstance(each, list | tuple) for item in each]
        own = (_with_records([*items[at : at + 1], *items], v) for at, v in enumerate(value))
        return type(value)(own)
    if isinstance(value, str):
        return _like_scalar(patterns, value)
    if not isinstance(value, dict):
        return value
    if kinds := [type(each) for each in patterns if is_record(each)]:
        return TypeAdapter(reduce(or_, kinds)).validate_json(to_json(value), by_name=True)
    dicts = [each for each in patterns if isinstance(each, dict)]
    return {n: _with_records([d[n] for d in dicts if n in d], v) for n, v in value.items()}


def _like_scalar(patterns: list[Any], text: str) -> Any:
    """Rebuild what JSON can only write as text, such as a date, a decimal or a long integer."""
    kinds = {type(each) for each in patterns if each is not None}
    if len(kinds) == 1 and issubclass(kind := kinds.pop(), _WRITTEN_AS_TEXT):
        return TypeAdapter(kind).validate_python(text)
    return text


def as_shown(estimate: Estimate) -> Estimate:
    """Return an estimate with each output's content in its place."""

    def shown(holder: Any) -> Any:
        return holder.model_copy(update={"answer": content_of(holder.answer)})

    lists = {name: [*map(shown, getattr(estimate, name))] for name in ("alternatives", "samples")}
    return shown(estimate.model_copy(update=lists))  # type: ignore[no-any-return]
