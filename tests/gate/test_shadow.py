"""A shadow changes nothing, and records the case that the live gate would build."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import get_runtime

from howsure import ConfidenceMiddleware, Inbox, create_tool_node
from howsure.testing import FakeEstimator, ScriptedChatModel, tool_call, verdicts
from tests.private import count_dropped, recorded, shadow, store_of

PROMPT = "You are a shop's assistant."


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path / "inbox.db")


def refund(order: int) -> str:
    """Refund an order."""
    if order == 13:
        raise ConnectionError("the bank is down")
    return f"Order {order} is refunded."


def script(call):
    last = call.messages[-1]
    if call.tools and last.type == "human" and last.text.startswith("Refund"):
        return tool_call("refund", order=int(last.text.split()[-1]))
    if "exactly this form" in call.prompt:
        return "Answer: Hello.\nConfidence: 90%"
    if not call.tools:
        return verdicts()(call)
    return "It is refunded." if last.type == "tool" else "Hello."


def agent_with(*middleware, model=None):
    model = model or ScriptedChatModel(script)
    return create_agent(
        model, [refund], system_prompt=PROMPT, middleware=middleware, checkpointer=InMemorySaver()
    )


def graph_with(node):
    model = ScriptedChatModel(script).bind_tools([refund])
    graph = StateGraph(MessagesState)
    graph.add_node(
        "model", lambda s: {"messages": model.invoke([("system", PROMPT), *s["messages"]])}
    )
    graph.add_node("tools", node)
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    return graph.compile(InMemorySaver())


def on(thread):
    return {"configurable": {"thread_id": thread}}


def without_ids(data):
    if hasattr(data, "model_dump"):
        data = data.model_dump()
    if isinstance(data, dict):
        return {k: without_ids(v) for k, v in data.items() if k not in ("id", "tool_call_id")}
    return list(map(without_ids, data)) if isinstance(data, list | tuple) else data


def all_that_shows(agent, is_async):
    async def collect(*arguments, **options):
        return [part async for part in agent.astream(*arguments, **options)]

    seen = []
    for text in ("Hi", "Refund 7", "Thanks", "Refund 13"):
        run = {"messages": text}, on("1")
        modes = {"stream_mode": ["messages", "updates", "values", "custom"]}
        try:
            parts = (
                asyncio.run(collect(*run, **modes)) if is_async else [*agent.stream(*run, **modes)]
            )
            seen += [(mode, part[0] if mode == "messages" else part) for mode, part in parts]
        except ConnectionError as error:
            seen.append(str(error))
    saved = agent.checkpointer.get(on("1"))["channel_values"]
    return without_ids([seen, saved["messages"], sorted(saved)])


def fails(question):
    raise TimeoutError


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("scorer", [None, FakeEstimator(0.1), FakeEstimator(fails)])
def test_the_middleware_changes_nothing(inbox, scorer, is_async):
    gate = ConfidenceMiddleware(scorer, tools=["refund"], inbox=inbox, shadow=True)
    assert all_that_shows(agent_with(gate), is_async) == all_that_shows(agent_with(), is_async)
    gate.flush()
    assert (len(recorded(inbox)), len(recorded(inbox, "refund"))) == (3, 2)
    assert inbox.pending() == inbox.decided() == list(inbox.export()) == []


@pytest.mark.parametrize("is_async", [False, True])
def test_the_tool_node_changes_nothing(inbox, is_async):
    node = create_tool_node(None, [refund], estimator=FakeEstimator(0.1), inbox=inbox, shadow=True)
    plain = graph_with(ToolNode([refund]))
    assert all_that_shows(graph_with(node), is_async) == all_that_shows(plain, is_async)
    node.flush()
    assert sorted(each.answer[0]["args"]["order"] for each in recorded(inbox, "refund")) == [7, 13]


@before_model
def forgetful(state, runtime):
    """Drops the earlier turns, as a summary does."""
    *earlier, last = state["messages"]
    return {"messages": [RemoveMessage(m.id) for m in earlier]} if last.text == "Thanks" else None


@pytest.mark.parametrize("form", ["middleware", "forgetful", "node"])
def test_a_case_is_the_one_that_the_live_gate_builds(tmp_path, form):
    def cases(name, **options):
        inbox = Inbox(tmp_path / name)
        if form == "node":
            model = ScriptedChatModel(script)
            gate = create_tool_node(model, [refund], system_prompt=PROMPT, inbox=inbox, **options)
            agent = graph_with(gate)
        else:
            gate = ConfidenceMiddleware(tools=["refund"], inbox=inbox, **options)
            agent = agent_with(*[forgetful] * (form == "forgetful"), gate)
        for text in ("Hi", "Refund 7", "Thanks"):
            agent.invoke({"messages": text}, on("1"))
            gate.flush()
        found = [*recorded(inbox), *recorded(inbox, "refund")]
        assert {each.thread_id for each in found} == {"1"}
        return [
            (
                [message["content"] for message in each.case["question"]["question"]],
                each.case["question"].get("tools"),
                each.case["estimate"]["method"],
                (each.answer, each.confidence, each.case["setup"]),
            )
            for each in found
        ]

    live = cases("live", audit_rate=1, threshold=0.01)
    assert cases("shadow", shadow=True) == live
    assert [case[0][0] for case in live] == [PROMPT] * (1 if form == "node" else 4)


def test_hold_if_is_asked_before_the_call_has_run(inbox):
    paid, go = [], threading.Event()

    def refund(order: int) -> str:
        """Refund an order."""
        paid.append(order)
        return "Done."

    gate = ConfidenceMiddleware(
        FakeEstimator(lambda question: go.wait() * 0.9),
        tools=["refund"],
        hold_if=lambda call, messages: "Paid already." if paid else None,
        inbox=inbox,
        shadow=True,
    )
    agent = create_agent(ScriptedChatModel(script), [refund], middleware=[gate])
    for order in (7, 8):
        agent.invoke({"messages": f"Refund {order}"})
    go.set()
    gate.flush()
    held = {r.answer[0]["args"]["order"]: r.case.get("reasons") for r in recorded(inbox, "refund")}
    assert held == {7: None, 8: ["Paid already."]}


def test_context_has_the_runtime_and_cannot_write_to_the_stream(inbox):
    def context(request):
        request.runtime.stream_writer("Searching.")
        get_runtime().stream_writer("Still searching.")
        return f"The user is {get_runtime().context['user']}."

    gate = ConfidenceMiddleware(context=context, inbox=inbox, shadow=True)
    run = {"context": {"user": "known"}, "stream_mode": "custom"}
    assert list(agent_with(gate).stream({"messages": "Hi"}, on(1), **run)) == []
    gate.flush()
    assert "The user is known." in recorded(inbox)[0].case["question"]["context"]


def test_a_full_backlog_drops_the_latest_cases_and_counts_them(inbox, monkeypatch, caplog):
    monkeypatch.setattr(shadow, "_BACKLOG", 5)
    go = threading.Event()
    gate = ConfidenceMiddleware(FakeEstimator(lambda _: go.wait() * 0.9), inbox=inbox, shadow=True)
    agent = agent_with(gate)
    for thread in range(20):
        agent.invoke({"messages": "Hi"}, on(thread))
    go.set()
    gate.flush()
    kept = len(recorded(inbox))
    assert 5 <= kept <= 9
    assert count_dropped(store_of(inbox)) == 20 - kept
    assert caplog.text.count("dropping cases") == 1


@pytest.mark.parametrize("options", [{"tools": ["refnud"]}, {"answers": lambda reply: 1 / 0}])
def test_a_mistake_is_logged_and_never_raised(inbox, options, caplog):
    gate = ConfidenceMiddleware(FakeEstimator(), inbox=inbox, shadow=True, **options)
    assert agent_with(gate).invoke({"messages": "Hi"}, on(1))["messages"][-1].text == "Hello."
    gate.flush()
    assert "dropping cases" in caplog.text


def test_a_share_takes_whole_threads(inbox):
    gate = ConfidenceMiddleware(FakeEstimator(), inbox=inbox, shadow=0.3)
    agent = agent_with(gate, model=ScriptedChatModel(AIMessage("Hello.")))
    for thread in [*range(40)] * 2:
        agent.invoke({"messages": "Hi"}, on(thread))
    gate.flush()
    threads = [each.thread_id for each in recorded(inbox)]
    assert 5 <= len(set(threads)) == len(threads) / 2 <= 20


def test_a_shadow_needs_an_inbox_and_a_share(inbox):
    with pytest.raises(ValueError, match="needs an inbox"):
        ConfidenceMiddleware(shadow=True)
    with pytest.raises(ValueError, match="share of the threads"):
        ConfidenceMiddleware(shadow=10, inbox=inbox)
