"""The fields of a form: each value of an answer, built from its schema and from what was typed."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import Enum
from itertools import count
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote

from howsure._core.display import as_text
from howsure._gate.edits import FORMATS, json_data, not_one_of
from howsure._gate.shapes import NUMBER, Shape, Shapes, is_decimal, is_open, is_type, schema_in
from howsure.parsers.types.calls import same_value
from howsure.parsers.types.values import Path, key_of, pair_up, walk

Control = Literal["text", "number", "choice", "json", "fixed", "none", "object", "array"]
_WIDEST_ROW = 5
_WHOLE = re.compile(r"[+-]?\d{1,999}", re.ASCII)
_MOST_FIELDS = 5000
_DEEPEST = 32
_JSON: Shape = {"type": "json"}
_REMOVED = "!"  # marks a row's id, in which it cannot occur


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
        kinds: The same for a group that may be given or not.
        kind: The one of those that it has.
        blank: What an empty control stands for, in words, or the form that it takes.
        may_be_empty: Whether empty text is a value of its own, beside `blank`.
        rows: The id of each part that may be removed, and of each that was, in their order.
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


def as_sent(text: str) -> str:
    """Return text as it comes back from a browser that was shown it, once CR LF is LF."""
    return re.sub("\r\n?", "\n", text.encode(errors="replace").decode()).replace("\0", "\ufffd")


def like(own: Any, text: str) -> str:
    """Return typed text with the line ends of the model's own, and that itself if untouched."""
    if not isinstance(own, str):
        return text
    if text == as_sent(own):
        return own
    return text.replace("\n", "\r\n") if 0 < own.count("\r\n") == own.count("\n") else text


def write(shape: Shape, value: Any) -> str:
    """Return what a control holds for a value."""
    if value is None or value is ABSENT:
        return ""
    if shape is _JSON:
        return as_sent(json.dumps(value, indent=2, ensure_ascii=False))
    if options := options_of(shape):  # for "2.0" among 1, 2 and 3, a browser would pick the first
        return json.dumps(next((each for each in options if same_value(each, value)), value))
    return as_sent(as_text(value))


def read(shape: Shape, text: str, own: Any) -> Any:
    """Return the value of a control that is not blank. An untouched one is exactly the model's.

    Raises:
        ValueError: If the text is no value of the shape.
    """
    is_comparable = own is not ABSENT and (shape is _JSON or is_type(shape, own))
    if is_comparable and text == write(shape, own):
        return own
    if shape is _JSON:
        return json_data(text)
    if shape["type"] == "string":
        return text.strip() if shape.get("format") in FORMATS else like(own, text)
    options = {json.dumps(option): option for option in options_of(shape)}
    if text in options:
        return options[text]
    if options or (number := _number(shape, text.strip(), own)) is None:
        raise ValueError(not_one_of([shape], text))
    return number


def options_of(shape: Shape) -> list[Any]:
    """Return the values of a shape that has only a few."""
    return [True, False] if shape["type"] == "boolean" else list(shape.get("enum", ()))


def words(value: Any) -> str:
    """Return a value on one line, for a person."""
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {words(item)}" for key, item in value.items()) or "(nothing)"
    if isinstance(value, list):
        return "; ".join(map(words, value)) or "(nothing)"
    if value is ABSENT or value is None:
        return "(none)" if value is None else "(left out)"
    return as_text(value) or "(empty text)"


def _number(shape: Shape, text: str, own: Any) -> Any:
    """A comma is never read: "1,250" is a thousand times more in one country than in another."""
    if shape["type"] == "integer":
        return int(text) if _WHOLE.fullmatch(text) else None
    if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        return None
    is_exact = Decimal(text) == Decimal(str(float(text)))
    if is_decimal(shape) and (isinstance(own, str) or own in (None, ABSENT) or not is_exact):
        return text
    is_whole = _WHOLE.fullmatch(text) and not (isinstance(own, float) and is_exact)
    return int(text) if is_whole else float(text)


