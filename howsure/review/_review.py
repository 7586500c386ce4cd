"""A review as the inbox hands it out, and its verdict as a labelled row."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from howsure._core.policy import digest
from howsure._gate.case import CaseData, question_text
from howsure._gate.decisions import Decision, Ruling, result_of
from howsure._gate.gate import Kind as Kind
from howsure._question import load_question
from howsure.parsers.types import answer_type_of

Status = Literal[
    "open", "undoable", "decided", "applied", "direct", "dropped", "recorded", "unlabelled"
]
WAITING = ("open", "undoable", "decided")
"""The statuses in which a review has yet to reach a person, or its thread."""


@dataclass(frozen=True)
class Review:
    """An answer that waits for a person, or that a person has decided on.

    Attributes:
        id: The `review_id` of the interrupt.
        kind: A `review` has a paused thread. An `audit` is an answer that has already gone out.
            A `queued` answer is an unsure one for which no thread waits. A `label` was only
            recorded, and is in no queue.
        status: `open`; `undoable`, for a few seconds after a decision on the page; `decided`, and
            waiting for `apply`; `applied`; `direct`, where the caller gave the decision to the
            thread in a `Command`; `dropped`, where the thread moved on without it; or `recorded`,
            where it is decided and has no thread to resume. A `label` starts as `unlabelled`.
        thread_id: The thread that the answer belongs to.
        created_at: When it was queued.
        decision: The decision, in LangChain's form.
        decided_by: Who decided, if they gave a name.
        decided_at: When they did, or when the review closed without them.
        applied_at: When the thread had taken the decision and come to rest.
        error: Why the decision is not applied, or why the review is open again.
        case: The question and the whole estimate, as JSON data.
        priority: Reviews with a higher one are offered first.
        metadata: What the caller attached to the run.
        expires_at: When it counts as rejected, if nobody has decided by then.
        expired: Whether its decision is that rejection, and no person's.
        undo_until: When an `undoable` decision becomes final.
        draft: The last decision that was undone, or that the graph refused.
        drafted_by: Whose that was.
        results: What came of each of its calls that has started, in their order: its `name`,
            `args`, `text`, and a `status` of `started`, `failed` or `finished`.
        erased: Whether its content has been deleted. Only `apply` hands out such a review.
    """

    id: str
    kind: Kind
    status: Status
    thread_id: str | None
    created_at: datetime
    decision: Decision | None
    decided_by: str | None
    decided_at: datetime | None
    applied_at: datetime | None
    error: str | None
    case: CaseData = field(repr=False)
    priority: float = 0
    metadata: dict[str, Any] = field(default_factory=dict)
    expires_at: datetime | None = None
    expired: bool = False
    undo_until: datetime | None = None
    draft: Decision | None = field(default=None, repr=False)
    drafted_by: str | None = None
    results: list[dict[str, Any]] = field(default_factory=list, repr=False)
    erased: bool = False

    @property
    def question(self) -> str:
        """What was asked; of a conversation, the user's last words."""
        return str(question_text(self.case))

    @property
    def answer(self) -> Any:
        """The model's answer as JSON data, or `None` if it gave none."""
        return self.case["estimate"]["answer"]

    @property
    def confidence(self) -> float:
        """The confidence in the model's answer."""
        return float(self.case["estimate"]["confidence"])

    @property
    def alternatives(self) -> list[dict[str, Any]]:
        """The other answers that samples gave, each with its `answer`, `support` and `samples`."""
        return list(self.case["estimate"]["alternatives"])


@dataclass(frozen=True)
class Resumed:
    """What `apply` did about one decision.

    Attributes:
        review: The review afterwards. Unless its status is `applied`, its `error` says why.
        result: What the graph returned, which has `__interrupt__` if the thread paused again.
            It is `None` if the run failed, or if nothing was left to run.
    """

    review: Review
    result: Any = None


class DeletedError(LookupError):
    """The review's content has been erased."""


class AlreadyDecidedError(ValueError):
    """Another decision came first. `review` holds it."""

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self.review = review

    def __str__(self) -> str:
        if self.review.decision is None:
            return f"review {self.review.id[:8]} is closed: {self.review.error}"
        return f"review {self.review.id[:8]} was already {describe_decision(self.review)}"


def final_status(review: Review) -> Status:
    """Return the status that a decision gives a review. Only one kind has a thread to resume."""
    return "decided" if review.kind == "review" else "recorded"


def second_id(id: str) -> str:
    """Return the id under which a review that closed with no verdict is put up for a label."""
    return digest(id) * 2


def describe_decision(review: Review) -> str:
    """Say who decided what and when."""
    if review.decision is None or review.decided_at is None:
        return "not decided"
    outcome = result_of(review.case, review.decision).outcome
    what = "responded to" if outcome == "responded" else outcome
    who = f" by {review.decided_by}" if review.decided_by else ""
    if review.expired:
        who = " because it was deleted" if review.erased else " because it expired"
    return f"{what}{who} at {review.decided_at:%Y-%m-%d %H:%M:%S} UTC"


def labelled_row(review: Review) -> dict[str, Any]:
    """Return a review as JSON data. The verdict's fields are `None` while it is open."""
    result = result_of(review.case, review.decision) if review.decision else None
    question = review.case["question"]
    kind = question["answer_type"]
    return {
        "id": review.id,
        "kind": review.kind,
        "status": review.status,
        "thread_id": review.thread_id,
        "question": review.question,
        "choices": question.get("choices"),
        "answer_type": kind if isinstance(kind, str) else kind["class"],
        "method": review.case["estimate"]["method"],
        "answer": review.answer,
        "confidence": review.confidence,
        "correct": is_correct(review, result),
        "outcome": result and result.outcome,
        "reviewer_answer": result and result.answer,
        "message": result and result.message,
        "priority": review.priority,
        "metadata": review.metadata,
        "decided_by": review.decided_by,
        "created_at": review.created_at.isoformat(),
        "decided_at": review.decided_at and review.decided_at.isoformat(),
    }


def is_correct(review: Review, result: Ruling | None = None) -> bool | None:
    """Say whether the model's answer stood, or `None` where no person has said.

    `result` is that of the review's decision, if it has been worked out already.
    """
    if review.decision is None or review.expired or review.status == "undoable":
        return None
    if review.case.get("unknown_outcome"):  # which asks what happened, not what was right
        return None
    result = result or result_of(review.case, review.decision)
    if review.answer is None or result.outcome == "rejected":
        return False
    if result.answer is not None and _same(review.case, review.answer, result.answer):
        return True
    # Any words at all pass for a free-text answer, "let me ask the team" among them.
    is_open = review.case["question"]["answer_type"] in ("text", "code", "entities")
    if result.outcome == "responded" and (result.answer is None or is_open):
        return None
    return False


def _same(case: CaseData, one: Any, other: Any) -> bool:
    """Compare as votes are compared. A pydantic class may be absent, so its data must be equal."""
    if one == other or not isinstance(case["question"]["answer_type"], str):
        return bool(one == other)
    answer_type = answer_type_of(load_question(case["question"]))
    try:
        return answer_type.key(answer_type.adopt(one)) == answer_type.key(answer_type.adopt(other))
    except ValueError:  # a number whose unit was in doubt
        return False
