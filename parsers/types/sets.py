"""Answers that are sets: several labels, or the entities in a text."""

import json
import re
from abc import abstractmethod
from collections.abc import Hashable, Mapping
from functools import cached_property
from itertools import islice
from random import Random
from typing import Any

from typing_extensions import override

from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import json_values, trim
from howsure.parsers.text.normalise import words
from howsure.parsers.text.refusals import declines
from howsure.parsers.types.base import AnswerType
from howsure.parsers.types.choice import WithChoices

_EMPTY = re.compile(
    r"none(?: of (?:them|these|the \w+))?(?: appl(?:y|ies)| found)?|∅|\[\s*\]|\{\s*\}"
    rf"|{lexicon.NOTHING}"
    rf"|no (?:\w+ )?(?:{lexicon.ITEMS})(?: appl(?:y|ies)| (?:were |are )?found)?",
    re.IGNORECASE,
)
_BULLET = re.compile(r"^\s*(?:[-*•]|\d{1,3}[.)])\s+")
_PARAGRAPH = re.compile(r"\n\n(?![-*•\d])")
_SEPARATOR = re.compile(r"(,? (?:and|&) |,(?!\d)|[\n;|；，、])")
_LETTER = "[a-zà-žά-ωа-џ0-9]"  # of the scripts that put spaces around words
_MOST_ITEMS = 1000


class _Set(AnswerType):
    """A list whose order does not matter. One unknown item makes the whole of it unreadable."""

    @abstractmethod
    def _resolve(self, item: str) -> Any:
        """Return the item that some words name, or `None`."""

    @abstractmethod
    def _position(self, item: Any) -> int:
        """Return where an item sorts."""

    @abstractmethod
    def _candidates(self) -> list[Any]:
        """Return items that a hint may add."""

    @override
    def read(self, span: str) -> list[Any] | None:
        for start, end, value in json_values(span):
            if start == 0:
                value = (
                    next(iter(value.values()))
                    if isinstance(value, dict) and len(value) == 1
                    else value
                )
                rest = span[end:]
                is_clear = (
                    isinstance(value, list)
                    and "[" not in rest
                    and not (rest.strip() and declines(rest))
                )
                return self._collect([str(item) for item in value]) if is_clear else None
        span = _PARAGRAPH.split(span)[0]
        if _EMPTY.fullmatch(span) and not self._is_item(span):
            return []
        if span.startswith("[") and span.endswith("]"):
            span = span[1:-1].strip() or span
        elif span.startswith("[") or (declines(span) and self._resolve(span) is None):
            return None
        return self._collect(self._split(span))

    @override
    def is_plainly(self, span: str) -> bool:
        return "\n" not in span and self.read(span) is not None

    @override
    def is_exactly(self, text: str) -> bool:
        return self.read(text.strip()) is not None

    @override
    def adopt(self, value: Any) -> Any:
        if not isinstance(value, list | tuple | set | frozenset):
            return super().adopt(value)
        if unknown := [item for item in value if self._resolve(str(item)) is None]:
            raise self.refusal(value, f"{unknown[0]!r} is not among the possible items")
        return self._collect([str(item) for item in value])

    @override
    def write(self, answer: Any) -> str:
        return json.dumps([str(item) for item in answer], ensure_ascii=False)

    @override
    def key(self, answer: Any) -> Hashable:
        return frozenset(map(str, answer))

    @override
    def parts(self, answer: Any) -> Mapping[str, Hashable]:
        return {str(item): True for item in answer}

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        """Return the set with one item left out, or one added."""
        spare = [item for item in self._candidates() if item not in answer]
        fewer = [[item for item in answer if item != dropped] for dropped in answer[:8]]
        more = [[*answer, item] for item in random.sample(spare, min(4, len(spare)))]
        return random.sample(fewer + more, len(fewer + more))

    def _split(self, text: str) -> list[str]:
        """Split a list at its separators, except those inside an item, as in "food, drink"."""
        pieces, items, start = _SEPARATOR.split(text), list[str](), 0
        while start < len(pieces) <= 2 * _MOST_ITEMS:
            ends = range(min(start + 11, len(pieces)), start, -2)  # separators are at odd places
            joined = ((end, trim(_BULLET.sub("", "".join(pieces[start:end])))) for end in ends)
            end, item = next((e, i) for e, i in joined if e == start + 1 or self._is_item(i))
            items, start = [*items, item], end + 1
        return [item for item in items if item] or [text]

    def _is_item(self, text: str) -> bool:
        return self._resolve(text) is not None

    def _collect(self, written: list[str]) -> list[Any] | None:
        if len(written) > _MOST_ITEMS:
            return None
        items = [self._resolve(item.strip()) for item in written]
        if items == [None] and _EMPTY.fullmatch(written[0].strip()):
            return []
        return None if None in items else sorted(dict.fromkeys(items), key=self._position)


