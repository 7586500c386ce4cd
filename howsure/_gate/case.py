"""A case: a question, its estimate, and what is to be released.

It is typed in memory. A checkpoint and the inbox hold its `CaseData`, from which reviews are shown
and decided, since the process that does so may lack the question's classes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Final, Literal, NotRequired, Self
from uuid import uuid4

from langchain_core.messages import ToolMessage
from typing_extensions import TypedDict

from howsure._core.display import percent, percents_apart
from howsure._core.estimate import every_call
from howsure._core.serialise import without_numpy
from howsure._core.tools import CallData
from howsure._estimate import Estimate
from howsure._gate.shapes import class_schema
from howsure._question import ChainQuestion, Question, dump_question, load_question
from howsure.nodes.messages import last_request
from howsure.parsers.types import answer_type_of
from howsure.parsers.types.output import as_shown

Outcome = Literal[
    "accepted", "approved", "edited", "rejected", "responded", "abstained", "flagged", "queued"
]
REPEAT = "The agent is repeating a call that a reviewer has stopped or changed."


class CaseData(TypedDict):
    """A case as JSON data, which survives any checkpointer.

    Attributes:
        schema: What an edit of a pydantic answer has to fit, where its class is not at hand.
        is_repeat: How version 0.2 stored the reason `REPEAT`.
        others: The ungated calls of the same reply, which run whatever is decided.
        batch: Names the reply that made the calls.
        unknown_outcome: Whether its call has started before, and nobody knows what came of it.
        threshold: What the confidence had to reach. With `None`, nothing could pass.
        field: The field whose confidence counted, in place of the whole answer's.
        max_error: What the policy promised, if one set the threshold.
        setup: What scored it and which agent made it, if it may be recorded for a certificate.
        uncertified: Why the gate's policy does not vouch for it, if it does not.
    """

    id: str
    question: dict[str, Any]
    estimate: dict[str, Any]
    error: str | None
    text: NotRequired[str]
    reasons: NotRequired[list[str]]
    schema: NotRequired[dict[str, Any]]
    is_repeat: NotRequired[bool]
    others: NotRequired[list[CallData]]
    batch: NotRequired[str]
    unknown_outcome: NotRequired[bool]
    threshold: NotRequired[float | None]
    field: NotRequired[str]
    max_error: NotRequired[float]
    setup: NotRequired[dict[str, Any]]
    uncertified: NotRequired[str]


@dataclass(frozen=True)
class Case:
    """What a gate passes or holds. The estimate's answer is what it would release.

    Attributes:
        question: What was asked. In a case that was loaded it stays JSON data.
        estimate: The answer and its score.
        id: Names the case in a paused thread and in the inbox.
        error: Why there is no score: the provider's error, or a fault in the agent's reply.
        text: What an agent said together with its tool calls.
        reasons: Why it is held at any confidence, if it is.
        notes: What else a reviewer needs, under its keys in `CaseData`.
    """

    question: Question | dict[str, Any]
    estimate: Estimate
    id: str = field(default_factory=lambda: uuid4().hex)
    error: str | None = None
    text: str | None = None
    reasons: Sequence[str] = ()
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, question: Question, estimate: Estimate) -> Self:
        """Return the case for what a scorer has returned."""
        if not isinstance(estimate, Estimate):
            raise TypeError(f"an estimator must return an Estimate, not {type(estimate).__name__}")
        if question.answer is not None and estimate.answer not in (None, question.answer):
            raise ValueError(
                "the estimator scored another answer than the one that it was given: a chain "
                "around it must pass on the question's `answer`"
            )
        if (kind := answer_type_of(question)).unit(estimate.answer):
            with suppress(ValueError):  # a number in doubt is shown as it was written
                estimate = estimate.model_copy(update={"answer": kind.adopt(estimate.answer)})
        if isinstance(question, ChainQuestion):
            question, estimate = question.answered(estimate.answer), as_shown(estimate)
        return cls(question, estimate)

    @classmethod
    def failed(cls, question: Question, error: str) -> Self:
        """Return the case for a question that has no estimate.

        An existing answer outlives an outage, so that a person can still approve it.
        """
        status: Final = "no_answer" if question.answer is None else "partial"
        estimate = Estimate(answer=question.answer, confidence=0, status=status, method="")
        return replace(cls.of(question, estimate), error=error)

    @classmethod
    def load(cls, data: CaseData) -> Self:
        """Return a case that was stored."""
        notes: dict[str, Any] = dict(data)
        own = {name: notes.pop(name, None) for name in ("question", "id", "error", "text")}
        estimate = Estimate.model_validate(notes.pop("estimate"))
        return cls(**own, estimate=estimate, reasons=_stated(data), notes=notes)

    def dump(self) -> CaseData:
        """Return the case as JSON data."""
        question, more = self.question, dict(self.notes)
        if isinstance(question, Question):
            if not isinstance(question.answer_type, str):
                more["schema"] = portable(dict(class_schema(question.answer_type)))
            question = question_data(question)
        more |= {"text": self.text} if self.text else {}
        more |= {"reasons": list(self.reasons)} if self.reasons else {}
        estimate = portable(self.estimate.model_dump(mode="json", fallback=without_numpy))
        data = CaseData(id=self.id, question=question, estimate=estimate, error=self.error)
        return data | more  # type: ignore[return-value]

    @property
    def answer(self) -> Any:
        """The answer as JSON data."""
        data = self.estimate.model_dump(mode="json", include={"answer"}, fallback=without_numpy)
        return portable(data["answer"])

    @property
    def is_calls(self) -> bool:
        """Whether it is about tool calls."""
        asked = self.question
        return (asked["answer_type"] if isinstance(asked, dict) else asked.answer_type) == "calls"

    @property
    def has_lost_calls(self) -> bool:
        """Whether calls that failed have lowered its score."""
        calls = every_call(self.estimate.samples, self.estimate.calls)
        is_unchecked = self.error is not None and self.estimate.answer is not None
        return is_unchecked or any(call.fault == "failed" for call in calls)

    def stamp(self, outcome: Outcome | None) -> dict[str, Any]:
        """Return the metadata by which a message says how the case went."""
        stamp: dict[str, Any] = {"confidence": self.estimate.confidence, "outcome": outcome}
        if outcome == "queued":
            stamp["review_id"] = self.id
        if (calibrated := self.estimate.calibrated_confidence) is not None:
            stamp["calibrated_confidence"] = calibrated
        return stamp


def question_data(question: Question) -> dict[str, Any]:
    """Return a question as JSON data. No sample sees a tool's artifact, which may be any object."""
    if not isinstance(question.question, str):
        messages = [
            m.model_copy(update={"artifact": None}) if isinstance(m, ToolMessage) else m
            for m in question.question
        ]
        question = question.model_copy(update={"question": messages})
    data: dict[str, Any] = portable(dump_question(question))
    return data


