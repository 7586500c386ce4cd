"""The gate as a graph. Its state is all JSON data, so that any checkpointer can hold it."""

from functools import partial
from typing import Annotated, Any

from langgraph.channels import EphemeralValue
from langgraph.graph import END, START
from typing_extensions import TypedDict

from howsure._core.checkpoints import AnyText
from howsure._core.concurrency import Steps, as_node, blocking
from howsure._gate.case import Case, CaseData, Outcome
from howsure._gate.gate import Gate
from howsure._question import load_question
from howsure.graphs.compiled import Builder


class GateInput(TypedDict, total=False):
    """The fields of a question."""

    question: Annotated[Any, AnyText]
    choices: Any
    answer_type: Any
    context: Annotated[Any, AnyText]
    context_ids: Any
    context_is_partial: Any
    answer: Annotated[Any, AnyText]
    chain_input: Annotated[Any, AnyText]
    tools: Any
    gated: Any


class GateStart(GateInput, total=False):
    """What a run starts with. Inside a node, `howsure_call` tells its saved run from others."""

    howsure_call: Any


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


class GateState(GateStart, GateOutput, total=False):
    """The whole state."""

    case: CaseData


def wire_gate(gate: Gate) -> Builder:
    """Estimate, perhaps escalate, and then accept or deal with a low confidence.

    Review is a node of its own. A resume reruns only that node, so no model call is repeated.
    """
    graph = Builder(GateState, input_schema=GateStart, output_schema=GateOutput)

    def route(source: str, if_low: str) -> None:
        def choose(state: GateState) -> str:
            return "accept" if gate.passes(Case.load(state["case"])) else if_low

        graph.add_conditional_edges(source, choose, ["accept", if_low])

    graph.add_node("assess", as_node(partial(_assess, gate), "estimate"))
    graph.add_edge(START, "assess")
    if gate.stronger is None:
        route("assess", gate.on_low)
    else:
        graph.add_node("escalate", as_node(partial(_escalate, gate), "estimate"))
        route("assess", "escalate")
        route("escalate", gate.on_low)
    for name in ("accept", gate.on_low):
        graph.add_node(name, as_node(partial(_settle, gate, pauses=name == "review"), name))
        graph.add_edge(name, END)
    return graph


def _assess(gate: Gate, state: GateState) -> Steps[GateState]:
    if gate.inbox is not None:
        yield from gate.inbox.begin()
    question = load_question({name: state.get(name) for name in GateInput.__annotations__})
    return _showing((yield from gate.score(question)))


def _escalate(gate: Gate, state: GateState) -> Steps[GateState]:
    question = load_question(state["case"]["question"])
    return _showing((yield from gate.escalate(Case.load(state["case"]), question)))


def _showing(case: Case) -> GateState:
    """No answer shows in the state until its case is settled."""
    data = case.dump()
    shown = GateState(case=data, estimate=data["estimate"], confidence=case.estimate.confidence)
    if (calibrated := case.estimate.calibrated_confidence) is not None:
        shown["calibrated_confidence"] = calibrated
    return {**shown, "answer": None, "outcome": None, "message": None}


def _settle(gate: Gate, state: GateState, *, pauses: bool) -> Steps[GateState]:
    """A thread that has paused takes its decision, even if the threshold has fallen since."""
    case, asked = Case.load(state["case"]), state["case"]["question"]
    ruling = yield blocking(gate.review if pauses else gate.settle, case)
    update = GateState(outcome=ruling.outcome, answer=ruling.answer, message=ruling.message)
    # This is what it takes to rebuild a typed answer.
    update["answer_class"] = asked["answer_type"]
    if "chain_output" in asked:
        update["answer_class"] = {name: asked[name] for name in ("answer_type", "chain_output")}
    if gate.on_low == "queue":
        update["review_id"] = case.id if ruling.outcome == "queued" else None
    return update
