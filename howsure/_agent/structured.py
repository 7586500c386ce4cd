"""An agent's `response_format` as an answer type.

A pydantic class is one already. A dataclass, a TypedDict, a JSON schema or a union is wrapped in
one. The members of a union are keyed by name, so that samples also vote on which of them applies.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from functools import cache, partial, reduce
from operator import or_
from typing import Annotated, Any, get_args

from langchain_core.utils.json_schema import dereference_refs
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    RootModel,
    WithJsonSchema,
    create_model,
    with_config,
)
from typing_extensions import TypedDict

from howsure._core.policy import digest
from howsure._core.serialise import restore_instance
from howsure._gate.edits import fitting_schema
from howsure._question import find_class

Member = type | str
"""A class, or a JSON schema as text."""

# A paused thread finds its class by this and its name. Its schema can change with pydantic.
_STORED_MODULE = "howsure.nodes.formats"


class _Wrapper(RootModel[Any]):
    model_config = ConfigDict(title="Response")


class _Union(_Wrapper):
    pass


def members_of(schema: Any) -> tuple[Member, ...]:
    """Return the forms that a response may take."""
    if isinstance(schema, Mapping):
        return (json.dumps(schema),)
    return get_args(schema) or (schema,)


@cache
def answer_class(members: tuple[Member, ...]) -> type[BaseModel]:
    """Return the answer type for a response."""
    first, *others = members
    if not others and isinstance(first, type) and issubclass(first, BaseModel):
        return first
    root = reduce(or_, map(_keyed, members)) if others else _annotation(first)
    name = f"Response_{digest(dump_members(members))}"  # a stored question finds it by this name
    base = _Union if others else _Wrapper
    return create_model(name, __base__=base, __module__=_STORED_MODULE, root=(root, ...))


def to_answer(kind: type[BaseModel], response: Any, name: str | None) -> BaseModel:
    """Return a response as an instance of its answer type. `name` says which member it is."""
    if issubclass(kind, _Union):
        return kind({name: response})
    return response if isinstance(response, kind) else kind.model_validate(response)


def to_response(stored: Mapping[str, Any], answer: Any) -> Any:
    """Return an answer's JSON data as the response that the agent's caller expects."""
    instance = restore_instance(find_class(stored), answer)
    if isinstance(instance, _Union):
        return next(iter(instance.root.values()))
    return instance.root if isinstance(instance, _Wrapper) else instance


def dump_members(members: Sequence[Member]) -> list[str]:
    """Return members as text, for a checkpoint."""
    return [m if isinstance(m, str) else f"{m.__module__}:{m.__qualname__}" for m in members]


def define_class(dumped: Sequence[str]) -> None:
    """Define an answer type again in a new process, if its members can be found there."""
    members = tuple(text if text.startswith("{") else _find_member(text) for text in dumped)
    if members and all(members):
        answer_class(members)


def _find_member(path: str) -> Any:
    """Nothing is imported on the word of stored data."""
    module, _, name = path.partition(":")
    holder: Any = sys.modules.get(module)
    return reduce(lambda found, part: getattr(found, part, None), name.split("."), holder)


def _keyed(member: Any) -> Any:
    keyed = TypedDict(f"As{member.__name__}", {member.__name__: member})  # type: ignore[misc]
    return with_config(ConfigDict(extra="forbid"))(keyed)


def _annotation(member: Member) -> Any:
    if isinstance(member, type):
        return member
    schema = json.loads(member)
    if "oneOf" in schema:  # LangChain offers each as a tool, and they may overlap
        schema["anyOf"] = schema.pop("oneOf")
    shown = {k: v for k, v in dereference_refs(schema).items() if k not in ("$defs", "definitions")}
    check = AfterValidator(partial(fitting_schema, schema))
    return Annotated[dict[str, Any], check, WithJsonSchema(shown)]
