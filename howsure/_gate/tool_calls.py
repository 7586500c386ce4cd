"""Score the tool calls of a model's reply, and settle them before any of its tools runs.

The two steps, and `execution` after them, share JSON data in a graph's state: see `CallState`.
"""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, NotRequired, Self, cast
from uuid import NAMESPACE_OID, uuid4, uuid5

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.graph.message import push_message
from langgraph.types import interrupt
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict

from howsure._core.concurrency import Steps, blocking, together
from howsure._core.conversation import bad_finish
from howsure._core.internals import batched_edits, is_resumed, was_streamed
from howsure._core.messages import (
    last_reply,
    stamped,
    unsigned,
    with_calls,
    with_text,
)
from howsure._core.policy import digest
from howsure._core.tools import CallData, schemas_of, tool_data
from howsure._gate.case import Case, CaseData, calls_in
from howsure._gate.critic import criticise
from howsure._gate.decisions import (
    CLOSED,
    EXPIRED,
    Decision,
    Ruling,
    check_decision,
    remaining,
    separate,
)
from howsure._gate.edits import MisfitError, class_reasons
from howsure._gate.gate import Gate, Scorer, Threshold, thread_of
from howsure._gate.requests import doubts
from howsure._model.replies import describe_error
from howsure._policy import Policy
from howsure._question import Question
from howsure.parsers.types.calls import Calls

Update = dict[str, Any]
Note = Literal["text", "edit"]
"""That the text which was held with a call is still to be streamed, or that it was edited."""

Rule = Callable[[ToolCall, list[BaseMessage]], str | None]
"""The user's own test of a call, which returns a reason to hold it."""

WAITING = "This answer is waiting for review."
DECLINED = "A reviewer did not approve my answer, so I cannot give it."
_MOST_REPEATS = 10  # of a refused call, after which the turn is ended

# What the reviewer reads.
_UNSCORED = "the call was supplied or changed outside the model, so it was not scored"
_OVERRULED = "A call to {} has been stopped or changed since the user last wrote."
_MAY_HAVE_RUN = "An earlier call like this one may have run: the agent has no result of it."
_BESIDE_REFUSED = "It came together with a call that had been stopped before."

# What the agent reads.
_REJECTED = "This call was not run: a reviewer rejected it. Do not repeat it."
_REPEATED = "This call was not run: a reviewer has already stopped or changed it. Do not repeat it."
_ABSTAINED = "This call was not run, because it was not certain enough. Ask the user; do not guess."
_EXPIRED = "This call was not run: nobody reviewed it in time. Do not repeat it."
_CLOSED = "This call was not run: its review was closed without a decision."
_QUEUED = "This call was not run: a person will look at it later. Do not repeat it."
_QUEUED_BEFORE = "This call was not run: it repeats one that a person will look at later."

_logger = logging.getLogger("howsure")


class HeldCalls(TypedDict):
    """Calls that were scored and did not pass, and the content that came with them.

    Attributes:
        refused: What the agent is told of each call that nobody will be asked about again.
    """

    case: CaseData
    signatures: list[str]
    content: Any
    was_streamed: NotRequired[bool]
    refused: NotRequired[dict[str, str]]


class Taken(TypedDict):
    """A decision that the user's next message has overtaken, and that is carried out first.

    Attributes:
        id: That of its case.
        decision: The decision, unless the thread had taken it already.
        reply: The id of the reply that it is about.
        input: The ids of the user's new messages. They stand before that reply until the turn
            ends, so that no other middleware sees a call parted from its result.
        stage: The reply is `due` to pass the hooks again, and has then been `replayed`. After
            that the model has `answered` the user.
    """

    id: str | None
    decision: Decision | None
    reply: str | None
    input: list[str | None]
    stage: Literal["due", "replayed", "answered"]


class CallState(TypedDict, total=False):
    """What is known of the last reply's calls.

    Attributes:
        howsure_after: The id of the message that the scored reply followed.
        howsure_batch: What `batch_of` named the reply, by its id. A summary may since have
            replaced the messages that the name was made from.
        howsure_turn: The calls that are in doubt.
        howsure_cleared: The signature of each gated call that may run.
        howsure_notes: What a reviewer's decision adds to the run of a call, by the call's id.
        howsure_overruled: The calls that a reviewer has stopped or changed since the user's last
            input. These outlast the reply.
        howsure_taken: The decision that this run carries out before it answers the user.
    """

    messages: list[Any]
    howsure_after: str | None
    howsure_batch: dict[str, str] | None
    howsure_turn: HeldCalls | None
    howsure_cleared: list[str] | None
    howsure_notes: dict[str, Note] | None
    howsure_overruled: list[CallData] | None
    howsure_taken: Taken | None


