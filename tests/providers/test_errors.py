"""What each client's errors come to: a wait, a raised mistake, a refusal or a lost sample."""

import asyncio
import itertools
import json
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableBranch
from pydantic import BaseModel

from howsure import create_estimator, create_gate, with_confidence
from howsure._model.errors import Failure
from howsure.testing import ScriptedChatModel
from tests.provider_server import CLIENTS, Reply, offered, sent
from tests.scripts import CITIES

SLOW_DOWN = Reply("slow down", status=429, headers={"Retry-After": "0"})
RETRYING = ["openai", "responses", "azure", "anthropic", "gemini", "groq", "deepseek"]


class City(BaseModel):
    name: str


def raw(status, /, **error):
    return Reply(status=status, raw=json.dumps({"error": error}).encode())


def first(times, error, then=None):
    tries = itertools.count()
    return lambda body: error if next(tries) < times else then or Reply()


def gate_on(model):
    return create_gate(create_estimator(model, "cot"), on_low="flag")


def failure_of(server, provider, reply):
    server.respond = lambda body: reply
    with pytest.raises(Exception) as raised:  # noqa: PT011
        server.client(provider).invoke("Hello")
    return Failure.of(raised.value)


@pytest.mark.parametrize("provider", CLIENTS)
def test_a_429_costs_no_sample(server, provider, run):
    server.respond = first(1, SLOW_DOWN)
    model = server.client(provider)
    before = dict(vars(model))
    estimate = run(create_estimator(model, "cot"), CITIES)
    assert (estimate.status, len(server.requests), vars(model)) == ("ok", 2, before)


@pytest.mark.parametrize("provider", RETRYING)
def test_a_client_does_not_sleep_on_a_429_by_itself(server, provider, run):
    server.respond = lambda body: Reply("later", status=429, headers={"Retry-After": "30"})
    estimator = create_estimator(server.client(provider, max_retries=3), "cot", max_wait=20)
    with pytest.raises(Exception, match="outlasts max_wait"):
        run(estimator, CITIES)
    assert len(server.requests) == 1


@pytest.mark.parametrize("provider", ["openai", "anthropic", "groq", "gemini"])
def test_a_client_keeps_its_other_retries_and_the_callers_keeps_all(server, provider):
    model = server.client(provider, max_retries=2)
    server.respond = first(1, Reply("on fire", status=503, headers={"Retry-After": "0.01"}))
    assert create_estimator(model, "cot").invoke(CITIES).status == "ok"
    server.respond = first(1, Reply("later", status=429, headers={"Retry-After": "0.01"}))
    assert isinstance(model.invoke("Hello"), AIMessage)


def test_a_change_to_the_sdks_client_is_followed(server):
    model = server.client("openai")
    estimator = create_estimator(model, "cot")
    estimator.invoke(CITIES)
    model.root_client.base_url = "http://127.0.0.1:9/v1"
    with pytest.raises(Exception, match="Connection error"):
        estimator.invoke(CITIES)


def test_a_patch_holds_on_an_sdks_class_or_with_no_wait(server):
    model = server.client("groq")
    for place, options in ((type(model.client), {}), (model.client, {"max_wait": 0})):
        patched = patch.object(place, "create", side_effect=OSError("patched"))
        with patched, pytest.raises(OSError, match="patched"):
            create_estimator(model, "cot", **options).invoke(CITIES)


def test_equal_clients_share_a_limit_and_another_key_or_model_does_not(server):
    server.respond = first(1, Reply("tomorrow", status=429, headers={"Retry-After": "9999"}))
    variants = [{}, {}, {"api_key": "other-key"}, {"model": "gpt-4.1"}]
    estimators = [create_estimator(server.client("openai", **each), "cot") for each in variants]
    results = [each.batch([CITIES], return_exceptions=True)[0] for each in estimators]
    assert [isinstance(result, Exception) for result in results] == [True, True, False, False]
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "options",
    [lambda name: {"default_headers": {"x-tenant": name}}, lambda name: {"api_key": lambda: name}],
)
def test_one_tenants_limit_does_not_hold_up_another(server, options):
    first, second = (create_estimator(server.client("openai", **options(n)), "cot") for n in "ab")
    server.respond = lambda body: Reply("slow down", status=429, headers={"retry-after": "9999"})
    assert isinstance(first.batch([CITIES], return_exceptions=True)[0], Exception)
    server.respond = lambda body: Reply()
    assert second.invoke(CITIES).status == "ok"


