"""Find the parts of the evidence that a sentence would rest on, by the words that they share.

A part keeps what it is read under. Alone, `status: lost` may be about any order, and `water damage`
may be covered or not.
"""

import ast
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from heapq import nlargest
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
_DEEPEST = 3
_MOST_COMPARED = 200
_COVERED = 0.25  # what a word still counts once it has been found
_LEAST_SHARED = 0.25

_DATA = regex.compile(
    r"""(?=[\[{][\[{\s]{0,40}+["'])(?P<group>[\[{](?:
        [^\[\]{}"']++ | "(?:[^"\\]|\\.)*+"? | '(?:[^'\\]|\\.)*+'? | (?&group)
    )*+[\]}]?)""",
    regex.VERBOSE,
)
_IN_A_KEY = regex.compile(r"(?<=\p{Ll})(?=\p{Lu}\p{Ll}{2})|_")
_NAMING_KEY = regex.compile(r"(?i)\b(?:id|name|title|number|sku|key)$")
_FIELD = regex.compile(r"\**\p{L}[\w .\-]{0,39}\**(?::|：| ?=)|<\w+>")
_COLUMNS = regex.compile(r"[|\t;,]| {2,}")
_ENDING = regex.compile(r"(?<=...)(?:(?:(?<=(.))\1)?(?:ing|ed)|es?|(?<!s)s)$")
_SMALL_WORD = regex.compile(r"[\p{Ll}]{1,3}")
_STOP = regex.compile(r"[.!?。！？]\W*$")


class Excerpt(NamedTuple):
    """A sentence, a row or a record's value.

    Attributes:
        leads: What it is read under: a heading, a lead-in, a header or its record's name.
        text: Its own words.
        records: The kind and the name of each record that it is part of.
        terms: The stems of its leads and its own words.
        passage: The index of its passage.
    """

    leads: tuple[str, ...]
    text: str
    records: tuple[tuple[str, str], ...] = ()
    terms: frozenset[str] = frozenset()
    passage: int = 0


class Excerpts:
    """Some passages, cut up once for all the sentences that are looked up in them.

    A passage's subject, if it has one, leads each of its excerpts.
    """

    def __init__(self, passages: Sequence[str], subjects: Sequence[str] = ()) -> None:
        self._all: list[Excerpt] = []
        for index, passage in enumerate(passages):
            for part in _parts(passage):
                leads = (*filter(None, subjects[index : index + 1]), *part.leads)
                for own in wrap(part.text, _LONGEST) if len(part.text) > _LONGEST else [part.text]:
                    terms = terms_of(" ".join([*leads, own]))
                    self._all.append(Excerpt(leads, own, part.records, terms, index))
        self._names = {each: terms_of(each[1]) for part in self._all for each in part.records}
        self.counts = Counter(term for excerpt in self._all for term in excerpt.terms)

    def closest(self, sentence: str, room: int) -> list[Excerpt]:
        """Return those that have most of a sentence's rarer words, in `room` characters.

        The best one comes first, and then all of them in their own order.
        """
        terms = terms_of(sentence) & self.counts.keys()
        weights = {term: log(1 + len(self._all) / self.counts[term]) for term in terms}
        others = self._other_records(terms)
        meant = [at for at, each in enumerate(self._all) if others.isdisjoint(each.records)]
        left = {at: self._all[at].terms & terms for at in meant or range(len(self._all))}
        likely = nlargest(_MOST_COMPARED, left, lambda at: fsum(map(weights.__getitem__, left[at])))
        left = {at: left[at] for at in sorted(likely)}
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
        terms = frozenset(term for term in terms if not _SMALL_WORD.fullmatch(term)) or terms
        for best in self.closest(sentence, 0)[:1]:
            if len(terms & best.terms) > _LEAST_SHARED * len(terms):
                return as_text([best])
        return None

    def _other_records(self, terms: frozenset[str]) -> set[tuple[str, str]]:
        """Return the records that are not meant, since the terms name another of their kind.

        Beside it they would lend it their values.
        """
        named = {record: name & terms for record, name in self._names.items()}
        rivals = {(kind, shared) for (kind, _), shared in named.items() if shared}
        return {
            record
            for record, own in named.items()
            if any(kind == record[0] and own < shared for kind, shared in rivals)
        }


def as_text(excerpts: Sequence[Excerpt]) -> str:
    """Join excerpts, each after those of its leads that the one before it did not give."""
    lines: list[str] = []
    given: tuple[str, ...] = ()
    for excerpt in excerpts:
        lines += [*(lead for lead in excerpt.leads if lead not in given), excerpt.text]
        given = (*excerpt.leads, excerpt.text)
    return "\n".join(lines)


