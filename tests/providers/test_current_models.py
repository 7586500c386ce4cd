"""The rules of the models that people run today, through their real clients."""

import json
import re
import warnings

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel

from howsure import ConfidenceMiddleware, create_estimator, with_confidence
from howsure._cli import main
from howsure._estimator.setup import describe_setup
from howsure._model.providers import guards_reasoning
from howsure.evals import evaluate
from howsure.evals.runs import Run
from tests.provider_server import Reply, markers, prompt, sent
from tests.scripts import CITIES

OPUS = "claude-opus-5-5"
TOKENS = [
    {"token": text, "logprob": -0.1, "top_logprobs": [{"token": text, "logprob": -0.1}]}
    for text in ("Answer", ":", " B")
]


class Team(BaseModel):
    team: str


def refund(amount: int) -> str:
    """Refund."""
    return "Done."


def gpt6(body):
    effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    for name in ("temperature", "logprobs"):
        if name in body and effort != "none":
            return Reply(f"Unsupported parameter: '{name}'", status=400)
    return Reply("Answer: B", tokens=TOKENS) if body.get("logprobs") else Reply()


@pytest.mark.parametrize("client", ["openai", "responses", "azure"])
@pytest.mark.parametrize("name", ["gpt-6-luna", "gpt-6.1-terra", "gpt-6-astra", "gpt-5.6"])
def test_a_gpt_that_reasons_is_sent_no_temperature(server, run, client, name, caplog):
    server.respond = gpt6
    estimate = run(create_estimator(server.client(client, model=name)), CITIES)
    assert (estimate.status, len(server.requests)) == ("ok", 6)
    assert ('reasoning_effort="none"' in caplog.text) == (name != "gpt-6-astra")


@pytest.mark.parametrize(
    ("fields", "bound"),
    [
        ({"reasoning_effort": "none"}, {}),
        ({"reasoning_effort": "high"}, {"reasoning_effort": "none"}),
        ({"extra_body": {"reasoning_effort": "none"}}, {}),
    ],
)
def test_without_reasoning_it_has_a_temperature_and_probabilities(server, fields, bound):
    server.respond = gpt6
    model = server.client("openai", model="gpt-6-luna", **fields).bind(**bound)
    create_estimator(model, samples=1).invoke(CITIES)
    assert sorted(sent(body, "temperature") for body in server.requests) == [0, 0.7]
    assert create_estimator(model, "token-probability").invoke(CITIES).confidence > 0.8


@pytest.mark.parametrize(
    ("name", "advice"),
    [("gpt-6-luna", 'only with reasoning_effort="none"'), ("gpt-6-astra", "cannot be turned off")],
)
def test_token_probability_says_what_to_set_before_any_call(server, run, name, advice):
    with pytest.raises(ValueError, match=advice):
        run(create_estimator(server.client("openai", model=name), "token-probability"), CITIES)
    assert server.requests == []


def ask(server, *flags):
    choices = ["--choice", "Paris", "--choice", "Lyon"]
    return main(["ask", "Which?", *choices, "--base-url", f"{server.url}/v1", *flags])


def test_the_cli_passes_settings_to_all_models_or_to_one(server):
    server.respond = gpt6
    models = ["--model", "gpt-6-luna", "--model", "gpt-6-sol", "--method", "token-probability"]
    settings = ["--setting", "2:max_tokens=9", "--setting", "max_tokens=50"]
    assert ask(server, *models, *settings, "--setting", "reasoning_effort=none") == 0
    limits = {body["model"]: body["max_completion_tokens"] for body in server.requests}
    assert limits == {"gpt-6-luna": 50, "gpt-6-sol": 9}


@pytest.mark.parametrize(
    ("setting", "said"),
    [("effort", "NAME=VALUE"), ("2:seed=1", "names no --model"), ("efort=1", "no setting 'efort'")],
)
def test_a_mistaken_setting_is_named(server, capsys, setting, said):
    assert ask(server, "--model", "gpt-6-luna", "--setting", setting) == 1
    assert said in capsys.readouterr().err
    assert server.requests == []


