"""The methods and the faults through every client. The docs' tables hold the expected results."""

import itertools
import json
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel

from howsure import create_estimator, create_gate, with_confidence
from howsure.testing import ScriptedChatModel, with_probabilities
from tests.provider_server import CLIENTS, ProviderServer, Reply, markers, offered, prompt, sent
from tests.released.models import QUESTIONS, fill_in
from tests.scripts import CITIES, STATING
from tests.shop import Shop, refund

PAGE = Path(__file__).parents[2] / "docs/reference/models.md"
LONG = {**CITIES, "context": "The parcel left the depot. " * 200}
EVERYWHERE, DIFFERING = {}, {}


def table(corner):
    """Return a table of the page, by the first cell of each row and then by heading."""
    text = re.search(rf"^\| {corner} \|.*?(?=\n\n)", PAGE.read_text(), re.M | re.S)[0]
    head, _, *rows = ([cell.strip() for cell in row.split("|")[1:-1]] for row in text.split("\n"))
    return {row[0]: dict(zip(head[1:], row[1:], strict=True)) for row in rows}


DOCUMENTED = {name.split()[-1].lower(): row for name, row in table("Client").items()}


def listed(checks, title):
    return lambda check: checks.setdefault(title, check)


@pytest.fixture(scope="module")
def shared():
    """One server and one of each client, because some clients are slow to make."""
    with ProviderServer() as server:
        yield server, cache(server.client)


@pytest.fixture(params=CLIENTS)
def wire(request, shared, run):
    server, client = shared
    model = client(request.param)

    def ask(respond, question=CITIES, *method, on=model, **options):
        server.reset()
        server.respond = respond if callable(respond) else lambda body: respond
        return run(create_estimator(on, *method, **options), question)

    server.reset()
    return SimpleNamespace(name=request.param, server=server, model=model, run=run, ask=ask)


def test_the_tables_list_what_is_tested():
    assert list(DOCUMENTED) == list(CLIENTS)
    assert all(list(row) == list(DIFFERING) for row in DOCUMENTED.values())
    assert list(table("With every client")) == list(EVERYWHERE)


@listed(DIFFERING, "Typed answers by")
def typed_answers(wire):
    class Place(BaseModel):
        city: str

    reply = Reply(json.dumps({"answer": {"city": "Lima"}, "confidence": 80}))
    assert tuple(wire.ask(reply, "Where?", "cot", answer_type=Place)) == (Place(city="Lima"), 0.8)
    (body,) = wire.server.requests
    outside_the_prompt = json.dumps(body).count('"city"')  # inside it, quotes are escaped
    return "tool" if offered(body) else "schema" if outside_the_prompt else "prompt"


@listed(DIFFERING, "Token probabilities")
def token_probabilities(wire):
    tokens = with_probabilities("Answer:", {" B": 0.9, " C": 0.05}).response_metadata["logprobs"]
    for entry in (e for token in tokens["content"] for e in (token, *token["top_logprobs"])):
        entry["bytes"] = list(entry["token"].encode())  # OpenRouter's SDK insists on them
    try:
        estimate = wire.ask(
            Reply("Answer: B", tokens=tokens["content"]), CITIES, "token-probability"
        )
    except ValueError as error:
        return "no" if "gives no token probabilities" in str(error) else error
    return "yes" if tuple(estimate) == ("Lyon", 0.9) else estimate


@listed(DIFFERING, "`one_request`")
def one_request(wire):
    estimate = wire.ask(Reply(), samples=3, one_request=True)
    assert (*estimate, estimate.status) == ("Lyon", 0.8, "ok")
    return {2: "yes", 4: "no"}[len(wire.server.requests)]


@listed(DIFFERING, "Draws differ by")
def draws_differ(wire):
    drawn = []
    for _ in range(2):
        wire.ask(Reply(), samples=2)
        drawn += [body for body in wire.server.requests if sent(body, "temperature")]
    assert {(prompt(body), sent(body, "temperature")) for body in drawn} == {
        (prompt(drawn[0]), 0.7)
    }
    ways = {
        "seed": ("seed", "random_seed"),
        "metadata": ("metadata", "request_metadata"),
        "stop sequence": ("stop", "stop_sequences"),
    }
    return ", ".join(
        way
        for way, names in ways.items()
        if any(len({str(sent(body, name)) for body in drawn}) == 4 for name in names)
    )


@listed(DIFFERING, "Replays noticed")
def replays(wire):
    replayed = Reply(id="chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT")
    estimate = wire.ask(only_samples(replayed), samples=3)
    return {2: "yes", 0: "no"}[[sample.fault for sample in estimate.samples].count("cached")]


@listed(DIFFERING, "Cache markers")
def cache_markers(wire):
    assert wire.ask(Reply(), LONG, samples=1, prompt_cache="warm").status == "ok"
    first, second = map(markers, wire.server.requests)
    assert first == second
    return "yes" if first and LONG["context"].strip() in first[0] else "no"


@listed(DIFFERING, "Cached tokens")
def cached_tokens(wire):
    usage = wire.ask(Reply(cached=4), samples=1).usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (2, 20, 10)
    return {8: "yes", 0: "no"}[usage.cached_tokens]


def only_samples(reply):
    return lambda body: reply if sent(body, "temperature") else Reply()


def filled_in(text):
    return fill_in(SimpleNamespace(prompt=text, sample=0))


