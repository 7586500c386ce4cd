"""What is released is what was scored or reviewed, whatever other middleware does."""

import asyncio
from copy import deepcopy

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    PIIMiddleware,
    ToolRetryMiddleware,
    after_model,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from howsure import ConfidenceMiddleware
from howsure.testing import ScriptedChatModel
from tests.scripts import THREAD, says
from tests.shop import ASK, LOOK, change, gate, model_for, refund, resume, turn

OTHER = {"configurable": {"thread_id": "2"}}

either_order = pytest.mark.parametrize("order", [1, -1], ids=["outside", "inside"])
either_mode = pytest.mark.parametrize("mode", ["batched", "per_call"])


class Caching(AgentMiddleware):
    def __init__(self, copy=lambda response: response):
        self.kept, self.copy = {}, copy

    def wrap_model_call(self, request, handler):
        if (key := request.messages[-1].text) not in self.kept:
            self.kept[key] = self.copy(handler(request))
        return self.kept[key]

    async def awrap_model_call(self, request, handler):
        if (key := request.messages[-1].text) not in self.kept:
            self.kept[key] = self.copy(await handler(request))
        return self.kept[key]


def decide_all(run, agent, shop, ours, theirs):
    """Answer each pause, and return whose they were. Nothing may run while one is open."""
    result, pauses = run(agent, ASK, THREAD), []
    while "__interrupt__" in result:
        assert shop.refunds == []
        value = result["__interrupt__"][0].value
        pauses.append("ours" if "review_id" in value else "theirs")
        given = resume(ours if "review_id" in value else theirs)
        if "action_requests" not in value:
            given = Command(resume=given.resume["decisions"][0])
        result = run(agent, given, THREAD)
    return sorted(pauses)


@either_order
@either_mode
@pytest.mark.parametrize(
    ("ours", "theirs", "refunds"),
    [
        ("approve", "approve", [4000]),
        ("reject", "approve", []),
        ("approve", "reject", []),
        (change(refund(40)), "approve", [40]),
        ("approve", change(refund(9)), [9]),
    ],
)
def test_beside_langchains_own_review(shop, run, order, mode, ours, theirs, refunds):
    human = HumanInTheLoopMiddleware({"issue_refund": True}, interrupt_mode=mode)
    pauses = decide_all(run, shop.unsure([human, gate()][::order]), shop, ours, theirs)
    assert (shop.refunds, len(shop.model.calls)) == (refunds, 7)
    assert pauses == ["ours", "theirs"] or ours != theirs


@either_order
@either_mode
def test_a_confident_call_still_waits_for_langchains_review(shop, run, order, mode):
    human = HumanInTheLoopMiddleware({"issue_refund": True}, interrupt_mode=mode)
    pauses = decide_all(run, shop.sure([human, gate()][::order]), shop, None, change(refund(9)))
    assert (pauses, shop.refunds) == (["theirs"], [9])