@pytest.mark.parametrize(
    ("provider", "headers", "seconds"),
    [
        *((name, {"Retry-After": "7"}, 7) for name in CLIENTS if name != "ollama"),
        ("azure", {"Retry-After": "2", "retry-after-ms": "1500"}, 1.5),
        ("bedrock", {"x-amz-retry-after": "2500"}, 2.5),
        ("mistral", {"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        ("mistral", {"Retry-After": "-1"}, None),
        ("mistral", {"Retry-After": "nan"}, None),
        ("mistral", {"Retry-After": "soon"}, None),
    ],
)
def test_retry_after(server, provider, headers, seconds):
    failure = failure_of(server, provider, Reply("slow down", status=429, headers=headers))
    assert (failure.cause, failure.retry_after) == ("rate", seconds)


def test_a_date_is_read_by_the_servers_clock(server):
    dates = {"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}
    with patch("http.server.BaseHTTPRequestHandler.date_time_string") as now:
        now.return_value = "Sun, 06 Nov 1994 08:49:07 GMT"
        assert failure_of(server, "openai", Reply(status=429, headers=dates)).retry_after == 30


def test_geminis_rate_limit_sounds_like_an_empty_account_and_is_none(server):
    delay = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "36.5s"}
    message = "You exceeded your current quota, please check your plan and billing details."
    reply = raw(429, code=429, message=message, status="RESOURCE_EXHAUSTED", details=[delay])
    failure = failure_of(server, "gemini", reply)
    assert (failure.cause, failure.retry_after) == ("rate", 36.5)


@pytest.mark.parametrize("provider", ["openai", "openrouter"])
def test_a_gateways_429_with_status_200(server, provider):
    assert failure_of(server, provider, raw(200, code=429, message="Busy")).cause == "rate"


def test_a_request_that_is_larger_than_the_limit_does_not_wait(server):
    message = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 50000."
    server.respond = lambda body: Reply(message, status=429, code="rate_limit_exceeded")
    assert gate_on(server.client("openai")).invoke(CITIES)["answer"] is None
    assert len(server.requests) == 1


KEY, MODEL, CREDIT = "did not accept the API key", "does not know the model", "no credit left"
MISTAKES = [
    *((name, Reply("No.", status=401), KEY) for name in CLIENTS if name != "bedrock"),
    *((name, Reply("No.", status=404), MODEL) for name in CLIENTS),
    *((name, Reply("No.", status=402), CREDIT) for name in CLIENTS),
    *((name, Reply("No.", status=403), "forbids|may not use") for name in CLIENTS),
    ("gemini", Reply("No.", status=400, code="API_KEY_INVALID"), KEY),
    ("bedrock", Reply("No.", status=403, code="UnrecognizedClientException"), KEY),
    ("bedrock", Reply("The provided model identifier is invalid.", status=400), MODEL),
    ("openai", Reply("No.", status=403, code="model_not_found"), MODEL),
    ("mistral", Reply("Invalid model: large", status=400, code="invalid_model"), MODEL),
    ("groq", Reply("No.", status=400, code="model_decommissioned"), MODEL),
    ("openrouter", Reply("openai/gpt-4p is not a valid model ID", status=400), MODEL),
    ("openai", Reply("No.", status=429, code="insufficient_quota"), CREDIT),
    ("anthropic", Reply("Your credit balance is too low to access the API.", status=400), CREDIT),
    ("anthropic", raw(429, details={"error_code": "enforced_spend_limit_reached"}), CREDIT),
]


@pytest.mark.parametrize(("provider", "reply", "cause"), MISTAKES)
def test_a_mistake_is_raised_and_not_sent_to_review(server, provider, reply, cause):
    server.respond = lambda body: reply
    with pytest.raises(Exception, match=cause):
        gate_on(server.client(provider)).invoke(CITIES)
    assert len(server.requests) == 1


def test_a_chains_mistake_is_raised_too(server):
    server.respond = lambda body: Reply("No.", status=402)
    with pytest.raises(Exception, match=CREDIT):
        create_gate(with_confidence(server.client("groq")), on_low="flag").invoke("Hello")


@pytest.mark.parametrize("provider", [name for name in CLIENTS if name != "ollama"])
def test_a_mistake_does_not_show_the_key(server, provider):
    key = "3f9a" * 8
    server.respond = lambda body: Reply(f"trouble with {key}", status=402)
    option = "aws_secret_access_key" if provider == "bedrock" else "api_key"
    with pytest.raises(Exception, match=r"trouble with \[key\]") as raised:
        gate_on(server.client(provider, **{option: key})).invoke(CITIES)
    assert key not in "".join([*traceback.format_exception(raised.value), repr(raised.value)])


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Invalid value: 'your credit balance is too low' (insufficient_quota)", status=400),
        Reply(status=403, raw=b"<html>A firewall has blocked this request.</html>"),
    ],
)
def test_one_questions_trouble_is_no_mistake(server, reply):
    server.respond = lambda body: reply
    assert gate_on(server.client("openai")).invoke(CITIES)["answer"] is None


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PICTURED = [HumanMessage([{"type": "text", "text": "What is this?"}, IMAGE])]