@pytest.fixture
def rows(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(json.dumps({**CITIES, "gold": CITIES["choices"][1]}))
    return path


def test_a_run_records_its_settings(server, rows, tmp_path, capsys):
    command = ["eval", str(rows), "--out", str(tmp_path / "run"), "--model", "gpt-6-luna"]
    command += ["--base-url", f"{server.url}/v1"]
    assert main([*command, "--setting", "reasoning_effort=none"]) == 0
    assert Run.open(tmp_path / "run").describe("support")["model"]["reasoning_effort"] == "none"
    assert main(command) == 1
    assert "reasoning_effort was 'none'" in capsys.readouterr().err


@pytest.mark.parametrize("bound", [False, True])
def test_mistral_gets_no_top_p_beside_a_temperature_of_0(server, run, bound):
    def mistral(body):
        is_wrong = body.get("temperature") == 0 and body.get("top_p", 1) != 1
        return (
            Reply("top_p must be 1 when using greedy sampling.", status=400)
            if is_wrong
            else Reply()
        )

    server.respond = mistral
    model = (
        server.client("mistral").bind(top_p=0.9) if bound else server.client("mistral", top_p=0.9)
    )
    assert run(create_estimator(model, samples=1), CITIES).status == "ok"
    assert {body["temperature"]: body.get("top_p") for body in server.requests} == {
        0: None,
        0.7: 0.9,
    }


@pytest.mark.parametrize(
    ("name", "guards"),
    [
        *[(name, True) for name in ("claude-opus-5", "claude-fable-5-2", "claude-haiku-5-5")],
        ("global.anthropic.claude-sonnet-5-5-v1:0", True),
        ("anthropic/claude-sonnet-5.5", True),
        ("claude-opus-6@20270101", True),
        *[(name, False) for name in ("claude-sonnet-5", "claude-opus-4-8", "gpt-6-luna")],
        ("claude-sonnet-5-20260630", False),
        ("claude-sonnet-4-20250514", False),
        ("claude-3-5-sonnet-20241022", False),
    ],
)
def test_which_models_guard_their_reasoning(name, guards):
    assert guards_reasoning(name) == guards


def asks_for_reasoning(body):
    return bool(re.search("(?i)reasoning|step by step|step at a time", json.dumps(body)))


@pytest.mark.parametrize(
    ("client", "name"),
    [
        ("anthropic", OPUS),
        ("bedrock", f"us.anthropic.{OPUS}"),
        ("openrouter", "anthropic/claude-opus-5.5"),
    ],
)
@pytest.mark.parametrize("question", [CITIES, {"question": "Which team?", "answer_type": Team}])
@pytest.mark.parametrize(
    "method",
    ["support", "hybrid", "plan-and-solve", "multi-step", "self-probing", "metacognitive"],
)
def test_claude_is_not_asked_for_its_reasoning(server, client, name, question, method):
    answer = "B" if question is CITIES else '{"team": "legal"}'
    whole = Reply(f"Explanation: So.\nAnswer: {answer}\nConfidence: 80%")
    server.respond = lambda body: whole if "could not read" in prompt(body) else Reply("Hm, hm.")
    example = {"question": "Where?", "answer": "Oslo", "reasoning": "It is north."}
    estimator = create_estimator(server.client(client, model=name), method, examples=[example])
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert estimator.invoke(question).answer is not None
    assert not any(map(asks_for_reasoning, server.requests))


def test_the_users_own_words_stay(server):
    words = "Reasoning: <your reasoning, briefly>"
    model = server.client("anthropic", model=OPUS)
    asked = [SystemMessage([{"type": "text", "text": words}]), HumanMessage(words)]
    create_estimator(model, "cot", prompts={"cot": "Mine."}).invoke({**CITIES, "question": asked})
    said = prompt(server.requests[0])
    assert (said.count(words), "Mine." in said, "Explanation: <" in said) == (2, True, True)


def test_each_member_and_fallback_has_its_own_wording(server, run):
    claude, gpt = server.client("anthropic", model=OPUS), server.client("openai")
    run(create_estimator([claude, gpt]), CITIES)
    server.respond = lambda body: Reply("Down", status=500)
    for first, second in [(claude, gpt), (gpt, claude)]:
        with pytest.raises(Exception, match="Down"):
            run(
                create_estimator(RunnableLambda(list) | first.with_fallbacks([second]), "cot"),
                CITIES,
            )
    assert len(server.requests) == 6
    assert all(asks_for_reasoning(body) == (body["model"] != OPUS) for body in server.requests)


def test_only_the_fingerprints_of_changed_prompts_differ(server):
    def printed(model, method="support"):
        return describe_setup(create_estimator(model, method)).prompts

    claude, gpt = server.client("anthropic", model=OPUS), server.client("openai")
    assert printed(server.client("anthropic")) == printed(gpt) != printed(claude)
    assert printed(gpt.with_fallbacks([claude])) != printed(gpt)
    assert printed([gpt, claude]) != printed([gpt, server.client("anthropic")])
    assert all(printed(claude, method) == printed(gpt, method) for method in ("vanilla", "claims"))


def test_a_run_that_asked_for_reasoning_opens_but_certifies_nothing(
    server, rows, tmp_path, monkeypatch
):
    claude, out = server.client("anthropic", model=OPUS), tmp_path / "old"
    with monkeypatch.context() as patch:
        patch.setattr("howsure._estimator.fingerprint.guards_reasoning", lambda name: False)
        evaluate(rows, claude, ["support"], out=out)
    old = Run.open(out)
    assert [result.correct for result in old.rescore("cot")] == [True]
    for stored in (old, old.save_rescored(tmp_path / "rescored", ["cot"])):
        with pytest.raises(ValueError, match="word"):
            stored.describe("cot")
    with pytest.raises(ValueError, match="its reasoning"):
        evaluate(rows, claude, ["cot"], out=out)
    new = evaluate(rows, claude, ["support"], out=tmp_path / "new")
    live = describe_setup(create_estimator(claude, "cot"))
    assert new.describe("cot")["prompts"] == live.prompts


def test_claude_writes_exemplars(server, rows, tmp_path):
    lines = [{**CITIES, "question": f"City {n}?", "gold": CITIES["choices"][1]} for n in range(9)]
    rows.write_text("\n".join(map(json.dumps, lines)))
    server.respond = lambda body: Reply("Explanation: It is south.\nAnswer: B\nConfidence: 80%")
    evaluate(
        rows, server.client("anthropic", model=OPUS), "cot", out=tmp_path / "run", shots=1, limit=1
    )
    assert "Explanation: It is south." in prompt(server.requests[-1])


def test_a_refusal_is_a_lost_sample_with_its_category(server, run, capsys, monkeypatch):
    details = {"type": "refusal", "category": "reasoning_extraction", "explanation": "No."}
    refusal = {"id": "msg_1", "type": "message", "role": "assistant", "model": OPUS, "content": []}
    refusal |= {"stop_reason": "refusal", "stop_details": details}
    refusal |= {"usage": {"input_tokens": 1, "output_tokens": 0}}
    server.respond = lambda body: Reply(raw=json.dumps(refusal).encode())
    estimator = create_estimator(server.client("anthropic", model=OPUS), samples=1)
    typed = {"question": "Which team?", "answer_type": Team}
    for question in (CITIES, typed, {"question": "Refund me", "tools": [refund]}):
        estimate = run(estimator, question)
        assert (estimate.status, estimate.confidence) == ("no_answer", 0)
        lost = {(sample.fault, sample.calls[0].error) for sample in estimate.samples}
        assert lost == {("refused", "reasoning_extraction: No.")}
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
    main(["ask", "Why?", "--model", f"anthropic:{OPUS}", "--base-url", server.url])
    assert "Refused: reasoning_extraction: No." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("client", "state"),
    [
        ("responses", {"conversation": "conv_1"}),
        ("responses", {"extra_body": {"conversation": {"id": "conv_1"}}}),
        ("anthropic", {"extra_body": {"thread": {"previous_message_id": "conv_1"}}}),
        ("anthropic", {"container": "conv_1"}),
    ],
)
def test_samples_join_nothing_that_the_server_keeps(server, run, client, state, caplog):
    own = state if "container" in state else {"model_kwargs": state}
    own = state if "extra_body" in state and client == "responses" else own
    for model in (server.client(client).bind(**state), server.client(client, **own)):
        caplog.clear()
        assert run(create_estimator(model), CITIES).status == "ok"
        assert caplog.text.count("samples do not join") == ("container" not in state)
    assert "conv_1" not in json.dumps(server.requests)