def pair_rows(own: Sequence[Any], other: Sequence[Any]) -> dict[int, int]:
    """Return the position in `other` of each row of `own` that it has, perhaps changed."""
    both = enumerate(zip(own, other, strict=False))
    pairs = {at: at for at, (one, two) in both if same_value(one, two)}
    places: dict[Hashable, list[int]] = defaultdict(list)
    for at, row in enumerate(other):
        if at not in pairs:
            places[key_of(row)].append(at)
    for at, row in enumerate(own):
        if at not in pairs and (equal := places[key_of(row)]):
            pairs[at] = equal.pop(0)
    taken = set(pairs.values())
    left = {at: _values(row) for at, row in enumerate(own) if at not in pairs}
    right = {at: _values(row) for at, row in enumerate(other) if at not in taken}
    pairs |= pair_up(left, right)
    spare = dict.fromkeys(sorted(right.keys() - pairs.values()))
    # A row with nothing in common is the same row only in the same place, or if it has no fields.
    for at in [at for at in left if at not in pairs and at in spare]:
        pairs[at] = at
        del spare[at]
    plain = (at for at in left if at not in pairs and not left[at])
    return pairs | dict(zip(plain, spare, strict=False))


def _values(row: Any) -> set[Hashable]:
    return {(path, key_of(value)) for path, value in walk(row)}


