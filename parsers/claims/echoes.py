"""Take the agent's own words out of what its tools return.

A to-do list, a scratch file or "No results for ..." hands back what the agent wrote, which would
then support whatever the agent says.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import regex

from howsure.parsers.claims.excerpts import UNSPACED, WORD

MARK = "[the agent's own words]"

_ESCAPE = regex.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_STATEMENTS = regex.compile(r"\n|(?<=[.!?])\s+|(?<=[。！？])")
_OPENS = regex.compile(r"""(?<=(?:\A|[\n\t"'“‘「`:：>*•|(\[\]=.!?。-])\W*)""")
_CLOSES = regex.compile(r"""[^\w\n]*(?:\Z|[\n"'”’」`<*|()\[\].!?。])""")
_SHORTEST_STATEMENT = 3  # words; two are as likely to be a value, such as "in transit"


class Echoes:
    """What the agent has written in its calls so far, other than what a tool had told it."""

    def __init__(self) -> None:
        self._written: dict[str, str] = {}  # by its words alone
        self._names: set[str] = set()  # those of them that may be a name, until one is echoed
        self._told: list[str] = []

    def add(self, arguments: Any) -> None:
        """Note the prose in some calls. It may come back from any later call."""
        items = items_in(arguments)
        for _, value in values_in(arguments):
            for statement in _STATEMENTS.split(str(value)):
                is_own = is_prose(statement) or (value in items and _has_words(statement))
                if is_own and not any(statement.casefold() in told for told in self._told):
                    self._written[own := _joined(_words(statement))] = statement
                    if not is_prose(statement):
                        self._names.add(own)

    def taken_from(self, result: str, call: Any) -> str:
        """Return a call's result, with a mark in place of each echo.

        Words that a tool uses in a sentence of its own are no echo: a document may well have those
        that it was searched by. They are one if they stand alone, or the result has little else.
        An item of a list that may be a name is an echo only in the second way.
        """
        text = _ESCAPE.sub(lambda found: _unescaped(found[1]), result)
        if spans := self._echoes(text, call):
            text = result = _marked(text, spans)
        self._told.append(text.casefold())
        return result

    def _echoes(self, text: str, call: Any) -> list[tuple[int, int]]:
        folded = text.casefold()
        present = [own for own in self._written if all(word in folded for word in own.split())]
        if not present:
            return []
        words = list(WORD.finditer(text))
        joined = _joined([word[0].casefold() for word in words])
        asked = set(_words(" ".join(f"{key} {value}" for key, value in values_in(call))))
        share = sum(word[0].casefold() in asked for word in words) / max(1, len(words))
        spans = []
        for own in present:
            is_long = _length(self._written[own]) >= _SHORTEST_STATEMENT and own not in self._names
            for first in _places(own, joined):
                start, end = words[first].start(), words[first + len(own.split()) - 1].end()
                stands_alone = _OPENS.match(text, start) and _CLOSES.match(text, end)
                if share > 0.5 or (is_long and (stands_alone or share == 0.5)):
                    spans.append((start, end))
                    self._names.discard(own)
        return spans


def values_in(data: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value of nested data, with its nearest key."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield from values_in(value, str(name))
    elif isinstance(data, list | tuple):
        for value in data:
            yield from values_in(value, key)
    else:
        yield key, data


def items_in(calls: Iterable[Any]) -> list[Any]:
    """Return the values of several words in the lists among some calls' arguments.

    In title case they look like names, but may as well be to-dos.
    """
    lists = (each for args in calls for each in args.values() if isinstance(each, list))
    return [value for _, value in values_in(list(lists)) if _has_words(str(value))]


def is_prose(text: str) -> bool:
    """Say whether a text may state something, unlike one word, a name, a date or an address."""
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    is_name = 2 * sum(word[0].isupper() for word in words) > len(words) and not text.endswith(".")
    return _has_words(text) and not (is_name and _length(text) < 8)


def _has_words(text: str) -> bool:
    return any(map(str.isalpha, text)) and _length(text) > 1


def _length(text: str) -> int:
    """Count words. Three characters of a script without spaces count as one."""
    return max(len(text.split()), len(UNSPACED.findall(text)) // 3)


def _words(text: str) -> list[str]:
    return [word.casefold() for word in WORD.findall(text)]


def _joined(words: list[str]) -> str:
    return f" {' '.join(words)} "


def _places(own: str, joined: str) -> Iterator[int]:
    """Yield the index of the first word of each occurrence."""
    at = index = 0
    while (found := joined.find(own, at)) >= 0:
        index += joined.count(" ", at, found + 1)
        yield index - 1
        at = found + 1


def _unescaped(code: str | None) -> str:
    letter = chr(int(code, 16)) if code else "\n"
    return letter if letter.isalpha() else " " if code else "\t"


def _marked(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        pieces += [text[done:start], MARK] if start >= done else []
        done = max(done, end)
    return "".join([*pieces, text[done:]])
