"""The fields of a structured value, and a key that is equal for values that agree."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, RootModel

from howsure.parsers.text.normalise import normalise

Path = tuple[Any, ...]

_NEAREST = 5  # on each side, of the items that have the same value in a field


def children(value: Any) -> dict[Any, Any] | None:
    """Return a value's fields or items by name, or `None` if it is of one piece."""
    if isinstance(value, RootModel):
        return children(value.root)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, BaseMessage):  # its id and usage differ each time, so they are left out
        return {"content": str(value.text), "tool_calls": calls_in(value)}
    if isinstance(value, BaseModel):
        return {name: None if _is_made_up(value, name) else child for name, child in value}
    if isinstance(value, Mapping):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, list | tuple) else None


def calls_in(message: BaseMessage) -> list[dict[str, Any]]:
    """Return the tool calls of any message, without their ids."""
    return [{"name": c["name"], "args": c["args"]} for c in getattr(message, "tool_calls", [])]


def is_list(value: Any) -> bool:
    """Say whether a value's children are items in an order."""
    return isinstance(value.root if isinstance(value, RootModel) else value, list | tuple)


def shape_of(value: Any) -> str:
    """Return what holds a value's children. `Approve(id=1)` is not `Deny(id=1)`, nor `[]` `{}`."""
    if is_record(value):
        return type(value).__qualname__
    return "[]" if is_list(value) else "{}"


def is_record(value: Any) -> bool:
    """Say whether a value is an instance of a class with fields, other than a message."""
    has_fields = isinstance(value, BaseModel) or is_dataclass(value)
    return has_fields and not isinstance(value, BaseMessage)


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield every field, nested ones too."""
    for name, child in (children(value) or {}).items():
        yield (*path, name), child
        yield from walk(child, (*path, name))


def path_name(path: Path) -> str:
    """Return a path as `field_confidence` writes it."""
    return ".".join(map(str, path))


def parts_of(value: Any) -> dict[str, Hashable]:
    """Return the key of every field, by its path."""
    return {path_name(path): (key_of(child),) for path, child in walk(value)}


def pair_up(ones: Mapping[int, Set[Any]], others: Mapping[int, Set[Any]]) -> dict[int, int]:
    """Pair the items of two lists, by position, so that those with most in common go together.

    Each item is the set of its fields' values. One that shares none is left out. A value that many
    have points only to the nearest of them, so the work grows with the lists and not their square.
    """
    holders = defaultdict(list)
    for at in sorted(others):
        for value in others[at]:
            holders[value].append(at)
    candidates = set[tuple[int, int]]()
    for at, values in ones.items():
        for found in map(holders.__getitem__, values):
            middle = bisect_left(found, at)
            near = found[max(0, middle - _NEAREST) : middle + _NEAREST]
            candidates.update((at, other) for other in near)
    pairs, taken = dict[int, int](), set()
    for *_, one, other in sorted(
        (-len(ones[a] & others[b]), abs(a - b), a, b) for a, b in candidates
    ):
        if one not in pairs and other not in taken:
            pairs[one] = other
            taken.add(other)
    return pairs


def pair_all(ones: Mapping[int, Set[Any]], others: Mapping[int, Set[Any]]) -> dict[int, int]:
    """As `pair_up`, and then pair those that are left in their order."""
    pairs = pair_up(ones, others)
    left, spare = sorted(ones.keys() - pairs), sorted(others.keys() - pairs.values())
    return pairs | dict(zip(left, spare, strict=False))


def key_of(value: Any) -> Hashable:
    """Return what is equal for values that are plainly the same."""
    return _key(value, _plain)


def exact_key(value: Any) -> Hashable:
    """Return what is equal only for values that are the same to the letter."""
    return _key(value, lambda leaf: (type(leaf).__name__, leaf))


def _key(value: Any, leaf: Callable[[Any], Hashable]) -> Hashable:
    if (inside := children(value)) is not None:
        return shape_of(value), frozenset((name, _key(inside[name], leaf)) for name in inside)
    if isinstance(value, set | frozenset):
        return frozenset(_key(item, leaf) for item in value)
    return leaf(value) if isinstance(value, Hashable) else _Unhashable(value)


def _plain(value: Hashable) -> Hashable:
    if isinstance(value, bool):
        return (value,)  # Python takes True for 1 and False for 0
    if isinstance(value, str) and len(value) > 1 and not isinstance(value, Enum):
        return normalise(value, keep_article=True)  # in a name, "A" may be an initial
    return value


@dataclass(frozen=True)
class _Unhashable:
    """Compares by `==`. A `repr` may leave out the very part that differs."""

    value: Any

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Unhashable) or type(self.value) is not type(other.value):
            return False
        if hasattr(self.value, "tolist"):  # an array, whose `==` is by element
            return bool(self.value.tolist() == other.value.tolist())
        return self.value is other.value or (self.value == other.value) is True


def _is_made_up(record: BaseModel, name: str) -> bool:
    """Say whether a field has a default that differs each time, such as a new id."""
    field = type(record).model_fields.get(name)
    if field is None or field.default_factory is None or name in record.model_fields_set:
        return False
    another = field.get_default(call_default_factory=True, validated_data=vars(record))
    return bool(another != getattr(record, name))
