"""The node that gives each sample the probability of its answer."""

import math
from functools import partial
from typing import Any

from howsure._core.estimate import Guess, Sample
from howsure.nodes.scoring.fields import Fields
from howsure.nodes.settings import Settings
from howsure.nodes.state import State
from howsure.nodes.tokens.options import weigh_options
from howsure.nodes.tokens.records import weigh_record
from howsure.nodes.tokens.trail import Trail
from howsure.parsers.extract.place import Place, places_of
from howsure.parsers.text.units import agree
from howsure.parsers.types import AnswerType


def weigh(rules: Fields, settings: Settings, state: State) -> State:
    """Weigh every sample that has an answer."""
    return {"samples": [_weighed(s, state["asked"], rules) for s in state["samples"]]}


def _weighed(sample: Sample, answer_type: AnswerType, rules: Fields) -> Sample:
    """Only a first reply counts. A repair is shown its own answer, and so is sure of it."""
    if sample.answer is None or (call := sample.calls[0]).fault or not call.tokens:
        return sample
    trail, places = Trail(call.tokens), places_of(call.text, answer_type)
    each = (_weighed_at(trail, place, sample, answer_type, rules) for place in places)
    return min(each, key=lambda s: -1 if s.probability is None else s.probability, default=sample)


def _weighed_at(
    trail: Trail, place: Place, sample: Sample, answer_type: AnswerType, rules: Fields
) -> Sample:
    fields, others = dict[str, float](), list[tuple[Any, float]]()
    if place.json is not None:
        probability, fields = weigh_record(trail, place.json, sample.answer, rules)
    elif answer_type.spellings():
        probability, others = weigh_options(trail, place, answer_type, sample.answer)
    else:
        probability = _weigh_words(trail, place, answer_type)
        if probability is not None and sample.unit is None:
            others = _other_numbers(trail, place, answer_type)
    others.sort(key=lambda other: -other[1])
    return sample.updated(
        probability=probability,
        confidence=probability,
        field_probability=fields,
        guesses=[Guess(answer=answer, confidence=share) for answer, share in others],
    )


def _weigh_words(trail: Trail, place: Place, answer_type: AnswerType) -> float | None:
    """Return the probability of an open answer. No rival adds to it: it might go on otherwise."""
    if (own := trail.product(trail.over(place.start, place.end))) is None:
        return None
    opens = math.prod(trail.before(place.start).values())
    return opens * own * trail.stops(place.start, place.end, partial(_changes, answer_type))


def _changes(answer_type: AnswerType, written: str, rival: str) -> bool:
    """Say whether a token may make another answer. Only a number can go on and stay the same."""
    if answer_type.schema.get("type") != "number":
        return rival != "."
    written = written.replace("*", "")
    number, unit = answer_type.read(written), answer_type.unit(written)

    def is_other(text: str) -> bool:
        return answer_type.read(text) != number or not agree([unit, answer_type.unit(text)])

    # A mark, as in `12,` or `5 mg/`, shows what it means only by what follows it.
    longer = [] if rival[-1].isalnum() else [written + rival + more for more in ("500", "kg")]
    return "\n" not in written and (
        is_other(written + rival)
        or any(answer_type.read(text) is not None and is_other(text) for text in longer)
    )


def _other_numbers(trail: Trail, place: Place, answer_type: AnswerType) -> list[tuple[Any, float]]:
    """Return the numbers that differ only in the last token, by as many other digits."""
    *opening, last = trail.over(place.start, place.end)
    digits = trail.tokens[last].text
    if answer_type.schema.get("type") != "number" or trail.starts[last + 1] != place.end:
        return []
    reach, written = trail.product(opening) or 0, trail.text[place.start : trail.starts[last]]
    alike = (
        (answer_type.read((written + rival).strip()), reach * probability)
        for rival, probability in trail.rivals(last)
        if len(rival) == len(digits) and rival.lstrip().isdecimal() and digits.lstrip().isdecimal()
        if rival.lstrip() != digits.lstrip() and rival[0].isspace() == digits[0].isspace()
    )
    return [(number, share) for number, share in alike if number is not None]
