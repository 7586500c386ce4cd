"""Conformance of the decision models' real clients. The guide's table says where they differ."""

import itertools
import json
import threading
import time
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from howsure import create_estimator, create_gate
from howsure._cli import main
from tests.provider_server import DECIDERS, Reply
from tests.scripts import CITIES

pytestmark = pytest.mark.filterwarnings("ignore:.*is in beta")

LYON = Reply(decide=lambda asked, labels: {"Paris": 0.1, "Lyon": 0.9} if labels else 0.2)
TOPICS = {"question": "Late, and broken.", "choices": ["late", "rude", "broken"]}
TOPICS["answer_type"] = "labels"


def by_words(answers):
    return Reply(decide=lambda asked, labels: next(v for k, v in answers.items() if k in asked))


@pytest.fixture(params=DECIDERS)
def wire(request, server, run):
    model = server.client(request.param)

    def ask(respond, question=CITIES, *method, on=model, **options):
        server.reset()
        server.respond = respond if callable(respond) else lambda body: respond
        return run(create_estimator(on, *method, **options), question)

    return SimpleNamespace(is_openai="OpenAI" in request.param, model=model, ask=ask)


def test_an_option_takes_one_request(wire, server):
    estimate = wire.ask(LYON)
    assert (*estimate, estimate.method, len(server.requests)) == ("Lyon", 0.9, "decision", 1)
    assert [(other.answer, other.support) for other in estimate.alternatives] == [("Paris", 0.1)]
    assert estimate.usage_by_model[wire.model.model].input_tokens == 10


def test_a_boolean_and_a_set_of_labels(wire, server):
    assert tuple(wire.ask(LYON, "Is it?", answer_type="boolean")) == (False, 0.8)
    estimate = wire.ask(by_words({"late": 0.9, "rude": 0.5, "broken": 0.8}), TOPICS)
    assert (*estimate, len(server.requests)) == (["late", "broken"], 0.36, 1)
    assert estimate.field_confidence == {"late": 0.9, "broken": 0.8}


def test_a_whole_conversation_is_the_state(wire, server):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "x"}
    messages = [
        SystemMessage("You route parcels."),
        HumanMessage("Where is it?"),
        AIMessage([thought], tool_calls=[{"name": "track", "args": {"id": 7}, "id": "1"}]),
        ToolMessage("On the Rhone.", tool_call_id="1", status="error"),
    ]
    assert wire.ask(LYON, {**CITIES, "question": messages, "context": "A map."}).answer == "Lyon"
    state = str(server.requests[0]["input"])
    assert all(text in state for text in ("route parcels", "track", "On the Rhone", "A map"))


def test_a_refused_question_is_no_answer(wire):
    estimate = wire.ask(by_words({"": None}))
    assert (estimate.status, estimate.samples[0].fault) == ("no_answer", "refused")


def test_a_refused_label_leaves_the_others_where_the_provider_names_it(wire):
    estimate = wire.ask(by_words({"rude": None, "": 0.9}), TOPICS)
    kept = (["late", "broken"], 0, "partial", 2) if wire.is_openai else (None, 0, "no_answer", 1)
    assert (*estimate, estimate.status, estimate.usage.calls) == kept


@pytest.mark.parametrize(
    "given",
    [{"Lyon": 1.0, "Paris": 1.0}, {"Rome": 0.9}, {"Lyon": 9.0}, {"Lyon": 1.0, "Paris": -0.5}],
)
def test_figures_that_are_no_distribution_are_lost(wire, given):
    assert wire.ask(by_words({"": given})).status == "no_answer"


@pytest.mark.parametrize("fault", [Reply(status=500), Reply(drop=True), Reply(raw=b"{")])
def test_an_outage_loses_one_member_of_a_panel(wire, server, fault):
    panel = [wire.model, server.client("anthropic")]
    estimate = wire.ask(lambda body: fault if "questions" in body else Reply(), on=panel)
    assert (*estimate, estimate.status) == ("Lyon", 0.4, "partial")


def test_it_votes_beside_a_chat_model(wire, server):
    panel = [server.client("anthropic"), wire.model]
    estimate = wire.ask(lambda body: LYON if "questions" in body else Reply(), on=panel)
    assert (*estimate, len(server.requests)) == ("Lyon", 0.85, 2)