def most_alike(sentences: Sequence[str], texts: Sequence[str]) -> Iterator[int | None]:
    """Yield the index of the text that has most of each sentence's words, if only one has."""
    known = {text: terms_of(text) for text in texts}
    for sentence, terms in zip(sentences, map(terms_of, sentences), strict=True):
        shared = [(len(terms & known[text]), sentence in text) for text in texts]
        yield shared.index(max(shared)) if shared and shared.count(max(shared)) == 1 else None


def terms_of(text: str) -> frozenset[str]:
    """Return the stems of a text's words, and its numbers."""
    words = WORD.findall(text.casefold())
    return frozenset(map(_stem, words))


def _stem(word: str) -> str:
    return (word.lstrip("0") or "0") if word.isdigit() else _ENDING.sub("", word)[:_STEM]


def _parts(text: str, depth: int = 0) -> Iterator[Excerpt]:
    """Read JSON, or what Python prints, as records, and the text around it as prose."""
    end = 0
    for found in _DATA.finditer(text) if depth < _DEEPEST else ():
        yield from _prose(text[end : found.start()])
        # Data that stops short may still hold whole records.
        yield from _parsed(found[0]) or _parts(found[0][1:], depth + 1)
        end = found.end()
    yield from _prose(text[end:])


def _parsed(text: str) -> list[Excerpt]:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return list(_values(parse(text), "", Excerpt((), "")))
    return []


def _values(data: Any, keys: str, under: Excerpt) -> Iterator[Excerpt]:
    """Yield a line for each value, with its keys, under the name of each record that it is in."""
    if isinstance(data, dict) and data:
        fields = [(f"{keys} {_IN_A_KEY.sub(' ', str(k))}".strip(), v) for k, v in data.items()]
        plain = [(k, v) for k, v in fields if type(v) in (str, int, float) and _is_short(v)]
        names = [(key, value) for key, value in plain if _NAMING_KEY.search(key)][:2] or plain[:1]
        leads = (*under.leads, *(f"{key}: {value}." for key, value in names))
        # A first field that is a measure, such as a rating, names no record.
        if names and type(names[0][1]) is not float:
            record = names[0][0], " ".join(str(value) for _, value in names)
            under = under._replace(records=(*under.records, record))
        for key, value in fields:
            yield from _values(value, key, under._replace(leads=leads))
    elif isinstance(data, list | tuple) and any(isinstance(v, dict | list | tuple) for v in data):
        header = () if isinstance(data[0], dict) else (_plain(data[0])[:_LONGEST_NAME],)
        for item in data:
            row = [(keys, _plain(item[0]))] if isinstance(item, list | tuple) and item else []
            above = Excerpt((*under.leads, *header), "", (*under.records, *row))
            yield from _values(item, keys, above)
    elif isinstance(data, str) and not _is_short(data):
        leads = (*under.leads, f"{keys}:") if keys else under.leads
        for part in _prose(data):
            yield Excerpt((*leads, *part.leads), part.text, (*under.records, *part.records))
    else:
        line = f"{keys}: {_plain(data)}." if keys else _plain(data)
        yield Excerpt(tuple(lead for lead in under.leads if lead != line), line, under.records)


def _is_short(value: Any) -> bool:
    return len(str(value)) <= _LONGEST_NAME


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return ", ".join(map(_plain, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "unknown" if value is None else str(value)


def _prose(text: str) -> Iterator[Excerpt]:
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
            under = (lead for lead in dict.fromkeys([*leads, opener]) if not line.startswith(lead))
            yield Excerpt(tuple(under), line, _record(opener, line))


def _record(opener: str, line: str) -> tuple[tuple[str, str], ...]:
    """A record of fields is named by its first, and a row by its first column."""
    if _STOP.search(opener) or opener.endswith((":", "：")):
        return ()
    if field := _FIELD.match(opener):
        return ((field[0], opener[field.end() :]),)
    return () if line.startswith(opener) else ((opener, _COLUMNS.split(line.lstrip("| "))[0]),)


def _goes_on(opener: str, line: str) -> bool:
    if line.endswith((":", "：")) or _STOP.search(opener):
        return False
    if opener.endswith((":", "：")):
        return True
    if first := _FIELD.match(opener):  # a key that comes again starts another record
        return bool(_FIELD.match(line)) and not line.startswith(first[0])
    return bool(_COLUMNS.search(opener) and _COLUMNS.search(line)) and line[0] != "{"