def over(estimate, model):
    return create_gate(estimate(model, samples=1), on_low="flag")


@pytest.mark.parametrize("estimate", [create_estimator, with_confidence])
@pytest.mark.parametrize("provider", ["openai", "responses", "anthropic", "gemini", "openrouter"])
def test_a_404_for_an_attachment_is_that_questions_alone(server, provider, estimate):
    missing = Reply("File not found: file_011", status=404)
    server.respond = lambda body: missing if "AAAA" in json.dumps(body) else Reply()
    gate = over(estimate, server.client(provider))
    results = [gate.invoke(question) for question in (PICTURED, "Which?")]
    assert [result["answer"] is None for result in results] == [True, False]


@pytest.mark.parametrize("estimate", [create_estimator, with_confidence])
def test_a_404_from_a_model_that_has_answered_is_no_unknown_model(server, estimate):
    gate = over(estimate, server.client("openai"))
    gate.invoke("Which?")
    server.respond = lambda body: Reply("Not found.", status=404)
    assert gate.invoke("Which?")["answer"] is None


@pytest.mark.filterwarnings("ignore:a run of this chain reached no chat model")
def test_a_chain_that_answers_without_its_model_does_not_vouch_for_it(server):
    server.respond = lambda body: Reply("Not found.", status=404)
    greets = (lambda text: text == "Hello", lambda text: "Hello")
    gate = over(with_confidence, RunnableBranch(greets, server.client("openai")))
    assert gate.invoke("Hello")["answer"] == "Hello"
    with pytest.raises(Exception, match=MODEL):
        gate.invoke("Which?")


@pytest.mark.parametrize("estimate", [create_estimator, with_confidence])
@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("openai", Reply("No.", status=404, code="model_not_found")),
        ("azure", Reply("No.", status=404, code="DeploymentNotFound")),
        ("bedrock", Reply("This version has reached the end of its life.", status=404)),
        ("anthropic", Reply("model: claude-haiku-4-5", status=404)),
        ("gemini", Reply("models/gemini-3.5-flash is not found.", status=404)),
    ],
)
def test_a_404_that_names_the_model_is_always_a_mistake(server, provider, reply, estimate):
    gate = over(estimate, server.client(provider))
    gate.invoke(PICTURED)
    server.respond = lambda body: reply
    with pytest.raises(Exception, match=MODEL):
        gate.invoke(PICTURED)


