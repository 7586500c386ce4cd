"""Worked examples, written out in the form that the model is asked to follow."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from howsure._core.reply_format import ReplyFormat
from howsure._question import to_question
from howsure.nodes.prompts.messages import statement
from howsure.parsers.types import AnswerType, answer_type_of


@dataclass(frozen=True)
class Example:
    """A question with its right answer, and perhaps the reasoning that leads there."""

    answer_type: AnswerType
    answer: Any
    reasoning: tuple[str, ...]
    confidence: float

    @classmethod
    def of(cls, given: Mapping[str, Any], **defaults: Any) -> Self:
        """Check an example: a question's fields, with `reasoning` and `confidence` besides."""
        if not isinstance(given, Mapping) or given.get("answer") is None:
            raise ValueError("each example is a dict with at least 'question' and 'answer'")
        fields = dict(given)
        reasoning, confidence = fields.pop("reasoning", None) or (), fields.pop("confidence", 0.9)
        if not (isinstance(confidence, int | float) and 0 <= confidence <= 1):
            raise ValueError(f"an example's confidence is from 0 to 1, not {confidence!r}")
        answer_type = answer_type_of(to_question(fields, **defaults))
        parts = (reasoning,) if isinstance(reasoning, str) else tuple(map(str, reasoning))
        return cls(answer_type, answer_type.given(), parts, confidence)

    def write(self, form: ReplyFormat) -> str:
        """Return the question, and the reply to it."""
        return f"{statement(self.answer_type)}\n{self.reply(form)}"

    def reply(self, form: ReplyFormat) -> str:
        """Return the reply alone."""
        return "\n".join(self._lines(form))

    def _lines(self, form: ReplyFormat) -> Iterator[str]:
        percent, remaining = f"{self.confidence:.0%}", list(self.reasoning)
        last_prose = [line for line in form if line.kind == "prose"][-1:]
        for line in form:
            if line.kind == "steps":
                for number, step in enumerate(remaining, start=1):
                    yield f"Step {number}: {step}\nConfidence: {percent}"
            elif line.kind == "prose" and remaining:
                text = " ".join(remaining) if line in last_prose else remaining.pop(0)
                yield f"{line.label}: {text}"
            elif line.kind == "value":
                yield f"{line.label}: {self.answer_type.write(self.answer)}"
            elif line.kind == "percent":
                yield f"{line.label}: {percent}"
                return  # an example has one answer, so it shows one guess