def portable(data: Any) -> Any:
    """Return JSON data with the integers that a checkpoint cannot hold written as digits."""
    if isinstance(data, dict):
        return {key: portable(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(portable, data))
    return str(data) if isinstance(data, int) and not -(2**63) <= data < 2**64 else data


def reasons_in(case: CaseData) -> list[str]:
    """Return why a case is held at any confidence."""
    return [*_stated(case), *filter(None, [case.get("uncertified")])]


def _stated(case: CaseData) -> list[str]:
    return case.get("reasons", [REPEAT] if case.get("is_repeat") else [])


def is_calls(case: CaseData) -> bool:
    """Say whether a case is about tool calls."""
    return bool(case["question"]["answer_type"] == "calls")


def calls_in(case: CaseData) -> list[CallData]:
    """Return the tool calls that a case holds, each of which takes a decision."""
    return case["estimate"]["answer"] or [] if is_calls(case) else []


def score_in(case: CaseData) -> float:
    """Return the confidence that was held against the threshold."""
    estimate, field = case["estimate"], case.get("field")
    return float(estimate["field_confidence"].get(field, 0) if field else estimate["confidence"])


def shown_confidence(case: CaseData) -> str:
    """Return the confidence as a percentage that stays on its side of the threshold."""
    confidence, threshold = case["estimate"]["confidence"], case.get("threshold")
    return percent(confidence) if threshold is None else percents_apart(confidence, threshold)[0]


def allowed_decisions(case: CaseData) -> list[str]:
    """Return what a reviewer may do. Where there is no answer, there is nothing to approve."""
    has_answer = case["estimate"]["answer"] is not None
    if (is_calls(case) and not case["estimate"]["answer"]) or case.get("unknown_outcome"):
        return ["approve", "reject", "respond"][not has_answer :]
    return ["approve", "edit", "reject", "respond"][not has_answer :]


def question_text(case: CaseData) -> str:
    """Return what was asked; of a conversation, the user's last words."""
    return last_request(load_question({"question": case["question"]["question"]}))
