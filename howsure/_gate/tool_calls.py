"""Score the tool calls of a model's reply, and settle them before any of its tools runs.

The two steps leave word for each other, and for `execution`, in a graph's state. That holds only
JSON data, under the keys of `CallState`.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NotRequired, cast
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.config import get_config
from langgraph.func import task
from langgraph.graph.message import push_message
from langgraph.types import interrupt
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from howsure._core.concurrency import Steps
from howsure._core.conversation import bad_finish
from howsure._core.internals import batched_edits, is_resumed, was_streamed
from howsure._core.messages import (
    last_reply,
    stamped,
    unsigned,
    with_calls,
    with_text,
)
from howsure._core.tools import CallData, schemas_of, tool_data
from howsure._gate.case import REPEAT, Case, CaseData
from howsure._gate.decisions import CLOSED, EXPIRED, Decision, Ruling, remaining
from howsure._gate.gate import Gate, Threshold
from howsure._gate.requests import doubts
from howsure._policy import Policy
from howsure._question import Question
from howsure.parsers.types.calls import Calls

Update = dict[str, Any]
Note = Literal["text", "edit"]
"""That the text which was held with a call is still to be streamed, or that it was edited."""

_UNSCORED = "the call was supplied or changed outside the model, so it was not scored"
_REJECTED = "This call was not run: a reviewer rejected it. Do not repeat it."
_ABSTAINED = "This call was not run, because it was not certain enough. Ask the user; do not guess."
_EXPIRED = "This call was not run: nobody reviewed it in time. Do not repeat it."
_CLOSED = "This call was not run: its review was closed without a decision."
_QUEUED = "This call was not run: a person will look at it later. Do not repeat it."
_QUEUED_BEFORE = "This call was not run: the turn repeats one that a person will look at later."


class HeldCalls(TypedDict):
    """Calls that were scored and did not pass, and the content that came with them."""

    case: CaseData
    signatures: list[str]
    content: Any
    was_streamed: NotRequired[bool]


class CallState(TypedDict, total=False):
    """What is known of the last reply's calls.

    Attributes:
        howsure_after: The id of the message that the scored reply followed.
        howsure_turn: The calls that are in doubt.
        howsure_cleared: The signature of each gated call that may run.
        howsure_notes: What a reviewer's decision adds to the run of a call, by the call's id.
        howsure_overruled: The calls that a reviewer has stopped or changed since the user's last
            input. These outlast the reply.
    """

    messages: list[Any]
    howsure_after: str | None
    howsure_turn: HeldCalls | None
    howsure_cleared: list[str] | None
    howsure_notes: dict[str, Note] | None
    howsure_overruled: list[CallData] | None


@dataclass(frozen=True)
class ToolGate:
    """A gate, and the threshold of each tool that it guards, by the tool's name."""

    gate: Gate
    thresholds: Mapping[str, Threshold]

    def among(self, calls: Iterable[ToolCall]) -> list[ToolCall]:
        """Return the calls that are gated."""
        return [call for call in calls if call["name"] in self.thresholds]

    def assess(
        self,
        state: CallState,
        messages: Sequence[BaseMessage],
        tools: Sequence[Any],
        reply: AIMessage,
        sent: Sequence[BaseMessage] = (),
    ) -> Steps[Case]:
        """Return the case for the gated calls of a reply to some messages and tools.

        If the model was `sent` more than those messages, so are the samples, but not the reviewer.
        """
        calls, offers = self.among(reply.tool_calls), list(map(tool_data, tools))
        offered = schemas_of(offers).keys()
        names = (offered & self.thresholds.keys()) | {call["name"] for call in calls}
        question = _question(sent or messages, offers, calls, sorted(names))
        fault = bad_finish(reply) or ("unreadable" if reply.invalid_tool_calls else None)
        reason = fault and f"the agent's reply was {fault.replace('_', ' ')}"
        if absent := [call["name"] for call in calls if call["name"] not in offered]:
            reason = f"the agent was not offered {absent[0]}"
        case = yield from self._gate_for(calls).assess(question, reason)
        # However many samples agree, they do not outvote a person.
        key, overruled = Calls(question).key, state.get("howsure_overruled") or ()
        is_repeat = any(key([call]) == key([old]) for call in question.answer for old in overruled)
        reasons = [REPEAT] if is_repeat else []
        shown = question.model_copy(update={"question": list(messages)})
        return replace(case, question=shown, text=str(reply.text).strip() or None, reasons=reasons)

    def admit(self, state: CallState, reply: AIMessage, case: Case) -> tuple[AIMessage, Update]:
        """Clear a reply's calls or hold them. Returns the reply as it may be shown.

        Held calls stay in the reply, so that other middleware sees them.
        """
        calls = self.among(reply.tool_calls)
        gate, signatures = self._gate_for(calls), list(map(signature, calls))
        update: Update = {"howsure_after": _last_id(state["messages"])}
        if (outcome := gate.outcome(case)) in ("accepted", "flagged"):
            gate.settle(case)
            return stamped(reply, case.stamp(outcome)), {**update, "howsure_cleared": signatures}
        is_out = was_streamed(get_config(), reply.id)
        update["howsure_turn"] = HeldCalls(
            case=case.dump(), signatures=signatures, content=reply.content, was_streamed=is_out
        )
        # The reasoning may tell what the text does, so it is held too.
        return stamped(unsigned(with_text(reply, "")), case.stamp(None)), update

    def unsettled(self, state: CallState) -> list[ToolCall]:
        """Return the last reply's gated calls that have no result, and no leave to run."""
        calls = self.among(unanswered(state["messages"]))
        cleared, edits = cleared_in(state) if calls else (), batched_edits(state)
        return [c for c in calls if signature(c) not in cleared and c["id"] not in edits]

    def settle(self, state: CallState, tools: Sequence[Any]) -> Update:
        """Pause on the unsettled calls, or refuse them.

        It reads only the state, so a resume finds the same.
        """
        calls, reply = self.unsettled(state), cast("AIMessage", last_reply(state["messages"]))
        gate, held = self._gate_for(calls), _held(state, calls)
        case = _narrowed(held, calls) if held else gate.open(_unscored(state, reply, calls, tools))
        reply = _with_reasoning(reply, held) if held else reply
        if gate.on_low != "review":
            return _refuse(gate, state, reply, calls, case)
        if not held:
            _drop_stale_decision(calls)
        return _carry_out(state, reply, calls, case, gate.review(case))

    def _gate_for(self, calls: Iterable[ToolCall]) -> Gate:
        """A reply's calls have one estimate, which has to reach the threshold of each tool."""
        each = [self.thresholds[name] for name in dict.fromkeys(call["name"] for call in calls)]
        return replace(self.gate, thresholds=tuple(sorted(each, key=_height, reverse=True)))


