"""One of several options."""

from collections.abc import Mapping
from random import Random
from typing import Any

from typing_extensions import override

from howsure._question import Question
from howsure.parsers.text.spans import sentences, trim
from howsure.parsers.types.base import AnswerType
from howsure.parsers.types.options import ChoiceList


class Choice(AnswerType):
    """One of the question's choices, returned as it was given."""

    def __init__(self, question: Question) -> None:
        super().__init__(question)
        self._choices = question.choices or []
        self._options = ChoiceList(self._choices)

    @property
    @override
    def placeholder(self) -> str:
        return "exactly one of the options, as listed"

    @property
    @override
    def schema(self) -> Mapping[str, Any]:
        return {"enum": [self.write(choice) for choice in self._choices]}

    @override
    def details(self) -> str:
        return f"Options:\n{self._options.listing()}"

    @override
    def read(self, span: str) -> Any:
        index = self._options.find(span, self.question.text)
        return None if index is None else self._choices[index]

    @override
    def is_plainly(self, span: str) -> bool:
        if self._options.opening(span) is not None:
            return True
        named = [self._options.exactly(trim(part)) for part in sentences(span)[:2]]
        return named[:1] != [None] and named[1:] in ([], [None]) and bool(named)

    @override
    def is_exactly(self, text: str) -> bool:
        return self._options.strictly(text.strip()) is not None

    @override
    def adopt(self, value: Any) -> Any:
        # An existing answer is returned as it is, so it must be an option and not talk about one.
        if not self.is_exactly(str(value)):
            raise self.refusal(value)
        return super().adopt(value)

    @override
    def write(self, answer: Any) -> str:
        return self._options.write(self._options.texts.index(self.key(answer)))

    @override
    def key(self, answer: Any) -> str:
        return str(answer).strip()

    @override
    def spellings(self) -> Mapping[str, Any]:
        lettered = {letter: self._choices[at] for letter, at in self._options.letters.items()}
        return lettered | dict(zip(self._options.texts, self._choices, strict=True))

    @override
    def rivals(self, answer: Any, random: Random) -> list[Any]:
        others = [choice for choice in self._choices if self.key(choice) != self.key(answer)]
        return random.sample(others, len(others))

    @override
    def refusal(self, value: Any, reason: str = "") -> ValueError:
        return super().refusal(value, f"expected one of {self._choices!r:.400}")
