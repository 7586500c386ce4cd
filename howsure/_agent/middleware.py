"""`ConfidenceMiddleware`: its options, and its hooks."""

from collections.abc import Awaitable, Callable, Mapping
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    hook_config,
)
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langgraph.config import get_config
from langgraph.graph.message import add_messages
from langgraph.runtime import Runtime
from langgraph.types import Command
from typing_extensions import override

from howsure._agent.answers import (
    Answers,
    is_final,
    read_notices,
    rejections,
    send,
    with_feedback,
    without_feedback,
)
from howsure._agent.evidence import Context, keep_lost
from howsure._agent.follow_ups import FollowUpMiddleware, State, forget
from howsure._agent.gate import gate_of, warn_if_unlike
from howsure._agent.reporting import (
    Meter,
    billed,
    for_parent,
    hide_reasoning,
    is_traced,
    stream_metadata,
    trace,
    with_reasoning,
)
from howsure._agent.scorers import Scorers
from howsure._agent.shadow import Shadow, shadow_of
from howsure._agent.tool_calls import (
    ToolsOption,
    binding,
    check_names,
    conversation,
    handling,
    names_of,
    tool_gate,
    with_critic,
    with_reply,
)
from howsure._core.concurrency import Steps, adrive, blocking, drive
from howsure._core.internals import agent_tools, amended, write_state
from howsure._core.messages import last_reply, stamp_on
from howsure._core.validate import whole_number
from howsure._estimate import Estimate
from howsure._estimator.estimator import check_fields
from howsure._gate.case import Case
from howsure._gate.execution import Result, in_doubt, run_call, settle_calls
from howsure._gate.follow_ups import as_written, is_notice, rewriting
from howsure._gate.gate import OnLow
from howsure._gate.tool_calls import (
    Rule,
    ToolGate,
    Update,
    announcing,
    stream_refusals,
    with_distinct_ids,
)
from howsure._policy import Policy, check_kind

if TYPE_CHECKING:
    from howsure.review import Inbox

Response = ExtendedModelResponse[Any]

_MOST_RETRIES = 100
_OF_THE_TURN = ("howsure_overruled", "howsure_rejections", "howsure_usage", "howsure_taken")


