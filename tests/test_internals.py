"""The private names of LangChain and LangGraph that howsure relies on still mean what they did."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.graph.message import push_message
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from howsure import Inbox, create_gate
from howsure._core import checkpoints, internals
from howsure.testing import FakeEstimator
from tests.scripts import THREAD
from tests.shop import ASK, change, refund, resume

ROOT = Path(__file__).parents[1]


class Note(TypedDict):
    seen: object


def graph_of(node, checkpointer=None):
    builder = StateGraph(Note).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer)


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_a_nested_graph_sees_whether_it_has_inherited_a_checkpointer(saver):
    inner = graph_of(lambda _: {"seen": internals.has_checkpointer(get_config())})
    assert graph_of(inner, saver).invoke({"seen": None}, THREAD)["seen"] is (saver is not None)


def test_a_graph_without_checkpoints_runs_under_sync_durability():
    inner = graph_of(lambda _: {"seen": 1}, checkpointer=False)

    def run(mend):
        outer = graph_of(lambda state: inner.invoke(state, mend(None)), InMemorySaver())
        return outer.invoke({"seen": None}, THREAD, durability="sync")

    assert run(internals.without_durability) == {"seen": 1}
    with pytest.raises(AttributeError):  # once this stops raising, the mend can go
        run(lambda config: config)


def test_a_compiled_graph_is_rebuilt_as_a_subclass_with_its_subgraphs():
    class Mine(CompiledStateGraph):
        pass

    inner = graph_of(lambda _: {"seen": 1}, checkpointer=False)
    rebuilt = Mine(**internals.attributes_of(graph_of(inner))).with_config(tags=["copy"])
    assert type(rebuilt) is Mine
    assert rebuilt.invoke({"seen": None}) == {"seen": 1}
    assert [name for name, _ in rebuilt.get_subgraphs()] == ["node"]


def test_the_configurable_model_is_recognised_and_opened():
    model = init_chat_model("openai:a", configurable_fields=["model"], api_key="none")
    chosen = internals.configured(model, {"configurable": {"model": "openai:b"}})
    assert (internals.is_configurable(model), internals.is_configurable(chosen)) == (True, False)
    assert chosen.model_name == "b"


def test_callbacks_are_shown_a_copy_s_own_temperature(server):
    class Seen(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            temperatures.append(serialized["kwargs"]["temperature"])

    temperatures, config = [], {"callbacks": [Seen()]}
    model = ChatOpenAI(model="a", base_url=server.url, api_key="none", temperature=0.1)
    model.invoke("Hello", config)
    copy = model.model_copy(update={"temperature": 0.9})
    internals.forget_description(copy)
    copy.invoke("Hello", config)
    assert temperatures == [0.1, 0.9]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_task_finds_its_run_and_can_have_it_saved(run, durability):
    saver, seen = InMemorySaver(), []

    def look(state):
        config = get_config()
        ((loop, task),) = internals.runs_around(config)
        checkpoints.save_progress(config)
        saved = checkpoints.load_checkpoint(config, loop.checkpoint["id"])
        assert checkpoints.address_of_task(config) == {
            "checkpoint": saved.checkpoint["id"],
            "task": task,
        }
        seen.append((internals.began_at(config), saved.checkpoint["channel_values"]["seen"]))

    graph = graph_of(look, saver)
    run(graph, {"seen": 1}, THREAD, durability=durability)
    last = graph.get_state(THREAD).config["configurable"]["checkpoint_id"]
    run(graph, {"seen": 2}, THREAD, durability=durability)
    assert seen == [(None, 1), (last, 2)]


def test_no_other_module_uses_them():
    private = re.compile(
        r"__pregel|_ConfigurableModel|_serialized|\._(llm_type|put_)|_should_retry|from lang\S*\._"
    )
    folders = ("howsure", "graphs", "nodes", "parsers", "evals")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    users = {path.name for path in sources if private.search(path.read_text("utf-8"))}
    assert users == {"internals.py"}


def test_an_agents_tools_and_its_reviewers_edits_can_be_read(shop):
    seen = []

    @wrap_tool_call
    def watch(request, handler):
        config = request.runtime.config
        edits = [
            *internals.batched_edits(request.state).values(),
            *internals.per_call_edits(config),
        ]
        seen.append((list(internals.agent_tools(config)), edits))
        return handler(request)

    edit = change(refund(9))
    for mode, decision in (("batched", resume(edit)), ("per_call", Command(resume=edit))):
        human = HumanInTheLoopMiddleware({"issue_refund": True}, interrupt_mode=mode)
        agent = shop.sure([human, watch])
        agent.invoke(ASK, THREAD)
        agent.invoke(decision, THREAD)
    assert seen == [(["issue_refund", "look_up"], [refund(9)])] * 2


def test_how_an_agent_asks_for_a_response_format(server):
    models = [server.client("openai"), server.client("ollama")]
    assert [internals.has_provider_strategy(model, []) for model in models] == [True, False]
    assert list(map(internals.needs_strict_tools, models)) == [True, False]


def test_which_handlers_feed_a_stream():
    def node(_):
        with internals.amended(quiet=True):
            return {"seen": list(map(type, get_config()["callbacks"].handlers))}

    config = {"callbacks": [BaseCallbackHandler()]}
    *_, (_, state) = graph_of(node).stream(
        {"seen": None}, config, stream_mode=["messages", "values"]
    )
    assert state["seen"] == [BaseCallbackHandler]


def test_whether_a_message_has_been_streamed():
    def node(_):
        push_message(AIMessage("Hello", id="sent"), state_key=None)
        return {"seen": [internals.was_streamed(get_config(), id) for id in ("sent", "other")]}

    *_, (_, state) = graph_of(node).stream({"seen": None}, stream_mode=["messages", "values"])
    assert state["seen"] == [True, False]


@pytest.mark.parametrize("broken", ["start_saving", "runs_around"])
def test_a_langgraph_that_cannot_be_made_to_save_queues_no_review(tmp_path, monkeypatch, broken):
    changed = {"start_saving": lambda loop, _: loop.renamed, "runs_around": lambda _: []}
    monkeypatch.setattr(checkpoints, broken, changed[broken])
    inbox = Inbox(tmp_path / "inbox.db")
    gate = create_gate(FakeEstimator(0.1), inbox=inbox, checkpointer=InMemorySaver())
    with pytest.raises(RuntimeError, match="cannot make LangGraph"):
        gate.invoke("Which?", THREAD)
    assert inbox.pending() == []


def test_the_installed_langgraph_is_the_last_minor_version_that_is_allowed():
    major, minor, _ = version("langgraph").split(".", 2)
    assert f',<{major}.{int(minor) + 1}"' in (ROOT / "pyproject.toml").read_text("utf-8")
