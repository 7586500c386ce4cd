"""Score a question, and pass its case, hold it back, or pause for a person."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from typing import Any, Literal, NamedTuple, Protocol

from langchain_core.messages import ToolCall
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import interrupt
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from howsure._core.concurrency import Steps, invoking
from howsure._core.internals import amended, drop_bare_resume, has_checkpointer, is_sent_to_end
from howsure._core.tools import CallData
from howsure._estimate import Estimate
from howsure._gate.case import Case, CaseData, Outcome, calls_in
from howsure._gate.decisions import (
    CLOSED,
    OUTCOMES,
    Decision,
    Ruling,
    check_decision,
    joined,
    result_of,
    separate,
)
from howsure._gate.requests import review_request
from howsure._model.errors import is_forbidden, mistake_in
from howsure._model.replies import describe_error
from howsure._policy import Policy, passes
from howsure._question import Question

OnLow = Literal["review", "abstain", "flag", "queue"]
Kind = Literal["review", "audit", "queued", "label"]
Scorer = Runnable[Any, Estimate]
"""Any runnable from a `Question` to an `Estimate`."""
Threshold = float | Policy
Observer = Callable[[Case, Outcome | None], None]
"""Is shown every case with its outcome, which is `None` as it begins to wait for a person."""
Vouch = Callable[[Case, Sequence[Threshold], Sequence[Any]], Case]
"""Is given an agent's case, its thresholds and the agent's tools, and notes what made the case."""

RESUME_TITLE = "Review"

_logger = logging.getLogger("howsure")


class Execution(NamedTuple):
    """A gated call that has started.

    Attributes:
        key: Names it, and is the same each time that it is tried.
        call: Its `id`, `name` and `args`.
        status: `started`; `failed`, where it raised; `finished`; or `cleared`, to start again.
        attempts: How often it has started.
        text: What it returned or raised, for a person.
        result: What it returned, as JSON data.
    """

    key: str
    call: CallData
    status: Literal["started", "failed", "finished", "cleared"]
    attempts: int
    text: str | None
    result: Any


class Executions(Protocol):
    """An inbox's record of the gated calls that have started."""

    def lock(self, key: str) -> AbstractContextManager[bool]:
        """Try for the lock that is held while a call runs; yields whether it was had."""

    def start(self, key: str, batch: str, call: ToolCall, review_id: str | None) -> bool:
        """Record that a call starts; returns whether it may."""

    def change(self, key: str, attempt: int | None, **values: Any) -> int | None:
        """Change a call that has no result, if it is at this attempt. Returns which it is at."""

    def of_batch(self, batch: str) -> list[Execution]:
        """Return the calls of one reply that have started."""

    def in_doubt(self, answered: Mapping[str, list[str]], cut_off: list[str]) -> list[CallData]:
        """Return this thread's calls whose outcome nobody knows, or the agent does not.

        It knows of those that each turn has `answered`. Any other is in doubt if its turn was
        `cut_off`, or did not get past a review, as that of an earlier sub-agent may not have.
        """

    def queued(self, review_ids: Iterable[str]) -> list[CallData]:
        """Return the calls that still wait in the queue: this thread's, or some reviews'."""


class Queue(Protocol):
    """What a gate needs of an inbox, within a run. Any call may be repeated."""

    executions: Executions

    def begin(self, *, if_ahead: bool = False) -> Steps[dict[str, Any]]:
        """Check the run's config, wait for any worker on its thread, and close what it has left.

        Returns the values that a worker has changed since this run read the thread. With
        `if_ahead`, that is only where the worker has written later than this run.
        """

    def add(self, case: CaseData, kind: Kind) -> None:
        """Queue a case, unless it is there already. Whatever led to a pause is saved first."""

    def sample(self, case: Case, *, is_live: bool, dropped: int = 0, seen_at: float = 0) -> None:
        """Record a case as one of those that a certificate may rest on.

        A shadow gives the monotonic time of its turn, after which its thread may have been deleted.
        """

    def drop(self, case_id: str, reason: str) -> None:
        """Close a review that is still open, with no decision."""

    def take(self, is_wanted: Callable[[CaseData], bool]) -> tuple[CaseData, Decision] | None:
        """Return a decision that this thread's new input has overtaken, to be carried out."""

    def applied(self, case_id: str) -> None:
        """Note that a decision which was taken has been carried out."""

    def record(self, case_id: str, decision: Decision) -> Decision:
        """Store the decision that a thread is resumed with, and return the one that counts.

        That is the rejection, if the review has expired.

        Raises:
            ValueError: If a person has decided otherwise.
        """


