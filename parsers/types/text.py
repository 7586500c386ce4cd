"""Answers that are kept as they were written: free text, and code."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import override

from howsure.parsers.text.markup import fences, inside_code_marks, unwrapped
from howsure.parsers.text.normalise import SHORT, normalise, resemble, words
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
        return resemble(one, other, self.question.text)

    @property
    def _wants_paragraph(self) -> bool:
        """Samples must be as full as the existing answer, or they could not contradict it."""
        given = str(self.question.answer or "")
        return len(words(given)) > SHORT


class Code(AnswerType):
    """A string in which every character matters, so no judge compares two of them."""

    verbatim = True
    placeholder = "the code and nothing else, in one fenced block that starts on the next line"
    schema: Mapping[str, Any] = {"type": "string", "format": "code"}

    @override
    def read(self, span: str) -> str | None:
        if blocks := list(fences(span)):
            # With a second block, or a fence left open, it is not clear which code is meant.
            outside = span[: blocks[0].start] + span[blocks[0].end :]
            is_clear = len(blocks) == 1 and "```" not in outside
            is_refused = any(map(str.isalpha, outside)) and self.is_refusal(outside)
            return span[blocks[0].content] or None if is_clear and not is_refused else None
        if code := inside_code_marks(span.strip()):
            return code
        is_unclosed = any(line.lstrip().startswith("```") for line in span.split("\n"))
        return None if is_unclosed or self.is_refusal(span) else span

    @override
    def is_plainly(self, span: str) -> bool:
        return bool(inside_code_marks(span.strip()))

    @override
    def is_exactly(self, text: str) -> bool:
        return bool(text.strip())

    @override
    def adopt(self, value: Any) -> str:
        if not isinstance(value, str | int | float) or not str(value).strip():
            raise self.refusal(value, "expected code that is not blank")
        code = str(value)
        return (inside_code_marks(code.strip()) if any(fences(code)) else None) or code

    @override
    def write(self, answer: Any) -> str:
        fence = "```"
        while fence in answer:
            fence += "`"
        return f"\n{fence}\n{answer}\n{fence}"

    @override
    def key(self, answer: Any) -> str:
        return "\n".join(line.rstrip() for line in answer.rstrip().split("\n"))