FILTERED = {"choices": [{"message": {"role": "assistant"}, "finish_reason": "content_filter"}]}


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("azure", Reply("The response was filtered.", status=400, code="content_filter")),
        ("azure", Reply(raw=json.dumps({"model": "m", **FILTERED}).encode())),
        ("openai", Reply("Invalid prompt: your prompt was flagged as harmful.", status=400)),
        ("anthropic", Reply("Output blocked by content filtering policy", status=400)),
        ("deepseek", Reply("Content Exists Risk", status=400)),
        ("openrouter", raw(403, code=403, message="Flagged", metadata={"flagged_input": "x"})),
    ],
)
def test_a_content_filter_gives_no_answer(server, provider, reply):
    server.respond = lambda body: reply
    model = server.client(provider)
    for estimate in (
        create_estimator(model, samples=1).invoke(CITIES),
        with_confidence(model, samples=1).invoke("Hello"),
    ):
        assert (estimate.status, {s.fault for s in estimate.samples}) == ("no_answer", {"refused"})


@pytest.mark.parametrize(
    "error",
    [
        {"code": "tool_use_failed", "message": "Invalid tool call: it must be as the schema says"},
        {"message": "Try again.", "failed_generation": "The tool schema is not supported."},
    ],
)
def test_one_bad_reply_does_not_switch_the_schema_off(server, error):
    server.respond = first(1, raw(400, **error), Reply('{"answer": {"name": "Lyon"}}'))
    estimator = create_estimator(server.client("groq"), samples=1, answer_type=City, repair=False)
    estimator.batch(["Where?"] * 2)
    assert {tuple(offered(body)) for body in server.requests} == {("Reply",)}


def test_words_that_no_server_sent_are_no_mistake():
    model = ScriptedChatModel(lambda call: ValueError("API key not valid, the customer wrote"))
    assert gate_on(model).invoke(CITIES)["answer"] is None


def test_a_status_counts_beside_a_response_that_is_plain_data():
    error = OSError("refused")
    vars(error).update(status_code=401, response={"error": "no"})
    with pytest.raises(OSError, match="refused"):
        gate_on(ScriptedChatModel(lambda call: error)).invoke(CITIES)


@pytest.mark.parametrize(
    ("reason", "status"),
    [("eosFound", "ok"), ("stop_sequence_reached", "ok"), ("token_limit_reached", "no_answer")],
)
def test_other_servers_words_for_an_ending(reason, status):
    reply = AIMessage("Answer: B\nConfidence: 80%", response_metadata={"finish_reason": reason})
    assert create_estimator(ScriptedChatModel([reply]), "vanilla").invoke(CITIES).status == status


def test_a_reply_that_a_client_cannot_parse_does_not_switch_the_temperature_off(server):
    server.respond = first(2, Reply("Invalid temperature"), Reply('{"name": "Lyon"}'))
    with_confidence(server.client("openai").with_structured_output(City), 2).invoke("Where?")
    assert [sent(body, "temperature") for body in server.requests].count(0.7) == 2
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "message",
    [
        "JSON mode is not enabled for models/gemma-3-27b-it",
        "Tool use with a response mime type: 'application/json' is unsupported",
    ],
)
def test_geminis_refusal_of_json_mode_is_recognised(server, message):
    reply = Reply('{"answer": {"name": "Lyon"}, "confidence": 80}')
    server.respond = first(1, Reply(message, status=400), reply)
    estimate = create_estimator(server.client("gemini"), "vanilla", answer_type=City).invoke("Q?")
    assert estimate.answer == City(name="Lyon")


@pytest.mark.parametrize("estimate", [create_estimator, with_confidence])
async def test_bedrock_does_not_wait_for_the_default_pool(server, estimate):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    together = threading.Barrier(6, timeout=20)
    server.respond = lambda body: (together.wait(), Reply("Answer: Lyon\nConfidence: 80%"))[1]
    assert (await estimate(server.client("bedrock")).ainvoke("Where?")).status == "ok"