def signature(call: ToolCall) -> str:
    """Return what is equal only for the very same call."""
    return json.dumps([call["id"], call["name"], call["args"]], sort_keys=True, default=repr)


def cleared_in(state: CallState) -> list[str]:
    """Return the signatures of the last reply's calls that may run."""
    return (state.get("howsure_cleared") or []) if _is_current(state) else []


def unanswered(messages: Sequence[BaseMessage]) -> list[ToolCall]:
    """Return the last reply's calls that have no result."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return [call for call in message.tool_calls if call["id"] not in answered]
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
    return []


def refusal(call: ToolCall, text: str, *private: str) -> ToolMessage:
    """Return the result of a call that did not run. Only the model reads its `private` words."""
    shown = ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")
    if not private:
        return shown
    shown.id = str(uuid4())
    push_message(shown, state_key=None)  # an id is streamed only once
    return shown.model_copy(update={"content": " ".join([text, *private])})


def _height(threshold: Threshold) -> float:
    """A policy with no threshold passes nothing, and so is above all others."""
    return (threshold.threshold or 2) if isinstance(threshold, Policy) else threshold


def _last_id(messages: Sequence[BaseMessage]) -> str | None:
    return next((m.id for m in reversed(messages) if not isinstance(m, ToolMessage)), None)


def _is_current(state: CallState) -> bool:
    """A cache further out can repeat a reply without the gate, and must not get its verdict too."""
    replies, after = 0, state.get("howsure_after")
    for message in reversed(state["messages"]) if after else ():
        if message.id == after and replies:
            break
        if (replies := replies + isinstance(message, AIMessage)) > 1:
            return False
    return True


def _held(state: CallState, calls: list[ToolCall]) -> HeldCalls | None:
    """Return what was stored of some calls as they were scored, if they all were."""
    held = state.get("howsure_turn") if _is_current(state) else None
    return held if held and set(map(signature, calls)) <= set(held["signatures"]) else None


def _question(
    messages: Sequence[Any], tools: Sequence[Any], calls: list[ToolCall], gated: list[str] | None
) -> Question:
    """Return a question with some calls as its existing answer. A tool that is absent is added."""
    absent = {call["name"] for call in calls} - schemas_of(map(tool_data, tools)).keys()
    answer = [{"name": call["name"], "args": to_jsonable_python(call["args"])} for call in calls]
    # Stored as a number, NaN would be shown to the reviewer as null.
    answer = json.loads(json.dumps(answer), parse_constant=str)
    tools = [*tools, *({"name": name} for name in absent)]
    return Question(list(messages), tools=tools, answer=answer, gated=gated)


def _narrowed(held: HeldCalls, calls: list[ToolCall]) -> Case:
    """Return the stored case, less the calls that other middleware has dealt with."""
    case = Case.load(held["case"])
    scored = dict(zip(held["signatures"], case.estimate.answer, strict=True))
    answer = [scored[signature(call)] for call in calls]
    return replace(case, estimate=case.estimate.model_copy(update={"answer": answer}))


def _with_reasoning(reply: AIMessage, held: HeldCalls) -> AIMessage:
    """Put back held reasoning that is valid without the text, unless the reply has changed."""
    whole = with_text(reply.model_copy(update={"content": held["content"]}), "")
    return whole if unsigned(whole).content == unsigned(reply).content else unsigned(reply)


def _unscored(
    state: CallState, reply: AIMessage, calls: list[ToolCall], tools: Sequence[Any]
) -> Case:
    messages = state["messages"]
    before = messages[: next(at for at, each in enumerate(messages) if each is reply)]
    question = _question(before or [HumanMessage("(no request)")], tools, calls, None)
    # This task's name is unique, and the same when it runs again on resume.
    id = uuid5(NAMESPACE_OID, get_config()["metadata"]["langgraph_checkpoint_ns"]).hex
    return replace(Case.failed(question, _UNSCORED), id=id)


def _refuse(
    gate: Gate, state: CallState, reply: AIMessage, calls: list[ToolCall], case: Case
) -> Update:
    """A call that is made again is not queued again, or two people might each have it run."""
    update: Update = {"howsure_turn": None}
    outcome: Literal["queued", "abstained"] = "abstained"
    if gate.on_low != "queue":
        results = [refusal(call, _ABSTAINED, *doubts(case.dump())) for call in calls]
    elif case.reasons:
        results = [refusal(call, _QUEUED_BEFORE) for call in calls]
    else:
        outcome, results = "queued", [refusal(call, _QUEUED) for call in calls]
        update["howsure_overruled"] = [*(state.get("howsure_overruled") or ()), *case.answer]
    gate.end(case, outcome)
    return {**update, "messages": [stamped(reply, case.stamp(outcome)), *results]}


def _carry_out(
    state: CallState, reply: AIMessage, calls: list[ToolCall], case: Case, ruling: Ruling
) -> Update:
    """An edit is written into the reply, so that any later reviewer sees what will run."""
    reply, held = stamped(reply, case.stamp(ruling.outcome)), _held(state, calls)
    if ruling.message == CLOSED:
        refusals = [refusal(call, _CLOSED) for call in unanswered(state["messages"])]
        return {"howsure_turn": None, "messages": [reply, *refusals], "jump_to": "end"}
    notes: dict[str, Note] = {}
    # The text speaks of the calls as they were, so it goes out only if all of them run.
    if held and ruling.outcome == "approved" and len(calls) == len(held["signatures"]):
        reply = reply.model_copy(update={"content": held["content"]})
        if not held.get("was_streamed"):
            notes[str(calls[0]["id"])] = "text"
    results, runs, overruled = [], {}, list(state.get("howsure_overruled") or ())
    for call, shown, decision in zip(calls, case.answer, ruling.decisions, strict=True):
        if decision["type"] == "approve":
            runs[id(call)] = call
        elif decision["type"] == "edit":
            runs[id(call)] = ToolCall({**call, "args": decision["edited_action"]["args"]})
            notes[str(call["id"])] = "edit"
        else:
            results.append(_in_place_of(call, decision))
        if remaining([shown], decision) != [shown]:
            overruled.append(shown)
    before = state["messages"][: [m.id for m in state["messages"]].index(reply.id)]
    return {
        "messages": [with_calls(reply, [runs.get(id(c), c) for c in reply.tool_calls]), *results],
        "howsure_after": _last_id(before),
        "howsure_turn": None,
        "howsure_cleared": [*cleared_in(state), *map(signature, runs.values())],
        "howsure_notes": notes,
        "howsure_overruled": overruled,
    }


def _in_place_of(call: ToolCall, decision: Decision) -> ToolMessage:
    """Return the result of a call that a reviewer has rejected, or answered themselves."""
    said = decision.get("message")
    if decision["type"] == "respond":
        return ToolMessage(said, tool_call_id=call["id"], name=call["name"])
    if said == EXPIRED:
        return refusal(call, _EXPIRED)
    return refusal(call, _REJECTED, *([f"Their reason: {said}"] if said else []))


def _drop_stale_decision(calls: list[ToolCall]) -> None:
    """Use up a decision that was made before the paused thread's calls were changed."""
    signatures = list(map(signature, calls))
    if _first(None if is_resumed(get_config()) else signatures).result() != signatures:
        interrupt(None)  # which returns at once


@task
def _first(shown: list[str] | None) -> list[str] | None:
    """Return what it was given when its node first ran, since a task's result is checkpointed."""
    return shown
