"""Evidence and answers that do not fit one call."""

import json

import pytest
from langchain_core.exceptions import ContextOverflowError

from howsure import create_estimator
from howsure.evals import evaluate
from howsure.testing import ScriptedChatModel, verdicts
from tests.claims.shop import scored, scores
from tests.provider_server import Reply

FACT = "The warranty lasts two years."
PADDING = "Nothing to see here. "
READS = {f"here. {FACT}": verdicts(), "": verdicts({"": "unsupported"})}


def asking(*passages, answer=FACT):
    return {"question": "How long?", "answer": answer, "context": list(passages)}


def with_room(characters, script=READS):
    return lambda call: ContextOverflowError("long") if len(call.prompt) > characters else script


@pytest.mark.parametrize("before", [1, 1523, 4000])
def test_a_fact_is_found_anywhere_in_a_long_passage(before):
    passage = PADDING * before + FACT + PADDING * (4000 - before)
    estimate = scored(READS, asking(passage))
    assert (estimate.confidence, estimate.usage.calls) == (1, 3)
    assert estimate.claims[0].source == passage


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("supported", "unsupported", 1),
        ("supported", "filler", 1),
        ("filler", "filler", 1),
        ("filler", "unsupported", 0),
        ("supported", "contradicted", 0),
        ("supported", "lost", 0),
    ],
)
def test_the_best_part_counts_unless_another_may_contradict_it(first, second, expected):
    script = {"aaa": verdicts({FACT: first}), "bbb": verdicts({FACT: second})}
    for passages in ("ab", "ba"):
        question = asking(*(letter * 20_000 for letter in passages), answer=f"Yes! {FACT}")
        assert scores(scored(script, question, repair=False)) == [1, expected]


def test_small_talk_costs_one_call_however_long_the_evidence(run):
    estimator = create_estimator(ScriptedChatModel(verdicts({"": "filler"})), "claims")
    estimate = run(estimator, asking(PADDING * 4000, answer="You are welcome! Goodbye."))
    assert (scores(estimate), estimate.usage.calls) == ([1, 1], 1)


def test_late_rows_are_judged_with_their_header():
    rows = "".join(f"| item {n} | {n} |\n" for n in range(90))
    model = ScriptedChatModel(verdicts({"item 88": "unsupported"}))
    question = asking("Prices.", answer=f"Hi. In euros:\n\n| Item | Price |\n|-|-|\n{rows}")
    estimate = create_estimator(model, "claims").invoke(question)
    assert (scores(estimate), len(model.calls)) == ([1] * 91 + [0, 1], 3)
    assert all("| Item | Price |" in c.prompt and "In euros:" in c.prompt for c in model.calls)


def test_many_sentences_are_divided_for_a_small_window(run):
    answer = " ".join(f"Fact number {n} is {'very ' * 40}true." for n in range(30))
    estimator = create_estimator(ScriptedChatModel(with_room(5000, verdicts())), "claims")
    estimate = run(estimator, asking("All is true.", answer=answer))
    assert (scores(estimate), estimate.status) == ([1] * 30, "ok")


def test_a_window_that_holds_nothing_costs_few_calls_and_scores_0():
    estimate = scored(with_room(10), asking(PADDING * 1400))
    assert (estimate.confidence, estimate.status) == (0, "partial")
    assert {call.fault for call in estimate.calls} == {"too_long"}
    assert estimate.usage.calls < 10


@pytest.mark.parametrize(
    ("provider", "error"),
    [
        ("openai", "context_length_exceeded"),
        ("openai", "This model's maximum context length is 2048 tokens."),
        ("anthropic", "prompt is too long"),
        ("ollama", "the input length exceeds the context length"),
    ],
)
def test_a_providers_overflow_divides_further(server, provider, error):
    judge = ScriptedChatModel(READS)

    def respond(body):
        asked = body["messages"][-1]["content"]
        return Reply(error, status=400) if len(asked) > 4000 else Reply(judge.invoke(asked).text)

    server.respond = respond
    estimator = create_estimator(server.client(provider), "claims")
    estimate = estimator.invoke(asking(PADDING * 300 + FACT))
    assert (estimate.confidence, estimate.status) == (1, "ok")
    assert estimate.calls[0].fault == "too_long"


def test_a_run_keeps_the_overflow_and_so_rescores(tmp_path):
    rows = tmp_path / "rows.jsonl"
    rows.write_text(json.dumps({**asking(PADDING * 300 + FACT), "gold": FACT}))
    run = evaluate(rows, ScriptedChatModel(with_room(5000)), "claims", out=tmp_path / "run")
    first, second = next(run.results("claims")).estimate, next(run.rescore("claims")).estimate
    assert (first.confidence, first.calls[0].fault) == (1, "too_long")
    assert second == first
