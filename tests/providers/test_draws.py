"""Nothing between howsure and the model may make a guess look sure."""

import itertools
import json
import threading
from uuid import uuid4

import pytest
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser

from howsure import create_estimator, with_confidence
from tests.provider_server import Reply, prompt, sent
from tests.scripts import CITIES, says

RANDOM_ID = "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT"


def gateway(key, new_id=lambda: uuid4().hex):
    """Return a response cache in front of a model that gives each option in turn."""
    stored, options, lock = {}, itertools.cycle("ABCD"), threading.Lock()

    def respond(body):
        with lock:
            if key(body) not in stored:
                stored[key(body)] = Reply(says(next(options), 90), id=new_id())
            return stored[key(body)]

    return respond


def samples(server):
    return [body for body in server.requests if sent(body, "temperature")]


def faults(estimate):
    return [sample.fault for sample in estimate.samples]


@pytest.mark.parametrize("provider", ["openai", "responses", "anthropic", "bedrock", "mistral"])
def test_a_response_cache_merges_no_samples(server, provider):
    server.respond = gateway(json.dumps)
    estimator = create_estimator(server.client(provider))
    for _ in range(3):
        estimate = estimator.invoke(CITIES)
        assert (estimate.status, estimate.confidence <= 0.45) == ("ok", True)
    assert len(set(map(json.dumps, samples(server)))) == 15


def test_a_seeded_question_may_be_answered_from_the_cache_again(server):
    server.respond = gateway(json.dumps)
    estimator = create_estimator(server.client("openai"), seed=1)
    assert estimator.invoke(CITIES) == estimator.invoke(CITIES)


def test_a_refused_seed_gives_way_to_a_stop_and_that_to_nothing(server):
    for refused, distinct in ((["seed"], 5), (["seed", "stop"], 1)):

        def respond(body, refused=refused):
            names = [name for name in refused if name in body]
            return Reply(f"Unsupported parameter: {names[0]}", status=400) if names else Reply()

        server.respond = respond
        estimator = create_estimator(server.client("openai"))
        estimator.invoke(CITIES)
        server.requests.clear()
        assert (estimator.invoke(CITIES).status, len(server.requests)) == ("ok", 6)
        assert len(set(map(json.dumps, samples(server)))) == distinct


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("This server takes no {}.", 400),
        ("Bad request.", 400),
        ("Unprocessable.", 422),
        ("No endpoints found that can handle the requested parameters.", 404),
    ],
)
def test_what_keeps_draws_apart_gives_way_in_any_words(server, message, status):
    def respond(body):
        names = [name for name in ("seed", "stop") if name in body]
        return Reply(message.format(*names), status=status) if names else Reply()

    server.respond = respond
    assert create_estimator(server.client("openai"), samples=1).invoke(CITIES).status == "ok"


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("provider", ["openai", "gemini", "groq", "mistral"])
def test_a_seed_that_is_refused_without_a_reason_gives_way_to_a_stop(server, provider, seed, run):
    def respond(body):
        has_seed = sent(body, "seed") or sent(body, "random_seed")
        return Reply("Bad request.", status=400) if has_seed else Reply()

    server.respond = respond
    estimator = create_estimator(server.client(provider), seed=seed)
    assert run(estimator, CITIES).status == "ok"
    answered = [b for b in samples(server) if not (sent(b, "seed") or sent(b, "random_seed"))]
    assert len(set(map(json.dumps, answered))) == 5


def stumbling(times, then):
    """Return a server that turns its first samples down, whatever they hold."""
    tries = itertools.count()

    def respond(body):
        is_refused = sent(body, "temperature") and next(tries) < times
        return Reply("Bad request.", status=400) if is_refused else then(body)

    return respond


@pytest.mark.parametrize(
    ("provider", "times"), [("anthropic", 1), ("bedrock", 1), ("ollama", 1), ("mistral", 2)]
)
def test_a_passing_400_does_not_let_a_cache_merge_samples(server, provider, times, run):
    server.respond = stumbling(times, gateway(json.dumps, new_id=lambda: ""))
    estimator = create_estimator(server.client(provider), concurrency=1)
    for _ in range(3):
        server.requests.clear()
        assert run(estimator, CITIES).confidence <= 0.45
    assert len(set(map(json.dumps, samples(server)))) == 5


