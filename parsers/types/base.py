"""What every answer type provides."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from random import Random
from typing import Any, ClassVar, TypeVar

from howsure._core.messages import text_of
from howsure._question import Question
from howsure.parsers.text.refusals import only_declines

T = TypeVar("T")


class _Kept(dict[object, Any]):
    """What a caller keeps for as long as one question is in use. A copy starts empty."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Kept, ()  # it may hold locks, and a stream's reader may copy what it is sent


class AnswerType(ABC):
    """How one question's answer is asked for, read, compared and opposed by a hint."""

    open_ended: ClassVar[bool] = False
    """Whether different words can be the same answer, so that a judge has to compare them."""

    verbatim: ClassVar[bool] = False
    """Whether the answer is the model's own text, and so is read with all its marks."""

    structured: ClassVar[bool] = False
    """Whether to use the provider's structured output."""

    rated: ClassVar[bool] = True
    """Whether a reply states its confidence. One that cannot counts in full."""

    def __init__(self, question: Question) -> None:
        self.question = question
        self.kept = _Kept()

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what all of the question's samples need, made by the first that asks for it."""
        with self.kept.setdefault("making", threading.Lock()):
            if key not in self.kept:
                self.kept[key] = make()
        return self.kept[key]  # type: ignore[no-any-return]

    @property
    @abstractmethod
    def placeholder(self) -> str:
        """What the prompt says belongs on the answer's line."""

    @property
    @abstractmethod
    def schema(self) -> Mapping[str, Any]:
        """The JSON schema of what belongs on that line."""

    @abstractmethod
    def read(self, span: str) -> Any:
        """Return the answer that a span of a reply gives, or `None` if it is not clear."""

    def rivals(self, answer: Any, random: Random) -> list[Any]:
        """Return other answers for hints to suggest. If there are none, the model is asked."""
        return []

    def details(self) -> str:
        """Return what the prompt shows below the question, such as its options."""
        return ""

    def unwrap(self, span: str) -> str:
        """Return the part of a verbatim span that is inside any marks that only enclose it."""
        return span

    def is_refusal(self, text: str) -> bool:
        """Say whether a text only declines to answer."""
        return only_declines(text, self.question.text if self.question.answer is None else "")

    def write(self, answer: Any) -> str:
        """Return an answer as a reply should write it."""
        return str(answer)

    def key(self, answer: Any) -> Hashable:
        """Return a value that is equal for answers that are plainly the same."""
        return answer  # type: ignore[no-any-return]

    def same(self, one: Any, other: Any) -> bool:
        """Say whether two answers are plainly the same."""
        return self.key(one) == self.key(other)

    def spellings(self) -> Mapping[str, Any]:
        """Return the answer that each short name stands for, if there is a fixed set of answers."""
        return {}

    def unit(self, written: Any) -> str | None:
        """Return the unit that an answer was written with. Different units keep answers apart."""
        return None

    def resemble(self, one: Any, other: Any) -> bool:
        """Say whether two answers are worded enough alike to believe a judge's plain "same"."""
        return True

    def content(self, answer: Any) -> Any:
        """Return what is compared of an answer."""
        return answer

    def parts(self, answer: Any) -> Mapping[str, Hashable]:
        """Return the fields or items that each get a confidence: their names and their keys."""
        return {}

    def is_plainly(self, span: str) -> bool:
        """Say whether a reply with no label is an answer, rather than talk that mentions one."""
        return len(span.split()) <= 3 and self.read(span) is not None

    def is_exactly(self, text: str) -> bool:
        """Say whether a person's words are an answer and nothing besides."""
        return self.is_plainly(text.strip())

    def with_gold(self, answer: Any, gold: Any) -> tuple[Any, Any]:
        """Return an answer and its gold in one type, so that they can be compared."""
        return self.adopt(answer), self.adopt(gold)

    def adopt(self, value: Any) -> Any:
        """Check an answer that comes from a person or a program, and return it in typed form.

        Raises:
            ValueError: If it is no answer of this type.
        """
        answer = self.read(str(value).strip()) if isinstance(value, str | int | float) else None
        if answer is None:
            raise self.refusal(value)
        return answer

    def refusal(self, value: Any, reason: str = "") -> ValueError:
        """Return the error for a value that is no answer of this type."""
        reason = reason or f"expected {self.placeholder}"
        return ValueError(f"{value!r:.200} is not a valid answer: {reason}")

    def given(self) -> Any:
        """Return the question's existing answer in typed form, or `None` if it has none."""
        return None if self.question.answer is None else self.adopt(self.question.answer)

    def given_to_store(self) -> Any:
        """Return the existing answer in typed form, or as written if that would lose its unit."""
        return self.question.answer if self.unit(self.question.answer) else self.given()

    def sources(self) -> list[str]:
        """Return all the text that the caller supplied, which a reply may quote."""
        question = self.question
        given = [] if question.answer is None else [str(question.answer)]
        asked = question.question
        texts = [asked] if isinstance(asked, str) else [text_of(m) for m in asked if m.type != "ai"]
        return [*texts, *question.context, *map(str, question.choices or []), *given]