@dataclass(frozen=True)
class Gate:
    """What passes, and what becomes of the rest.

    Attributes:
        thresholds: What a case has to reach, strictest first. Calls to several tools have several.
        on_low: What becomes of a case that does not.
        scorer: Gives a question its estimate. A gate that only settles cases needs none.
        stronger: Scores again what would not pass.
        inbox: Where people find what is held.
        observers: What is told of each case.
        vouch: Marks the case of an agent other than the one that a policy was fitted on.
    """

    thresholds: tuple[Threshold, ...]
    on_low: OnLow
    scorer: Scorer | None = None
    stronger: Scorer | None = None
    inbox: Queue | None = None
    observers: tuple[Observer, ...] = ()
    vouch: Vouch = lambda case, thresholds, tools: case

    @property
    def policy(self) -> Policy | None:
        """The policy that calibrates a case, if there is one."""
        return first if isinstance(first := self.thresholds[0], Policy) else None

    def assess(self, question: Question, fault: str | None = None) -> Steps[Case]:
        """Return a question's case. One with a fault in its own answer is not worth a call."""
        if fault:
            return self.open(Case.failed(question, fault))
        case = yield from self.score(question)
        if self.stronger is None or self.passes(case):
            return case
        return (yield from self.escalate(case, question))

    def score(self, question: Question) -> Steps[Case]:
        """Return the case for the scorer's estimate. An outage makes one with no score."""
        try:
            with amended(quiet=True):
                estimate = yield invoking(self.scorer, question)
        except Exception as error:
            # A wrong key or model is no outage, and would send every question to a person.
            if mistake_in(error) or is_forbidden(error) or isinstance(error, GraphBubbleUp):
                raise
            _logger.warning("no estimate: %s", reason := describe_error(error))
            return self.open(Case.failed(question, reason))
        return self.open(Case.of(question, estimate))

    def escalate(self, case: Case, question: Question) -> Steps[Case]:
        """Ask the stronger scorer. Its case stands, unless it has no answer to show."""
        new = yield from replace(self, scorer=self.stronger).score(question)
        return case if new.error or new.estimate.answer is None else new

    def open(self, case: Case) -> Case:
        """Return a case that says what it is held against, calibrated if that is a policy."""
        if (policy := self.policy) is None:
            return replace(case, notes={"threshold": self.thresholds[0]})
        notes: dict[str, Any] = {"threshold": policy.threshold, "max_error": policy.max_error}
        notes |= {} if policy.field is None else {"field": policy.field}
        return replace(case, estimate=policy.apply(case.estimate), notes=notes)

    def passes(self, case: Case) -> bool:
        """Say whether a case goes through with no person's word."""
        is_barred = case.reasons or "uncertified" in case.notes
        return not is_barred and all(passes(case.estimate, each) for each in self.thresholds)

    def outcome(self, case: Case) -> Outcome | None:
        """Return how `settle` would end a case, or `None` if it would pause for a person."""
        if self.passes(case):
            return "accepted"
        if self.on_low == "review":
            return None
        if self.on_low == "queue":
            return "queued"
        # A flagged call runs, so nothing but a low score may stand against it.
        is_unsafe = case.is_calls and (case.error or case.estimate.status != "ok")
        is_flagged = self.on_low == "flag" and not (is_unsafe or case.reasons)
        return "flagged" if is_flagged else "abstained"

    def settle(self, case: Case) -> Ruling:
        """End a case, which may pause the graph."""
        return (
            self.review(case)
            if (outcome := self.outcome(case)) is None
            else self.end(case, outcome)
        )

    def end(self, case: Case, outcome: Outcome) -> Ruling:
        """End a case that needs no pause."""
        if outcome == "queued" and self.inbox is not None:
            self.inbox.add(case.dump(), "queued")
        self._tell(case, outcome)
        answer = case.answer if outcome in ("accepted", "flagged") else None
        return Ruling(outcome, answer, case.error)

    def review(
        self,
        case: Case,
        taken: Mapping[str, Any] | None = None,
        check: Callable[[CaseData, Any], Decision] = check_decision,
    ) -> Ruling:
        """Pause until a person decides.

        The node runs again from its first line on resume, so the case must come from the state.

        Args:
            case: What is held.
            taken: The `id` of a case and its `decision`, if the run has one from the inbox.
            check: Returns a decision in its standard form, or refuses it.
        """
        data, config = case.dump(), get_config()
        if taken and taken["id"] == case.id:
            with suppress(ValueError):  # then the person is asked again
                return self.decided(case, check(data, taken["decision"]))
        if not has_checkpointer(config):
            raise ValueError(
                "this answer needs review, and a graph can only pause with a checkpointer: give "
                "checkpointer= to create_gate or create_agent, or use on_low='queue', 'abstain' "
                "or 'flag'"
            )
        count = len(calls_in(data)) or 1
        if is_sent_to_end(config):  # LangGraph itself would only pause again
            if self.inbox is not None:
                self.inbox.drop(case.id, CLOSED)
            return self.decided(case, joined([{"type": "reject", "message": CLOSED}] * count))
        if data.get("unknown_outcome"):  # or a late copy of the approval would run the call again
            drop_bare_resume(config)
        schema = _resume_schema(case.id, count, partial(check, data), self.inbox)
        try:
            resume = interrupt(review_request(data), response_schema=schema)
        except GraphInterrupt:
            if self.inbox is not None:
                self.inbox.add(data, "review")
            self._tell(case, None)
            raise
        return self.decided(case, joined(resume.decisions))

    def decided(self, case: Case, decision: Decision) -> Ruling:
        """End a case as a person has decided."""
        ruling = result_of(case.dump(), decision)
        self._tell(case, ruling.outcome)
        return ruling

    def _tell(self, case: Case, outcome: Outcome | None) -> None:
        for observer in self.observers:
            observer(case, outcome)


