"""What a policy and a run see of each client."""

import json

import pytest
from langchain.chat_models import init_chat_model

from howsure import create_estimator, create_gate, fit_policy
from howsure._estimator.setup import Setup
from howsure._model.description import describe_model, source_of
from howsure.evals import evaluate
from tests.provider_server import CLIENTS
from tests.provider_server.clients import build
from tests.released.files import as_version_0_1

THINKING = {"type": "enabled", "budget_tokens": 2000}
SETTINGS = [
    ("bedrock", {"additional_model_request_fields": {"thinking": THINKING}}),
    ("bedrock", {"additional_model_request_fields": {"reasoningConfig": {"type": "enabled"}}}),
    ("bedrock", {"output_config": {"effort": "max"}}),
    ("deepseek", {"extra_body": {"thinking": {"type": "disabled"}}}),
    ("openai", {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}),
    ("anthropic", {"output_config": {"effort": "max"}}),
    ("gemini", {"thinking_config": {"thinking_level": "high"}}),
]
HOST_WAS_UNSEEN = ("bedrock", "groq", "mistral", "deepseek", "openrouter")
BOUND = [("gemini", {"thinking_level": "high"}), ("anthropic", {"effort": "low"})]


@pytest.fixture(autouse=True)
def _one_wording(monkeypatch):
    """The wording is not what differs here, and its fingerprint is slow."""
    monkeypatch.setattr("howsure._estimator.setup.fingerprint", lambda *_: "")


def policy_for(model, *, released=False, **options):
    policy = fit_policy([True, False], [0.9, 0.1], estimator=create_estimator(model, **options))
    saw_host = not any(name in policy.setup["model"]["class"].lower() for name in HOST_WAS_UNSEEN)
    old = as_version_0_1(policy.setup, saw_host=saw_host)
    return policy.model_copy(update={"setup": old}) if released else policy


def gate(policy, model, **options):
    return create_gate(create_estimator(model, **options), policy=policy, on_low="flag")


@pytest.mark.parametrize(("provider", "settings"), SETTINGS + BOUND)
def test_a_new_policy_sees_thinking_and_a_released_one_still_matches(server, provider, settings):
    plain = server.client(provider)
    others = [plain.bind(**settings)]
    others += [server.client(provider, **settings)] if (provider, settings) in SETTINGS else []
    for other in others:
        gate(policy_for(other), other)
        gate(policy_for(plain, released=True), other)
        gate(policy_for(plain, released=True), plain, judge=other)
        gate(
            policy_for(plain.with_fallbacks([plain]), released=True), plain.with_fallbacks([other])
        )
        for fitted, used in ((plain, other), (other, plain)):
            with pytest.raises(ValueError, match=r"model \S*(think|reasoning|effort)"):
                gate(policy_for(fitted), used)


@pytest.mark.parametrize("provider", CLIENTS)
def test_a_new_policy_sees_the_host(server, provider):
    model, moved = server.client(provider), build(provider, "http://localhost:9")
    with pytest.raises(ValueError, match=r"host was '127\.0\.0\.1' and is now 'localhost'"):
        gate(policy_for(model), moved)
    released = policy_for(model, released=True)
    gate(released, model)
    was_unseen = provider in HOST_WAS_UNSEEN
    assert released.setup["model"]["host"] == (None if was_unseen else "127.0.0.1")


def test_a_released_policy_still_refuses_what_it_could_see(server):
    own = server.client("openai", base_url=None)
    with pytest.raises(ValueError, match="host was None"):
        gate(policy_for(own, released=True), server.client("openai"))


def test_a_configurable_model_shows_them_too(server):
    options = {"base_url": server.url, "api_key": "k", "extra_body": {"thinking": THINKING}}
    described = describe_model(
        init_chat_model("deepseek:m", configurable_fields=["model"], **options)
    )
    assert (described["host"], described["extra_body.thinking.budget_tokens"]) == (
        "127.0.0.1",
        2000,
    )


def test_no_secret_is_described():
    extra = {"api_key": "hush", "thinking": {"token": "hush", "type": "enabled"}, "user": "hush"}
    model = build("deepseek", "http://me:hush@127.0.0.1:9/hush-3f9a", extra_body=extra)
    bound = model.bind(extra_headers={"x-reasoning-pass": "hush"})
    assert "hush" not in json.dumps([describe_model(bound), source_of(model, model)])


def test_a_reports_source_makes_the_same_model(server):
    model = server.client("deepseek", api_key="none", extra_body={"thinking": THINKING})
    expression, importing = source_of(model, model)
    exec(importing, scope := {})
    assert describe_model(eval(expression, scope)) == describe_model(model)


def test_a_released_run_goes_on_and_then_sees_them(server, tmp_path, monkeypatch):
    (rows := tmp_path / "rows.csv").write_text("question,gold\nWhich?,B\n")
    model = server.client("deepseek", extra_body={"thinking": THINKING})
    with monkeypatch.context() as released:
        old = Setup.load({"model": as_version_0_1(describe_model(model), saw_host=False)}).model
        for module in ("models", "api"):
            released.setattr(f"howsure.evals.runs.{module}.describe_model", lambda model: old)
        evaluate(rows, model, ["cot"], out=tmp_path / "run", judge=model)
    evaluate(rows, model, ["cot", "vanilla"], out=tmp_path / "run", judge=model)
    assert len(server.requests) == 2
    with pytest.raises(ValueError, match=r"extra_body\.thinking"):
        evaluate(rows, server.client("deepseek"), ["cot"], out=tmp_path / "run", judge=model)
