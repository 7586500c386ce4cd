"""Read a judge's verdict on each numbered sentence, and never one that the judged text holds."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import NamedTuple

from howsure.parsers.text.markup import marked

WORDS = ("supported", "unsupported", "contradicted", "filler", "claim")
PASSING = ("supported", "filler")

_WORD = "|".join(WORDS)
_PLANTED = re.compile(rf"(?<!\d)(\d++)(?:\\[nrt]|[\W_])*+(?:{_WORD})", re.IGNORECASE)
# A label opens a line, or is a key of a reply in JSON.
_ENTRY = re.compile(
    r'(?:^[^\w\n]*+(?:sentence[ _#]*+)?|(?<=[{,]) ?"sentence[ _])(?P<number>\d{1,9})\b'
    r'(?P<echo> says ")?(?P<rest>(?:(?!, ?"sentence[ _]\d).)*+)',
    re.IGNORECASE | re.MULTILINE,
)
_MARKS = r"""[\s*_`"'“”:：.。,;!|()\[\]{}=>→–—-]*+"""
_VERDICT = re.compile(
    rf"{_MARKS}(?P<word>{_WORD})(?![^\W_]|\.\.|…)[*_`]*+"
    r"(?: by (?:passages? )?\[?(?P<passage>\d{1,9})(?:(?:,| and|, and) ?(?:passage )?\d+)*+)?"
    rf"(?:{_MARKS}|[*_`\] ]*+[(:.|–—\r\n-](?P<remark>.*))",
    re.IGNORECASE | re.DOTALL,
)
_SPEAKS_OF_ONE = re.compile("support|contradict|filler|claim", re.IGNORECASE)
_PASSES = re.compile(rf"{_MARKS}(?:{'|'.join(PASSING)})\b", re.IGNORECASE)
_FAULTS = re.compile(r"(?i)unsupport|contradict|(?:\bnot?|n['’]t)\b[^.\n]{0,30}support")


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

    It is `None` where it is unclear, or where the reply comes back to the sentence. A passing
    verdict is unclear if anything is added to it, since that may take it back.
    """
    verdicts: dict[int, Verdict | None] = {}
    for entry, end in _entries(_spoken(reply), sentences):
        if (number := int(entry["number"])) in verdicts:
            verdicts[number] = None
        elif not entry["echo"] and _SPEAKS_OF_ONE.search(entry["rest"]):
            verdicts[number] = _verdict(entry, end, sentences[number])
    return verdicts


def doubted(reply: str, sentences: Mapping[int, str]) -> set[int]:
    """Return the sentences against which a reply may have spoken, in whatever words.

    Those are all of which it says anything that does not start with a passing verdict. A fault
    that names no sentence counts against each that has no entry.
    """
    spoken, numbers = _spoken(reply), set()
    entries = _entries(spoken, sentences)
    for entry, end in entries:
        number = int(entry["number"])
        said = spoken[entry.start("rest") : end].replace(sentences[number], "", 1)
        if _letters(said) and (not _PASSES.match(said) or _FAULTS.search(said)):
            numbers.add(number)
    if _FAULTS.search(spoken, 0, entries[0][0].start() if entries else len(spoken)):
        numbers |= sentences.keys() - {int(entry["number"]) for entry, _ in entries}
    return numbers


def _entries(spoken: str, sentences: Mapping[int, str]) -> list[tuple[re.Match[str], int]]:
    """Return each place where a reply takes up a sentence, and where it leaves off."""
    entries = [entry for entry in _ENTRY.finditer(spoken) if int(entry["number"]) in sentences]
    ends = [*(entry.start() for entry in entries), len(spoken)][1:]
    return list(zip(entries, ends, strict=True))


def _verdict(entry: re.Match[str], end: int, sentence: str) -> Verdict | None:
    found = _VERDICT.fullmatch(entry.string, entry.start("rest"), end)
    if not found or (found["remark"] and found["word"].lower() in PASSING):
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