CHECKED = {"context": "Returns take 30 days.", "answer": "Hello! You have 30 days. It is free."}
VERDICTS = {
    "Hello": {"filler": 0.99, "unsupported": 0.01},
    "30 days": {"supported": 0.9, "unsupported": 0.1},
    "free": {"supported": 0.2, "unsupported": 0.8},
}


def test_it_judges_all_claims_in_one_request(wire, server):
    estimate = wire.ask(by_words(VERDICTS), CHECKED, "claims", on=None, judge=wire.model)
    assert [claim.confidence for claim in estimate.claims] == [0.99, 0.9, 0.2]
    assert [len(body["questions"]) for body in server.requests] == [3]


def test_a_refused_sentence_is_a_lost_verdict(wire):
    refusing = by_words(VERDICTS | {"free": None})
    estimate = wire.ask(refusing, CHECKED, "claims", on=None, judge=wire.model)
    kept = ["filler", "supported"] if wire.is_openai else ["lost", "lost"]
    assert [claim.verdict for claim in estimate.claims] == [*kept, "lost"]
    assert (*estimate, estimate.status) == (CHECKED["answer"], 0, "partial")


def test_evidence_that_is_too_long_is_divided(wire):
    def respond(body):
        is_long = len(str(body["input"])) > 3000
        return Reply("Over the context length.", status=400) if is_long else by_words(VERDICTS)

    question = {**CHECKED, "context": "Returns take 30 days. " * 200}
    estimate = wire.ask(respond, question, "claims", on=None, judge=wire.model)
    assert [claim.confidence for claim in estimate.claims] == [0.99, 0.9, 0.2]


def test_the_command_line_names_a_judge(server, capsys):
    server.respond = lambda body: by_words(VERDICTS)
    flags = ["--judge", "decision:luna", "--base-url", server.url, "--method", "claims", "--json"]
    texts = [text for name in CHECKED for text in (f"--{name}", CHECKED[name])]
    assert main(["ask", *flags, *texts]) == 0
    assert json.loads(capsys.readouterr().out)["confidence"] == 0.2


def test_a_429_is_waited_out(wire):
    tries, later = itertools.count(), Reply("later", status=429, headers={"Retry-After": "0.01"})
    assert wire.ask(lambda body: later if next(tries) < 3 else LYON).status == "ok"


def test_openais_client_does_not_sleep_on_a_429_by_itself(server, run):
    server.respond = lambda body: Reply("later", status=429, headers={"Retry-After": "30"})
    estimator = create_estimator(server.client("OpenAIClassifier", max_retries=3), max_wait=20)
    with pytest.raises(Exception, match="outlasts max_wait"):
        run(estimator, CITIES)
    assert len(server.requests) == 1


def test_a_bad_key_stops_a_gate_and_is_blanked(wire, server, run):
    server.respond = lambda body: Reply("test-key is wrong", status=401)
    with pytest.raises(Exception, match="did not accept the API key") as caught:
        run(create_gate(create_estimator(wire.model), on_low="abstain"), CITIES)
    assert "test-key" not in str(caught.value)


def test_the_limit_and_the_timeout_hold(wire, server):
    slots, overrun = threading.Semaphore(2), []

    def slowly(body):
        overrun.append(not slots.acquire(blocking=False))
        time.sleep(0.05)
        slots.release()
        return LYON

    server.respond = slowly
    create_estimator(wire.model, concurrency=2).batch([CITIES] * 6)
    assert overrun == [False] * 6
    with pytest.raises(TimeoutError):
        wire.ask(lambda body: time.sleep(0.3) or LYON, timeout=0.05)


def test_the_version_is_recorded_where_the_client_passes_it_on(wire):
    (call,) = wire.ask(Reply(decide=LYON.decide, version="snapshot-2")).samples[0].calls
    assert call.version == ("snapshot-2" if wire.is_openai else wire.model.model)


@pytest.mark.parametrize(
    "name", ["decision:luna", "decision:openai:luna", "decision:google_genai:g"]
)
def test_the_command_line_names_one(server, name, capsys, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", "test-key")
    server.respond = lambda body: LYON
    flags = ["--model", name, "--base-url", server.url, "--choice", "Paris", "--choice", "Lyon"]
    assert main(["ask", "Which?", *flags]) == 0
    assert "Lyon" in capsys.readouterr().out
    assert [body["model"] for body in server.requests] == [name.rpartition(":")[2]]
