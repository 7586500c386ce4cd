"""Find where a reply writes its answer, as offsets into the reply's own text."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from howsure._core.estimate import Reading
from howsure.parsers.lenient.cleanup import is_answer_key
from howsure.parsers.lenient.final_answer import final_proposal
from howsure.parsers.lenient.labels import Field
from howsure.parsers.lenient.scan import Proposal, Scan, cued_proposals
from howsure.parsers.text.markup import json_values, sentences
from howsure.parsers.text.normalise import SHORT, words
from howsure.parsers.types import AnswerType

_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s,:]*")
_MARKS = re.compile(r"""[\s(\["'*_`]*""")
_WORD_END = re.compile(r"\w(?!\w|[.,/:]\d)")
_SENTENCE_MARK = re.compile(r"[\n!?。！？，…]|[,;]\s|[.:：]\Z")
_MOST_WORDS = 12
_MOST_REPEATS = 5


class JsonPlace(NamedTuple):
    """A value's start and end, and those of the values inside it by key or position."""

    start: int
    end: int
    children: dict[str | int, "JsonPlace"]


def json_place(text: str, start: int) -> JsonPlace | None:
    """Return the place of the valid JSON value at `start`, unless it is nested too deeply."""
    try:
        return _json_place(text, start)
    except RecursionError:
        return None


def _json_place(text: str, start: int) -> JsonPlace:
    if text[start] not in "[{":
        return JsonPlace(start, _DECODER.raw_decode(text, start)[1], {})
    children: dict[str | int, JsonPlace] = {}
    at = _after_gap(text, start + 1)
    while text[at] not in "]}":
        key: str | int = len(children)
        if text[start] == "{":
            key, at = _DECODER.raw_decode(text, at)
        children[key] = child = _json_place(text, _after_gap(text, at))
        at = _after_gap(text, child.end)
    return JsonPlace(start, at + 1, children)


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


class AnswerPlace(NamedTuple):
    """The characters that settle an answer. `json` is set where the answer is a JSON object."""

    start: int
    end: int
    json: JsonPlace | None = None


def read_unrated(text: str, answer_type: AnswerType) -> Reading:
    """Read a reply that was asked for no confidence. One that it states anyway is left out."""
    proposal = _proposal(Scan(text, answer_type))
    return Reading(answer=proposal.answer, unit=proposal.unit) if proposal else Reading()


def places_of(text: str, answer_type: AnswerType) -> list[AnswerPlace]:
    """Return the place of the answer that `read_unrated` finds, or none if that is not certain.

    Where the reply repeats itself, the places of its first answers follow: it was decided there.
    """
    scan = Scan(text, answer_type)
    final = _proposal(scan)
    if final is None or final.answer is None:
        return []
    first = islice(
        (each for each in _earlier(scan, final) if scan.agree(each, final)), _MOST_REPEATS
    )
    places = [_place(text, scan, proposal) for proposal in (final, *first)]
    return [] if None in places else list(filter(None, places))


def _earlier(scan: Scan, final: Proposal) -> Iterator[Proposal]:
    """Yield the answers ahead of the last: in the opening sentence, announced, or labelled."""
    opening = scan.text[: min([final.start, *(field.start for field in scan.fields)])]
    bare = scan.proposal(Field("answer", "", 0, 0, opening))
    if scan.answer_type.verbatim or scan.answer_type.is_exactly(bare.span):
        yield bare
    elif opening.strip() and not scan.answer_type.structured:  # a sentence may end with it
        sentence = sentences(opening)[0]
        for word in list(re.finditer(r"(?<!\S)\S", sentence))[: -_MOST_WORDS - 1 : -1]:
            at = opening.find(sentence) + word.start()
            ending = scan.proposal(Field("answer", "", at, at, sentence[word.start() :]))
            if scan.agree(ending, final) and scan.answer_type.is_exactly(ending.span):
                yield ending
                break
    cues = [field for field in scan.fields if field.kind == "cue"]
    yield from (cued for cued in cued_proposals(scan, 0, cues) if cued.start < final.start)
    for field in scan.fields:
        if field.kind == "answer" and field.start < final.start:
            yield scan.proposal(field)


def _place(text: str, scan: Scan, proposal: Proposal) -> AnswerPlace | None:
    answer_type = scan.answer_type
    if (found := _value(text, scan, proposal)) is None or answer_type.verbatim:
        return found
    if answer_type.structured:
        values = json_values(text[found.start : found.end])
        place = next((json_place(text, found.start + at) for at, _, _ in values), None)
        return AnswerPlace(place.start, place.end, place) if place else found
    is_set = answer_type.schema.get("type") == "array"  # where a list ends is part of the answer
    return found if is_set else _deciding(text, found, answer_type, proposal)


def _proposal(scan: Scan) -> Proposal | None:
    """Where no confidence is asked for, a phrase is an answer as it stands. A sentence is talk."""
    proposal, text = final_proposal(scan), scan.text.strip()
    if proposal is not None or scan.fields or len(words(text)) > SHORT // 2:
        return proposal
    phrase = text.removesuffix(".") if text.istitle() else text
    return (
        None
        if _SENTENCE_MARK.search(phrase)
        else scan.proposal(Field("answer", "", 0, 0, scan.text))
    )


def _value(text: str, scan: Scan, proposal: Proposal) -> AnswerPlace | None:
    """Return where the words that were read stand, however the reply is marked up."""
    if (at := scan.text.rfind(proposal.span, proposal.start, proposal.end)) >= 0:
        start, end = scan.origin(at, at + len(proposal.span))
        if start < end and not any(_replies_in_json(text, start)):
            return AnswerPlace(start, end)
    start, end = scan.origin(proposal.start, proposal.end)
    for reply in _replies_in_json(text, start):
        is_text = text[reply.start] == '"'
        return AnswerPlace(reply.start + is_text, reply.end - is_text)
    closing = _MARKS.match(text, end)  # cleaning has dropped these marks from `scan.text`
    at = text.rfind(proposal.span, start, closing.end() if closing else end)
    return AnswerPlace(at, at + len(proposal.span)) if at >= 0 else None


def _replies_in_json(text: str, start: int) -> Iterator[JsonPlace]:
    """Yield the value under the answer's key, of a reply in JSON that covers a place."""
    for first, last, _ in json_values(text):
        is_after_label = re.search(r"(?i:answer)\W*\Z", text[max(0, first - 30) : first])
        if first <= start < last and not is_after_label:
            place = json_place(text, first)
            while place and not any(is_answer_key(str(key)) for key in place.children):
                inner = list(place.children.values())
                place = inner[0] if len(inner) == 1 else None
            if place:
                answers = [v for key, v in place.children.items() if is_answer_key(str(key))]
                yield answers[-1]


def _deciding(
    text: str, value: AnswerPlace, answer_type: AnswerType, proposal: Proposal
) -> AnswerPlace:
    """Return the fewest opening words that give the answer: the `B` of `B. Paris`."""
    marks = _MARKS.match(text, value.start, value.end)
    start = marks.end() if marks else value.start
    for word in islice(_WORD_END.finditer(text, start, value.end), _MOST_WORDS):
        opening = text[start : word.end()]
        answer = answer_type.read(opening)
        is_same = answer is not None and answer_type.same(answer, proposal.answer)
        if is_same and answer_type.unit(opening) == proposal.unit:
            return AnswerPlace(start, word.end())
    return value