def test_a_seed_that_was_refused_without_a_reason_is_tried_again(server):
    server.respond = lambda body: Reply("Bad request.", status=400) if "seed" in body else Reply()
    estimator = create_estimator(server.client("openai"))
    estimator.invoke(CITIES)
    server.respond = lambda body: Reply()
    server.requests.clear()
    estimator.invoke(CITIES)
    assert ["seed" in body for body in samples(server)] == [True] * 5


def test_a_seed_that_has_been_taken_is_not_suspected(server):
    estimator = create_estimator(server.client("openai"), samples=1)
    counts = []
    for status in (400, 200, 400, 200):
        server.requests.clear()
        server.respond = lambda body, status=status: Reply(status=status)
        estimator.batch([CITIES], return_exceptions=True)
        counts.append(len(samples(server)))
    assert (counts, "seed" in samples(server)[0]) == ([3, 1, 1, 1], True)


@pytest.mark.parametrize("is_bound", [False, True])
@pytest.mark.parametrize(
    ("provider", "name", "own"),
    [
        ("anthropic", "stop", ["END"]),
        ("bedrock", "request_metadata", {"team": "sales"}),
        ("responses", "extra_body", {"metadata": {"team": "sales"}}),
    ],
)
def test_a_mark_joins_the_users_own_values(server, provider, name, own, is_bound):
    model = server.client(provider, **({} if is_bound else {name: own}))
    create_estimator(model.bind(**{name: own}) if is_bound else model, samples=1).invoke(CITIES)
    (body,) = map(json.dumps, samples(server))
    assert "howsure-" in body
    assert '"END"' in body or '"sales"' in body


@pytest.mark.parametrize("key", [prompt, lambda body: (prompt(body), body["temperature"])])
def test_a_replayed_reply_counts_once(server, key, run):
    server.respond = gateway(key)
    estimator = create_estimator(server.client("openai") | StrOutputParser())
    for _ in range(2):
        estimate = run(estimator, CITIES)
        assert faults(estimate).count("cached") >= 4
        assert estimate.confidence <= 0.3


def test_plain_ids_count_once_they_are_seen_to_vary(server):
    numbers = itertools.count()
    server.respond = gateway(prompt, lambda: str(next(numbers)))
    estimator = create_estimator(server.client("openai"))
    estimator.invoke({**CITIES, "question": "Which town?"})
    assert faults(estimator.invoke(CITIES)).count("cached") == 5


def test_a_chains_replayed_sample_is_lost(server):
    server.respond = only = gateway(lambda body: bool(body.get("temperature")))
    estimate = with_confidence(server.client("openai") | StrOutputParser()).invoke("Which?")
    assert (faults(estimate).count("cached"), estimate.answer) == (4, only({}).text)


@pytest.mark.parametrize("id", [None, "c", "chatcmpl-123", "chatcmpl-the-same-for-every-reply"])
def test_honest_replies_may_be_the_same_to_the_letter(server, id):
    reply = Reply(f"Reasoning: {'It is well known. ' * 30}\n{says('B', 90)}", id=id)
    server.respond = lambda body: reply
    estimator = create_estimator(server.client("openai"))
    assert [tuple(each) for each in estimator.batch([CITIES] * 2)] == [("Lyon", 0.9)] * 2


def test_an_id_that_is_the_time_proves_nothing(server):
    estimator = create_estimator(server.client("openai"), samples=2)
    for second in (1798232280, 1798232281):
        server.respond = lambda body, second=second: Reply(says("B", 90), id=f"chatcmpl-{second}")
        assert faults(estimator.invoke(CITIES)) == [None] * 3


def test_a_chains_first_run_is_made_by_the_model_itself():
    model = FakeMessagesListChatModel(responses=list(map(AIMessage, "abcdef")), cache=False)
    estimator = with_confidence(model | StrOutputParser(), samples=1, concurrency=1)
    assert estimator.invoke("Which?").answer != estimator.invoke("Which?").answer


def test_an_id_that_comes_with_two_texts_proves_nothing(server):
    estimator = create_estimator(server.client("openai"))
    for percent in (70, 90):
        server.respond = lambda body, percent=percent: Reply(says("B", percent), id=RANDOM_ID)
        estimate = estimator.invoke(CITIES)
    assert (*estimate, estimate.status) == ("Lyon", 0.9, "ok")


