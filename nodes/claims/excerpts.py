"""Find the parts of the evidence that a sentence would rest on, by the words that they share."""

from collections import Counter
from collections.abc import Sequence
from math import fsum, log
from textwrap import wrap
from typing import NamedTuple

import regex

from howsure.nodes.claims.evidence import Passage
from howsure.parsers.claims.sentences import split_sentences

# A word's first letters stand for all its forms. Scripts without spaces go by the character.
_TERM = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\d+|(\p{L}[\p{L}\p{M}]*)")
_STEM = 5
_LONGEST = 300  # characters
_MOST = 3
_COVERED = 0.25  # what a word still counts once it has been found


class Excerpt(NamedTuple):
    """A sentence of a passage, or a stretch of a long one. Passages are numbered from 1."""

    passage: int
    place: int
    text: str
    terms: frozenset[str]


def excerpts_of(passages: Sequence[Passage]) -> list[Excerpt]:
    """Cut the passages up. An empty one counts too, since it shows that nothing was found."""
    excerpts: list[Excerpt] = []
    for number, passage in enumerate(passages, start=1):
        sentences = split_sentences(passage.shown)
        texts = [text for sentence in sentences for text in wrap(sentence.text, _LONGEST)]
        for text in texts or [passage.shown.strip()[:_LONGEST]]:
            excerpts.append(
                Excerpt(number, len(excerpts), text, _terms(f"{passage.origin} {text}"))
            )
    return excerpts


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
