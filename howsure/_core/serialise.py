"""Store values: as JSON data from which equal ones are made again, and in files written whole."""

import base64
import math
import mimetypes
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, fields, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import repeat
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID, uuid4

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable
from pydantic import BaseModel, RootModel, TypeAdapter, ValidationError
from pydantic_core import to_json, to_jsonable_python

_TAG = "howsure_type"
_SCALARS = {kind.__name__: kind for kind in (date, datetime, time, timedelta, Decimal, UUID)}
_NUMBERS = {kind.__name__: kind for kind in (int, float)}
_GROUPS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset, dict)}
_BASES: dict[str, type] = {"model": BaseModel, "enum": Enum, "dataclass": object}


@dataclass(frozen=True)
class Packed:
    """A value that stays packed until it is needed, since this process may lack its class."""

    data: Any


def pack(value: Any) -> Any:
    """Return a value as JSON data. Plain JSON stays as it is.

    Raises:
        TypeError: If it could not be rebuilt.
    """
    kind: Any = type(value)
    if kind is Packed:
        return value.data
    if (kind is int and abs(value) >= 2**63) or (kind is float and not math.isfinite(value)):
        return {_TAG: kind.__name__, "data": str(value)}
    if isinstance(value, str) and not isinstance(value, Enum):  # a message's text is a subclass
        return str(value)
    if value is None or kind in (bool, int, float):
        return value
    if kind is list:
        return list(map(pack, value))
    if isinstance(value, dict):
        if _TAG not in value and all(type(name) is str for name in value):
            return {name: pack(item) for name, item in value.items()}
        return {_TAG: "dict", "data": pack(list(map(list, value.items())))}
    if kind in _GROUPS.values():
        return {_TAG: kind.__name__, "data": pack(list(value))}
    if kind in _SCALARS.values():
        return {_TAG: kind.__name__, "data": TypeAdapter(kind).dump_python(value, mode="json")}
    return _pack_instance(value, kind)


def unpack(data: Any) -> Any:
    """Rebuild a value. Nothing is imported on the word of stored data.

    Raises:
        LookupError: If it has a class that this process has not defined.
    """
    if isinstance(data, list):
        return list(map(unpack, data))
    if not isinstance(data, dict):
        return data
    if (tag := data.get(_TAG)) is None:
        return {name: unpack(item) for name, item in data.items()}
    if tag == "bytes":
        return with_bytes(data)
    inner = unpack(data["data"])
    if tag in _SCALARS:
        return _adapter(_SCALARS[tag]).validate_python(inner)
    if tag not in _BASES:
        return (_NUMBERS | _GROUPS)[tag](inner)
    kind = _find(_BASES[tag], data["class"])
    if tag != "model":
        return _adapter(kind).validate_python(inner)
    instance = restore_instance(kind, inner)
    instance.model_fields_set.intersection_update(data["set"])
    if isinstance(instance, BaseMessage):
        instance.content = with_bytes(instance.content)
    return instance


def without_bytes(message: BaseMessage) -> BaseMessage:
    """Return a message that JSON can hold. Bedrock's blocks give a file as raw bytes."""
    return message.model_copy(update={"content": _tag_bytes(message.content)})


def with_bytes(data: Any) -> Any:
    """Put the bytes back into what was stored of some messages."""
    if isinstance(data, list):
        return list(map(with_bytes, data))
    if not isinstance(data, dict):
        return data
    if data.get(_TAG) == "bytes":
        return base64.b64decode(data["data"].partition(",")[2])
    return {name: with_bytes(item) for name, item in data.items()}


def unpacked(value: Any) -> Any:
    """Return a value, which may or may not be `Packed`, ready for use."""
    return unpack(value.data) if isinstance(value, Packed) else value


@cache
def check_storable(kind: object) -> None:
    """Refuse a class whose instances do not survive being stored as JSON."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        has_secrets = "'writeOnly': True" in str(kind.model_json_schema())
        if has_secrets or "'serialization_exclude': True" in str(kind.__pydantic_core_schema__):
            raise ValueError(
                f"howsure cannot store the secret or excluded fields of {kind.__name__}"
            )


def without_numpy(value: Any) -> Any:
    """Return a number or an array of NumPy's, such as a retriever's score, as plain data."""
    if not hasattr(value, "tolist"):
        name = type(value).__name__
        raise TypeError(f"a {name} cannot be stored; use JSON data or a pydantic class")
    return value.tolist()


def encodable(text: str) -> str:
    """Replace half of a surrogate pair, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def class_name(kind: type) -> str:
    """Return the name under which a class is stored."""
    return f"{kind.__module__}:{kind.__qualname__}"


def classes_named(name: str, base: type) -> Iterator[Any]:
    """Yield each class under a base that a stored name may stand for, in whichever module.

    A script's classes are in `__main__` in one process and in its module in another.
    """
    derived: list[type] = type.__subclasses__(base)
    for kind in derived:
        if kind.__qualname__ == name.partition(":")[2]:
            yield kind
        yield from classes_named(name, kind)