@dataclass(frozen=True)
class ToolGate:
    """A gate for the calls to some tools.

    Attributes:
        gate: Scores and settles them.
        thresholds: What a call has to reach, by the name of its tool.
        hold_if: The user's own rule.
        critic: Answers whether they are allowed. If the gate has no scorer, that is their score.
        declined: What the user reads if the agent has to be stopped.
    """

    gate: Gate
    thresholds: Mapping[str, Threshold]
    hold_if: Rule | None = None
    critic: Scorer | None = None
    declined: str = DECLINED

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
        question = question_about(sent or messages, offers, calls, sorted(names))
        fault = bad_finish(reply) or ("unreadable" if reply.invalid_tool_calls else None)
        reason = fault and f"the agent's reply was {fault.replace('_', ' ')}"
        if absent := [call["name"] for call in calls if call["name"] not in offered]:
            reason = f"the agent was not offered {absent[0]}"
        refused, reasons = yield blocking(self._objections, state, question, calls, list(messages))
        shown = question.model_copy(update={"question": list(messages)})
        gate = self._gate_for(calls)
        case = yield from self._score(gate, question, shown, reason)
        others = [_data(call) for call in reply.tool_calls if call["name"] not in self.thresholds]
        notes = {
            "batch": batch_of({**state, "messages": [*state["messages"], reply]}),
            "others": others,
            "refused": refused,
        }
        case = gate.vouch(replace(case, notes=case.notes | notes), gate.thresholds, offers)
        return replace(
            case,
            question=shown,
            text=str(reply.text).strip() or None,
            reasons=[*reasons, *case.reasons],
        )

    def ruled_on(self, reply: AIMessage, messages: list[BaseMessage]) -> Self:
        """Return it with what `hold_if` says now, which may change once the calls have run."""
        calls = self.among(reply.tool_calls) if self.hold_if else ()
        said = {signature(call): self._own_reason(call, messages) for call in calls}
        return replace(self, hold_if=lambda call, _: said.get(signature(call)))

    def admit(self, state: CallState, reply: AIMessage, case: Case) -> tuple[AIMessage, Update]:
        """Clear a reply's calls or hold them. Returns the reply as it may be shown.

        Held calls stay in the reply, so that other middleware sees them.
        """
        calls, notes = self.among(reply.tool_calls), dict(case.notes)
        refused, case = notes.pop("refused"), replace(case, notes=notes)
        gate, signatures = self._gate_for(calls), list(map(signature, calls))
        update: Update = {
            "howsure_after": _last_id(state["messages"]),
            "howsure_batch": {str(reply.id): notes["batch"]},
        }
        if (outcome := gate.outcome(case)) in ("accepted", "flagged"):
            gate.settle(case)
            return stamped(reply, case.stamp(outcome)), {**update, "howsure_cleared": signatures}
        update["howsure_turn"] = HeldCalls(
            case=case.dump(),
            signatures=signatures,
            content=reply.content,
            was_streamed=was_streamed(get_config(), reply.id),
            refused=refused,
        )
        # The reasoning may tell what the text does, so it is held too.
        return stamped(unsigned(with_text(reply, "")), case.stamp(None)), update

    def unsettled(self, state: CallState) -> list[ToolCall]:
        """Return the last reply's gated calls that have no result and are not cleared to run."""
        calls = self.among(unanswered(state["messages"]))
        cleared, edits = cleared_in(state) if calls else (), batched_edits(state)
        return [c for c in calls if signature(c) not in cleared and c["id"] not in edits]

    def settle(self, state: CallState, tools: Mapping[str, Any]) -> Update:
        """Pause on the unsettled calls, or refuse them. `tools` has those that can run, by name.

        It reads only the state, so a resume finds the same.
        """
        calls, reply = self.unsettled(state), cast("AIMessage", last_reply(state["messages"]))
        gate, held = self._gate_for(calls), _held(state, calls)
        reply = _with_reasoning(reply, held) if held else reply
        refused = held.get("refused", {}) if held else {}
        repeats = [call for call in calls if signature(call) in refused]
        results = [refusal(call, refused[signature(call)]) for call in repeats]
        if not (calls := [call for call in calls if signature(call) not in refused]):
            return self._refuse_again(state, reply, repeats, results)
        case = _narrowed(held, calls) if held else gate.open(_unscored(state, calls, tools))
        if gate.on_low != "review":
            update = _refuse(gate, state, reply, calls, case)
        else:
            if not held:
                _drop_stale_decision(calls)
            ruling = gate.review(case, state.get("howsure_taken"), partial(_fits_tools, tools))
            update = _carry_out(state, reply, calls, case, ruling)
        # A review that was closed has answered every call, the repeated ones included.
        answered = {getattr(each, "tool_call_id", None) for each in update["messages"]}
        results = [each for each in results if each.tool_call_id not in answered]
        return {**update, "messages": [*update["messages"], *results]}

    def _score(
        self, gate: Gate, question: Question, shown: Question, fault: str | None
    ) -> Steps[Case]:
        if fault or self.critic is None:
            return (yield from gate.assess(question, fault))
        criticism = criticise(gate, self.critic, shown)
        if gate.scorer is None:
            return (yield from criticism)
        case, critics = yield together(gate.assess(question), criticism)
        calls = [*case.estimate.calls, *critics.estimate.calls]
        estimate = case.estimate.model_copy(update={"calls": calls})
        return replace(case, estimate=estimate, reasons=critics.reasons)  # type: ignore[no-any-return]

    def _objections(
        self, state: CallState, question: Question, calls: list[ToolCall], messages: list[Any]
    ) -> tuple[dict[str, str], list[str]]:
        """Return the calls to refuse outright, and the reasons to hold the rest.

        However many samples agree, they do not outvote a person, nor the user's own rule.
        """
        kind, inbox = Calls(question), self.gate.inbox
        overruled = state.get("howsure_overruled") or ()
        stopped, names = {kind.key([old]) for old in overruled}, {old["name"] for old in overruled}
        queued = inbox.executions.queued(_review_ids(state["messages"])) if inbox else []
        in_doubt = inbox.executions.in_doubt(*_turns(messages)) if inbox else []
        refused, reasons = {}, []
        for call, data in zip(calls, question.answer, strict=True):
            if any(kind.alike(data, old) for old in queued):
                refused[signature(call)] = _QUEUED_BEFORE
            elif kind.key([data]) in stopped:
                refused[signature(call)] = _REPEATED
            else:
                reasons += [_OVERRULED.format(call["name"])] if call["name"] in names else []
                reasons += [_MAY_HAVE_RUN for old in in_doubt if kind.alike(data, old)]
                reasons += filter(None, [self._own_reason(call, messages)])
        return refused, list(dict.fromkeys([*reasons, *[_BESIDE_REFUSED] * bool(refused)]))

    def _own_reason(self, call: ToolCall, messages: list[BaseMessage]) -> str | None:
        try:
            said: object = self.hold_if and self.hold_if(deepcopy(call), list(messages))
        except Exception as error:
            _logger.warning("hold_if failed, so the call is held", exc_info=True)
            return f"The rule in hold_if failed: {describe_error(error)}"
        return (
            (said if isinstance(said, str) else "The rule in hold_if holds it.") if said else None
        )

    def _refuse_again(
        self, state: CallState, reply: AIMessage, calls: list[ToolCall], results: list[ToolMessage]
    ) -> Update:
        """Answer calls that have all been stopped before, and end a turn that does nothing else."""
        overruled = [*(state.get("howsure_overruled") or ()), *map(_data, calls)]
        messages = [stamped(reply, {"outcome": "abstained"}), *results]
        update = {"howsure_turn": None, "howsure_overruled": overruled, "messages": messages}
        is_alone = len(results) == len(unanswered(state["messages"]))
        if is_alone and overruled.count(overruled[-1]) > _MOST_REPEATS:
            said = AIMessage(self.declined, response_metadata={"outcome": "rejected"})
            return {**update, "messages": [*messages, said], "jump_to": "end"}
        return update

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