def test_an_earlier_response_is_still_read(server):
    model = server.client("responses").bind(previous_response_id="resp_1")
    create_estimator(model).invoke(CITIES)
    assert {body["previous_response_id"] for body in server.requests} == {"resp_1"}


def test_only_a_chains_own_run_joins_the_conversation(server, run):
    model = server.client("responses").bind(conversation="conv_1")
    run(with_confidence(ChatPromptTemplate([("user", "{q}")]) | model, samples=2), {"q": "Which?"})
    assert sorted("conversation" in body for body in server.requests) == [False, False, True]


def test_only_an_agents_own_calls_join_the_conversation(server, run):
    def respond(body):
        is_done = "function_call_output" in json.dumps(body)
        return Reply("Done.") if is_done else Reply("", calls=[("refund", {"amount": 1})])

    server.respond = respond
    model = server.client("responses", model_kwargs={"conversation": "conv_1"})
    gate = ConfidenceMiddleware(tools=["refund"], answers=False, on_low="abstain")
    run(create_agent(model, [refund], middleware=[gate]), {"messages": ["Refund me"]})
    assert ["conversation" in body for body in server.requests] == [True, *[False] * 5, True]


@pytest.mark.parametrize("client", ["anthropic", "bedrock", "mistral", "openrouter", "ollama"])
def test_calls_after_an_assistants_text_are_no_prefill(server, run, client):
    def respond(body):
        if body["messages"][-1]["role"] == "assistant":
            return Reply("The conversation must end with a user message.", status=400)
        return Reply("", calls=[("refund", {"amount": 1})])

    server.respond = respond
    question = {"question": [HumanMessage("Refund me"), AIMessage("I will.")], "tools": [refund]}
    answer = [{"name": "refund", "args": {"amount": 1}}]
    estimate = run(create_estimator(server.client(client)), {**question, "answer": answer})
    assert (estimate.status, estimate.confidence) == ("ok", 1)
    assert all("I will." in prompt(body) for body in server.requests)


