"""Find the parts of the evidence that a sentence would rest on, by the words that they share."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from math import fsum, log
from typing import NamedTuple

import regex

from howsure.nodes.claims.evidence import Passage, aside
from howsure.parsers.claims.nested import LONGEST, stretches_of
from howsure.parsers.claims.outline import outline

# A word's first letters stand for all its forms. Scripts without spaces go by the character.
_TERM = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\d+|(\p{L}[\p{L}\p{M}]*)")
_STEM = 5
_MOST = 3
_COVERED = 0.25  # what a word still counts once it has been found

_outline = lru_cache(maxsize=1)(outline)  # the pieces of a long passage come in turn


class Excerpt(NamedTuple):
    """A sentence, row or record of a passage, or a stretch of one. Passages are numbered from 1."""

    passage: int
    place: int
    text: str
    terms: frozenset[str]


def excerpts_of(passages: Sequence[Passage]) -> list[Excerpt]:
    """Cut the passages up. An empty one counts too, since it shows that nothing was found."""
    excerpts: list[Excerpt] = []
    for number, passage in enumerate(passages, start=1):
        texts = _laid_out(passage) or stretches_of(passage.shown)
        of_origin = _terms(aside(passage.origin))
        for text in texts or [passage.shown.strip()[:LONGEST]]:
            excerpts.append(Excerpt(number, len(excerpts), text, of_origin | _terms(text)))
    return excerpts


def _laid_out(passage: Passage) -> list[str]:
    """Return the parts of a layout that are shown. Their header or keys may be in another piece."""
    start = passage.text.find(passage.shown)
    end = start + len(passage.shown)
    return [part.text for part in _outline(passage.text) if part.start < end and start < part.end]


def closest(sentence: str, excerpts: Sequence[Excerpt]) -> list[Excerpt]:
    """Return a few excerpts that together have most of a sentence's rarer words, the best first."""
    counts = Counter(term for excerpt in excerpts for term in excerpt.terms)
    weights = {t: log(1 + len(excerpts) / counts[t]) for t in _terms(sentence) if t in counts}
    left, chosen = list(excerpts), list[Excerpt]()
    while left and len(chosen) < _MOST:
        best = max(left, key=lambda each: fsum(weights.get(term, 0) for term in each.terms))
        weights = {
            t: weight * (_COVERED if t in best.terms else 1) for t, weight in weights.items()
        }
        left.remove(best)
        chosen.append(best)
    return chosen


def _terms(text: str) -> frozenset[str]:
    found = _TERM.finditer(text.casefold())
    return frozenset(term[0][:_STEM] if term[1] else term[0] for term in found)
