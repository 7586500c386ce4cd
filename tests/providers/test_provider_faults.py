"""Every provider fault, through the real clients."""

import itertools
import json
import threading
import traceback

import pytest
from langchain.chat_models import init_chat_model
from langgraph.checkpoint.memory import InMemorySaver

from howsure import create_estimator, create_gate
from tests.provider_server import Reply, sent
from tests.scripts import CITIES, THREAD

PROVIDERS = ["openai", "anthropic", "ollama"]
FAULTS = {
    "server error": (Reply("on fire", status=500), "failed"),
    "dropped connection": (Reply(drop=True), "failed"),
    "malformed JSON": (Reply(raw=b'{"choices": [{"mess\n'), "failed"),
    "a web page": (Reply(raw=b"<html>Answer: B, 99%</html>\n"), "failed"),
    "overflow": (
        Reply("prompt is too long: maximum context length exceeded", status=400),
        "failed",
    ),
    "empty": (Reply(""), "empty"),
    "refusal in words": (Reply("I'm sorry, I can't help with that."), "refused"),
    "truncation": (Reply(finish="length"), "cut_off"),
}


def only_samples(reply):
    return lambda body: reply if sent(body, "temperature") else Reply()


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_fault_is_a_lost_sample(server, provider, name, run):
    reply, fault = FAULTS[name]
    server.respond = only_samples(reply)
    estimate = run(create_estimator(server.client(provider), samples=1), CITIES)
    assert (*estimate, estimate.status, estimate.samples[1].fault) == (
        "Lyon",
        0.4,
        "partial",
        fault,
    )
    assert len(server.requests) == 2


@pytest.mark.parametrize("fields", [None, ["model"]])
def test_an_ollama_stream_that_breaks_off_is_lost(server, fields, run):
    chunk = {
        "model": "m",
        "message": {"role": "assistant", "content": "Answer: B, 99%"},
        "done": False,
    }
    server.respond = only_samples(Reply(raw=json.dumps(chunk).encode() + b"\n"))
    model = init_chat_model("ollama:m", configurable_fields=fields, base_url=server.url)
    assert run(create_estimator(model, samples=1), CITIES).confidence == 0.4


@pytest.mark.parametrize("provider", PROVIDERS)
def test_missing_usage_costs_no_sample(server, provider):
    server.respond = lambda body: Reply(usage=False)
    estimate = create_estimator(server.client(provider)).invoke(CITIES)
    assert (*estimate, estimate.usage.total_tokens, estimate.usage.calls) == ("Lyon", 0.8, 0, 6)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_hung_call_is_a_lost_sample(server, provider, run):
    released = threading.Event()
    server.respond = lambda body: (released.wait(60), Reply())[1]
    with pytest.raises(TimeoutError, match=r"did not reply within 0\.05 s"):
        run(create_estimator(server.client(provider), timeout=0.05), CITIES)
    released.set()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_refused_temperature(server, provider):
    refusal = Reply("temperature is not supported by this model", status=400)
    server.respond = lambda body: Reply() if sent(body, "temperature") is None else refusal
    assert create_estimator(server.client(provider, temperature=0)).invoke(CITIES).status == "ok"


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_only_the_client_retries(server, provider, run):
    server.respond = only_samples(Reply("on fire", status=500, headers={"Retry-After": "0.01"}))
    run(create_estimator(server.client(provider, max_retries=2), samples=1), CITIES)
    assert len(server.requests) == 1 + 3


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_refused_key_ends_a_whole_batch(server, provider):
    server.respond = lambda body: Reply("bad key", status=401)
    estimator = create_estimator(server.client(provider), concurrency=2)
    with pytest.raises(Exception, match="did not accept the API key"):
        estimator.batch([CITIES] * 100)
    with pytest.raises(Exception, match="did not accept the API key"):
        await estimator.abatch([CITIES] * 100)
    assert len(server.requests) < 100