@pytest.mark.parametrize(
    "build",
    [
        lambda server: server.client("mistral", random_seed=7),
        lambda server: server.client("mistral").bind(random_seed=7),
        lambda server: server.client("groq", model_kwargs={"seed": 7}),
        lambda server: server.client("gemini", seed=7),
        lambda server: server.client("gemini").bind(generation_config={"seed": 7}),
        lambda server: server.client("bedrock", additional_model_request_fields={"seed": 7}),
    ],
)
def test_a_fixed_seed_is_varied_and_repeats(server, build):
    estimator = create_estimator(build(server))
    estimator.batch([CITIES] * 2)
    seeds = [sent(body, "seed") or sent(body, "random_seed") for body in server.requests]
    assert [seeds.count(seed) for seed in seeds] == [2] * 12


@pytest.mark.parametrize(
    ("provider", "bound"),
    [
        ("gemini", {"generation_config": {"temperature": 0}}),
        ("bedrock", {"inference_config": {"maxTokens": 99}}),
        ("bedrock", {"inferenceConfig": {"temperature": 0}}),
        ("bedrock", {"additional_model_request_fields": {"temperature": 0}}),
    ],
)
def test_a_temperature_in_further_parameters_gives_way(server, provider, bound):
    create_estimator(server.client(provider).bind(**bound), samples=1).invoke(CITIES)
    (body,) = samples(server)
    assert '"temperature": 0.7' in json.dumps(body)
    assert not any(f'"temperature": 0{end}' in json.dumps(body) for end in (",", "}", ".0"))


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ("bedrock", {"additional_model_request_fields": {"top_k": 1}}),
        ("bedrock", {"additional_model_request_fields": {"inferenceConfig": {"topK": 1}}}),
        ("gemini", {"top_k": 1}),
        ("mistral", {"top_p": 0.0001}),
        ("openai", {"extra_body": {"top_k": 1}}),
    ],
)
def test_samples_are_drawn_without_a_greedy_setting(server, provider, options):
    with pytest.warns(UserWarning, match="drawn without it"):
        estimator = create_estimator(server.client(provider, **options), samples=1)
    estimator.invoke(CITIES)
    has_it = {bool(sent(b, "temperature")): '"top' in json.dumps(b) for b in server.requests}
    assert has_it == {False: "top_p" not in options, True: False}


@pytest.mark.parametrize(
    ("provider", "model", "is_dropped"),
    [
        ("responses", "gpt-5.5", True),
        ("responses", "gpt-4o", False),
        ("openai", "gpt-6.1-sol", True),
        ("anthropic", "claude-opus-5-5", True),
        ("anthropic", "claude-haiku-4-5", False),
        ("gemini", "gemini-3.8-flash", True),
        ("gemini", "gemini-3.5-flash", False),
        ("bedrock", "us.anthropic.claude-opus-5", True),
    ],
)
def test_a_dropped_temperature_is_said_once(server, provider, model, is_dropped, caplog, recwarn):
    estimator = create_estimator(server.client(provider, model=model), samples=2)
    estimator.invoke(CITIES)
    recwarn.clear()
    assert estimator.invoke(CITIES).status == "ok"
    assert {sent(body, "temperature") is None for body in server.requests} == {is_dropped}
    assert caplog.text.count("is sent no temperature") == is_dropped
    assert not [each for each in recwarn if "temperature" in str(each.message)]


@pytest.mark.parametrize(
    "options",
    [
        {"response_mime_type": "application/json", "response_schema": {"type": "object"}},
        {"generation_config": {"response_mime_type": "application/json"}},
    ],
)
def test_geminis_json_mode_is_left_out(server, options):
    own = {} if "generation_config" in options else options
    create_estimator(server.client("gemini", **own).bind(**options), "cot").invoke(CITIES)
    assert "response" not in json.dumps(server.requests[0]["generationConfig"])


@pytest.mark.parametrize("is_bound", [False, True])
def test_geminis_cached_content_keeps_the_instructions(server, is_bound):
    model, cached = server.client("gemini"), {"cached_content": "cachedContents/manual"}
    for each in (model, model.bind(**cached) if is_bound else server.client("gemini", **cached)):
        create_estimator(each, "cot").invoke(CITIES)
    plain, body = server.requests
    assert (body["cachedContent"], len(body["contents"])) == ("cachedContents/manual", 1)
    assert prompt(body).split() == prompt(plain).split()
