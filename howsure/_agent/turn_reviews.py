"""Settle the gated calls that have not passed, before any tool of their turn runs."""

from typing import Any
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.messages import AIMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.config import get_config
from langgraph.func import task
from langgraph.graph.message import push_message
from langgraph.types import interrupt

from howsure._agent.gated_tools import GatedTools, signature
from howsure._agent.messages import last_reply, stamp_of, stamped, with_calls, with_text
from howsure._agent.state import Note, State, Turn, Update
from howsure._agent.turns import question_about
from howsure._core.conversation import unsigned
from howsure._core.internals import agent_tools, batched_edits, is_resumed
from howsure.nodes.gate.call_decisions import remaining, separate
from howsure.nodes.gate.call_reviews import doubts
from howsure.nodes.gate.cases import Case, calls_in, failed_case
from howsure.nodes.gate.decisions import OUTCOMES, Decision
from howsure.nodes.gate.review import CLOSED, EXPIRED, ask_reviewer
from howsure.nodes.gate.rules import Rules

_UNSCORED = "the call was supplied or changed outside the model, so it was not scored"
_REJECTED = "This call was not run: a reviewer rejected it. Do not repeat it."
_ABSTAINED = "This call was not run, because it was not certain enough. Ask the user; do not guess."
_EXPIRED = "This call was not run: nobody reviewed it in time. Do not repeat it."
_CLOSED = "This call was not run: its review was closed without a decision."
_QUEUED = "This call was not run: a person will look at it later. Do not repeat it."
_QUEUED_BEFORE = "This call was not run: the turn repeats one that a person will look at later."


def settle_turn(gated: GatedTools, state: State) -> Update | None:
    """Pause on the calls, or refuse them. It reads only the state, so a resume finds the same."""
    message = last_reply(state["messages"])
    cleared, turn = state.get("howsure_cleared") or [], state.get("howsure_turn")
    unanswered = _unanswered(state, message)
    calls = [
        call
        for call in gated.among(unanswered)
        if signature(call) not in cleared and call["id"] not in batched_edits(state)
    ]
    if message is None or not calls:
        return {"howsure_turn": None} if turn else None
    if turn and not set(map(signature, calls)) <= set(turn["signatures"]):
        turn = None
    case = _narrowed(turn, calls) if turn else _unscored(state, message, calls)
    message = _with_reasoning(message, turn) if turn else message
    rules = gated.strictest(calls)
    if rules.on_low == "queue":
        return _queue(state, message, calls, case, rules)
    if rules.on_low != "review":
        refusals = [_confiding(call, _ABSTAINED, *doubts(case)) for call in calls]
        shown = stamped(message, stamp_of(case, "abstained"))
        return {"howsure_turn": None, "messages": [shown, *refusals]}
    if turn is None:
        _drop_stale_decision(calls)
    decision = ask_reviewer(case, rules.inbox)
    shown = stamped(message, stamp_of(case, OUTCOMES[decision["type"]]))
    if decision.get("message") == CLOSED:
        refusals = [refusal(call, _CLOSED) for call in unanswered]
        return {"howsure_turn": None, "messages": [shown, *refusals], "jump_to": "end"}
    notes: dict[str, Note] = {}
    # The text speaks of the turn as it was, so it goes out only if all of that runs.
    if turn and decision["type"] == "approve" and len(calls) == len(turn["signatures"]):
        shown = shown.model_copy(update={"content": turn["content"]})
        if not turn.get("was_streamed"):
            notes[str(calls[0]["id"])] = "text"
    each = separate(decision)
    pairs = zip(calls_in(case), each, strict=True)
    overruled = [call for call, own in pairs if remaining([call], own) != [call]]
    return {
        **_carry_out(shown, list(zip(calls, each, strict=True)), cleared, notes),
        "howsure_overruled": [*(state.get("howsure_overruled") or ()), *overruled],
    }


def _with_reasoning(message: AIMessage, turn: Turn) -> AIMessage:
    """Put back held reasoning that is valid without the text, unless the message has changed."""
    whole = with_text(message.model_copy(update={"content": turn["content"]}), "")
    return whole if unsigned(whole).content == unsigned(message).content else unsigned(message)


