"""Gated tool calls through the real clients."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from howsure import create_estimator
from tests.provider_server import Reply, but_sampling, sent
from tests.scripts import THREAD
from tests.shop import ASK, LOOK, change, gate, refund, resume

PROVIDERS = ["openai", "anthropic", "ollama"]
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
SERVERS = [{"type": "url", "url": "http://127.0.0.1/mcp", "name": "crm"}]
REMOTE = {"type": "mcp_toolset", "mcp_server_name": "crm"}


class Receipt(BaseModel):
    paid: int


@pytest.fixture
def paused(server, shop):
    """Run an agent that asks for 4000 where its samples ask for 40."""

    def respond(body):
        if len(server.requests) > 6:
            return Reply("Done.")
        amount = 4000 if len(server.requests) == 1 else 40
        return Reply("Paying.", calls=[("issue_refund", refund(amount)["args"])])

    def start(model, *middleware, tools=(), run=lambda agent, *a: agent.invoke(*a), **options):
        server.respond, saver = respond, InMemorySaver()
        tools, middleware = [*shop.tools, *tools], [*middleware, gate()]
        agent = create_agent(model, tools, middleware=middleware, checkpointer=saver, **options)
        (pause,) = run(agent, ASK, THREAD)["__interrupt__"]
        assert pause.value["field_confidence"] == {
            "issue_refund.order": 1,
            "issue_refund.amount": 0,
        }
        return agent

    return start


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_edited_call_runs_once_and_is_what_the_provider_hears(server, shop, paused, provider):
    agent = paused(server.client(provider))
    assert shop.refunds == []
    assert agent.invoke(resume(change(refund(45))), THREAD)["messages"][-1].text == "Done."
    assert (shop.refunds, len(server.requests)) == ([45], 7)
    assert "4000" not in str([m.get("content") for m in server.requests[-1]["messages"]])


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    "wanted", [None, Receipt, ToolStrategy(Receipt), ProviderStrategy(Receipt)]
)
def test_samples_are_the_agents_own_request(server, paused, provider, wanted):
    @wrap_model_call
    def settings(request, handler):
        return handler(request.override(tool_choice="any", model_settings={"stop": ["\n\n"]}))

    model = server.client(provider, temperature=0, top_p=0.9)
    paused(model, settings, system_prompt="Be fair.", response_format=wanted)
    draft, *samples = server.requests
    assert list(map(but_sampling, samples)) == [but_sampling(draft)] * 5
    assert [sent(body, "temperature") for body in server.requests] == [0] + [0.7] * 5


@pytest.mark.parametrize("provider", PROVIDERS)
def test_samples_get_the_conversation_as_it_is(server, paused, provider):
    marked = {"type": "text", "text": "Be fair.", "cache_control": {"type": "ephemeral"}}
    history = [
        HumanMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}], name="buyer"),
        AIMessage(
            "Looking.",
            tool_calls=[{**LOOK, "id": "a"}],
            additional_kwargs={"reasoning_content": "Hm."},
            name="clerk",
        ),
        ToolMessage("Not found.", tool_call_id="a", status="error", artifact=object()),
        AIMessage("Which order?"),
    ]
    earlier = wrap_model_call(lambda r, call: call(r.override(messages=history + r.messages)))
    paused(server.client(provider), earlier, system_prompt=SystemMessage([marked]))
    draft, *samples = server.requests
    assert list(map(but_sampling, samples)) == [but_sampling(draft)] * 5


@pytest.mark.parametrize("provider", PROVIDERS)
def test_async(server, shop, paused, provider, run):
    paused(server.client(provider), run=run)
    assert (shop.refunds, len(server.requests)) == ([], 6)


def test_a_tool_that_the_provider_would_run_is_replaced_by_one_that_nobody_runs(server, paused):
    paused(server.client("anthropic", mcp_servers=SERVERS), tools=[SEARCH, REMOTE])
    draft, *samples = server.requests
    assert (draft["mcp_servers"], draft["tools"][2:]) == (SERVERS, [SEARCH, REMOTE])
    for body in samples:
        search, stand_in = body["tools"][2:]
        assert (search, "input_schema" in stand_in, body.get("mcp_servers")) == (SEARCH, True, None)


def test_samples_of_an_answer_keep_only_the_tools_that_read(server):
    running = {"type": "code_execution_20250825", "name": "code_execution"}
    model = server.client("anthropic").bind(tools=[SEARCH, REMOTE, running], mcp_servers=SERVERS)
    create_estimator(model).invoke("Which?")
    assert {(str(b["tools"]), "mcp_servers" in b) for b in server.requests} == {
        (str([SEARCH]), False)
    }
