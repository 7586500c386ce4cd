"""Free text, from a word to a paragraph."""

from collections.abc import Mapping
from random import Random
from typing import Any

from typing_extensions import override

from howsure.parsers.text import wording
from howsure.parsers.text.normalise import normalise, words
from howsure.parsers.text.spans import unwrapped
from howsure.parsers.types.base import AnswerType


class Text(AnswerType):
    """A string. Answers that still differ after normalising go to the judge."""

    open_ended = True
    verbatim = True

    @property
    @override
    def placeholder(self) -> str:
        if self._wants_paragraph:
            return "your full answer in one paragraph, with every fact that matters"
        return "your answer, in as few words as will do"

    @property
    @override
    def schema(self) -> Mapping[str, Any]:
        return {"type": "string", "maxLength": 600 if self._wants_paragraph else 120}

    @override
    def unwrap(self, span: str) -> str:
        return unwrapped(span)

    @override
    def read(self, span: str) -> str | None:
        return None if self.is_refusal(span) else span

    @override
    def adopt(self, value: Any) -> str:
        if not isinstance(value, str | int | float) or not str(value).strip():
            raise self.refusal(value, "expected text that is not blank")
        return str(value)

    @override
    def key(self, answer: Any) -> str:
        # An existing answer still has the fence or the emphasis that a sample has lost.
        return normalise(answer if answer[:1].isalnum() else unwrapped(answer))

    @override
    def resemble(self, one: Any, other: Any) -> bool:
        return wording.resemble(one, other, self.question.text)

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        return []

    @property
    def _wants_paragraph(self) -> bool:
        """Samples must be as full as the existing answer, or they could not contradict it."""
        given = str(self.question.answer or "")
        return len(words(given)) > wording.SHORT
