"""Divide sentences and evidence among calls. Nothing is left out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from howsure.nodes.claims.evidence import Passage
from howsure.nodes.claims.state import Check
from howsure.parsers.claims.sentences import Sentence

T = TypeVar("T")

# All sizes are in characters.
_EVIDENCE = 32_000
_LEAST_EVIDENCE = 1_000  # a context window that cannot hold this is not the evidence's fault
_OVERLAP = 400  # so that a sentence that is cut at the end of one piece is whole in the next
_ANSWER = 12_000
_MOST_SENTENCES = 40


def divided(check: Check, sentences: Sequence[Sentence]) -> list[Check]:
    """Return checks that each fit one call, and that together put every sentence to all of it."""

    def size(place: int) -> int:
        return max(len(sentences[place].text), _ANSWER // _MOST_SENTENCES)

    parts = _parts(check.passages, _EVIDENCE) or [()]
    batches = list(_packed(check.places, size, _ANSWER))
    return [Check(check.voter, places, part) for part in parts for places in batches]


def smaller(check: Check, sentences: Sequence[Sentence]) -> list[Check]:
    """Divide a check that a model has no room for, or return nothing if that cannot be done."""
    evidence = sum(map(_size, check.passages))
    answer = sum(len(sentences[place].text) for place in check.places)
    half = len(check.places) // 2
    if evidence > _LEAST_EVIDENCE and (evidence > answer or not half):
        parts = _parts(check.passages, evidence * 3 // 5)
        if len(parts) > 1:
            return [check._replace(passages=part) for part in parts]
    halves = (check.places[:half], check.places[half:]) if half else ()
    return [check._replace(places=places) for places in halves]


def _parts(passages: Iterable[Passage], most: int) -> list[tuple[Passage, ...]]:
    pieces = (piece for passage in passages for piece in _pieces(passage, most))
    return list(_packed(pieces, _size, most))


def _pieces(passage: Passage, most: int) -> Iterator[Passage]:
    overlap = min(_OVERLAP, most // 4)
    for start in range(0, max(1, len(passage.shown) - overlap), most - overlap):
        yield passage._replace(shown=passage.shown[start : start + most])


def _size(passage: Passage) -> int:
    return len(passage.shown) + len(passage.origin)


def _packed(items: Iterable[T], size: Callable[[T], int], most: int) -> Iterator[tuple[T, ...]]:
    group: list[T] = []
    total = 0
    for item in items:
        if group and total + size(item) > most:
            yield tuple(group)
            group, total = [], 0
        group.append(item)
        total += size(item)
    if group:
        yield tuple(group)
