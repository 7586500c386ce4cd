"""A place in an answer: what the model put there, what other samples did, and what they doubt."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from howsure._gate.shapes import NUMBER, Shape, is_decimal
from howsure.parsers.types.calls import same_value
from howsure.parsers.types.values import key_of
from howsure.review.web.form.fields import ABSENT, Rival


@dataclass(frozen=True)
class Place:
    """What a field is built from.

    Attributes:
        name: The field's name in the form.
        path: The path of the model's value in `field_confidence`.
        own: The model's value.
        start: The value that the field holds unless another was typed.
        rivals: What the samples that gave another answer have here.
        typed: The form's fields, as they were posted.
        is_new: Whether it lies in a row or a group that the model's answer does not have.
    """

    name: str
    schema: Any
    own: Any
    start: Any
    rivals: list[Rival]
    typed: Mapping[str, str]
    path: str = ""
    key: str | int = ""
    label: str = ""
    title: str = ""
    is_required: bool = True
    is_new: bool = False
    depth: int = 0

    def inner(self, id: str, key: str | int, **values: Any) -> "Place":
        """Return a place inside this one."""
        label = label_of(key) if isinstance(key, str) else str(key + 1)
        part, link = (label, "in") if isinstance(key, str) else (f"row {label}", "of")
        return replace(
            self,
            name=f"{self.name}/{id}",
            path=f"{self.path}.{key if isinstance(key, str) else id}".removeprefix("."),
            key=key,
            label=label,
            title=f"{part} {link} {self.title}" if self.title else part,
            is_new=self.own is ABSENT,
            depth=self.depth + 1,
            **{"is_required": True, **values},
        )

    def rule(self, name: str, otherwise: Any = ABSENT) -> Any:
        """Return what the schema says of this very place, such as its default."""
        return self.schema.get(name, otherwise) if isinstance(self.schema, Mapping) else otherwise

    def differing(self, rivals: list[Rival], shape: Shape, *, exactly: bool) -> list[Rival]:
        """Return each value that is not the model's once, the commonest first."""
        if not (rivals := [rival for rival in rivals if not same_value(rival.value, self.own)]):
            return []

        def key(value: Any) -> Hashable:
            value = self.rule("default") if value is ABSENT and not self.is_required else value
            if is_decimal(shape) and NUMBER.fullmatch(str(value)):
                return Decimal(str(value))
            return ("text", value) if exactly and isinstance(value, str) else key_of(value)

        found: dict[Hashable, Rival] = {}
        for value, samples in rivals:
            first = found.get(key(value), Rival(value, 0))
            found[key(value)] = Rival(first.value, first.samples + samples)
        found.pop(key(self.own), None)
        return sorted(found.values(), key=lambda rival: -rival.samples)


def id_of(key: str) -> str:
    """Return a key as part of a field's name."""
    return quote(key, safe="", errors="replace") or "%"


def label_of(key: str) -> str:
    """Return a name from a program as words. A key that is data stays as it is."""
    if not re.fullmatch(r"[a-z][a-z\d]*(_[a-z\d]+)*|[a-z]+([A-Z][a-z]+)+", key):
        return key
    return re.sub(r"_|(?=[A-Z])", " ", key).capitalize()