def batch_of(state: CallState) -> str:
    """Name the last reply by its place in its thread. The name starts with that of its turn.

    A run that is started twice gets two replies there, and they must not each run the same call.
    Sub-agents that are given the same messages each have a place of their own.
    """
    before, config = before_reply(state["messages"]), get_config()
    reply = state["messages"][len(before)]
    if known := (state.get("howsure_batch") or {}).get(reply.id):
        return known
    asked = next((m.id for m in reversed(before) if m.type == "human"), None)
    graph = config["configurable"].get("checkpoint_ns", "").rpartition("|")[0]
    own = None if thread_of(config) and asked else [reply.id, reply.tool_calls[0]["id"]]
    return digest(asked) + digest([thread_of(config), graph, _last_id(before), own])


def overruling(state: CallState, calls: Iterable[CallData]) -> Update:
    """Return the update by which a person's decision against some calls binds the agent.

    One that came before the user's last message does not bind what that asks for.
    """
    is_overtaken = (taken := state.get("howsure_taken")) and taken["stage"] == "replayed"
    overruled = [*(state.get("howsure_overruled") or ()), *calls]
    return {"howsure_overruled": None if is_overtaken else overruled}


def calls_among(case: CaseData, calls: list[ToolCall]) -> list[ToolCall]:
    """Return those of a reply's calls that a case is about."""
    return [call for call in calls if _data(call) in calls_in(case)]