@dataclass(frozen=True)
class FieldSpec:
    """What a field is built from.

    Attributes:
        name: The field's name in the form.
        path: The path of the model's value in `field_confidence`.
        own: The model's value.
        start: The value that the field holds unless another was typed.
        rivals: What the samples that gave another answer have here.
        typed: The form's fields, as they were posted.
        call: Which of several calls it belongs to, as the end of a title.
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
    call: str = ""
    depth: int = 0

    def inner(self, id: str, key: str | int, **values: Any) -> "FieldSpec":
        """Return the spec of a field inside this one."""
        return replace(
            self,
            name=f"{self.name}/{id}",
            path=f"{self.path}.{key if isinstance(key, str) else id}".removeprefix("."),
            key=key,
            label=label_of(key) if isinstance(key, str) else str(key + 1),
            title=title_of(key, self.title),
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


def title_of(key: str | int, within: str) -> str:
    """Return what a value is called wherever a page names it. Rows count from 1."""
    part, link = (label_of(key), "in") if isinstance(key, str) else (f"row {key + 1}", "of")
    return f"{part} {link} {within}" if within else part


def changes(old: Any, new: Any, title: str = "") -> list[tuple[str, Any, Any]]:
    """Return each place where two answers differ, with its title and its two values."""
    parts: list[tuple[str | int, Any, Any]] = []
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(key, old.get(key, ABSENT), new.get(key, ABSENT)) for key in old | new]
    elif isinstance(old, list) and isinstance(new, list) and title:
        pairs = pair_rows(old, new)
        parts = [(at, row, new[pairs[at]] if at in pairs else ABSENT) for at, row in enumerate(old)]
        parts += [(at, ABSENT, new[at]) for at in sorted({*range(len(new))} - {*pairs.values()})]
    found = [each for key, a, b in parts for each in changes(a, b, title_of(key, title))]
    return found or ([] if same_value(old, new) else [(title, old, new)])


class TooLargeError(Exception):
    """No form could show the answer."""


@dataclass
class FieldBuilder:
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

    def build(self, spec: FieldSpec) -> Field:
        """Return the field for a place, which holds what was typed there."""
        self._count += 1
        if self._count > _MOST_FIELDS or spec.depth > _DEEPEST:
            raise TooLargeError
        options = self.shapes.at(spec.schema, [spec.own])
        has_null = spec.own is None or any(shape["type"] == "null" for shape in options)
        shape = self._shape_at(spec, options, has_null=has_null)
        is_group = shape["type"] in ("object", "array")
        has_parts = is_group and _is_given(spec.own)  # which then show the differences
        rivals = [rival for rival in spec.rivals if not (has_parts and _is_given(rival.value))]
        rivals = spec.differing(rivals, shape, exactly=self.is_call)
        values = [spec.own, *(rival.value for rival in rivals)]
        for at, value in enumerate(values):
            if self.asked("take", spec) == str(at):
                spec = replace(spec, start=value, typed={})
        field = Field(spec.name, spec.key, spec.label, spec.title + spec.call, spec.path)
        field.hint = str(spec.rule("description", ""))
        if not is_group:
            _fill_single(field, spec, shape, has_null=has_null)
        elif _choose_kind(field, spec, has_null=has_null):
            own, start = (each if _is_given(each) else ABSENT for each in (spec.own, spec.start))
            alike = [rival for rival in spec.rivals if has_parts and _is_given(rival.value)]
            _fill_group(self, field, replace(spec, own=own, start=start, rivals=alike), shape)
        self._offer(field, spec, values, [rival.samples for rival in rivals], has_parts)
        return field

    def asked(self, verb: str, spec: FieldSpec) -> str | None:
        """Return the id that came with a click on this place, if that is what was clicked."""
        return self.change[2] if self.change[:2] == (verb, spec.name) else None

    def _shape_at(self, spec: FieldSpec, options: list[Shape], *, has_null: bool) -> Shape:
        """Return the one shape that every value here has. Where there is none, JSON is typed.

        That goes for a value that its schema forbids too, which still has to be seen.
        """
        real = [shape for shape in options if shape["type"] != "null"]
        given = filter(_is_given, [spec.own, *(rival.value for rival in spec.rivals)])
        taken = [self.shapes.choose(real, value) for value in given] or [*real] or [None]
        if spec.start is not ABSENT and not (spec.start is None and has_null):
            taken.append(self.shapes.choose(real, spec.start))
        shape = taken[0]
        if not shape or any(o is not shape for o in taken) or f"json:{spec.name}" in spec.typed:
            return _JSON
        return shape if len(real) == 1 or shape["type"] in ("object", "array", "string") else _JSON

    def _offer(
        self, field: Field, spec: FieldSpec, values: list[Any], counts: list[int], has_parts: bool
    ) -> None:
        """Offer the samples' values, and the way back to the model's."""
        field.is_changed = not same_value(field.value, spec.own)
        field.is_doubtful |= bool(counts)
        if not counts and (spec.own is ABSENT or (field.is_group and has_parts)):
            return
        agreeing = self.agreeing + sum(rival.samples for rival in spec.rivals) - sum(counts)
        field.offers[:0] = [
            Offer(
                words(value),
                f"take {spec.name} {at}",
                samples,
                is_own=not at,
                is_chosen=same_value(field.value, value),
            )
            for at, (value, samples) in enumerate(zip(values, [agreeing, *counts], strict=True))
        ]


def _is_given(value: Any) -> bool:
    return value is not None and value is not ABSENT


def _choose_kind(field: Field, spec: FieldSpec, *, has_null: bool) -> bool:
    """Let a group be null or left out, where it may. Returns whether it is given."""
    chosen = spec.typed.get(f"kind:{spec.name}")
    kinds = {"given": "Given", **({"null": words(None)} if has_null else {})}
    if not spec.is_required and (ABSENT in (spec.own, spec.start) or chosen == "absent"):
        kinds["absent"] = words(ABSENT)
    start = "given" if _is_given(spec.start) else "null" if spec.start is None else [*kinds][-1]
    field.kind = chosen if chosen in kinds else start
    field.kinds = list(kinds.items()) if len(kinds) > 1 else []
    field.value = None if field.kind == "null" else ABSENT
    return field.kind == "given"


def _fill_single(field: Field, spec: FieldSpec, shape: Shape, *, has_null: bool) -> None:
    choices, is_text = options_of(shape), shape["type"] == "string"
    plain: Control = "text" if is_text else "choice" if choices else "number"
    field.control = "json" if shape is _JSON else plain
    blank = None if has_null and (spec.is_required or spec.own is not ABSENT) else ABSENT
    is_typed = spec.name in spec.typed
    field.text = spec.typed[spec.name] if is_typed else write(shape, spec.start)
    field.options = [(json.dumps(choice), words(choice)) for choice in choices]
    if len(choices) == 1 and spec.is_required and not has_null:
        field.text = field.text or field.options[0][0]
    field.blank = _blank_words(spec, shape, blank)
    field.may_be_empty = is_text
    if field.text.strip() or (is_text and field.text and field.text == write(shape, spec.own)):
        try:
            field.value = read(shape, field.text, spec.own)
        except ValueError as error:
            field.value, field.reason = field.text, str(error)
    elif is_text and (f"empty:{spec.name}" in spec.typed if is_typed else spec.start == ""):
        field.value = ""
    else:
        field.value = blank


def _blank_words(spec: FieldSpec, shape: Shape, blank: Any) -> str:
    default = spec.rule("default")
    if blank is ABSENT and not spec.is_required:
        return words(ABSENT) if default is ABSENT else f"{words(default)}, by default"
    if blank is None:
        return words(None)
    return FORMATS[shape["format"]][2] if shape.get("format") in FORMATS else ""


def _fill_group(builder: FieldBuilder, field: Field, spec: FieldSpec, shape: Shape) -> None:
    """Give an object's or a list's field its parts, and the value that they add up to."""
    if shape["type"] == "object":
        field.control = "object"
        _fill_object(builder, field, spec, shape)
        kept = (part for part in field.parts if part.value is not ABSENT)
        field.value = {part.key: part.value for part in kept}
    else:
        field.control = "array"
        _fill_list(builder, field, spec, shape)
        for part in field.parts:
            if part.value is ABSENT:
                part.value, part.reason = None, "fill it in or remove it"
        field.value = [part.value for part in field.parts]


def _fill_object(builder: FieldBuilder, field: Field, spec: FieldSpec, shape: Shape) -> None:
    own = {} if spec.own is ABSENT else spec.own
    start = {} if spec.start is ABSENT else spec.start
    names, required = shape.get("properties", {}), shape.get("required")

    def part(key: str, is_required: bool, start: Any) -> FieldSpec:
        rivals = [Rival(value.get(key, ABSENT), samples) for value, samples in spec.rivals]
        values = {"own": own.get(key, ABSENT), "start": start, "rivals": rivals}
        schema = schema_in(shape, key)
        return spec.inner(id_of(key), key, schema=schema, is_required=is_required, **values)

    for key in names:
        is_required = isinstance(required, list) and key in required
        field.parts.append(builder.build(part(key, is_required, start.get(key, ABSENT))))
    if not is_open(shape):
        is_kept = shape.get("additionalProperties") is not False
        field.parts += [_fixed(part(k, False, ABSENT), is_kept) for k in own if k not in names]
        return
    field.can_add = not names
    others = {key: item for value, _ in spec.rivals for key, item in value.items()}
    known = {id_of(k): (k, item) for k, item in (others | own | start).items() if k not in names}
    rows = _rows(builder, spec, [id_of(key) for key in start if key not in names])
    if (added := builder.asked("add", spec)) is not None:
        name = spec.typed.get(f"new:{spec.name}", "").strip()
        rows |= {id: True for id in [added or (name and id_of(name))] if id}
    for id, is_there in rows.items():
        key, value = known.get(id, (unquote(id), ABSENT))
        if key not in names:
            row = builder.build(replace(part(key, True, value), label=key))
            _add_row(field, id, row, {key: row.value}, is_there=is_there)
    for id, (key, value) in known.items():
        samples = sum(samples for other, samples in spec.rivals if key in other)
        if id not in rows and (samples or key in own):
            _offer_row(field, id, {key: value}, samples, key in own)


def _fill_list(builder: FieldBuilder, field: Field, spec: FieldSpec, shape: Shape) -> None:
    """The model's rows go by their positions, those of other samples by `r`, new ones by `n`."""
    own = [] if spec.own is ABSENT else spec.own
    start = [] if spec.start is ABSENT else spec.start
    paired = [(rival, pair_rows(own, rival.value)) for rival in spec.rivals]
    extra = _extra_rows(paired)
    origins = {to: str(at) for at, to in pair_rows(own, start).items()}
    starts = {origins.get(at, f"n{at}"): row for at, row in enumerate(start)}
    if spec.start is ABSENT:
        starts = {f"n{at}": ABSENT for at in range(len(shape.get("prefixItems", ())))}
    rows = _rows(builder, spec, list(starts))
    spare = {str(at): (at, Rival(row, 0)) for at, row in enumerate(own)} | extra
    if (added := builder.asked("add", spec)) == "":
        rows[next(id for n in count() if (id := f"n{n}") not in {*rows, *starts})] = True
    elif added in rows:
        rows[added] = True
    elif added in spare:
        listed, at = list(rows.items()), spare[added][0]
        rows = dict([*listed[:at], (added, True), *listed[at:]])
    is_fixed = "prefixItems" in shape and shape.get("minItems") == shape.get("maxItems", -1)
    field.can_add = not is_fixed and sum(rows.values()) < shape.get("maxItems", math.inf)
    for id, is_there in rows.items():
        at = len(field.parts)
        is_own = id in spare and id not in extra
        rivals = [
            Rival(rival.value[pairs[int(id)]], rival.samples)
            for rival, pairs in paired
            if is_own and int(id) in pairs
        ]
        first = starts.get(id, spare[id][1].value if id in spare else ABSENT)
        values = {"own": own[int(id)] if is_own else ABSENT, "start": first, "rivals": rivals}
        row = builder.build(spec.inner(id, at, schema=schema_in(shape, at), **values))
        if without := [r.samples for r, pairs in paired if is_own and int(id) not in pairs]:
            row.offers.append(Offer("", f"remove {spec.name} {id}", sum(without), "Leave out"))
            row.is_doubtful = True
        _add_row(field, id, row, row.value, is_there=is_there)
        row.is_row = not is_fixed
    for id, (_, (value, samples)) in spare.items():
        if id not in rows:
            _offer_row(field, id, value, samples, id not in extra)
    if any(sorted(pairs) != sorted(pairs, key=pairs.__getitem__) for _, pairs in paired):
        field.is_doubtful, field.doubt = True, "Some samples gave these in another order."