def _queue(
    state: State, message: AIMessage, calls: list[ToolCall], case: Case, rules: Rules
) -> Update:
    """A call that is made again is not queued again, or two people might each have it run."""
    is_repeat = case.get("is_repeat")
    shown = stamped(message, stamp_of(case, "abstained" if is_repeat else "queued"))
    refusals = [refusal(call, _QUEUED_BEFORE if is_repeat else _QUEUED) for call in calls]
    update: Update = {"howsure_turn": None, "messages": [shown, *refusals]}
    if is_repeat:
        return update
    rules.queue(case)
    return {
        **update,
        "howsure_overruled": [*(state.get("howsure_overruled") or ()), *calls_in(case)],
    }


def refusal(call: ToolCall, text: str) -> ToolMessage:
    """Return the result of a call that did not run."""
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def _confiding(call: ToolCall, text: str, *private: str) -> ToolMessage:
    """Return a refusal with words that only the model may read. An id is streamed only once."""
    shown = refusal(call, text).model_copy(update={"id": str(uuid4())})
    push_message(shown, state_key=None)
    return shown.model_copy(update={"content": " ".join([text, *private])})


def _carry_out(
    message: AIMessage,
    decided: list[tuple[ToolCall, Decision]],
    cleared: list[str],
    notes: dict[str, Note],
) -> Update:
    """An edit is written into the message, so that any later reviewer sees what will run."""
    results, runs = [], {}
    for call, decision in decided:
        said = decision.get("message")
        if decision["type"] == "reject" and said == EXPIRED:
            results.append(refusal(call, _EXPIRED))
        elif decision["type"] == "reject":
            reason = [f"Their reason: {said}"] if said else []
            results.append(_confiding(call, _REJECTED, *reason))
        elif decision["type"] == "respond":
            results.append(ToolMessage(said, tool_call_id=call["id"], name=call["name"]))
        elif decision["type"] == "edit":
            runs[id(call)] = ToolCall({**call, "args": decision["edited_action"]["args"]})
            notes[str(call["id"])] = "edit"
        else:
            runs[id(call)] = call
    calls = [runs.get(id(call), call) for call in message.tool_calls]
    return {
        "messages": [with_calls(message, calls), *results],
        "howsure_turn": None,
        "howsure_cleared": [*cleared, *map(signature, runs.values())],
        "howsure_notes": notes,
    }


def _drop_stale_decision(calls: list[ToolCall]) -> None:
    """Use up a decision that was made before the paused thread's calls were changed."""
    signatures = list(map(signature, calls))
    if _first(None if is_resumed(get_config()) else signatures).result() != signatures:
        interrupt(None)  # which returns at once


@task
def _first(shown: list[str] | None) -> list[str] | None:
    """Return what it was given when its node first ran, since a task's result is checkpointed."""
    return shown


def _position(state: State, message: AIMessage | None) -> int:
    return next(at for at, each in enumerate(state["messages"]) if each is message)


def _unanswered(state: State, message: AIMessage | None) -> list[ToolCall]:
    if message is None:
        return []
    later = state["messages"][_position(state, message) :]
    answered = {each.tool_call_id for each in later if isinstance(each, ToolMessage)}
    return [call for call in message.tool_calls if call["id"] not in answered]


def _narrowed(turn: Turn, calls: list[ToolCall]) -> Case:
    """Return the turn's case, less the calls that other middleware has dealt with."""
    scored = dict(zip(turn["signatures"], calls_in(turn["case"]), strict=True))
    answer = [scored[signature(call)] for call in calls]
    return {**turn["case"], "estimate": {**turn["case"]["estimate"], "answer": answer}}


def _unscored(state: State, message: AIMessage, calls: list[ToolCall]) -> Case:
    config = get_config()
    tools: list[Any] = list(agent_tools(config).values())
    before = state["messages"][: _position(state, message)] or [HumanMessage("(no request)")]
    case = failed_case(question_about(before, tools, calls), _UNSCORED, None)
    # This task's name is unique, and the same when it runs again on resume.
    return {**case, "id": uuid5(NAMESPACE_OID, config["metadata"]["langgraph_checkpoint_ns"]).hex}