def held_as(case: CaseData, calls: list[ToolCall], content: Any) -> HeldCalls:
    """Return a reply's gated calls as they were held. Any that their case lacks was refused."""
    asked = calls_among(case, calls)
    refused = {signature(call): _REPEATED for call in calls if call not in asked}
    return HeldCalls(
        case=case, signatures=list(map(signature, asked)), content=content, refused=refused
    )


def with_distinct_ids(reply: AIMessage) -> AIMessage:
    """Give each call an id of its own. Some providers repeat one, and a result answers by id."""
    seen: Counter[str | None] = Counter()
    calls = []
    for call in reply.tool_calls:
        earlier, seen[call["id"]] = seen[call["id"]], seen[call["id"]] + 1
        calls.append(ToolCall({**call, "id": f"{call['id']}_{earlier}"}) if earlier else call)
    return reply if len(seen) == len(calls) else with_calls(reply, calls)


def refusal(call: ToolCall, text: str, *private: str) -> ToolMessage:
    """Return the result of a call that did not run. Only the model reads its `private` words."""
    return ToolMessage(
        " ".join([text, *private]),
        id=str(uuid4()),
        tool_call_id=call["id"],
        name=call["name"],
        status="error",
        response_metadata={"shown": text} if private else {},
    )


@contextmanager
def announcing(notice: str) -> Iterator[None]:
    """Stream a notice if the graph pauses here. It does not join the conversation."""
    try:
        yield
    except GraphInterrupt:
        said = AIMessage(notice, id=str(uuid4()), response_metadata={"outcome": None})
        push_message(said, state_key=None)
        raise


def stream_refusals(messages: Iterable[BaseMessage]) -> None:
    """Stream results without their private words. An id is streamed only once."""
    for message in messages:
        if shown := message.response_metadata.get("shown"):
            push_message(message.model_copy(update={"content": shown}), state_key=None)


def question_about(
    messages: Sequence[Any], tools: Sequence[Any], calls: list[ToolCall], gated: list[str] | None
) -> Question:
    """Return a question with some calls as its existing answer. A tool that is absent is added."""
    absent = {call["name"] for call in calls} - schemas_of(map(tool_data, tools)).keys()
    tools = [*tools, *({"name": name} for name in absent)]
    asked = list(messages) or [HumanMessage("(no request)")]
    return Question(asked, tools=tools, answer=list(map(_data, calls)), gated=gated)


