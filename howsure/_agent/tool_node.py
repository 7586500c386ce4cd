"""`create_tool_node`, for graphs that are built by hand."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, cast

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    SystemMessage,
    convert_to_messages,
    messages_from_dict,
    messages_to_dict,
)
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import Command
from typing_extensions import override

from howsure._agent.answers import read_notices
from howsure._agent.gate import gate_of
from howsure._agent.reporting import trace
from howsure._agent.scorers import Scorers, Witness
from howsure._agent.shadow import Shadow, shadow_of
from howsure._agent.tool_calls import ToolsOption, handling, tool_gate, with_critic
from howsure._core.concurrency import Steps, adrive, as_node, blocking, drive, invoking
from howsure._core.internals import amended, has_checkpointer, is_resumed
from howsure._core.messages import in_order, last_reply, stamp_on
from howsure._estimator.estimator import check_fields
from howsure._estimator.setup import describe_request
from howsure._gate.case import Case, CaseData
from howsure._gate.execution import (
    Result,
    in_doubt,
    messages_in,
    run_call,
    take_outcome,
    without_text,
)
from howsure._gate.follow_ups import mended, rebased, rewriting, with_results, without_made_up
from howsure._gate.gate import OnLow, Queue, Scorer
from howsure._gate.tool_calls import (
    Rule,
    Taken,
    ToolGate,
    Update,
    announcing,
    batch_of,
    before_reply,
    held_as,
    signature,
    stream_refusals,
    unanswered,
    with_distinct_ids,
)
from howsure._policy import Policy
from howsure.graphs.compiled import Graph
from howsure.graphs.tool_node import (
    SCENE,
    Batch,
    Scene,
    case_of,
    settle,
    state_of,
    updated,
    wire_tool_node,
)

if TYPE_CHECKING:
    from howsure.review import Inbox

SystemPrompt = str | SystemMessage | Callable[[Any], str | SystemMessage] | None

_PASS = "howsure_pass"


def create_tool_node(
    model: Any,
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    gated: ToolsOption | None = None,
    system_prompt: SystemPrompt = None,
    estimator: Scorer | None = None,
    method: str | None = None,
    samples: int | None = None,
    fields: Mapping[str, Any] | None = None,
    critic: Any = None,
    hold_if: Rule | None = None,
    notices: Mapping[str, str] | None = None,
    threshold: float | None = None,
    policy: Policy | None = None,
    on_low: OnLow = "review",
    escalate: Scorer | None = None,
    inbox: "Inbox | None" = None,
    audit_rate: float = 0.0,
    expires_in: float | None = None,
    shadow: bool | float = False,
    version: str | None = None,
    **options: Any,
) -> "GatedToolNode":
    """Return a node that takes `ToolNode`'s place, and gates the calls that it runs.

    `model` is the one that makes the calls, and `tools` is what `ToolNode` takes. `gated` names
    those to gate, or has a threshold or a policy for each; by default all are gated. Samples are
    sent `system_prompt` before the messages, so give what your model's node sends, or a function
    of the state that returns it. The other named options are those of `ConfidenceMiddleware`, and
    any further one is `ToolNode`'s own, such as `handle_tool_errors` or `messages_key`.
    """
    wrappers: Any = {} if shadow else {"wrap_tool_call": _wrap, "awrap_tool_call": _awrap}
    node = ToolNode(tools, **wrappers, **options)
    gate = gate_of(threshold, policy, on_low, escalate, inbox, audit_rate, expires_in)
    gate, texts = replace(gate, observers=(*gate.observers, trace)), read_notices(notices)
    recorder, gate = shadow_of(shadow, gate)
    names = list(node.tools_by_name) if gated is None else gated
    calls = tool_gate(gate, names, hold_if, texts["rejected"])
    if unknown := sorted(calls.thresholds.keys() - node.tools_by_name.keys()):
        known = ", ".join(sorted(node.tools_by_name)) or "none"
        raise ValueError(f"cannot gate {unknown[0]!r}: the node has no such tool. It has {known}")
    if not calls.thresholds:
        raise ValueError("with no gated tool there is nothing to gate: use ToolNode")
    own: Any = {"samples": samples, "fields": fields, "version": version}
    own |= {"records": bool(shadow or audit_rate), "rules": {"hold_if": hold_if, "critic": critic}}
    scorers = Scorers(None, calls.gate, estimator, method, **own)
    calls = replace(with_critic(calls, critic, scorers), gate=scorers.gate("calls", model))
    check_fields(calls.gate.scorer, node.tools_by_name.values())
    if isinstance(witness := calls.gate.vouch, Witness):
        parts = describe_request(
            _system(None if callable(system_prompt) else system_prompt), node.tools_by_name.values()
        )
        if callable(system_prompt) or not system_prompt:  # the messages may bring their own
            del parts["system_prompt"]
        witness.check(calls.gate.thresholds, parts)
    key = options.get("messages_key", "messages")
    return GatedToolNode(node, calls, system_prompt, texts[None], key, recorder)


@dataclass(frozen=True)
class _Pass:
    """One pass of `ToolNode` over a reply's calls.

    Attributes:
        tools: The gate.
        state: The gate's state.
        results: The result of each call that has one, by its id.
        is_gated_only: Whether the ungated calls wait for a later pass.
    """

    tools: ToolGate
    state: Any
    results: dict[str | None, Result]
    is_gated_only: bool = False

    def answer(self, request: ToolCallRequest, handler: Any) -> Steps[Result]:
        """Return one call's result, running it if need be."""
        call = request.tool_call
        if call["id"] in self.results:
            return self.results[call["id"]]
        if self.is_gated_only and call["name"] not in self.tools.thresholds:
            return Command()
        result = yield from run_call(self.tools, self.state, request, handling(handler, request))
        if not any(in_doubt(messages_in(result))):
            self.results[call["id"]] = result
        return result