def thread_of(config: RunnableConfig) -> str | None:
    """Return the id of a run's thread, if it has one."""
    given = config.get("configurable", {}).get("thread_id")
    return None if given is None else str(given)


def auditor(inbox: Queue, rate: float) -> Observer:
    """Return the observer that draws a random share of all cases, without pausing.

    One that is accepted is queued as an audit. For one that is held, its review is the label.
    """

    def audit(case: Case, outcome: Outcome | None) -> None:
        # Drawn by the id, so that a node which runs again draws the same.
        if outcome in OUTCOMES.values() or Random(case.id).random() >= rate:
            return
        try:
            if outcome == "accepted":
                inbox.add(case.dump(), "audit")
            if "setup" in case.notes:
                inbox.sample(case, is_live=True)
        except Exception:
            _logger.warning("an audit could not be queued", exc_info=True)

    return audit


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


def _resume_schema(
    id: str, count: int, check: Callable[[Any], Decision], inbox: Queue | None
) -> type[_Resume]:
    """Check the decision inside `interrupt`, where a refusal leaves the review open."""

    class Resume(_Resume):
        decisions: list[dict[str, Any]] = Field(min_length=count, max_length=count)

        @field_validator("decisions")
        @classmethod
        def _check(cls, decisions: list[Decision]) -> list[Decision]:
            decision = check({"decisions": decisions} if count > 1 else decisions[0])
            return separate(inbox.record(id, decision) if inbox else decision)

    return Resume
