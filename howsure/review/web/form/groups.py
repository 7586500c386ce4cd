"""The fields inside an object or a list, and the rows that may be added to it or removed."""

from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from howsure._gate.shapes import Shape, is_open, schema_in
from howsure.parsers.types.values import key_of
from howsure.review.web.form import texts
from howsure.review.web.form.fields import ABSENT, Field, Offer, Rival
from howsure.review.web.form.places import Place, id_of
from howsure.review.web.form.rows import pair_rows

if TYPE_CHECKING:
    from howsure.review.web.form.building import Builder


def fill(builder: "Builder", field: Field, place: Place, shape: Shape) -> None:
    """Give an object's or a list's field its parts, and the value that they add up to."""
    if shape["type"] == "object":
        field.control = "object"
        _fill_object(builder, field, place, shape)
        kept = (part for part in field.parts if part.value is not ABSENT)
        field.value = {part.key: part.value for part in kept}
    else:
        field.control = "array"
        _fill_list(builder, field, place, shape)
        for part in field.parts:
            if part.value is ABSENT:
                part.value, part.reason = None, "fill it in or remove it"
        field.value = [part.value for part in field.parts]


def _fill_object(builder: "Builder", field: Field, place: Place, shape: Shape) -> None:
    own = {} if place.own is ABSENT else place.own
    start = {} if place.start is ABSENT else place.start
    names, required = shape.get("properties", {}), shape.get("required")

    def part(key: str, is_required: bool, start: Any) -> Place:
        rivals = [Rival(value.get(key, ABSENT), samples) for value, samples in place.rivals]
        values = {"own": own.get(key, ABSENT), "start": start, "rivals": rivals}
        schema = schema_in(shape, key)
        return place.inner(id_of(key), key, schema=schema, is_required=is_required, **values)

    for key in names:
        is_required = isinstance(required, list) and key in required
        field.parts.append(builder.build(part(key, is_required, start.get(key, ABSENT))))
    if not is_open(shape):
        is_kept = shape.get("additionalProperties") is not False
        field.parts += [_fixed(part(k, False, ABSENT), is_kept) for k in own if k not in names]
        return
    field.can_add = not names
    others = {key: item for value, _ in place.rivals for key, item in value.items()}
    known = {id_of(k): (k, item) for k, item in (others | own | start).items() if k not in names}
    rows = _rows(builder, place, [id_of(key) for key in start if key not in names])
    if (added := builder.asked("add", place)) is not None:
        name = place.typed.get(f"new:{place.name}", "").strip()
        rows += [id for id in [added or (name and id_of(name))] if id and id not in rows]
    for id in rows:
        key, value = known.get(id, (unquote(id), ABSENT))
        if key not in names:
            _add_row(field, id, builder.build(replace(part(key, True, value), label=key)))
    for id, (key, value) in known.items():
        samples = sum(samples for other, samples in place.rivals if key in other)
        if id not in rows and (samples or key in own):
            _offer_row(field, id, {key: value}, samples, key in own)


def _fill_list(builder: "Builder", field: Field, place: Place, shape: Shape) -> None:
    """The model's rows go by their positions, those of other samples by `r`, new ones by `n`."""
    own = [] if place.own is ABSENT else place.own
    start = [] if place.start is ABSENT else place.start
    paired = [(rival, pair_rows(own, rival.value)) for rival in place.rivals]
    extra = _extra_rows(paired)
    origins = {to: str(at) for at, to in pair_rows(own, start).items()}
    starts = {origins.get(at, f"n{at}"): row for at, row in enumerate(start)}
    if place.start is ABSENT:
        starts = {f"n{at}": ABSENT for at in range(len(shape.get("prefixItems", ())))}
    rows = _rows(builder, place, list(starts))
    spare = {str(at): (at, Rival(row, 0)) for at, row in enumerate(own)} | extra
    if (added := builder.asked("add", place)) == "":
        rows.append(next(id for n in count() if (id := f"n{n}") not in {*rows, *starts}))
    elif added in spare and added not in rows:
        rows.insert(spare[added][0], added)
    is_fixed = "prefixItems" in shape and shape.get("minItems") == shape.get("maxItems", -1)
    field.can_add = not is_fixed and len(rows) < shape.get("maxItems", len(rows) + 1)
    for at, id in enumerate(rows):
        is_own = id in spare and id not in extra
        rivals = [
            Rival(rival.value[pairs[int(id)]], rival.samples)
            for rival, pairs in paired
            if is_own and int(id) in pairs
        ]
        first = starts.get(id, spare[id][1].value if id in spare else ABSENT)
        values = {"own": own[int(id)] if is_own else ABSENT, "start": first, "rivals": rivals}
        row = builder.build(place.inner(id, at, schema=schema_in(shape, at), **values))
        if without := [r.samples for r, pairs in paired if is_own and int(id) not in pairs]:
            row.offers.append(Offer("", f"remove {place.name} {id}", sum(without), "Leave out"))
            row.is_doubtful = True
        _add_row(field, id, row)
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


def _rows(builder: "Builder", place: Place, otherwise: list[str]) -> list[str]:
    typed = place.typed.get(f"rows:{place.name}")
    rows = dict.fromkeys(otherwise if typed is None else typed.split())
    return [id for id in rows if id != builder.asked("remove", place)]


def _add_row(field: Field, id: str, row: Field) -> None:
    row.is_row = True
    field.rows.append(id)
    field.parts.append(row)


def _offer_row(field: Field, id: str, value: Any, samples: int, is_own: bool) -> None:
    verb = "Put back" if is_own else "Add"
    field.offers.append(Offer(texts.words(value), f"add {field.name} {id}", samples, verb))
    field.is_doubtful |= not is_own


def _fixed(place: Place, is_kept: bool) -> Field:
    """Show a value that the schema has no field for, such as one that its class computes."""
    field = Field(place.name, place.key, place.label, place.title, control="fixed")
    field.text, field.value = texts.words(place.own), place.own if is_kept else ABSENT
    field.hint = "Not a field of the schema" + ("." if is_kept else ", so an edit leaves it out.")
    return field
