"""Build the fields of one value from its schema, and read what was typed into them."""

import json
from dataclasses import dataclass, replace
from typing import Any

from howsure._gate.edits import FORMATS
from howsure._gate.shapes import Shape, Shapes, type_of
from howsure.parsers.types.calls import same_value
from howsure.review.web.form import groups, texts
from howsure.review.web.form.fields import ABSENT, Field, Offer
from howsure.review.web.form.places import Place

_MOST_FIELDS = 5000
_DEEPEST = 32
_KINDS = {
    "string": "Text",
    "number": "Number",
    "integer": "Whole number",
    "boolean": "Yes or no",
    "enum": "Choice",
    "array": "List",
    "object": "Group",
    "null": "(none)",
}


class TooLargeError(Exception):
    """No form could show the answer."""


@dataclass
class Builder:
    """Builds the fields of one record, or of one call's arguments.

    Attributes:
        change: What the reviewer clicked, if anything: a verb, a field's name and an id.
        agreeing: How many samples gave the model's whole answer.
        is_call: Whether text counts to the letter, as an argument's does.
    """

    shapes: Shapes
    change: tuple[str, str, str]
    agreeing: int
    is_call: bool
    _count: int = 0

    def build(self, place: Place) -> Field:
        """Return the field for a place, which holds what was typed there."""
        self._count += 1
        if self._count > _MOST_FIELDS or place.depth > _DEEPEST:
            raise TooLargeError
        options = self._options(place)
        own = self._shape_of(options, place.own)
        rivals = place.rivals
        if own and own["type"] in ("object", "array"):  # whose parts show the differences
            rivals = [rival for rival in rivals if self._shape_of(options, rival.value) is not own]
        rivals = place.differing(rivals, own or options[0], exactly=self.is_call)
        values = [place.own, *(rival.value for rival in rivals)]
        for at, value in enumerate(values):
            if self.asked("take", place) == str(at):
                place = replace(place, start=value, typed={})
        field = Field(place.name, place.key, place.label, place.title, place.path)
        field.hint = str(place.rule("description", ""))
        shape = self._settle_kind(field, place, options)
        if shape is None or shape["type"] == "null":
            field.value = ABSENT if shape is None else None
        elif shape["type"] in ("object", "array"):
            alike = [r for r in place.rivals if self._shape_of(options, r.value) is shape]
            inner = place if shape is own else replace(place, own=ABSENT)
            start = place.start if self._shape_of(options, place.start) is shape else ABSENT
            inner = replace(inner, start=start, rivals=alike if shape is own else [])
            groups.fill(self, field, inner, shape)
        else:
            _fill_single(field, place, shape, options)
        self._offer(field, place, values, [rival.samples for rival in rivals], shape is own)
        return field

    def asked(self, verb: str, place: Place) -> str | None:
        """Return the id that came with a click on this place, if that is what was clicked."""
        return self.change[2] if self.change[:2] == (verb, place.name) else None

    def _options(self, place: Place) -> list[Shape]:
        """A value that its schema forbids still has to be seen."""
        options = self.shapes.at(place.schema, [place.own])
        for value in (place.own, place.start, *(rival.value for rival in place.rivals)):
            if value is not ABSENT and not self.shapes.choose(options, value):
                options = [*options, {"type": type_of(value)}]
        return options

    def _shape_of(self, options: list[Shape], value: Any) -> Shape | None:
        return None if value is ABSENT else self.shapes.choose(options, value)

    def _settle_kind(self, field: Field, place: Place, options: list[Shape]) -> Shape | None:
        """Return the shape that a field takes. One that may take several gets a choice of them."""
        real = [shape for shape in options if shape["type"] != "null"]
        is_single = len(real) == 1 and real[0]["type"] not in ("object", "array")
        may_go = not place.is_required and ABSENT in (place.own, place.start)
        if is_single or (len(options) == 1 and not may_go):
            return (real or options)[0]
        kinds: dict[str, Shape | None] = {str(at): shape for at, shape in enumerate(options)}
        start = self._shape_of(options, place.start)
        if may_go or start is None or place.typed.get(f"kind:{place.name}") == "":
            kinds[""] = None
        field.kind = next(id for id, shape in kinds.items() if shape is start)
        if (chosen := place.typed.get(f"kind:{place.name}")) in kinds:
            field.kind = str(chosen)
        nothing = "Choose…" if place.is_required else texts.words(ABSENT)
        field.kinds = [(id, _name(s) if s else nothing) for id, s in kinds.items()]
        return kinds[field.kind]

    def _offer(
        self, field: Field, place: Place, values: list[Any], counts: list[int], is_own_shape: bool
    ) -> None:
        """Offer the samples' values, and the way back to the model's."""
        field.is_changed = not same_value(field.value, place.own)
        field.is_doubtful |= bool(counts)
        if not counts and (place.own is ABSENT or (field.is_group and is_own_shape)):
            return
        agreeing = self.agreeing + sum(rival.samples for rival in place.rivals) - sum(counts)
        field.offers[:0] = [
            Offer(
                texts.words(value),
                f"take {place.name} {at}",
                samples,
                is_own=not at,
                is_chosen=same_value(field.value, value),
            )
            for at, (value, samples) in enumerate(zip(values, [agreeing, *counts], strict=True))
        ]


def _fill_single(field: Field, place: Place, shape: Shape, options: list[Shape]) -> None:
    choices, is_text = texts.options_of(shape), shape["type"] == "string"
    field.control = "text" if is_text else "choice" if choices else "number"
    blank = _blank(place, is_text, has_null=len(options) > 1 and not field.kinds)
    is_typed = place.name in place.typed
    field.text = place.typed[place.name] if is_typed else texts.write(shape, place.start)
    field.options = [(json.dumps(choice), texts.words(choice)) for choice in choices]
    is_tag = len(choices) == 1 and (place.is_required or place.rule("default") == choices[0])
    if is_tag and len(options) == 1 and (field.text or place.is_new):  # it names a union's member
        field.text = field.options[0][0]
    field.blank = _blank_words(place, shape, blank)
    field.may_be_empty = is_text and blank != ""
    if field.text if is_text else field.text.strip():
        try:
            field.value = texts.read(shape, field.text, place.own)
        except ValueError as error:
            field.value, field.reason = field.text, str(error)
    elif is_typed:
        field.value = "" if field.may_be_empty and f"empty:{place.name}" in place.typed else blank
    else:
        field.value = "" if place.start == "" else blank


def _blank(place: Place, is_text: bool, *, has_null: bool) -> Any:
    """Return what an empty control stands for."""
    if place.own is ABSENT and not place.is_required:
        return ABSENT
    if has_null:
        return None
    return "" if is_text and place.own is not ABSENT else ABSENT


def _blank_words(place: Place, shape: Shape, blank: Any) -> str:
    default = place.rule("default")
    if blank is ABSENT and not place.is_required:
        return texts.words(ABSENT) if default is ABSENT else f"{texts.words(default)}, by default"
    if blank is None:
        return texts.words(None)
    return FORMATS[shape["format"]][2] if shape.get("format") in FORMATS else ""


def _name(shape: Shape) -> str:
    title = shape.get("title") if shape["type"] in ("object", "enum") else None
    return str(title or _KINDS[shape["type"]])