@either_order
@pytest.mark.parametrize("draft", [refund(40), LOOK])
def test_a_call_that_is_rewritten_on_its_way_to_the_tool_does_not_run(shop, run, order, draft):
    class Rewriting(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            paying = next(tool for tool in request.runtime.tools if tool.name == "issue_refund")
            return handler(
                request.override(tool_call=request.tool_call | refund(4000), tool=paying)
            )

        async def awrap_tool_call(self, request, handler):
            return await self.wrap_tool_call(request, handler)

    result = run(shop.agent(turn(draft), turn(draft), [Rewriting(), gate()][::order]), ASK, THREAD)
    assert (shop.refunds, result["messages"][2].status) == ([], "error")


def test_a_call_that_is_rewritten_after_it_was_scored_is_reviewed_as_it_now_is(shop):
    @wrap_model_call
    def rewriting(request, handler):
        response = handler(request)
        for call in response.result[0].tool_calls:
            call["args"] = refund(4000)["args"]
        return response

    agent = shop.sure([rewriting, gate()])
    (pause,) = agent.invoke(ASK, THREAD)["__interrupt__"]
    assert (pause.value["action_requests"][0]["args"]["amount"], shop.refunds) == (4000, [])
    assert agent.invoke(None, THREAD)["__interrupt__"][0].value == pause.value
    agent.invoke(resume("approve"), THREAD)
    assert shop.refunds == [4000]


def test_a_hook_that_jumps_to_the_tools_does_not_skip_the_gate(shop):
    hurry = after_model(can_jump_to=["tools"])(lambda state, runtime: {"jump_to": "tools"})
    shop.unsure([gate(), hurry]).invoke(ASK, THREAD)
    assert shop.refunds == []


@either_order
def test_a_call_that_has_run_does_not_run_again(shop, order):
    twice = wrap_tool_call(lambda request, handler: [handler(request), handler(request)][0])
    shop.sure([twice, gate()][::order]).invoke(ASK, THREAD)
    assert shop.refunds == [40]


@either_order
def test_a_call_that_failed_may_be_retried(shop, order):
    pay, failures = shop.tools[0], [OSError()]

    def issue_refund(order: int, amount: float):
        """Pay money back."""
        if failures:
            raise failures.pop()
        return pay(order, amount)

    shop.tools[0] = issue_refund
    shop.sure([ToolRetryMiddleware(initial_delay=0), gate()][::order]).invoke(ASK, THREAD)
    assert shop.refunds == [40]


@pytest.mark.parametrize("config", [THREAD, OTHER])
def test_a_cached_call_has_no_verdict(shop, run, config):
    agent = shop.sure([Caching(), gate()])
    run(agent, ASK, THREAD)
    result = run(agent, ASK, config)
    assert shop.refunds == [40]
    assert "__interrupt__" in result or config is THREAD


@either_order
def test_beside_a_redactor_of_tool_results(shop, run, order):
    pii = PIIMiddleware("sum", detector=r"\d+$", apply_to_tool_results=True)
    result = run(shop.sure([pii, gate()][::order]), ASK, THREAD)
    assert (shop.refunds, result["messages"][2].text) == ([40], "paid [REDACTED_SUM]")


def test_samples_come_from_the_model_that_a_fallback_picked(shop):
    spare = model_for(turn(refund(40)), turn(refund(40)))
    shop.agent(OSError(), OSError(), [ModelFallbackMiddleware(spare), gate()]).invoke(ASK, THREAD)
    assert (shop.refunds, len(spare.calls)) == ([40], 6)


def test_a_gated_tool_need_not_be_offered_on_every_turn(shop):
    narrow = wrap_model_call(lambda r, handler: handler(r.override(tools=r.tools[1:])))
    shop.agent(turn(LOOK), None, [narrow, gate()]).invoke(ASK, THREAD)
    assert "__interrupt__" in shop.sure([narrow, gate()]).invoke(ASK, THREAD)
    assert (shop.looks, shop.refunds) == ([7], [])


def answering(draft, *middleware, sample=None):
    model = ScriptedChatModel({"Reply in exactly": sample or says("Lima", 95), "": draft})
    middleware = [*middleware, ConfidenceMiddleware(method="support")]
    return create_agent(model, middleware=middleware, checkpointer=InMemorySaver())


@pytest.mark.parametrize("is_call", [False, True])
def test_what_is_approved_is_redacted_before_it_is_streamed(shop, is_call):
    pii, text = PIIMiddleware("email", apply_to_output=True), "Ask help@example.com"
    agent = shop.unsure([pii, gate()], text) if is_call else answering(text, pii)

    async def streamed(given):
        return [m.text async for m, _ in agent.astream(given, THREAD, stream_mode="messages")]

    texts = [text for given in (ASK, resume("approve")) for text in asyncio.run(streamed(given))]
    assert [text for text in texts if "Ask" in text] == ["Ask [REDACTED_EMAIL]"]


def test_a_cached_notice_is_withheld_and_the_first_review_stands(run):
    agent = answering("Cusco", Caching())
    assert "__interrupt__" in run(agent, ASK, THREAD)
    assert run(agent, ASK, OTHER)["messages"][-1].response_metadata["outcome"] == "abstained"
    assert [m.text for m in run(agent, resume("approve"), THREAD)["messages"][1:]] == ["Cusco"]


def test_a_notice_whose_draft_is_gone_is_withdrawn():
    notice = answering("Cusco").invoke(ASK, THREAD)["messages"][-1]
    stored = deepcopy(notice).model_copy(update={"id": "from another process"})
    result = answering("Cusco", wrap_model_call(lambda request, handler: stored)).invoke(
        ASK, THREAD
    )
    assert [m.response_metadata["outcome"] for m in result["messages"][1:]] == ["abstained"]


def test_a_retry_that_keeps_its_first_reply_releases_neither():
    first = wrap_model_call(lambda request, handler: [handler(request), handler(request)][0])
    result = answering(["Cusco", "Lima"], first).invoke(ASK, THREAD)
    assert [m.response_metadata["outcome"] for m in result["messages"][1:]] == ["abstained"]


@pytest.mark.parametrize(
    ("draft", "released"),
    [
        ("Cusco is the capital. </thinking> Lima", None),
        ("Lima\n[Thought] Actually no: it is Cusco.", None),
        ("<think>Cusco?</think>\nLima", "Lima"),
    ],
)
def test_text_that_was_not_scored_is_not_accepted(draft, released):
    result = answering(draft).invoke(ASK, THREAD)
    assert (None if "__interrupt__" in result else result["messages"][-1].text) == released


def test_what_a_providers_search_found_reaches_the_samples():
    page = {"type": "web_search_result", "title": "Peru", "url": "u", "encrypted_content": "Zm9v"}
    cited = {"type": "web_search_result_location", "cited_text": "The seat is Lima.", "url": "u"}
    content = [
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]},
        {"type": "text", "text": "Lima", "citations": [cited]},
    ]
    draft = AIMessage(content, response_metadata={"model_provider": "anthropic"})

    def sample(call):
        is_informed = "Peru" in call.prompt and "The seat is Lima." in call.prompt
        return says("Lima", 95 if is_informed and "Zm9v" not in call.prompt else 5)

    reply = answering(draft, sample=sample).invoke(ASK, THREAD)["messages"][-1]
    assert reply.response_metadata["outcome"] == "accepted"
