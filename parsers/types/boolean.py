"""Yes or no."""

import re
from collections.abc import Mapping
from random import Random
from typing import Any

from typing_extensions import override

from howsure.parsers.text import lexicon
from howsure.parsers.text.assertion import rest_of_clause, states
from howsure.parsers.text.declines import declines, takes_back
from howsure.parsers.text.normalise import is_negation, words
from howsure.parsers.text.spans import sentences
from howsure.parsers.types.base import AnswerType

_VERDICTS = lexicon.VERDICTS
_OPENINGS = _VERDICTS | dict.fromkeys(lexicon.YES, True) | dict.fromkeys(lexicon.NO, False)
_CLAUSE_END = re.compile(rf"[,.;:!()\n，。、–—✅✔✓]| - | (?:{'|'.join(sorted(lexicon.GROUNDS))}) ")


class Boolean(AnswerType):
    """`True` or `False`."""

    @property
    @override
    def placeholder(self) -> str:
        return "Yes or No"

    @property
    @override
    def schema(self) -> Mapping[str, Any]:
        return {"enum": ["Yes", "No"]}

    @override
    def read(self, span: str) -> bool | None:
        if (opening := _opening(span)) is not None:
            return None if takes_back(span) else opening
        if declines(span):
            return None
        sentence = sentences(span[:2000])[0]
        found = words(sentence)
        mentions = [at for at, word in enumerate(found) if word in _VERDICTS]
        if not mentions or len({_VERDICTS[found[at]] for at in mentions}) > 1:
            return None
        before, verdict = found[: mentions[0]], found[mentions[0]]
        negated = bool(before) and is_negation(before[-1])
        if negated:  # "isn't true", "is not true"
            before = (*before[:-1], "is")
        after = rest_of_clause(
            re.split(rf"\b{verdict}\b", sentence, maxsplit=1, flags=re.IGNORECASE)[-1]
        )
        return _VERDICTS[verdict] != negated if states(before, after) else None

    @override
    def is_plainly(self, span: str) -> bool:
        return _opening(span) is not None or super().is_plainly(span)

    @override
    def write(self, answer: Any) -> str:
        return "Yes" if answer else "No"

    @override
    def spellings(self) -> Mapping[str, Any]:
        verdicts = {"yes": True, "true": True, "no": False, "false": False}
        cases = (str.lower, str.title, str.upper)
        return {case(word): verdict for word, verdict in verdicts.items() for case in cases}

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        return [not answer]


def _opening(span: str) -> bool | None:
    """Read a span that opens with its verdict, as in "Yes, it can" or "No it cannot"."""
    first, second, *_ = [*(words(part) for part in _CLAUSE_END.split(span[:200], 2)), ()]
    if lexicon.SUBJECTS.intersection(first[1:2]):
        first = first[:1]
    verdict = _OPENINGS.get("".join(first))
    if first[:1] == ("not",) and _OPENINGS.get("".join(first[1:])):
        verdict = False
    if first in (("y",), ("n",)) and span[1:2] == "." and span[2:].strip():  # an abbreviation
        return None
    retracted = len(second) <= 3 and any(
        _VERDICTS.get(word) == (not verdict) for word in second[-1:]
    )
    return None if retracted else verdict
