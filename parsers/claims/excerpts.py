"""Find the parts of the evidence that a sentence would rest on, by the words that they share.

A part keeps what it is read under. Alone, `status: lost` may be about any order, and `water damage`
may be covered or not.
"""

import ast
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import fsum, log
from textwrap import wrap
from typing import Any, NamedTuple

import regex

from howsure.parsers.claims.sentences import split_sentences

# Scripts without spaces go by the character.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]")
WORD = regex.compile(rf"{UNSPACED.pattern}|\d+|(?:(?!{UNSPACED.pattern})[\p{{L}}\p{{M}}])+")

_STEM = 5  # a word's first letters stand for all its forms
_LONGEST = 300  # characters
_LONGEST_NAME = 120
_COVERED = 0.25  # what a word still counts once it has been found
_LEAST_SHARED = 0.25

_DATA = regex.compile(r"""(\[\s*+)?\{\s*+["'](?s:.*)(?(1)\]|\})|^\[(?s:.*)\]$""")
_IN_A_KEY = regex.compile(r"(?<=\p{Ll})(?=\p{Lu}\p{Ll}{2})|_")
_NAMING_KEY = regex.compile(r"(?i)\b(?:id|name|title|number|sku|key)$")
_FIELD = regex.compile(r"\**\p{L}[\w .\-]{0,39}\**(?::|：| ?=)|<\w+>")
_COLUMNS = regex.compile(r"[|\t;,]| {2,}")
_STOP = regex.compile(r"[.!?。！？]\W*$")


class Excerpt(NamedTuple):
    """A sentence, a row or a record's value.

    Attributes:
        passage: The index of its passage.
        leads: What it is read under: a heading, a lead-in, a header or its record's name.
        text: Its own words.
        terms: The stems of both.
    """

    passage: int
    leads: tuple[str, ...]
    text: str
    terms: frozenset[str]


class Excerpts:
    """Some passages, cut up once for all the sentences that are looked up in them."""

    def __init__(self, passages: Sequence[str]) -> None:
        self._all = [
            Excerpt(index, leads, stretch, terms_of(" ".join([*leads, stretch])))
            for index, passage in enumerate(passages)
            for leads, text in _parts(passage)
            for stretch in (wrap(text, _LONGEST) if len(text) > _LONGEST else [text])
        ]
        self.counts = Counter(term for excerpt in self._all for term in excerpt.terms)

    def closest(self, sentence: str, room: int) -> list[Excerpt]:
        """Return those that have most of a sentence's rarer words, in `room` characters.

        The best is first, and the others are in their own order.
        """
        terms = terms_of(sentence) & self.counts.keys()
        weights = {term: log(1 + len(self._all) / self.counts[term]) for term in terms}
        left = {at: each.terms & terms for at, each in enumerate(self._all)}
        chosen: list[int] = []
        leads: set[str] = set()
        while left:
            # Of two that are as good, the one beside an earlier choice may go on from it.
            best = max(
                left,
                key=lambda at: (fsum(weights[term] for term in left[at]), at - 1 in chosen),
            )
            excerpt = self._all[best]
            room -= len(excerpt.text) + sum(map(len, {*excerpt.leads} - leads))
            if chosen and room < 0:
                break
            for term in left.pop(best):
                weights[term] *= _COVERED
            chosen.append(best)
            leads.update(excerpt.leads)
        return [self._all[at] for at in (*chosen[:1], *sorted(chosen))]

    def nearest(self, sentence: str) -> str | None:
        """Return the one that is worded most like a sentence, if any has much in common with it."""
        terms = terms_of(sentence)
        for best in self.closest(sentence, 0)[:1]:
            if sum(map(len, terms & best.terms)) > _LEAST_SHARED * sum(map(len, terms)):
                return as_text([best])
        return None


def as_text(excerpts: Sequence[Excerpt]) -> str:
    """Join excerpts, each after those of its leads that the one before it did not give."""
    lines: list[str] = []
    given: tuple[str, ...] = ()
    for excerpt in excerpts:
        lines += [*(lead for lead in excerpt.leads if lead not in given), excerpt.text]
        given = (*excerpt.leads, excerpt.text)
    return "\n".join(lines)


def terms_of(text: str) -> frozenset[str]:
    """Return the stems of a text's words, and its numbers."""
    words = WORD.findall(text.casefold())
    return frozenset(word if word.isdigit() else word[:_STEM].removesuffix("s") for word in words)


_Part = tuple[tuple[str, ...], str]


def _parts(text: str) -> Iterator[_Part]:
    """Read JSON, or what Python prints, as records, and the text around it as prose."""
    if found := _DATA.search(text := text.strip()):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                values = list(_values(parse(found[0]), "", ()))
                yield from (*_prose(text[: found.start()]), *values, *_prose(text[found.end() :]))
                return
    yield from _prose(text)


def _values(data: Any, keys: str, leads: tuple[str, ...]) -> Iterator[_Part]:
    """Yield a line for each value, with its keys, under the name of each record that it is in."""
    if isinstance(data, dict) and data:
        fields = {f"{keys} {_IN_A_KEY.sub(' ', str(key))}".strip(): v for key, v in data.items()}
        plain = [key for key, v in fields.items() if type(v) in (str, int, float)]
        names = [key for key in plain if _NAMING_KEY.search(key)] or plain[:1]
        lines = (f"{key}: {fields[key]}." for key in names[:2])
        own = [line for line in lines if len(line) <= _LONGEST_NAME]
        for key, value in fields.items():
            for under, line in _values(value, key, (*leads, *own)):
                yield tuple(lead for lead in under if lead != line), line
    elif isinstance(data, list | tuple) and any(isinstance(v, dict | list | tuple) for v in data):
        header = () if isinstance(data[0], dict) else (_plain(data[0])[:_LONGEST_NAME],)
        for item in data:
            yield from _values(item, keys, (*leads, *header))
    elif len(value := _plain(data)) > _LONGEST_NAME and isinstance(data, str):
        yield from (((*leads, f"{keys}:", *under), text) for under, text in _prose(value))
    else:
        yield leads, f"{keys}: {value}." if keys else value


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return ", ".join(map(_plain, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else str(value)


def _prose(text: str) -> Iterator[_Part]:
    """Yield each sentence or line, under its Markdown leads and the line that opens its run.

    A run is the rows under a header, the lines after a colon, or the fields of one record.
    """
    sentences = split_sentences(text)
    opener = ""
    for sentence in sentences:
        leads = [sentences[place].text[-_LONGEST:] for place in sentence.leads]
        for line in [sentence.text] if _STOP.search(sentence.text) else sentence.text.splitlines():
            if not _goes_on(opener, line := line.strip()):
                opener = line[:_LONGEST]
            under = dict.fromkeys([*leads, opener])
            yield tuple(lead for lead in under if not line.startswith(lead)), line


def _goes_on(opener: str, line: str) -> bool:
    if line.endswith((":", "：")) or _STOP.search(opener):
        return False
    if opener.endswith((":", "：")):
        return True
    if first := _FIELD.match(opener):  # a key that comes again starts another record
        return bool(_FIELD.match(line)) and not line.startswith(first[0])
    return bool(_COLUMNS.search(opener) and _COLUMNS.search(line)) and line[0] != "{"