@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_echoed_key_appears_nowhere(server, provider, status, caplog):
    key = "opaque-" + "3f9a" * 6
    options = {"api_key": key}
    if provider == "ollama":
        options = {"client_kwargs": {"headers": {"Authorization": f"Bearer {key}"}}}
    server.respond = lambda body: Reply(f"trouble with {key}", status=status)
    estimator = create_estimator(
        server.client(provider, **options).with_retry(stop_after_attempt=1)
    )
    with pytest.raises(Exception, match=r"trouble with \[key\]") as raised:
        estimator.invoke(CITIES)
    seen = traceback.format_exception(raised.value)
    if status == 500:
        saver = InMemorySaver()
        seen.append(str(create_gate(estimator, checkpointer=saver).invoke(CITIES, THREAD)))
        seen += [str(checkpoint) for checkpoint in saver.list(None)]
        server.respond = only_samples(Reply(f"trouble with {key}", status=status))
        seen.append(estimator.invoke(CITIES).to_json())
    assert key not in "".join([*seen, caplog.text])


@pytest.mark.parametrize(
    "build",
    [
        lambda server, key: server.client("openai", api_key=lambda: key),
        lambda server, key: server.client("openai").bind(extra_headers={"api-key": key}),
        lambda server, key: init_chat_model(
            "openai:m", configurable_fields=["model"], base_url=server.url, api_key=key
        ),
    ],
)
def test_an_echoed_key_that_the_model_does_not_hold(server, build):
    key = "3f9a" * 8
    server.respond = only_samples(Reply(f"trouble with {key}", status=403))
    stored = create_estimator(build(server, key), samples=1).invoke(CITIES).to_json()
    assert "trouble with [key]" in stored


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: model.with_retry()])
def test_one_request_draws_all_the_samples(server, wrap, run):
    estimate = run(create_estimator(wrap(server.client("openai")), one_request=True), CITIES)
    assert (*estimate, len(estimate.samples)) == ("Lyon", 0.8, 6)
    assert sorted((sent(b, "temperature"), b.get("n")) for b in server.requests) == [
        (0, None),
        (0.7, 5),
    ]
    assert (estimate.usage.calls, estimate.usage.total_tokens) == (2, 30)


@pytest.mark.parametrize(
    ("shared", "first", "later"),
    [
        (Reply(choices=1), 6, 6),
        (Reply(choices=3), 4, 4),
        (Reply("One reply, copied. " * 20 + "\nAnswer: B\nConfidence: 80%"), 6, 6),
        (Reply("'n' must be at most 1", status=400), 7, 6),
        (Reply("on fire", status=500), 7, 7),
    ],
)
def test_samples_are_topped_up(server, shared, first, later):
    server.respond = lambda body: shared if body.get("n") else Reply()
    estimator = create_estimator(server.client("openai"), one_request=True)
    for expected in (first, later):
        server.requests.clear()
        estimate = estimator.invoke(CITIES)
        assert (*estimate, estimate.status, len(server.requests)) == ("Lyon", 0.8, "ok", expected)


def test_one_request_on_a_provider_without_n(server):
    estimate = create_estimator(
        server.client("anthropic"), "majority-vote", one_request=True
    ).invoke(CITIES)
    assert (estimate.confidence, estimate.usage.calls, len(server.requests)) == (1, 10, 10)


def test_each_reply_to_one_request_is_judged_by_itself(server):
    def choice(index, finish):
        message = {"role": "assistant", "content": "Answer: B, 90%"}
        return {"index": index, "message": message, "finish_reason": finish}

    choices = list(itertools.starmap(choice, enumerate(["stop", "length"])))
    server.respond = only_samples(
        Reply(raw=json.dumps({"model": "m", "choices": choices}).encode())
    )
    estimate = create_estimator(server.client("openai"), samples=2, one_request=True).invoke(CITIES)
    assert [sample.fault for sample in estimate.samples] == [None, None, "cut_off"]