def _extra_rows(paired: list[tuple[Rival, dict[int, int]]]) -> dict[str, tuple[int, Rival]]:
    """Return each row that only other samples have, with its position there."""
    found: dict[Any, tuple[int, Rival]] = {}
    for (rows, samples), pairs in paired:
        for at in sorted(set(range(len(rows))) - set(pairs.values())):
            position, first = found.get(key := key_of(rows[at]), (at, Rival(rows[at], 0)))
            found[key] = position, Rival(first.value, first.samples + samples)
    return {f"r{at}": row for at, row in enumerate(found.values())}


def _rows(builder: FieldBuilder, spec: FieldSpec, otherwise: list[str]) -> dict[str, bool]:
    """Return by its id whether each row is there. One that was removed keeps its place."""
    typed, removed = spec.typed.get(f"rows:{spec.name}"), builder.asked("remove", spec)
    ids = otherwise if typed is None else typed.split()
    return {id.removeprefix(_REMOVED): id != removed and id[0] != _REMOVED for id in ids}


def _add_row(field: Field, id: str, row: Field, shown: Any, *, is_there: bool) -> None:
    row.is_row = True
    field.rows.append(id if is_there else _REMOVED + id)
    if is_there:
        field.parts.append(row)
    elif row.value not in (ABSENT, {}):
        _offer_row(field, id, shown, 0, is_own=True)


def _offer_row(field: Field, id: str, value: Any, samples: int, is_own: bool) -> None:
    verb = "Put back" if is_own else "Add"
    field.offers.append(Offer(words(value), f"add {field.name} {id}", samples, verb))
    field.is_doubtful |= not is_own


def _fixed(spec: FieldSpec, is_kept: bool) -> Field:
    """Show a value that the schema has no field for, such as one that its class computes."""
    field = Field(spec.name, spec.key, spec.label, spec.title + spec.call, control="fixed")
    field.text, field.value = words(spec.own), spec.own if is_kept else ABSENT
    field.hint = "Not a field of the schema" + ("." if is_kept else ", so an edit leaves it out.")
    return field
