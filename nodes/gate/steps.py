"""The steps of the gate: open a case, perhaps escalate it, and settle it."""

import logging
from collections.abc import Callable
from typing import Annotated, Any

from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.channels import EphemeralValue
from langgraph.errors import GraphBubbleUp
from typing_extensions import TypedDict

from howsure._core.checkpoints import AnyText
from howsure._core.estimate import Estimate
from howsure._core.internals import unheard
from howsure._core.policy import Policy
from howsure._core.question import Question
from howsure._core.stored import load_question
from howsure._core.threads import off_loop
from howsure._model.mistakes import is_forbidden, mistake_in
from howsure._model.replies import describe_error
from howsure.nodes.gate.cases import Case, failed_case, new_case
from howsure.nodes.gate.decisions import Outcome, Ruling
from howsure.nodes.gate.outputs import answer_class
from howsure.nodes.gate.rules import Rules

_logger = logging.getLogger("howsure")


class GateInput(TypedDict, total=False):
    """The fields of a question."""

    question: Annotated[Any, AnyText]
    choices: Any
    answer_type: Any
    context: Annotated[Any, AnyText]
    answer: Annotated[Any, AnyText]
    chain_input: Annotated[Any, AnyText]
    tools: Any
    gated: Any


class GateOutput(TypedDict, total=False):
    """The result. `confidence` and `estimate` describe the model's answer, also after an edit."""

    answer: Annotated[Any, AnyText]
    confidence: float
    calibrated_confidence: float
    # It lasts one step, or on a reused thread it would vouch for the next input's `answer`.
    outcome: Annotated[Outcome | None, EphemeralValue]
    message: Annotated[str | None, AnyText]
    review_id: str | None
    estimate: dict[str, Any]
    answer_class: dict[str, Any] | str


class GateState(GateInput, GateOutput, total=False):
    """The whole state, which is all JSON data."""

    case: Case


def assess(estimator: Runnable[Any, Estimate], rules: Rules) -> Runnable[GateState, GateState]:
    """Return the node that opens a case. No answer shows in the state until it is settled."""

    def question(state: GateState) -> Question:
        return load_question({name: state.get(name) for name in GateInput.__annotations__})

    def update(_: GateState, case: Case) -> GateState:
        return _showing(rules.noted(case))

    begin = rules.inbox.begin if rules.inbox else None
    return _estimating(estimator, rules.policy, question, update, begin)


def escalate(stronger: Runnable[Any, Estimate], rules: Rules) -> Runnable[GateState, GateState]:
    """Return the node that asks again. The new case stands, unless it has no answer to show."""

    def update(state: GateState, case: Case) -> GateState:
        is_empty = case["error"] or case["estimate"]["answer"] is None
        return _showing(state["case"] if is_empty else rules.noted(case))

    def question(state: GateState) -> Question:
        return load_question(state["case"]["question"])

    return _estimating(stronger, None, question, update)


def settle(rules: Rules, how: str) -> Runnable[GateState, GateState] | Callable[..., GateState]:
    """Return a node that ends the case with one of the rules' methods."""

    def node(state: GateState) -> GateState:
        result: Ruling = getattr(rules, how)(case := state["case"])
        update = GateState(
            outcome=result["outcome"],
            answer=result["answer"],
            message=result["message"],
            answer_class=answer_class(case["question"]),
        )
        if rules.on_low == "queue":
            update["review_id"] = case["id"] if how == "queue" else None
        return update

    async def anode(state: GateState) -> GateState:
        return await off_loop(lambda: node(state))

    return RunnableLambda(node, anode, how) if how == "review" else node


def _showing(case: Case) -> GateState:
    estimate = case["estimate"]
    shown = GateState(case=case, estimate=estimate, confidence=estimate["confidence"])
    if (calibrated := estimate["calibrated_confidence"]) is not None:
        shown["calibrated_confidence"] = calibrated
    return {**shown, "answer": None, "outcome": None, "message": None}


def _estimating(
    estimator: Runnable[Any, Estimate],
    policy: Policy | None,
    question: Callable[[GateState], Question],
    update: Callable[[GateState, Case], GateState],
    begin: Callable[[], None] | None = None,
) -> Runnable[GateState, GateState]:
    """Return a node that runs an estimator. An outage makes a case with no answer."""

    def estimate(state: GateState) -> GateState:
        if begin:
            begin()
        asked = question(state)
        try:
            with unheard():
                found = estimator.invoke(asked)
        except Exception as error:
            return update(state, failed_case(asked, _outage(error), policy))
        return update(state, new_case(asked, found, policy))

    async def aestimate(state: GateState) -> GateState:
        if begin:
            await off_loop(begin)
        asked = question(state)
        try:
            with unheard():
                found = await estimator.ainvoke(asked)
        except Exception as error:
            return update(state, failed_case(asked, _outage(error), policy))
        return update(state, new_case(asked, found, policy))

    return RunnableLambda(estimate, aestimate)


def _outage(error: Exception) -> str:
    # A wrong key or model is no outage, and would send every question to a person.
    if mistake_in(error) or is_forbidden(error) or isinstance(error, GraphBubbleUp):
        raise error
    reason = describe_error(error)
    _logger.warning("no estimate: %s", reason)
    return reason