LONG = "Policy. " * 900


@pytest.mark.parametrize("client", ["openai", "responses"])
def test_openai_gets_a_breakpoint_and_writes_nothing_else(server, run, client):
    model = server.client(client, model="gpt-6-luna")
    run(create_estimator(model, prompts={"cot": LONG}), CITIES)
    run(create_estimator(model, prompt_cache="warm"), {**CITIES, "context": LONG})
    assert [[LONG.strip() in text for text in markers(b)] for b in server.requests] == [[True]] * 12
    assert all(body["prompt_cache_options"] == {"mode": "explicit"} for body in server.requests)


def test_no_breakpoint_where_it_is_unknown_unwanted_or_of_no_use(server):
    luna, long = server.client("openai", model="gpt-6-luna"), {"cot": LONG}
    create_estimator(server.client("openai", model="gpt-5.4"), prompts=long).invoke(CITIES)
    create_estimator(luna, prompts=long, prompt_cache="off").invoke(CITIES)
    create_estimator(luna).invoke(CITIES)
    assert "prompt_cache" not in json.dumps(server.requests)


def test_own_cache_options_stay_and_a_refused_breakpoint_is_left_out(server):
    refusal = Reply("Unknown parameter: 'prompt_cache_breakpoint'", status=400)
    server.respond = lambda body: refusal if markers(body) else Reply()
    model = server.client("openai", model="gpt-6-luna", prompt_cache_options={"ttl": "12h"})
    assert create_estimator(model, "cot", prompts={"cot": LONG}).invoke(CITIES).status == "ok"
    assert [body["prompt_cache_options"] for body in server.requests] == [{"ttl": "12h"}] * 2