class ConfidenceMiddleware(FollowUpMiddleware):
    """Gate an agent's final answer and its tool calls. Other options are those of `create_gate`.

    An answer is checked against its evidence or its samples, by calls that have no tools.
    Calls are scored against the agent's own request, sent again; no sample's call runs. No text
    that may be held is streamed until it is let through, and then it comes as one message with
    `confidence` and `outcome` in its `response_metadata`. While an answer waits for review, a
    notice stands in its place. List it last, so that other middleware sees what it releases.

    Args:
        estimator: By default the agent's own model is used, with `claims` for a reply that has
            evidence and `support` for any other, or with the method that a policy was fitted for.
        method: A method label, such as `claims` or `support:samples=3`, in place of an estimator.
        tools: The names of the tools whose calls are scored before they run, or a threshold or a
            policy for each name.
        judge: The model that checks a reply, in place of the agent's.
        verify: A `LocalVerifier`, or a function, in place of a judge.
        context: Is given the model's request, and returns more evidence: strings or documents.
        samples: How often the request behind a gated call is sent again; by default five.
        critic: A model that is asked once whether gated calls are allowed and were asked for. Its
            objection, or its failure, holds them. With `samples=0` it gives the only score.
        fields: A rule for some of the tools' arguments, such as `{"cancel.reason": "ignore"}`.
        hold_if: Is given each gated call and the conversation, and returns a reason to hold the
            call at any confidence, or `None`. If it raises, the call is held.
        answers: Whether to gate final answers, or a function that says so of each draft.
        stream: Whether to stream a draft's tokens at once, and score it afterwards. No answer can
            then be held, so it needs `on_low="flag"` or `answers=False`.
        notices: Your own text for the `waiting`, `rejected` and `withheld` notices.
        retries: How often in one turn the agent may answer again, after a reviewer has rejected
            its answer with a message.
        shadow: Whether only to record each case in the inbox, for labelling, and change nothing.
            A share such as 0.1 records that many of the threads.
        version: Your name for what a policy cannot see, such as a retriever's index.
    """

    state_schema = State

    def __init__(
        self,
        estimator: Runnable[Any, Estimate] | None = None,
        *,
        method: str | None = None,
        tools: ToolsOption = (),
        judge: Any = None,
        verify: Any = None,
        context: Context | None = None,
        samples: int | None = None,
        fields: Mapping[str, Any] | None = None,
        critic: Any = None,
        hold_if: Rule | None = None,
        answers: bool | Callable[[AIMessage], bool] = True,
        stream: bool = False,
        notices: Mapping[str, str] | None = None,
        retries: int = 0,
        threshold: float | None = None,
        policy: Policy | None = None,
        on_low: OnLow = "review",
        escalate: Runnable[Any, Estimate] | None = None,
        inbox: "Inbox | None" = None,
        audit_rate: float = 0.0,
        expires_in: float | None = None,
        shadow: bool | float = False,
        version: str | None = None,
    ) -> None:
        super().__init__(inbox)
        if not (isinstance(answers, bool) or callable(answers)) or iscoroutinefunction(answers):
            raise TypeError(f"answers is True, False or a plain function, not {answers!r}")
        if not (context is None or callable(context)):
            raise TypeError(f"context is a function of the model's request, not {context!r:.80}")
        gate = gate_of(threshold, policy, on_low, escalate, inbox, audit_rate, expires_in)
        gate, texts = replace(gate, observers=(*gate.observers, trace)), read_notices(notices)
        self._shadow, gate = shadow_of(shadow, gate)
        _check_chat_options(None if answers is False else on_low, stream, retries, shadow)
        calls = tool_gate(gate, tools, hold_if, texts["rejected"])
        if answers is not False:
            check_kind(policy, tool_calls=False)
            if policy and any(each is policy for each in calls.thresholds.values()):
                raise ValueError(
                    "one policy cannot vouch for both answers and tool calls: give the tools "
                    "their own, as in tools={name: policy}"
                )
            warn_if_unlike(policy, existing_answers=True)
        elif not calls.thresholds:
            raise ValueError("with answers=False and no tools, there is nothing to gate")
        options: dict[str, Any] = {
            "samples": samples,
            "fields": fields,
            "judge": judge,
            "verify": verify,
        }
        replies = None if answers is False else gate
        rules = {"hold_if": hold_if, "critic": critic, "answers": answers, "context": context}
        options |= {"records": bool(shadow or audit_rate), "rules": rules, "version": version}
        self._scorers = Scorers(replies, calls.gate, estimator, method, **options)
        self._answers = Answers(gate, self._scorers, context, texts, retries, stream)
        self._calls, self._wanted = with_critic(calls, critic, self._scorers), answers
        self._are_fields_checked = fields is None and estimator is None
        if self._shadow:
            self.__class__ = _without_nodes(type(self))

    def flush(self) -> None:
        """Wait until a shadow has recorded all that it has seen. Call it before you exit."""
        if self._shadow:
            self._shadow.flush()

    @override
    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        return drive(self._respond(request, handler))

    @override
    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Response:
        return await adrive(self._respond(request, handler))

    @hook_config(can_jump_to=["end", "model", "tools"])
    @override
    def after_model(self, state: State, runtime: Runtime[Any]) -> Update | None:
        """Pause on what is held. This is a node of its own, so a resume repeats no call."""
        return drive(self._settle(state))

    @hook_config(can_jump_to=["end", "model", "tools"])
    @override
    async def aafter_model(self, state: State, runtime: Runtime[Any]) -> Update | None:
        return await adrive(self._settle(state))

    @override
    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        return drive(self._run(request, handler))

    @override
    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        return await adrive(self._run(request, handler))

    @hook_config(can_jump_to=["model"])
    @override
    def after_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        """Stream a reviewed answer, or the claims of one that has passed."""
        return drive(self._finish(state))

    @hook_config(can_jump_to=["model"])
    @override
    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        return await adrive(self._finish(state))

    def _respond(self, request: ModelRequest[Any], handler: Any) -> Steps[Response]:
        """Get the model's draft, score it, and leave word for the later hooks."""
        state: Any = request.state
        if self._shadow:
            draft = yield handling(handler, request)
            later = partial(self._for_later, self._shadow, request, draft)
            self._shadow.see(lambda: state["messages"], later)
            return draft  # type: ignore[no-any-return]
        if again := _again(state):
            return again
        if taken := state.get("howsure_taken"):
            request = request.override(messages=as_written(request.messages, taken))
        gated, offered = self._calls.thresholds, names_of(request.tools)
        check_names(gated, offered)
        if gated and not self._are_fields_checked:  # only a request shows the agent's tools
            every = [*request.tools, *agent_tools(get_config()).values()]
            wanted = getattr(request.response_format, "schema", request.response_format)
            check_fields(self._scorers.gate("calls", request.model).scorer, every, wanted)
            self._are_fields_checked = True
        may_call = request.tool_choice != "none" and not offered.isdisjoint(gated)
        may_hold = (self._wanted is not False or may_call) and not self._answers.stream
        meter = Meter(state.get("howsure_usage"))
        with amended(meter, quiet=may_hold):
            draft = without_feedback(request, (yield handling(handler, with_feedback(request))))
        response, notes = yield from self._check(request, draft, meter)
        response, whole = hide_reasoning(response) if may_hold else (response, {})
        reply = last_reply(response.result) or AIMessage("")
        usage = {} if is_notice(reply) or not is_final(response) else {"turn_usage": meter.total}
        if stamp := stamp_on(reply):
            stream_metadata(reply.id, stamp, **usage)
        update = forget(state, but=_OF_THE_TURN) | {k: v for k, v in notes.items() if v}
        update |= {"howsure_taken": {**taken, "stage": "answered"}} if taken else {}
        update |= whole | self._keep_evidence(state)
        command: Command[Any] = Command(update={**update, "howsure_usage": meter.total})
        return ExtendedModelResponse(billed(response, usage.get("turn_usage")), command)

    def _check(
        self, request: ModelRequest[Any], draft: ModelResponse[Any], meter: Meter
    ) -> Steps[tuple[ModelResponse[Any], Update]]:
        """Return what the agent gets in place of a draft. Admitting it may write to the inbox."""
        state: Any = request.state
        given = reply = last_reply(draft.result) or AIMessage("")
        notes: Update = {}
        with amended(meter):
            case = yield from self._assess(self._calls, request, draft)
        if is_gated := self._calls.among(reply.tool_calls):
            reply, notes = yield blocking(self._calls.admit, state, with_distinct_ids(reply), case)
        elif case is not None:
            if not (self._inbox or is_traced()):  # then nothing in it can block
                return self._answers.admit(request, draft, case)
            return (yield blocking(self._answers.admit, request, draft, case))  # type: ignore[no-any-return]
        is_heard = reply.tool_calls and reply.text.strip() and not self._answers.stream
        if is_heard and (is_gated or not is_final(draft)) and self._wants(state, reply):
            with amended(meter):
                reply = yield from self._answers.checked(request, reply)
        return (draft if reply is given else with_reply(draft, given, reply)), notes

    def _assess(
        self, calls: ToolGate, request: ModelRequest[Any], draft: ModelResponse[Any]
    ) -> Steps[Case | None]:
        """Return a draft's case, if it is gated. It is the same live and in shadow."""
        state: Any = request.state
        reply = with_distinct_ids(last_reply(draft.result) or AIMessage(""))
        if calls.among(reply.tool_calls):
            calls = replace(calls, gate=self._scorers.gate("calls", request.model))
            asked, sent = conversation(request), conversation(with_feedback(request))
            with amended(keys=binding(request)):
                return (yield from calls.assess(state, asked, request.tools, reply, sent))
        if is_final(draft) and self._wants(state, reply):
            return (yield from self._answers.assess(request, draft))
        return None

    def _for_later(
        self, shadow: Shadow, request: ModelRequest[Any], draft: ModelResponse[Any]
    ) -> Steps[Case | None] | None:
        """Return the steps to a draft's case, on copies of what the agent may yet change."""
        check_names(self._calls.thresholds, names_of(request.tools))
        state: Any = {**request.state, "messages": list(request.state["messages"])}
        state = shadow.with_evidence(state) if self._scorers.may_check_claims else state
        reply = last_reply(draft.result) or AIMessage("")
        if not (self._calls.among(reply.tool_calls) or (self._wanted and is_final(draft))):
            return None
        calls = self._calls.ruled_on(with_distinct_ids(reply), conversation(request))
        request = request.override(state=state, messages=list(map(copy, request.messages)))
        silent = request.runtime.override(stream_writer=lambda chunk: None)
        return self._assess(calls, replace(request, runtime=silent), deepcopy(draft))

    def _wants(self, state: Any, reply: AIMessage) -> bool:
        wanted = bool(rejections(state)) or self._wanted
        return wanted(reply) if callable(wanted) else wanted

    def _keep_evidence(self, state: Any) -> Update:
        return keep_lost(state) if self._scorers.may_check_claims else {}

    @override
    def _follow_up(self, state: Any) -> Steps[Update | None]:
        update = (yield from super()._follow_up(state)) or {}
        # Seen as they have been mended, or a made-up result would be kept as evidence.
        messages = (
            add_messages(state["messages"], update["messages"])
            if "messages" in update
            else state["messages"]
        )
        return update | self._keep_evidence({**state, "messages": messages}) or None

    def _settle(self, state: Any) -> Steps[Update | None]:
        if not state.get("howsure_reasoned"):
            return (yield from self._decide(state))
        whole: Any = with_reasoning(state)
        messages = add_messages(state["messages"], whole)
        update = (yield from self._decide({**state, "messages": messages})) or {}
        messages = [*whole, *update.get("messages", ())]  # of two with one id, the later stands
        return {**update, "messages": messages, "howsure_reasoned": None}

    def _decide(self, state: Any) -> Steps[Update | None]:
        update: Update | None
        if any(in_doubt(state["messages"])) or self._calls.unsettled(state):
            with announcing(self._answers.notices[None]):
                settled = yield blocking(
                    settle_calls, self._calls, state, agent_tools(get_config())
                )
            stream_refusals(settled["messages"])
            update = settled | self._keep_evidence(state)  # a resumed run has seen nothing yet
        elif state.get("howsure_turn"):  # other middleware has dealt with all of its calls
            update = {"howsure_turn": None}
        elif state.get("howsure_held"):
            update = (yield blocking(self._answers.settle, state)) | self._keep_evidence(state)
        else:
            update = self._answers.settle(state)
        return update

    def _run(self, request: ToolCallRequest, handler: Any) -> Steps[Result]:
        execute = handling(handler, request)
        if self._scorers.may_check_claims and not request.state.get("howsure_seen"):
            write_state(self._keep_evidence(request.state))  # the run has resumed at a tool
        if not self._calls.thresholds:
            return (yield execute)  # type: ignore[no-any-return]
        return (yield from run_call(self._calls, request.state, request, execute))

    def _finish(self, state: Any) -> Steps[Update | None]:
        """The agent goes on if a person has yet to be asked, or the user to be answered."""
        if any(in_doubt(state["messages"])):
            return {"jump_to": "model"}
        update, taken = send(state) or {}, state.get("howsure_taken")
        if taken and self._inbox:
            yield blocking(self._inbox.applied, taken["id"])
            messages: Any = add_messages(state["messages"], update.get("messages", []))
            if taken["stage"] == "replayed":
                messages.sort(key=lambda message: message.id in taken["input"])
                update["jump_to"] = "model"
            else:
                messages = as_written(messages, taken)
            update |= {"howsure_taken": None, **rewriting(state["messages"], messages)}
        if "jump_to" not in update and not self._answers.stream:
            update |= for_parent(state["messages"], update.get("messages", []))
        return update or None


