"""`ConfidenceMiddleware`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import ModelRequest, ModelResponse, hook_config
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.runtime import Runtime
from typing_extensions import override

from howsure._agent.answers import Answers
from howsure._agent.assessor import Assessor, Check
from howsure._agent.drafts import is_final
from howsure._agent.follow_ups import FollowUpMiddleware
from howsure._agent.gate_options import gate_rules, warn_if_unlike
from howsure._agent.gated_tools import GatedTools, ToolsOption
from howsure._agent.guard import guarding
from howsure._agent.messages import last_reply, stamp_of, stamp_on
from howsure._agent.notices import read_notices
from howsure._agent.retries import rejections, with_feedback, without_feedback
from howsure._agent.state import Response, State, Update, notes_of, noting
from howsure._agent.streaming import follow_up, may_call
from howsure._agent.traces import Stamp, atrace, trace
from howsure._agent.turn_reviews import settle_turn
from howsure._agent.turns import check_turn
from howsure._agent.usage import Meter
from howsure._core.checks import whole_number
from howsure._core.estimate import Estimate
from howsure._core.internals import unheard
from howsure._core.policy import Policy, check_kind
from howsure._core.threads import off_loop
from howsure._estimator.estimator import check_estimator
from howsure.nodes.gate.cases import Case, failed_case
from howsure.nodes.gate.rules import OnLow

if TYPE_CHECKING:
    from howsure.review import Inbox

_MOST_RETRIES = 100


class ConfidenceMiddleware(FollowUpMiddleware):
    """Gate an agent's final answer and its tool calls. Other options are those of `create_gate`.

    An answer is scored against the conversation and the tool results, by calls that have no tools.
    Calls are scored against the agent's own request, sent again; no sample's call runs. No text
    that may be held is streamed until it is let through, and then it comes as one message with
    `confidence` and `outcome` in its `response_metadata`. While an answer waits for review, a
    notice stands in its place. List it last, so that other middleware sees what it releases.

    Args:
        estimator: By default, `method` on the agent's own model.
        method: A method label, such as `claims` or `support:samples=3`, in place of an estimator.
        tools: The names of the tools whose calls are scored before they run, or a threshold or a
            policy for each name.
        answers: Whether to gate final answers, or a function that says so of each draft.
        stream: Whether to stream a draft's tokens at once, and score it afterwards. No answer can
            then be held, so it needs `on_low="flag"` or `answers=False`.
        notices: Your own text for the `waiting`, `rejected` and `withheld` notices.
        retries: How often in one turn the agent may answer again, after a reviewer has rejected
            its answer with a message.
    """

    state_schema = State

    def __init__(
        self,
        estimator: Runnable[Any, Estimate] | None = None,
        *,
        method: str | None = None,
        tools: ToolsOption = (),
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
    ) -> None:
        super().__init__(inbox)
        if escalate is not None:
            check_estimator("escalate", escalate)
        if not (isinstance(answers, bool) or callable(answers)) or iscoroutinefunction(answers):
            raise TypeError(f"answers is True, False or a plain function, not {answers!r}")
        rules_for = partial(
            gate_rules,
            on_low=on_low,
            escalate=escalate,
            inbox=inbox,
            audit_rate=audit_rate,
            expires_in=expires_in,
        )
        rules = rules_for(threshold, policy)
        self._gated = GatedTools.of(tools, rules, rules_for)
        _check_chat_options(None if answers is False else on_low, stream, retries)
        self._answers = Answers(rules, read_notices(notices), retries, stream)
        self._wanted, self._stream = answers, stream
        if answers is not False:
            check_kind(policy, tool_calls=False)
            if policy and any(each.policy is policy for each in self._gated.distinct()):
                raise ValueError(
                    "one policy cannot vouch for both answers and tool calls: give the tools "
                    "their own, as in tools={name: policy}"
                )
            warn_if_unlike(policy, existing_answers=True)
        elif not self._gated.rules:
            raise ValueError("with answers=False and no tools, there is nothing to gate")
        for_answers = None if answers is False else rules
        self._assessor = Assessor(estimator, method, escalate, for_answers, self._gated.distinct())
        if self._gated.rules:
            self.__class__ = guarding(self.__class__)  # type: ignore[arg-type]

    @override
    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        self._gated.check_names(request.tools)
        meter = Meter(request.state)
        with self._drafting(request, meter) as config:
            draft = RunnableLambda(handler).invoke(with_feedback(request), config)
        draft = without_feedback(request, draft)
        if (check := self._check(request, draft)) is None:
            return meter.bill(noting(draft))
        if check.fault:
            case = failed_case(check.question, check.fault, check.rules.policy)
        else:
            scorer = self._assessor.scorer(request.model, check)
            with _scoring(check, meter) as config:
                case = scorer.invoke(check.question, config)
        response = meter.bill(check.dispose(case))
        trace(_tell(case, response))
        return response

    @override
    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Response:
        async def call(request: ModelRequest[Any]) -> ModelResponse[Any]:
            return await handler(request)

        self._gated.check_names(request.tools)
        meter = Meter(request.state)
        with self._drafting(request, meter) as config:
            draft: ModelResponse[Any] = await RunnableLambda(call).ainvoke(
                with_feedback(request), config
            )
        draft = without_feedback(request, draft)
        if (check := self._check(request, draft)) is None:
            return meter.bill(noting(draft))
        if check.fault:
            case = failed_case(check.question, check.fault, check.rules.policy)
        else:
            scorer = self._assessor.scorer(request.model, check)
            with _scoring(check, meter) as config:
                case = await scorer.ainvoke(check.question, config)
        # An audit writes to the inbox.
        response = meter.bill(await asyncio.to_thread(check.dispose, case))
        await atrace(_tell(case, response))
        return response

    @hook_config(can_jump_to=["end", "model"])
    @override
    def after_model(self, state: State, runtime: Runtime[Any]) -> Update | None:
        """Pause on what is held. This is a node of its own, so a resume repeats no call."""
        update = self._settle(state)
        trace(_decided(state, update))
        return update

    @hook_config(can_jump_to=["end", "model"])
    @override
    async def aafter_model(self, state: State, runtime: Runtime[Any]) -> Update | None:
        update = await off_loop(lambda: self._settle(state))
        await atrace(_decided(state, update))
        return update

    @override
    def after_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        """Stream a reviewed answer, or the claims of one that has passed."""
        return self._answers.send(state)

    @override
    async def aafter_agent(self, state: State, runtime: Runtime[Any]) -> Update | None:
        return self.after_agent(state, runtime)

    @contextmanager
    def _drafting(self, request: ModelRequest[Any], meter: Meter) -> Iterator[RunnableConfig]:
        may_hold = self._wanted is not False or may_call(self._gated, request)
        with unheard() if may_hold and not self._stream else nullcontext():
            yield merge_configs(ensure_config(), {"callbacks": [meter], "run_name": "draft"})

    def _check(self, request: ModelRequest[Any], draft: ModelResponse[Any]) -> Check | None:
        if check := check_turn(self._gated, request, draft):
            return check
        if not is_final(draft):
            return None
        wanted = bool(rejections(request.state)) or self._wanted
        if callable(wanted):
            wanted = wanted(last_reply(draft.result) or AIMessage(""))
        return self._answers.check(request, draft) if wanted else None

    def _settle(self, state: State) -> Update | None:
        return settle_turn(self._gated, state) or self._answers.settle(state)


@contextmanager
def _scoring(check: Check, meter: Meter) -> Iterator[RunnableConfig]:
    with unheard():
        yield merge_configs(ensure_config(), check.config, {"callbacks": [meter]})


def _check_chat_options(on_low: OnLow | None, stream: bool, retries: int) -> None:
    """Refuse options that do not go with what becomes of an unsure answer, if any is scored."""
    if not isinstance(stream, bool):
        raise TypeError(f"stream is True or False, not {stream!r}")
    if stream and on_low not in (None, "flag"):
        raise ValueError(
            f"with stream=True the user reads an answer before it is scored, so on_low={on_low!r} "
            "could not hold it back: use on_low='flag', or answers=False"
        )
    if whole_number("retries", retries, most=_MOST_RETRIES, least=0) and on_low != "review":
        raise ValueError("retries follow a reviewer's rejection of an answer, and none is reviewed")


def _tell(case: Case, response: Response) -> Stamp:
    """Return how a check came out, and send that after a draft that has been streamed."""
    reply = last_reply(response.model_response.result) or AIMessage("")
    stamp = stamp_of(case, None) | stamp_on(reply)
    follow_up(
        reply.id, stamp, **{k: v for k, v in reply.additional_kwargs.items() if k == "turn_usage"}
    )
    claims = notes_of(response).get("howsure_claims")
    return {**stamp, "claims": claims} if claims else stamp


def _decided(state: State, update: Update | None) -> Stamp | None:
    """Return how the case that an update settles came out, if it settles one."""
    if reply := last_reply((update or {}).get("messages", [])):
        return stamp_on(reply)
    held = state.get("howsure_held")
    return stamp_of(held["case"], "rejected") if held and rejections(update or {}) else None
