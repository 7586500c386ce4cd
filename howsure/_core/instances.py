"""Make an instance of the user's pydantic class from JSON data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    RootModel,
    TypeAdapter,
    ValidationError,
)
from pydantic_core import to_json, to_jsonable_python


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
