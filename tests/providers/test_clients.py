"""The real OpenAI, Anthropic and Ollama clients, against a loopback server."""

import json

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.runnables import ConfigurableField
from pydantic import BaseModel

from howsure import create_estimator
from tests.provider_server import Reply, sent
from tests.scripts import CITIES

PROVIDERS = ["openai", "anthropic", "ollama"]
TEMPERATURES = [0, *[0.7] * 5]
WRAPPERS = {
    "plain": lambda model: model,
    "retry": lambda model: model.with_retry(),
    "fallbacks": lambda model: model.with_fallbacks([model]),
    "configurable": lambda model: model.configurable_fields(temperature=ConfigurableField(id="t")),
    "nested": lambda model: model.with_config(tags=["x"]).with_retry().with_fallbacks([model]),
}


def temperatures(server):
    return sorted(sent(body, "temperature") for body in server.requests)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_temperatures_reach_the_provider(server, provider, wrapper, run):
    model = server.client(provider, temperature=0.1)
    estimator = create_estimator(WRAPPERS[wrapper](model))
    estimate = run(estimator, CITIES, {"configurable": {"t": 0.2}})
    assert (*estimate, estimate.usage.total_tokens) == ("Lyon", 0.8, 90)
    assert temperatures(server) == TEMPERATURES
    assert (model.temperature, model.cache, model.disable_streaming) == (0.1, None, False)


def test_a_fallback_is_tuned_too(server):
    server.respond = lambda body: Reply(status=500) if body["model"] == "gpt-4o" else Reply()
    create_estimator(server.client("openai").with_fallbacks([server.client("ollama")])).invoke(
        CITIES
    )
    assert (
        sorted(b["options"]["temperature"] for b in server.requests if "options" in b)
        == TEMPERATURES
    )


def test_the_configurable_model_of_init_chat_model(server):
    model = init_chat_model(
        "openai:gpt-4o", configurable_fields=["model"], base_url=server.url, api_key="k"
    )
    create_estimator(model).invoke(CITIES, {"configurable": {"model": "openai:gpt-4o-mini"}})
    assert {body["model"] for body in server.requests} == {"gpt-4o-mini"}
    assert temperatures(server) == TEMPERATURES


@pytest.mark.parametrize(
    "build",
    [
        lambda server: server.client("openai", seed=7, temperature=0),
        lambda server: server.client("openai").bind(seed=7, temperature=0),
        lambda server: server.client("openai", extra_body={"seed": 7, "temperature": 0}),
        lambda server: server.client("ollama", seed=7, temperature=0),
        lambda server: server.client("ollama").bind(options={"seed": 7, "num_ctx": 99}),
    ],
)
def test_a_fixed_seed_or_temperature_does_not_merge_samples(server, build):
    create_estimator(build(server)).invoke(CITIES)
    assert len({sent(body, "seed") for body in server.requests}) == 6
    assert temperatures(server) == TEMPERATURES


def test_the_estimators_seed_repeats(server):
    for seed in (1, 1, 2):
        create_estimator(server.client("openai"), seed=seed).invoke(CITIES)
    first, again, other = ({b["seed"] for b in server.requests[n : n + 6]} for n in (0, 6, 12))
    assert first == again
    assert len(first | other) == 12


def test_ollama_keeps_its_other_options(server):
    create_estimator(server.client("ollama", num_ctx=4321).with_retry()).invoke(CITIES)
    assert {body["options"]["num_ctx"] for body in server.requests} == {4321}


def test_a_refused_temperature_is_dropped_and_remembered(server, run):
    refusal = Reply("Unsupported parameter: 'temperature' is not supported.", status=400)
    server.respond = lambda body: refusal if "temperature" in body else Reply()
    estimator = create_estimator(
        server.client("openai", model="o3").with_retry(stop_after_attempt=1)
    )
    assert run(estimator, CITIES).status == "ok"
    server.requests.clear()
    assert estimator.invoke(CITIES).status == "ok"
    assert len(server.requests) == 6


def test_a_fallback_does_not_hide_a_refused_temperature(server, run):
    refusal = Reply("Unsupported parameter: 'temperature' is not supported.", status=400)
    server.respond = lambda b: refusal if b["model"] == "o3" and "temperature" in b else Reply()
    model = server.client("openai", model="o3").with_fallbacks([server.client("openai")])
    estimator = create_estimator(model)
    assert run(estimator, CITIES).status == "ok"
    assert {body["model"] for body in server.requests} == {"o3"}

    server.requests.clear()
    server.respond = lambda body: Reply(status=500) if body["model"] == "o3" else Reply()
    estimator.invoke(CITIES)
    assert sorted(b["temperature"] for b in server.requests if b["model"] != "o3") == TEMPERATURES


def test_one_deployment_s_refusal_is_not_taken_for_another_s(server):
    main, spare = (
        server.client("azure", azure_deployment=name, extra_body={"own": name})
        for name in ("main", "spare")
    )
    refusal = Reply("Unsupported parameter: 'temperature' is not supported.", status=400)
    server.respond = lambda body: refusal if "temperature" in body else Reply()
    estimator = create_estimator(main.with_fallbacks([spare]))
    assert estimator.invoke(CITIES).status == "ok"

    server.respond = lambda body: Reply(status=500) if body["own"] == "main" else Reply()
    estimator.invoke(CITIES)
    drawn = [body.get("temperature") for body in server.requests if body["own"] == "spare"]
    assert (drawn.count(0), drawn.count(0.7)) == (1, 5)