def _tag_bytes(data: Any, format: Any = None) -> Any:
    """Bytes become a data URL of the format that their block names, so a reviewer can see them."""
    if isinstance(data, bytes | bytearray):
        kind = mimetypes.guess_type(f"file.{format}")[0] or "application/octet-stream"
        return {_TAG: "bytes", "data": f"data:{kind};base64,{base64.b64encode(data).decode()}"}
    if isinstance(data, dict):
        return {name: _tag_bytes(item, data.get("format", format)) for name, item in data.items()}
    return [_tag_bytes(item, format) for item in data] if isinstance(data, list) else data


def _pack_instance(value: Any, kind: Any) -> Any:
    if kind is bytes:
        return _tag_bytes(value)
    if not (isinstance(value, BaseModel | Enum) or is_dataclass(value)):
        return pack(without_numpy(value))
    check_storable(kind)
    value = without_bytes(value) if isinstance(value, BaseMessage) else value
    dumped = _adapter(kind).dump_python(value, mode="json", fallback=without_numpy)
    data = {"class": class_name(kind), "data": pack(dumped)}
    if isinstance(value, BaseModel):
        return {_TAG: "model", **data, "set": sorted(value.model_fields_set)}
    return {_TAG: "enum" if isinstance(value, Enum) else "dataclass", **data}


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _find(base: type, name: str) -> Any:
    alike = [kind for kind in classes_named(name, base) if base is not object or is_dataclass(kind)]
    found = [kind for kind in alike if class_name(kind) == name] or (alike * (len(alike) == 1))
    if not found:
        raise LookupError(f"import the class {name} before this value is used")
    return found[-1]


def load_instance(
    schema: type[BaseModel], data: Any, extra: Literal["forbid"] | None = None
) -> BaseModel:
    """Validate JSON data as a pydantic class, by the rules for JSON and with or without aliases."""
    return schema.model_validate_json(to_json(data), by_alias=True, by_name=True, extra=extra)


def restore_instance(schema: type[BaseModel], data: Any) -> BaseModel:
    """Rebuild an instance from its own dump, without letting its validators change it again."""
    is_root = issubclass(schema, RootModel)
    with suppress(ValidationError):
        instance = load_instance(schema, data)
        if instance.model_dump(mode="json") == data or not (is_root or isinstance(data, dict)):
            return instance
    data = {"root": data} if is_root else data
    fields = {name: field for name, field in schema.model_fields.items() if name in data}
    values = {name: _restore(field.annotation, data[name]) for name, field in fields.items()}
    if schema.model_config.get("extra") == "allow":
        values = {k: v for k, v in data.items() if k not in schema.model_computed_fields} | values
    return schema.model_construct(**values)


def _restore(kind: Any, data: Any) -> Any:
    """Rebuild a field's value, and each instance in it as `restore_instance` does."""
    origin, args = get_origin(kind), get_args(kind)
    is_class = isinstance(kind, type) and issubclass(kind, BaseModel)
    if is_class and (isinstance(data, dict) or issubclass(kind, RootModel)):
        return restore_instance(kind, data)
    adapter = TypeAdapter(kind)
    with suppress(ValidationError):
        value = adapter.validate_json(to_json(data), by_name=True)
        if adapter.dump_python(value, mode="json") == data:
            return value
    if origin is Annotated:
        return _restore(args[0], data)
    if origin in (Union, UnionType):
        for option in args:
            with suppress(Exception):  # another class's computed field may raise anything
                if to_jsonable_python(value := _restore(option, data), by_alias=False) == data:
                    return value
    elif args and isinstance(data, list) and origin in (list, Sequence, tuple, set, frozenset):
        kinds = args if origin is tuple and args[-1] is not ... else repeat(args[0])
        return (list if origin is Sequence else origin)(map(_restore, kinds, data))
    elif args and isinstance(data, dict) and origin in (dict, Mapping):
        return {_restore(args[0], key): _restore(args[1], item) for key, item in data.items()}
    return adapter.validate_json(to_json(data), by_name=True)


def detached(value: Any) -> Any:
    """Return a deep copy of containers and records. Other objects, such as a client, are shared."""
    if isinstance(value, Runnable | type):
        return value
    own: Any
    if isinstance(value, BaseModel):
        own = copy(value)
        vars(own).update(detached(vars(value)))
    elif is_dataclass(value):
        own = copy(value)
        for field in fields(value):
            object.__setattr__(own, field.name, detached(getattr(value, field.name)))
    elif isinstance(value, dict | list):
        own = copy(value)
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            own[name] = detached(item)
    elif type(value) in (tuple, set):
        own = type(value)(map(detached, value))
    else:
        own = value
    return own


@contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft or path.with_name(f".{path.name}.{uuid4().hex[:8]}.part")
    try:
        yield draft
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
