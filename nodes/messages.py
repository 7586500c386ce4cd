"""Assemble the messages of a call: the question, the form of the reply and worked examples.

What calls share comes first, so that a provider can cache it.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from howsure._core.reply_format import INSTRUCTIONS_ID, TAIL_KEY, Line, ReplyFormat, explaining
from howsure._question import Question, to_question
from howsure.parsers.types import AnswerType, answer_type_of

_REMINDER = "Answer the user's last request, in the form that the instructions lay down."
_BLANKS = {"human": HumanMessage("", id="howsure"), "ai": AIMessage("", id="howsure")}
_BESIDE_TEXT = ("name", "additional_kwargs", "response_metadata", "invalid_tool_calls")
REASONING = Line(
    "Reasoning",
    "prose",
    "your reasoning, briefly",
    instead=("Explanation", "a sentence or two for the reader, on what supports your answer"),
)
REASSESSMENT = Line("Reassessment", "prose", "the facts that bear on that answer")
CONFIDENCE = Line("Confidence", "percent", "0 to 100")


def build_messages(
    instructions: str, answer_type: AnswerType, *notes: str | None
) -> list[BaseMessage]:
    """Return the instructions, the question, and then any notes, such as a hint."""
    asked = answer_type.question.question
    if isinstance(asked, str):
        # Without an id, each message draws one from the system's random source, which is slow.
        question = HumanMessage(join(statement(answer_type), *notes), id="howsure-question")
        return _with_tail([SystemMessage(instructions, id=INSTRUCTIONS_ID), question], notes)
    messages: list[BaseMessage] = []
    for message in [*asked, SystemMessage(instructions)]:
        if message.type == "system":
            _add(messages, SystemMessage(message.content))
    messages += answer_type.once(_retold, partial(_retold, asked))
    _add(
        messages,
        HumanMessage(join(_context(answer_type), answer_type.details(), *notes, _REMINDER)),
    )
    return _with_tail(messages, [*notes, _REMINDER])


def as_state(answer_type: AnswerType) -> list[BaseMessage]:
    """Return the question and its context for a decision model, which is told its task apart."""
    asked, context = answer_type.question.question, _context(answer_type)
    if isinstance(asked, str):
        return [HumanMessage(join(context, asked))]
    retold = [m if isinstance(m, SystemMessage) else _without_tools(m) for m in asked]
    return [HumanMessage(context), *retold] if context else retold


def with_note(messages: Sequence[BaseMessage], *paragraphs: str) -> list[BaseMessage]:
    """Return the messages with more text at the end of the user's last."""
    extended = list(messages)
    _add(extended, HumanMessage(join(*paragraphs)))
    return extended


def statement(answer_type: AnswerType) -> str:
    """Return a question as text, with its context and its options."""
    return join(
        _context(answer_type),
        f"Question: {answer_type.question.text}\n{answer_type.details()}".rstrip("\n"),
    )


def last_request(question: Question) -> str:
    """Return the question's text; of a conversation, the user's last words."""
    asked = question.question
    if isinstance(asked, str):
        return asked
    return next((m.text for m in reversed(asked) if isinstance(m, HumanMessage)), asked[-1].text)


def join(*paragraphs: str | None) -> str:
    """Join the paragraphs that are not empty."""
    return "\n\n".join(filter(None, paragraphs))


def _retold(asked: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Return a conversation without its system messages, in plain text and alternating roles."""
    spoken: list[BaseMessage] = []
    for message in asked:
        if message.type != "system":
            _add(spoken, _without_tools(message))
    return spoken


def _with_tail(messages: list[BaseMessage], notes: Sequence[str | None]) -> list[BaseMessage]:
    """Record how much of the end varies between calls, so that the rest can be cached."""
    messages[-1].response_metadata[TAIL_KEY] = sum(len(f"\n\n{note}") for note in notes if note)
    return messages


def _context(answer_type: AnswerType) -> str:
    passages = answer_type.question.context
    return f"Context:\n{join(*passages)}" if passages else ""


def _without_tools(message: BaseMessage) -> BaseMessage:
    """Retell tool calls and results as plain text. Samples have no tools, so none runs again."""
    if (blank := _BLANKS.get(message.type)) and _is_plain(message):
        if not any(map(vars(message).get, _BESIDE_TEXT)):
            return message
        return blank.model_copy(update={"content": message.content})  # far quicker than a new one
    if isinstance(message, AIMessage):
        calls = (
            f"I called the tool {call['name']} with {json.dumps(call['args'], default=str)}."
            for call in message.tool_calls
        )
        return AIMessage(join(message.text, *calls) or "(no reply)")
    if isinstance(message, ToolMessage):
        verb = "failed" if message.status == "error" else "returned"
        heading = " ".join(filter(None, ["The tool", message.name, f"{verb}:"]))
        return HumanMessage(_concatenate(heading, message.content))
    if isinstance(message.content, str):
        return HumanMessage(message.content)
    return HumanMessage([part for block in message.content for part in _unpacked(block)])


def _is_plain(message: BaseMessage) -> bool:
    is_text = isinstance(message.content, str) and message.content
    return bool(is_text) and not vars(message).get("tool_calls")


def _unpacked(block: str | dict[str, Any]) -> list[Any]:
    """Open a result in Anthropic's own form, which its API takes only after the matching call."""
    if isinstance(block, dict) and block.get("type") == "tool_result":
        heading = [f"The tool {'failed' if block.get('is_error') else 'returned'}:"]
        return list(_concatenate(heading, block.get("content") or []))
    return [block]


def _add(messages: list[BaseMessage], message: BaseMessage) -> None:
    """Append a message, merged with one of the same role: some models need roles to alternate."""
    if messages and messages[-1].type == message.type:
        message = type(message)(content=_concatenate(messages.pop().content, message.content))
    messages.append(message)


def _concatenate(first: str | list[Any], second: str | list[Any]) -> str | list[Any]:
    if isinstance(first, str) and isinstance(second, str):
        return join(first, second)
    blocks = [[part] if isinstance(part, str) else part for part in (first, second)]
    return [
        {"type": "text", "text": block} if isinstance(block, str) else block
        for block in [*blocks[0], *blocks[1]]
        if block
    ]


def answer_line(answer_type: AnswerType, label: str = "Answer") -> Line:
    """Return the line that holds an answer."""
    return Line(label, "value", answer_type.placeholder, answer_type.schema)


def both_ways(write: Callable[[ReplyFormat], str], form: ReplyFormat) -> tuple[str, str]:
    """Return a text about a form, and the same for a model that is not asked for its reasoning."""
    return write(form), write(explaining(form))


def describe(form: ReplyFormat) -> str:
    """Return the words that ask for a reply in this form."""
    lines = []
    for line in form:
        if line.kind == "steps":
            rating = f"Confidence: <{CONFIDENCE.placeholder}>%"
            lines += [f"Step 1: <{line.placeholder}>", rating, "(and so on for each step)"]
        else:
            lines.append(f"{line.prefix}: <{line.placeholder}>{'%' * (line.kind == 'percent')}")
    return "\n".join(["Reply in exactly this form, with the labels in English:", *lines])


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
                yield f"{line.prefix}: {text}"
            elif line.kind == "value":
                yield f"{line.prefix}: {self.answer_type.write(self.answer)}"
            elif line.kind == "percent":
                yield f"{line.prefix}: {percent}"
                return  # an example has one answer, so it shows one guess