class Labels(_Set, WithChoices):
    """Any number of the question's choices, in the order in which they were given."""

    placeholder = "a JSON list of the text of every option that applies, or [] if none does"

    @property
    @override
    def schema(self) -> Mapping[str, Any]:
        texts = self._options.texts
        return {"type": "array", "items": {"enum": texts}, "maxItems": len(texts)}

    @override
    def details(self) -> str:
        return f"Options (any number of them may apply):\n{self._options.listing()}"

    @override
    def _resolve(self, item: str) -> Any:
        index = self._options.strictly(item)
        return None if index is None else self._choices[index]

    @override
    def _collect(self, written: list[str]) -> list[Any] | None:
        """Among names, a lone letter is an unknown name, such as the language C."""
        items = [item.strip() for item in written[: _MOST_ITEMS + 1]]
        named = [item for item in items if self._options.exactly(item) is not None]
        is_mixed = named and any(item in self._options.letters for item in set(items) - set(named))
        return None if is_mixed else super()._collect(written)

    @override
    def _position(self, item: Any) -> int:
        return self._choices.index(item)

    @override
    def _candidates(self) -> list[Any]:
        return self._choices


class Entities(_Set):
    """Spans of the question or its context, spelled as there and in the order of the text."""

    placeholder = (
        "a JSON list of strings, each copied exactly from the text, or [] if there are none"
    )
    schema: Mapping[str, Any] = {
        "type": "array",
        "items": {"type": "string", "maxLength": 80},
        "maxItems": 20,
    }

    @override
    def given(self) -> Any:
        """Keep an entity that is not in the text: it is wrong, and its confidence will show it."""
        if isinstance(given := self.question.answer, list | tuple | set | frozenset):
            return [self._resolve(str(item)) or str(item) for item in given]
        return super().given()

    @override
    def _resolve(self, item: str) -> Any:
        """Return an item as the text first spells it. It must not be part of a longer word.

        Case counts only where the text has both spellings, as with "who" and "WHO".
        """
        if not words(item) or len(item) > 500:
            return None
        spelling = re.sub("['’]", "['’]", r"\s+".join(map(re.escape, item.split())))
        pattern = rf"(?<!{_LETTER}){spelling}(?!{_LETTER})"
        found = list(islice(re.finditer(pattern, self._text, re.IGNORECASE), _MOST_ITEMS))
        if exact := next((match for match in found if match[0] == item), None):
            found = [match for match in found if _spellings(match) & _spellings(exact)]
        return found[0][0] if found else None

    @override
    def _is_item(self, text: str) -> bool:
        # Unquoted, "Paris, Rome" is two entities even where the text lists them just so.
        left, _, right = text.partition(" and ")
        return bool(left) and left == right  # "Johnson and Johnson"

    @override
    def _position(self, item: Any) -> int:
        return self._text.find(item)

    @override
    def _candidates(self) -> list[Any]:
        longer = dict.fromkeys(re.findall(r"\w{4,}", self._text[-2000:]))
        return list(dict.fromkeys(filter(None, map(self._resolve, list(longer)[-40:]))))

    @cached_property
    def _text(self) -> str:
        return "\n".join([*self.question.context, self.question.text])


def _spellings(match: re.Match[str]) -> set[str]:
    """Return how a match might be spelled inside a sentence, since one opens with a capital."""
    before = match.string[max(0, match.start() - 4) : match.start()].rstrip(' "(')
    opens = before[-1:] in ".!?\n"
    return {match[0], match[0][0].lower() + match[0][1:]} if opens else {match[0]}
