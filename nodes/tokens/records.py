"""The probability of each field of a record, from the tokens of its value."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel, RootModel

from howsure.nodes.scoring.fields import Fields
from howsure.nodes.tokens.trail import Trail
from howsure.parsers.text.json_places import JsonPlace
from howsure.parsers.types.values import Path, children, is_list, path_name, walk

_SPACE = re.compile(r"\s+")
_NEAR = 200  # characters, which is more than any token has


@dataclass
class _Evidence:
    """The tokens that write a value, and for those around it the chance that they leave it so."""

    tokens: set[int] = field(default_factory=set)
    around: dict[int, float] = field(default_factory=dict)

    def add(self, around: Mapping[int, float]) -> None:
        for index, chance in around.items():
            self.around[index] = min(chance, self.around.get(index, 1))

    def edges(self) -> float:
        return math.prod(p for index, p in self.around.items() if index not in self.tokens)


def weigh_record(
    trail: Trail, place: JsonPlace, record: Any, rules: Fields
) -> tuple[float | None, dict[str, float]]:
    """Return the probability of a record, and of each field by its path.

    Keys and marks count in full where they settle how long a list is, or that a field is left at
    its default. Elsewhere they lose their rivals, other than in spacing.
    A field that the user ignores does not count for the whole.
    """
    found: dict[Path, _Evidence] = {}
    _gather(trail, place, record, (), rules, found)
    known = {path: trail.product(each.tokens) for path, each in found.items()}
    if known[()] is None:
        return None, {}
    figures = {path: (known[path] or 0) * found[path].edges() for path in found}
    fields = {}
    for path, _ in walk(record):  # a field with no tokens of its own has those of its parent
        nearest = next(path[:size] for size in range(len(path), -1, -1) if path[:size] in figures)
        fields[path_name(path)] = figures[nearest]
    return figures[()], fields


def _gather(
    trail: Trail,
    place: JsonPlace,
    value: Any,
    path: Path,
    rules: Fields,
    found: dict[Path, _Evidence],
) -> _Evidence:
    places = _places(value, place)
    own = found[path] = _Evidence()
    if not places:
        own.tokens.update(trail.over(place.start, place.end))
        own.add(trail.before(place.start))
        if trail.text[place.end - 1].isdigit():
            own.add({i: trail.without(i, _lengthens) for i in trail.after(place.end)[:1]})
        return own
    between = list(_between(trail, place, list(places.values())))
    values = {index for each in places.values() for index in trail.over(each.start, each.end)}
    own.add({i: trail.without(i, partial(_departs, trail, i)) for i in set(between) - values})
    inside = children(value) or {}
    if (
        not isinstance(value, BaseModel)
        or isinstance(value, RootModel)
        or len(places) < len(inside)
    ):
        own.tokens.update(index for index in between if trail.tokens[index].text.strip())
    if rules.own == "unordered":  # a position does not name the same item in another reply
        found = {}
    for name, child in places.items():
        below = rules.below(name, is_item=is_list(value))
        evidence = _gather(trail, child, inside[name], (*path, name), below, found)
        if below.own != "ignore":
            own.tokens |= evidence.tokens
            own.add(evidence.around)
    return own


def _places(value: Any, place: JsonPlace) -> Mapping[Any, JsonPlace]:
    """Pair a value's children with their places. There are none if a validator has moved them."""
    keys = {name: name for name in children(value) or {}}
    if isinstance(value, BaseModel) and not isinstance(value, RootModel):
        aliases = {name: each.validation_alias for name, each in type(value).model_fields.items()}
        keys |= {n: a for n, a in aliases.items() if isinstance(a, str) and a in place.children}
    places = {name: place.children[key] for name, key in keys.items() if key in place.children}
    return places if len(places) == len(place.children) else {}


def _between(trail: Trail, place: JsonPlace, inside: list[JsonPlace]) -> Iterator[int]:
    """Yield the tokens of a list's or an object's own marks, keys and spacing."""
    edges = sorted([place.start, place.end, *(at for p in inside for at in (p.start, p.end))])
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        yield from trail.over(start, end)


def _departs(trail: Trail, index: int, rival: str) -> bool:
    """Say whether a rival differs from what was written from its place on, apart from spacing."""
    start = trail.starts[index]
    written, other = (_SPACE.sub("", text) for text in (trail.text[start : start + _NEAR], rival))
    return not (written.startswith(other) or other.startswith(written))


def _lengthens(rival: str) -> bool:
    return rival[:1].isdigit() or rival[:1] in (".", "e", "E")