class Place(BaseModel):
    """A place."""

    city: str


@pytest.mark.parametrize(
    "build",
    [
        *(lambda server, p=p: server.client(p).bind_tools([Place]) for p in PROVIDERS),
        *(lambda server, p=p: server.client(p, stop=["\n\n"]) for p in PROVIDERS),
        lambda server: server.client("openai").bind(stop="\n"),
        lambda server: server.client("openai").bind(response_format={"type": "json_object"}),
        lambda server: server.client("ollama", format="json"),
    ],
)
def test_settings_that_would_spoil_a_reply_are_left_out(server, build):
    assert create_estimator(build(server), "cot").invoke(CITIES).status == "ok"
    names = ("tools", "tool_choice", "stop", "stop_sequences", "response_format", "format")
    assert [name for name in names if sent(server.requests[0], name)] == []


def test_a_servers_own_tools_and_stop_tokens_stay(server):
    search = {"type": "web_search_20250305", "name": "web_search"}
    model = server.client("anthropic", stop=["\n", "<|end|>"]).bind_tools([search, Place])
    create_estimator(model, "cot").invoke(CITIES)
    assert (server.requests[0]["tools"], server.requests[0]["stop_sequences"]) == (
        [search],
        ["<|end|>"],
    )


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_model_with_structured_output_is_refused(server, provider):
    with pytest.raises(ValueError, match="its class as answer_type"):
        create_estimator(server.client(provider).with_structured_output(Place))


@pytest.mark.parametrize("kind", ["tool_use", "text"])
def test_a_thinking_claude_gives_a_structured_answer_either_way(server, kind):
    data = {"answer": {"city": "Lima"}, "confidence": 80}

    def respond(body):
        call = {"id": "t", "name": body["tools"][0]["name"], "input": data}
        block = {"type": kind, **(call if kind == "tool_use" else {"text": json.dumps(data)})}
        thought = {"type": "thinking", "thinking": "Or Quito?", "signature": "s"}
        reply = {"role": "assistant", "content": [thought, block], "stop_reason": "end_turn"}
        return Reply(raw=json.dumps(reply).encode())

    server.respond = respond
    model = server.client("anthropic", thinking={"type": "enabled", "budget_tokens": 1024})
    with pytest.warns(UserWarning, match="forced tool calling"):
        estimate = create_estimator(model, answer_type=Place).invoke("Where?")
    assert (*estimate, len(server.requests)) == (Place(city="Lima"), 0.8, 6)


def test_anthropics_own_blocks_in_a_conversation(server):
    manual = {"type": "text", "text": "The manual.", "cache_control": {"type": "ephemeral"}}
    conversation = [
        SystemMessage([manual]),
        HumanMessage("Where?"),
        AIMessage([{"type": "tool_use", "id": "t", "name": "look", "input": {}}]),
        HumanMessage([{"type": "tool_result", "tool_use_id": "t", "content": "Lima"}]),
    ]
    create_estimator(server.client("anthropic"), "cot").invoke(conversation)
    (body,) = server.requests
    assert body["system"][0] == manual
    assert [block["text"] for block in body["messages"][-1]["content"][:2]] == [
        "The tool returned:",
        "Lima",
    ]


def test_a_refused_zero_leaves_the_samples_their_temperature(server):
    refusal = Reply("`temperature` must be strictly positive", status=422)
    server.respond = lambda body: refusal if body.get("temperature") == 0 else Reply()
    estimator = create_estimator(server.client("openai"))
    estimator.invoke(CITIES)
    server.requests.clear()
    estimator.invoke(CITIES)
    assert sorted(body.get("temperature", -1) for body in server.requests) == [-1, *[0.7] * 5]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_model_that_is_set_to_stream(server, provider, run):
    estimate = run(create_estimator(server.client(provider, streaming=True)), CITIES)
    assert (*estimate, estimate.status) == ("Lyon", 0.8, "ok")
    assert not any(body.get("stream") for body in server.requests)


def test_a_model_whose_profile_refuses_a_temperature(server):
    estimate = create_estimator(server.client("anthropic", model="claude-sonnet-5-5")).invoke(
        CITIES
    )
    assert estimate.status == "ok"
    assert [sent(body, "temperature") for body in server.requests] == [None] * 6


def test_temperature_none_leaves_the_models_own(server):
    create_estimator(server.client("openai", temperature=1.2), temperature=None).invoke(CITIES)
    assert temperatures(server) == [1.2] * 6


@pytest.mark.parametrize(
    ("provider", "finish", "fault"),
    [
        *((provider, "length", "cut_off") for provider in PROVIDERS),
        ("openai", "refusal", "refused"),
        ("openai", "content_filter", "refused"),
        ("anthropic", "refusal", "refused"),
    ],
)
def test_a_readable_reply_that_did_not_finish_is_lost(server, provider, finish, fault):
    server.respond = lambda body: Reply(finish=finish)
    estimate = create_estimator(server.client(provider)).invoke(CITIES)
    assert estimate.status == "no_answer"
    assert {sample.fault for sample in estimate.samples} == {fault}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_outage_raises_the_providers_error(server, provider):
    server.respond = lambda body: Reply("on fire", status=500)
    with pytest.raises(Exception, match="on fire") as raised:
        create_estimator(server.client(provider)).invoke(CITIES)
    assert raised.value.status_code == 500
