"""Pause for a person."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import interrupt
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from howsure._core.internals import has_checkpointer, is_sent_to_end
from howsure.nodes.gate.answer_reviews import review_request
from howsure.nodes.gate.call_decisions import joined, separate
from howsure.nodes.gate.call_reviews import calls_request
from howsure.nodes.gate.cases import Case, calls_in
from howsure.nodes.gate.decisions import Decision, check_decision

Kind = Literal["review", "audit", "queued"]

RESUME_TITLE = "Review"
EXPIRED = "Nobody reviewed this in time."
"""The message of the rejection that ends a wait."""
CLOSED = "The review was closed without a decision."
"""That of the rejection for `Command(goto=END)`, which is Agent Chat UI's "Mark as Resolved"."""


class Queue(Protocol):
    """What a gate needs of an inbox, within a run. Any call may be repeated."""

    def begin(self) -> None:
        """Check the run's config, and close the reviews that its thread has left behind."""

    def add(self, case: Case, kind: Kind, thread_id: str | None) -> None:
        """Queue a case, unless it is there already."""

    def drop(self, case_id: str) -> None:
        """Close a review that is still open, with no decision."""

    def record(self, case_id: str, decision: Decision) -> Decision:
        """Store the decision that a thread is resumed with, and return the one that counts.

        Raises:
            ValueError: If a person has decided otherwise.
        """


def ask_reviewer(case: Case, inbox: Queue | None) -> Decision:
    """Interrupt the graph, and return the decision that resumes it.

    This runs again from its first line on resume, so the case must come from the graph's state.
    """
    if not has_checkpointer(get_config()):
        raise ValueError(
            "this answer needs review, and a graph can only pause with a checkpointer: give "
            "checkpointer= to create_gate or create_agent, or use on_low='queue', 'abstain' "
            "or 'flag'"
        )
    if is_sent_to_end(get_config()):  # LangGraph itself would only pause again
        if inbox is not None:
            inbox.drop(case["id"])
        return joined([{"type": "reject", "message": CLOSED}] * (len(calls_in(case)) or 1))
    request = calls_request(case) if calls_in(case) else review_request(case)
    try:
        resume = interrupt(request, response_schema=_resume_schema(case, inbox))
    except GraphInterrupt:
        if inbox is not None:
            inbox.add(case, "review", thread_id())
        raise
    return joined(resume.decisions)


def thread_id() -> str | None:
    """Return the id of this run's thread, if it has one."""
    given = get_config().get("configurable", {}).get("thread_id")
    return None if given is None else str(given)


class _Resume(BaseModel):
    """The decision on one review."""

    model_config = ConfigDict(title=RESUME_TITLE, hide_input_in_errors=True)

    decisions: list[dict[str, Any]]

    @model_validator(mode="before")
    @classmethod
    def _check_shape(cls, resume: Any) -> Any:
        if not (isinstance(resume, Mapping) and "decisions" in resume):
            raise ValueError(
                "a review is resumed with a list of decisions, as in "
                'Command(resume={"decisions": [{"type": "approve"}]})'
            )
        return resume


def _resume_schema(case: Case, inbox: Queue | None) -> type[_Resume]:
    """Check the decision inside `interrupt`, where a refusal leaves the review open."""
    count = len(calls_in(case)) or 1

    class Resume(_Resume):
        decisions: list[dict[str, Any]] = Field(min_length=count, max_length=count)

        @field_validator("decisions")
        @classmethod
        def _check(cls, decisions: list[Decision]) -> list[Decision]:
            decision = check_decision(case, {"decisions": decisions} if count > 1 else decisions[0])
            return separate(inbox.record(case["id"], decision) if inbox else decision)

    return Resume