@cache
def scripted(method, kind, samples):
    model = ScriptedChatModel(lambda call: filled_in(call.prompt))
    return create_estimator(model, method, samples=samples).invoke(QUESTIONS[kind])


@listed(EVERYWHERE, "The methods that state a confidence")
def methods(wire):
    cases = [(method, "choice") for method in STATING] + [("support", "conversation")]
    for method, kind in cases:
        samples = 1 if scripted(method, kind, None).samples[1:] else None
        estimate = wire.ask(
            lambda body: Reply(filled_in(prompt(body))), QUESTIONS[kind], method, samples=samples
        )
        wanted = scripted(method, kind, samples)
        assert (method, *estimate, estimate.status) == (method, *wanted, "ok")
        assert len(wire.server.requests) == wanted.usage.calls


@listed(EVERYWHERE, "`claims`")
def claims(wire):
    asked = {"question": "What?", "context": "It is free.", "answer": "It is free. It is fast."}
    verdicts = Reply("Sentence 1: supported by 1\nSentence 2: unsupported")
    assert [claim.confidence for claim in wire.ask(verdicts, asked, "claims").claims] == [1, 0]


@listed(EVERYWHERE, "Tool calls")
def tool_calls(wire):
    asked = {"question": "Refund order 7.", "tools": Shop().tools, "answer": [refund(4000)]}
    estimate = wire.ask(Reply("", calls=[("issue_refund", refund(40)["args"])]), asked, samples=2)
    assert estimate.field_confidence == {"issue_refund.order": 1, "issue_refund.amount": 0}
    assert [offered(body) for body in wire.server.requests] == [["issue_refund", "look_up"]] * 2


@listed(EVERYWHERE, "A chain")
def chain(wire):
    wire.server.respond = lambda body: Reply("Lima")
    steps = ChatPromptTemplate([("user", "Where is {it}?")]) | wire.model | StrOutputParser()
    steps.invoke({"it": "Peru"})
    assert tuple(wire.run(with_confidence(steps, samples=2, temperature=0.9), {"it": "Peru"})) == (
        "Lima",
        1,
    )
    alone, *runs = wire.server.requests
    samples = [body for body in runs if sent(body, "temperature") == 0.9]
    assert (runs.count(alone), len(samples), samples[0] != samples[1]) == (1, 2, True)


def loses(wire, reply, fault):
    estimate = wire.ask(only_samples(reply), samples=1)
    assert (*estimate, estimate.samples[1].fault) == ("Lyon", 0.4, fault)
    assert len(wire.server.requests) == 2


@listed(EVERYWHERE, "A reply that is cut off, refused or empty")
def bad_replies(wire):
    loses(wire, Reply(finish="length"), "cut_off")
    loses(wire, Reply(finish="SAFETY" if wire.name == "gemini" else "content_filter"), "refused")
    loses(wire, Reply("I'm sorry, I can't help with that."), "refused")
    loses(wire, Reply(""), "empty")


@listed(EVERYWHERE, "A server error, a dropped connection or a malformed response")
def failures(wire):
    for reply in (Reply("on fire", status=500), Reply(drop=True), Reply(raw=b'{"choices": [{"m\n')):
        loses(wire, reply, "failed")


@listed(EVERYWHERE, "A refused temperature or seed")
def refused_parameters(wire):
    def respond(body):
        names = [n for n in ("temperature", "seed", "random_seed") if sent(body, n) is not None]
        return Reply(f"{names[0]} is not supported", status=400) if names else Reply()

    assert wire.ask(respond, samples=1).status == "ok"


@listed(EVERYWHERE, "A 429")
def rate_limit(wire):
    tries, later = itertools.count(), Reply("slow down", status=429, headers={"Retry-After": "0"})
    model = wire.server.client(wire.name, model=uuid4().hex + ".x")  # a model's pace is shared
    estimate = wire.ask(lambda body: Reply() if next(tries) else later, CITIES, "cot", on=model)
    assert (estimate.status, estimate.usage.calls, len(wire.server.requests)) == ("ok", 1, 2)


@listed(EVERYWHERE, "A bad key, an unknown model or an empty account")
def mistakes(wire):
    keys = {
        "gemini": Reply("Bad.", status=400, code="API_KEY_INVALID"),
        "bedrock": Reply("Bad.", status=403, code="UnrecognizedClientException"),
    }
    gate = create_gate(create_estimator(wire.model, "cot"), on_low="flag")
    others = [Reply("Bad.", status=status) for status in (404, 402)]
    for reply in (keys.get(wire.name, Reply("Bad.", status=401)), *others):
        wire.server.respond = lambda body, reply=reply: reply
        with pytest.raises(Exception, match=r"Bad\."):
            wire.run(gate, CITIES)


@listed(EVERYWHERE, "A content filter's error")
def content_filter(wire):
    estimate = wire.ask(Reply("Output blocked by content filtering policy", status=400), samples=1)
    assert (estimate.status, {s.fault for s in estimate.samples}) == ("no_answer", {"refused"})


@pytest.mark.parametrize("title", DIFFERING)
def test_what_differs(wire, title):
    assert DIFFERING[title](wire) == DOCUMENTED[wire.name][title]


@pytest.mark.parametrize("title", EVERYWHERE)
def test_what_works_everywhere(wire, title):
    EVERYWHERE[title](wire)
