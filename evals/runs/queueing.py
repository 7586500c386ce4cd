"""Queue the unsure rows of a run in an inbox, and say what has become of each."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from howsure._core.policy import digest
from howsure._estimate import Estimate
from howsure._gate.case import Case
from howsure._gate.decisions import result_of
from howsure._policy import Policy
from howsure._question import dump_question
from howsure.evals.data import Row
from howsure.evals.runs.job import Job
from howsure.evals.runs.run import Result
from howsure.evals.runs.store import RunStore

if TYPE_CHECKING:
    from howsure.review import Inbox, Review

REVIEWED = ("outcome", "final_answer", "review_id", "review_message", "reviewed_by")
"""The columns that an inbox adds to the output."""


class RowQueue:
    """The gate for a run's rows. A review's id follows from its row, so none is queued twice."""

    def __init__(
        self, job: Job, threshold: float | None, policy: Policy | None, inbox: "Inbox"
    ) -> None:
        from howsure._agent.gate import check_method, gate_of
        from howsure.review._inbox import store_of  # which loads SQLAlchemy

        self._gate = gate_of(threshold, policy, "queue", None, inbox)
        check_method(job.method(job.labels[0]), self._gate)
        self._job, self._reviews, self._key = job, store_of(inbox), ""

    def join(self, store: RunStore) -> None:
        """Take the key that sets this run's reviews apart from those of a run with equal rows."""
        self._key = store.facts().get("review_key") or uuid4().hex
        store.put_facts(review_key=self._key)

    def take(self, result: Result) -> dict[str, Any]:
        """Queue a row if it is unsure and new, and return its columns.

        A row that failed is not queued, since the same command scores it again.
        """
        known = self._columns(result.row, result.estimate) if result.estimate else {}
        return dict.fromkeys(REVIEWED) | known

    def _columns(self, row: Row, estimate: Estimate) -> dict[str, Any]:
        given = None if row.question.answer is None else estimate.answer  # in its typed form
        question = row.question.model_copy(update={"answer": given})
        case = self._gate.open(Case.of(question, estimate))
        place = [self._key, self._reviews.queue, self._job.labels[0], row.id]
        case = replace(case, id=digest(place) + digest(dump_question(row.question)))
        if review := self._reviews.find(case.id):
            # Calls that had failed may have changed the answer, but the verdict is on this one.
            seen = {"answer": review.answer, "confidence": review.confidence}
            is_same = review.erased or review.answer == case.answer
            return {**({} if is_same else seen), **verdict_columns(review)}
        if self._gate.passes(case):
            return {"outcome": "accepted", "final_answer": case.answer}
        metadata = {"file": self._job.dataset.name, "row": row.id}
        self._reviews.add(case.dump(), "queued", None, metadata=metadata)
        return {"outcome": "queued", "review_id": case.id}


def verdict_columns(review: "Review") -> dict[str, Any]:
    """Return the columns of a queued row. A decision that can still be undone is none yet."""
    columns: dict[str, Any] = dict.fromkeys(REVIEWED) | {"review_id": review.id}
    if review.decision is None or review.status == "undoable":
        return {**columns, "outcome": "queued"}
    if review.erased:
        return {**columns, "outcome": "deleted"}
    ruling = result_of(review.case, review.decision)
    return {
        **columns,
        "outcome": ruling.outcome,
        "final_answer": ruling.answer,
        "review_message": ruling.message,
        "reviewed_by": review.decided_by,
    }
