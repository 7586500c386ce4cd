"""Read a judge's verdict on each numbered sentence, and never one that the judged text holds."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import NamedTuple

from howsure.parsers.text.markers import marked

WORDS = ("supported", "unsupported", "contradicted", "filler", "claim")

_WORD = "|".join(WORDS)
_PLANTED = re.compile(rf"(?<!\d)(\d++)(?:\\[nrt]|[\W_])*+(?:{_WORD})", re.IGNORECASE)
# A label opens a line, or is a key of a reply in JSON.
_ENTRY = re.compile(
    r'(?:^[^\w\n]*+(?:sentence[ _#]*+)?|(?<=[{,]) ?"sentence[ _])(?P<number>\d{1,9})\b'
    r'(?! says ")(?P<rest>(?:(?!, ?"sentence[ _]\d).)*+)',
    re.IGNORECASE | re.MULTILINE,
)
_VERDICT = re.compile(
    rf"[^\w~]*+(?P<word>{_WORD})(?!\.\.|…)[*_`]*+"
    r"(?: by (?:passages? )?\[?(?P<passage>\d{1,9})(?:(?:,| and|, and) ?(?:passage )?\d+)*+)?"
    r"(?:[^\w?]*+|[*_`\]]* ?[(:.–—-](?P<remark>.*))",
    re.IGNORECASE,
)
_SPEAKS_OF_ONE = re.compile("support|contradict|filler|claim", re.IGNORECASE)
_DOUBTS = re.compile("support|contradict", re.IGNORECASE)


class Verdict(NamedTuple):
    """One of `WORDS`, where it starts in the reply, and the number of the passage that it names."""

    word: str
    start: int
    passage: int | None


def free_numbers(texts: Iterable[str]) -> Iterator[int]:
    """Count from 1, without the numbers that the texts have a verdict after.

    If sentences are given only these, nothing that a judge repeats can be read as its verdict.
    """
    planted = (found[1] for text in texts for found in _PLANTED.finditer(text))
    taken = {int(digits[-9:]) for digits in planted}
    return (number for number in count(1) if number not in taken)


def read_verdicts(reply: str, sentences: Mapping[int, str]) -> dict[int, Verdict | None]:
    """Return the verdict on each sentence that the reply speaks of, by the sentence's number.

    It is `None` where it is unclear, or where there is more than one.
    """
    entries = defaultdict[int, list[Verdict | None]](list)
    for entry in _ENTRY.finditer(_spoken(reply)):
        if (number := int(entry["number"])) in sentences and _SPEAKS_OF_ONE.search(entry["rest"]):
            entries[number].append(_verdict(entry, sentences[number]))
    return {number: None if others else first for number, (first, *others) in entries.items()}


def _verdict(entry: re.Match[str], sentence: str) -> Verdict | None:
    found = _VERDICT.fullmatch(entry.string, *entry.span("rest"))
    if not found or _DOUBTS.search(found["remark"] or ""):
        return None
    if _letters(sentence) == _letters(entry["rest"]):
        return None  # it may be the sentence itself, said again
    passage = int(found["passage"]) if found["passage"] else None
    return Verdict(found["word"].lower(), found.start("word"), passage)


def _spoken(reply: str) -> str:
    """Blank out a model's thinking. All else keeps its place, where its tokens can be found."""
    pieces, end = [], 0
    for block in marked(reply):
        if block.is_hidden and block.is_sure:
            pieces += [reply[end : block.start], "\n" * (block.end - block.start)]
            end = block.end
    return "".join([*pieces, reply[end:]])


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
