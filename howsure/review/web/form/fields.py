"""The parts of a form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple

from howsure.parsers.types.values import Path

Control = Literal["text", "number", "choice", "fixed", "none", "object", "array"]
_WIDEST_ROW = 5


class _Absent(Enum):
    ABSENT = "left out"


ABSENT = _Absent.ABSENT
"""The value of a key that is left out, which is not the same as null."""


class Rival(NamedTuple):
    """What some samples gave at a place."""

    value: Any
    samples: int


@dataclass(frozen=True)
class Offer:
    """A value that is one click away.

    Attributes:
        label: The value, as it is shown.
        change: What the click asks for.
        samples: How many samples gave it.
        verb: What the click does, if it does more than put the value in.
        is_own: Whether it is the model's answer.
        is_chosen: Whether the field holds it now.
    """

    label: str
    change: str
    samples: int = 0
    verb: str = ""
    is_own: bool = False
    is_chosen: bool = False


@dataclass
class Field:
    """One value of an answer, with all that is shown of it.

    Attributes:
        name: Its name in the form. A row keeps its name when others are added or removed.
        key: Its key or position in `value` of the field that holds it.
        label: What it is called among its siblings.
        title: What it is called in the whole form.
        path: The path of the model's value in `field_confidence`.
        value: What it holds now.
        text: What its control holds.
        options: The value and label of each option of a choice.
        kinds: The same for each type that it may take, if there are several.
        kind: The one of those that it has.
        blank: What an empty control stands for, in words, or the form that it takes.
        may_be_empty: Whether empty text is a value of its own, beside `blank`.
        rows: The id of each part that may be removed.
        can_add: Whether a row may be added.
        doubt: Why it is marked, if no offer says so.
        reason: Why its value is refused.
    """

    name: str
    key: str | int
    label: str
    title: str
    path: str = ""
    hint: str = ""
    control: Control = "none"
    value: Any = ABSENT
    text: str = ""
    options: list[tuple[str, str]] = field(default_factory=list)
    kinds: list[tuple[str, str]] = field(default_factory=list)
    kind: str = ""
    blank: str = ""
    may_be_empty: bool = False
    parts: list["Field"] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    can_add: bool = False
    is_row: bool = False
    offers: list[Offer] = field(default_factory=list)
    is_doubtful: bool = False
    is_changed: bool = False
    doubt: str = ""
    reason: str = ""

    @property
    def is_group(self) -> bool:
        """Whether it holds other fields."""
        return self.control in ("object", "array")

    @property
    def is_table(self) -> bool:
        """Whether it is a list whose rows each fit on a line, under the same headings."""
        headings = {tuple(cell.label for cell in row.parts) for row in self.parts}
        is_flat = all(
            row.control == "object"
            and 0 < len(row.parts) <= _WIDEST_ROW
            and not any(cell.is_group or cell.kinds or cell.is_row for cell in row.parts)
            and not (row.kinds or row.can_add)
            for row in self.parts
        )
        return self.control == "array" and is_flat and len(headings) == 1

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, "Field"]]:
        """Yield this field and all inside it, each with its path in `value`."""
        yield path, self
        for part in self.parts:
            yield from part.walk((*path, part.key))