def _without_nodes(kind: type[ConfidenceMiddleware]) -> type[ConfidenceMiddleware]:
    """An agent gets a node for each hook of a class, which would show in its stream of updates."""
    hooks = ("before_agent", "after_model", "after_agent", "wrap_tool_call")
    names = (name for hook in hooks for name in (hook, f"a{hook}"))
    ours = (name for name in names if getattr(kind, name) is getattr(ConfidenceMiddleware, name))
    return type(kind.__name__, (kind,), {name: getattr(AgentMiddleware, name) for name in ours})


def _again(state: Any) -> Response | None:
    """Return the last reply in place of a new one, if it has still to be settled.

    That takes it to this middleware's `after_model` hook, and to those that it has yet to pass.
    """
    messages, taken = state["messages"], state.get("howsure_taken")
    is_due = taken and taken["stage"] == "due"
    if not ((is_due or any(in_doubt(messages))) and (reply := last_reply(messages))):
        return None
    update = {"howsure_taken": {**taken, "stage": "replayed"}} if is_due else {}
    return ExtendedModelResponse(ModelResponse([reply]), Command(update=update))


def _check_chat_options(on_low: OnLow | None, stream: bool, retries: int, shadow: float) -> None:
    """Refuse options that do not go with what becomes of an unsure answer, if any is scored."""
    if not isinstance(stream, bool):
        raise TypeError(f"stream is True or False, not {stream!r}")
    if stream and on_low not in (None, "flag") and not shadow:
        raise ValueError(
            f"with stream=True the user reads an answer before it is scored, so on_low={on_low!r} "
            "could not hold it back: use on_low='flag', or answers=False"
        )
    if whole_number("retries", retries, most=_MOST_RETRIES, least=0) and on_low != "review":
        raise ValueError("retries follow a reviewer's rejection of an answer, and none is reviewed")
