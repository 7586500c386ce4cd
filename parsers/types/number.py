"""A number."""

import math
import re
from collections.abc import Hashable, Mapping
from decimal import Decimal
from functools import cached_property
from numbers import Real
from random import Random
from typing import Any, NamedTuple

from typing_extensions import override

from howsure.parsers.text import lexicon
from howsure.parsers.text.markup import sentences
from howsure.parsers.text.normalise import words
from howsure.parsers.text.numbers import (
    DOUBT,
    Mention,
    Vocabulary,
    agree,
    find_numbers,
    in_doubt,
    unit_of,
    without_markup,
)
from howsure.parsers.text.refusals import declines
from howsure.parsers.types.base import AnswerType

_RESULT = re.compile(rf"(?<![<>!])[=≈]|\b(?:{lexicon.RESULTS})\b", re.IGNORECASE)
_TERSE = re.compile(rf"\S+(?: \w+){{0,2}}(?=, (?:{lexicon.COMMENTING})\b)")
_UNDECIDED = re.compile(
    rf"\(or\b|\b[a-z] ?= ?[-\d./]+(?:,| or| and) [a-z] ?=|^(?:{lexicon.NO_NUMBER})\b", re.IGNORECASE
)
_ASIDE = re.compile(
    r"(?<=[\w%] )(?<!and )(?<!or )\((?=[^()]{0,200}\d|\w+ \w+ )[^()]{0,200}\)"
    rf"|,? (?:{lexicon.EXPLAINING}) .*|, as .*"
)
_OTHER_CANDIDATE = re.compile(
    rf"\b(?:{lexicon.ALTERNATIVES})\W{{0,3}}$|\d\s?[-+*×x/,;]\s?\W?$", re.IGNORECASE
)
_LONGEST_SEARCH = 2000
_MOST_MENTIONS = 20


class _Quantity(NamedTuple):
    value: int | float | None = None
    unit: str | None = None


class Number(AnswerType):
    """An `int`, or a `float` where the number is not whole."""

    placeholder = "a single number, in digits, without units"
    schema: Mapping[str, Any] = {"type": "number"}

    @override
    def read(self, span: str) -> int | float | None:
        quantity = self._quantity(span)
        return None if in_doubt(quantity.unit) else quantity.value

    @override
    def unit(self, written: Any) -> str | None:
        return self._quantity(written).unit if isinstance(written, str) else None

    @override
    def given(self) -> Any:
        """Keep an existing answer whose sign, scale or unit is in doubt: its score will show it."""
        if isinstance(written := self.question.answer, str):
            value = self._quantity(written).value
            if value is not None:
                return value
        return super().given()

    @override
    def is_plainly(self, span: str) -> bool:
        line = without_markup(span.partition("\n")[0][:_LONGEST_SEARCH])
        opens = any(not mention.before.strip() for mention in _numbers(line)[:1])
        return opens and not re.match(r"\d+[.)] ", line) and super().is_plainly(line)

    @override
    def adopt(self, value: Any) -> Any:
        if isinstance(value, str):
            return super().adopt(value)
        if (
            isinstance(value, bool)
            or not isinstance(value, Real | Decimal)
            or not math.isfinite(value)
        ):
            raise self.refusal(value)
        whole = math.trunc(value)
        return int(whole) if value == whole else float(value)

    @override
    def key(self, answer: Any) -> Hashable:
        return answer if isinstance(answer, int) else float(f"{answer:.15g}")

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        """Return nearby numbers with as many decimals, and of the same sign where possible."""
        exact = Decimal(str(self.key(answer)))
        last_place = min(0, int(exact.as_tuple().exponent))
        step = Decimal(10) ** max(last_place, exact.adjusted() - 1)
        nearby = [exact + step * offset for offset in (-3, -2, -1, 1, 2, 3, 4, 5)]
        kept = [self.adopt(number) for number in nearby if number >= 0 or exact < 0]
        return random.sample(kept, len(kept))

    def _quantity(self, span: str) -> _Quantity:
        """Find the one number that a span gives, and read the words on each side of it."""
        span = span.partition("\n\n")[0] if re.search(r"\d", span.partition("\n\n")[0]) else span
        if len(span) > _LONGEST_SEARCH:
            return _Quantity()
        span = without_markup(span)
        if declines(span) or _UNDECIDED.search(span):
            return _Quantity()
        first = terse[0] if (terse := _TERSE.match(span)) else sentences(span)[0]
        if len(first.split()) <= 4 and any(find_numbers(first)):
            span = first  # what follows a terse answer explains it
        mentions = _numbers(_RESULT.split(_ASIDE.sub("", span))[-1].strip())
        if len(mentions) > _MOST_MENTIONS:
            return _Quantity()
        own = [mention for mention in mentions if not self._is_quoted(mention)]
        if len(mentions) > 1 and any(_OTHER_CANDIDATE.search(m.before) for m in own):
            return _Quantity()
        mentions = own or mentions
        values = {mention.value for mention in mentions}
        if len(values) != 1 or (value := values.pop()) is None:
            return _Quantity()
        units = [unit_of(mention, self._vocabulary) for mention in mentions]
        return _Quantity(value, next(filter(None, units), None) if agree(units) else DOUBT)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.question.text[-_LONGEST_SEARCH:])

    def _is_quoted(self, mention: Mention) -> bool:
        """Say whether the question has this number too, next to the same word."""
        return bool(_neighbours(mention) & self._quoted)

    @cached_property
    def _quoted(self) -> set[object]:
        return {mark for m in find_numbers(self.question.text) for mark in _neighbours(m)}


def _numbers(text: str) -> list[Mention]:
    """Return the numbers in digits, or if there are none, those in words."""
    mentions = list(find_numbers(text))
    in_digits = [mention for mention in mentions if not mention.spelled]
    return in_digits or [
        mention
        for mention in mentions
        if lexicon.PRONOUN_LEADS.isdisjoint(words(mention.before)[-1:])
        and mention.after[:3] != " of"
    ]


def _neighbours(mention: Mention) -> set[object]:
    after, before = words(mention.after)[:1], words(mention.before)[-2:]
    return {(mention.value, side, near) for side, near in ((0, before), (1, after)) if near}