def before_reply(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """Return the messages that the last reply follows."""
    places = reversed(range(len(messages)))
    return messages[: next(at for at in places if isinstance(messages[at], AIMessage))]


def objection_of(tool: Any, args: Mapping[str, Any]) -> str | None:
    """Return why a tool's own class refuses some arguments. Its validators are in no schema."""
    kind = getattr(tool, "args_schema", None)
    try:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind.model_validate(deepcopy(args))
    except ValidationError as error:
        injected = kind.model_fields.keys() - tool.tool_call_schema.model_fields.keys()  # type: ignore[union-attr]
        reasons = {
            at: why for at, why in class_reasons(error, args).items() if not injected & {*at[:1]}
        }
        return str(MisfitError(reasons, f"call to {tool.name}")) if reasons else None
    return None


def _fits_tools(tools: Mapping[str, Any], case: CaseData, decision: Any) -> Decision:
    """Check a decision, and refuse an edit that its tool would."""
    checked = check_decision(case, decision)
    edits = [each.get("edited_action") for each in separate(checked)]
    for number, edit in enumerate(edits, 1):
        if edit and (reason := objection_of(tools.get(edit["name"]), edit["args"])):
            raise ValueError(f"in call {number}, {reason}" if edits[1:] else reason)
    return checked


def _data(call: ToolCall) -> CallData:
    """Return a call as JSON data. NaN becomes text, or the reviewer would be shown null."""
    args = json.loads(json.dumps(to_jsonable_python(call["args"])), parse_constant=str)
    return {"name": call["name"], "args": args}


def _review_ids(messages: Sequence[BaseMessage]) -> Iterator[str]:
    return filter(None, (message.response_metadata.get("review_id") for message in messages))


def _turns(messages: Sequence[BaseMessage]) -> tuple[dict[str, list[str]], list[str]]:
    """Return the calls with a result in each turn, and the turns that the agent did not finish."""
    starts = [at for at, message in enumerate(messages) if message.type == "human"]
    answered, cut_off = {}, []
    for start, end in pairwise([*starts, None]):
        turn = messages[start:end]
        name = digest(turn[0].id)
        answered[name] = [each.tool_call_id for each in turn if isinstance(each, ToolMessage)]
        if end and turn[0].id and (not isinstance(turn[-1], AIMessage) or turn[-1].tool_calls):
            cut_off.append(name)
    return answered, cut_off


def _height(threshold: Threshold) -> float:
    """A policy with no threshold passes nothing, and so is above all others."""
    return (threshold.threshold or 2) if isinstance(threshold, Policy) else threshold


def _last_id(messages: Sequence[BaseMessage]) -> str | None:
    return next((m.id for m in reversed(messages) if not isinstance(m, ToolMessage)), None)


def _is_current(state: CallState) -> bool:
    """Say whether the state's keys are about the last reply, which a cache may have supplied."""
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
    known = {*held["signatures"], *held.get("refused", ())} if held else set()
    return held if known.issuperset(map(signature, calls)) else None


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


def _unscored(state: CallState, calls: list[ToolCall], tools: Mapping[str, Any]) -> Case:
    question = question_about(before_reply(state["messages"]), list(tools.values()), calls, None)
    # This task's name is unique, and the same when it runs again on resume.
    id = uuid5(NAMESPACE_OID, get_config()["metadata"]["langgraph_checkpoint_ns"]).hex
    return replace(Case.failed(question, _UNSCORED), id=id)


def _refuse(
    gate: Gate, state: CallState, reply: AIMessage, calls: list[ToolCall], case: Case
) -> Update:
    ruling = gate.end(case, "queued" if gate.on_low == "queue" else "abstained")
    update: Update = {"howsure_turn": None}
    if ruling.outcome == "queued":
        results = [refusal(call, _QUEUED) for call in calls]
        update |= overruling(state, case.answer)
    else:
        reasons = doubts(case.dump())
        results = [refusal(call, _ABSTAINED, *reasons) for call in calls]
    return {**update, "messages": [stamped(reply, case.stamp(ruling.outcome)), *results]}


def _carry_out(
    state: CallState, reply: AIMessage, calls: list[ToolCall], case: Case, ruling: Ruling
) -> Update:
    """An edit is written into the reply, so that any later reviewer sees what will run."""
    reply = stamped(reply, {**case.stamp(ruling.outcome), "review_id": case.id})
    held = _held(state, calls)
    if ruling.message == CLOSED:
        refusals = [refusal(call, _CLOSED) for call in unanswered(state["messages"])]
        return {"howsure_turn": None, "messages": [reply, *refusals], "jump_to": "end"}
    notes: dict[str, Note] = {}
    # The text speaks of the calls as they were, so it goes out only if all of them run.
    if held and ruling.outcome == "approved" and len(calls) == len(held["signatures"]):
        reply = reply.model_copy(update={"content": held["content"]})
        if not held.get("was_streamed"):
            notes[str(calls[0]["id"])] = "text"
    results, runs, overruled = [], {}, []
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
    return {
        "messages": [with_calls(reply, [runs.get(id(c), c) for c in reply.tool_calls]), *results],
        "howsure_after": _last_id(before_reply(state["messages"])),
        "howsure_batch": {str(reply.id): batch_of(state)},
        "howsure_turn": None,
        "howsure_cleared": [*cleared_in(state), *map(signature, runs.values())],
        "howsure_notes": notes,
        **overruling(state, overruled),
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