def _wrap(request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
    own: _Pass = request.runtime.config["configurable"][_PASS]
    return drive(own.answer(request, handler))


async def _awrap(
    request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
) -> Result:
    own: _Pass = request.runtime.config["configurable"][_PASS]
    return await adrive(own.answer(request, handler))


class GatedToolNode(Runnable[Any, Any]):
    """Runs the last reply's tool calls, of which the gated ones have to pass or be approved.

    Like `ToolNode` it returns only results, so the reply stays as the model wrote it.

    Attributes:
        follow_up: A node to put between `START` and your model's. It deals with a review that the
            user's new message did not wait for, as the middleware does.
        tools_by_name: The tools.
    """

    def __init__(
        self,
        node: ToolNode,
        tools: ToolGate,
        system_prompt: SystemPrompt,
        notice: str,
        key: str,
        shadow: Shadow | None,
    ) -> None:
        self._node, self._tools, self._system_prompt = node, tools, system_prompt
        self._notice, self._key, self._shadow = notice, key, shadow
        self._graph = Graph.of(wire_tool_node(tools), None, "howsure-tool-node")
        self._runnable = as_node(self._steps, "gated-tools")
        self.name, self.tools_by_name = node.name, node.tools_by_name
        self.follow_up = as_node(self._follow_up, "follow_up")

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._runnable.invoke(input, config)

    @override
    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._runnable.ainvoke(input, config)

    def flush(self) -> None:
        """Wait until a shadow has recorded all that it has seen. Call it before you exit."""
        if self._shadow:
            self._shadow.flush()

    def _for_later(self, input: Any) -> Steps[Case] | None:
        """Return the steps to the last reply's case, unless this node has seen it and paused."""
        messages = list(map(copy, self._messages(input)))
        if not self._tools.among(_reply_in(messages).tool_calls) or is_resumed(ensure_config()):
            return None
        scene, batch = self._open(input, messages)
        (reply,) = messages_from_dict(deepcopy(batch["reply"]))
        tools = self._tools.ruled_on(cast("AIMessage", reply), [*scene.system, *scene.before])
        return case_of(tools, scene, batch, cast("AIMessage", reply))

    def _steps(self, input: Any) -> Steps[Any]:
        if self._shadow:
            self._shadow.see(partial(self._messages, input), partial(self._for_later, input))
            return (yield invoking(self._node, input))
        messages, inbox = self._messages(input), self._tools.gate.inbox
        reply = _reply_in(messages)
        scene, batch = self._open(input, messages)
        is_gated = bool(self._tools.among(reply.tool_calls))
        if is_gated and inbox:
            changes = yield from inbox.begin(if_ahead=True)
            if changes.get(self._key):  # a worker got there first, so the model must reply anew
                return (yield from self._catch_up(input, before_reply(messages), changes))
        if is_gated:
            batch = yield from self._decide(scene, batch)
        own = self._pass(scene, batch)
        # A pause runs this node again, so the calls that the inbox does not record come last.
        while is_gated and inbox:
            output = yield from self._run(input, replace(own, is_gated_only=True))
            if (unknown := next(in_doubt(messages_in(output)), None)) is None:
                break
            decided = yield from self._decide(scene, updated(batch, {"messages": [unknown]}))
            batch = updated(batch, decided["known"])
            own.state["howsure_overruled"] = batch["known"]["howsure_overruled"]
        return self._marked((yield from self._run(input, own)), own.state, reply)

    def _follow_up(self, input: Any) -> Steps[Any]:
        if self._shadow:
            return {}
        changes = (yield from inbox.begin()) if (inbox := self._tools.gate.inbox) else {}
        return (yield from self._catch_up(input, self._messages(input), changes))

    def _catch_up(self, input: Any, own: Sequence[BaseMessage], changes: Update) -> Steps[Any]:
        inbox, old = self._tools.gate.inbox, self._messages(input)
        messages: list[Any] = without_made_up(rebased(own, changes.get(self._key)), is_held=False)
        output = None
        if inbox and _is_overtaken(messages) and self._tools.among(unanswered(messages)):
            at = len(before_reply(messages))
            messages[at] = with_distinct_ids(messages[at])  # the ids under which calls are recorded
            output = yield from self._carry_out(inbox, input, messages)
            messages = in_order([*messages, *messages_in(output)])
        messages = yield from with_results(inbox, {"messages": messages})
        # Gated calls run first. So if the inbox knows of none, no call of the reply has run.
        reply = last_reply(messages) if inbox else None
        gated = self._tools.among(reply.tool_calls if reply else ())
        is_held = gated and gated == self._tools.among(unanswered(messages))
        messages = mended(messages, reply if is_held else None)
        changes.pop(self._key, None)
        update = changes | rewriting(old, messages, self._key)
        others = _beside_results(output, self._key)
        return [Command(update=each) for each in (update, *others)] if others else update

    def _carry_out(self, inbox: Queue, input: Any, messages: list[Any]) -> Steps[Any]:
        """Run a reply's calls as a person decided before the user wrote, if one did."""
        scene, batch = self._open(input, messages)
        state = state_of(scene, batch)
        reply, name = state["messages"][-1], batch_of(state)
        started = yield blocking(take_outcome, inbox, name)
        if taken := (yield blocking(inbox.take, partial(_holds, name))):
            case, decision = taken
            known = {
                "howsure_turn": held_as(case, self._tools.among(reply.tool_calls), reply.content),
                "howsure_taken": Taken(
                    id=case["id"], decision=decision, reply=reply.id, input=[], stage="replayed"
                ),
            }
            batch = yield blocking(settle, self._tools, scene, updated(batch, known))
        elif started:  # with no review, they had passed
            batch = updated(batch, {"howsure_cleared": list(map(signature, started))})
        else:
            return None
        own = self._pass(scene, batch)
        output = yield from self._run(input, own)
        if taken:
            yield blocking(inbox.applied, case["id"])
        return self._marked(output, own.state, messages[len(scene.before)])

    def _messages(self, input: Any) -> list[BaseMessage]:
        if not isinstance(input, list):
            input = (
                input.get(self._key) if isinstance(input, dict) else getattr(input, self._key, 0)
            )
        # One call that is sent on its own has no conversation to be scored in.
        is_call = input and isinstance(input[-1], dict) and input[-1].get("type") == "tool_call"
        return convert_to_messages(input) if input and not is_call else []

    def _open(self, input: Any, messages: Sequence[Any]) -> tuple[Scene, Batch]:
        prompt = self._system_prompt
        system = _system(prompt(input) if callable(prompt) else prompt)
        before = before_reply(messages)
        reply = with_distinct_ids(messages[len(before)])
        reply = reply.model_copy(update={"id": reply.id or "reply"})
        # This node has no state of its own, so each result says what has been overruled so far.
        turn = takewhile(lambda message: message.type != "human", reversed(before))
        overruled = next(filter(None, (m.response_metadata.get("overruled") for m in turn)), None)
        known: Update = {"howsure_overruled": overruled}
        if reply.tool_calls:  # named here, since the inner graph stands elsewhere in the thread
            name = batch_of({"messages": [*before, messages[len(before)]]})
            known["howsure_batch"] = {reply.id: name}
        batch = Batch(reply=messages_to_dict([reply]), known=known)
        return Scene(system, before, self.tools_by_name), batch

    def _decide(self, scene: Scene, batch: Batch) -> Steps[Batch]:
        # Under "exit" a graph that has finished is not saved, and would score again on resume.
        durability = "sync" if has_checkpointer(get_config()) else None
        with announcing(self._notice), amended(keys={SCENE: scene}):
            return (yield invoking(self._graph, batch, durability=durability))  # type: ignore[no-any-return]

    def _pass(self, scene: Scene, batch: Batch) -> _Pass:
        state = state_of(scene, batch)
        reply, *results = state["messages"][len(scene.before) :]
        results = messages_in(results)
        state |= {"messages": [*scene.before, reply]}
        # The reply's text has been in the graph's state all along.
        state["howsure_notes"] = without_text(state)
        return _Pass(self._tools, state, {each.tool_call_id: each for each in results})

    def _run(self, input: Any, own: _Pass) -> Steps[Any]:
        """Have `ToolNode` run the calls as they have been settled."""
        messages = own.state["messages"]
        if isinstance(input, dict | list):
            input = {**input, self._key: messages} if isinstance(input, dict) else messages
        else:
            object.__setattr__(input := copy(input), self._key, messages)
        with amended(keys={_PASS: own}):
            return (yield invoking(self._node, input))

    def _marked(self, output: Any, state: Any, given: AIMessage) -> Any:
        """Put the outcome on each gated call's result, and the id that the model gave the call."""
        reply, stamp = state["messages"][-1], stamp_on(state["messages"][-1])
        stamp |= {"overruled": state["howsure_overruled"]} if state["howsure_overruled"] else {}
        pairs = zip(reply.tool_calls, given.tool_calls, strict=True)
        calls = {own["id"]: call for own, call in pairs}
        for result in messages_in(output):
            if call := calls.get(result.tool_call_id):
                result.tool_call_id = str(call["id"])
                if call["name"] in self._tools.thresholds:
                    result.response_metadata |= stamp
        stream_refusals(messages_in(output))
        return output


def _system(prompt: str | SystemMessage | None) -> list[BaseMessage]:
    return [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []


def _reply_in(messages: Sequence[BaseMessage]) -> AIMessage:
    if (reply := last_reply(messages)) is None:
        raise ValueError("a gated tool node takes the graph's state, which ends in a reply")
    return reply


def _holds(batch: str, case: CaseData) -> bool:
    return case.get("batch") == batch and "unknown_outcome" not in case


def _is_overtaken(messages: Sequence[BaseMessage]) -> bool:
    """Say whether the user has written since the last reply."""
    return any(m.type == "human" for m in takewhile(lambda m: m.type != "ai", reversed(messages)))


def _beside_results(output: Any, key: str) -> list[Update]:
    """Return what the tools' own commands write to the state, other than their results."""
    each = output if isinstance(output, list) else []
    updates = [c.update for c in each if isinstance(c, Command) and isinstance(c.update, dict)]
    return [
        {**update, key: [m for m in convert_to_messages(update.get(key, [])) if m.type != "tool"]}
        for update in updates
    ]
