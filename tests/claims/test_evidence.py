"""Claims that are checked against a context or tool results."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from howsure import Estimate, create_estimator, create_gate
from howsure.testing import ScriptedChatModel, verdicts
from tests.claims.shop import (
    ANSWER,
    GROUNDED,
    HONEST,
    INVENTED,
    PASSAGES,
    after_tool,
    purposes,
    scored,
    scores,
)
from tests.scripts import nodes_run


def shown(question):
    """Return the lines that the judge is given as passages."""
    model = ScriptedChatModel(verdicts())
    estimate = create_estimator(model, "claims").invoke(question)
    assert purposes(estimate) == ["check"]
    lines = model.calls[0].messages[-1].text.splitlines()
    return [line for line in lines if line.startswith("Passage")]


def test_one_call_scores_every_claim_and_names_its_source(run):
    estimator = create_estimator(ScriptedChatModel(HONEST), "claims")
    estimate = run(estimator, GROUNDED)
    assert (*estimate, estimate.status, estimate.usage.calls) == (INVENTED, 0, "ok", 1)
    assert [(c.text, c.confidence, c.source, c.verdict) for c in estimate.claims] == [
        ("Hello!", 1, None, "filler"),
        ("Shipping is free.", 1, PASSAGES[0], "supported"),
        ("The warranty lasts two years.", 1, PASSAGES[1], "supported"),
        ("You also get a lifetime warranty.", 0, None, "unsupported"),
    ]
    assert all(INVENTED[c.start : c.end] == c.text for c in estimate.claims)
    assert Estimate.from_json(estimate.to_json()) == estimate
    steps = ["prepare", "split", "divide", "check", "widen", "select", "aggregate"]
    assert nodes_run(estimator, GROUNDED) == steps


@pytest.mark.parametrize(("answer", "outcome"), [(ANSWER, "accepted"), (INVENTED, "abstained")])
def test_a_gate_holds_a_reply_for_one_claim(answer, outcome):
    gate = create_gate(create_estimator(ScriptedChatModel(HONEST), "claims"), on_low="abstain")
    assert gate.invoke({**GROUNDED, "answer": answer})["outcome"] == outcome


def test_with_no_answer_it_writes_one_from_the_context(run):
    model = ScriptedChatModel(verdicts(otherwise="<think>Hm.</think>\nShipping is free."))
    estimate = run(create_estimator(model, "claims"), {**GROUNDED, "answer": None})
    assert (*estimate, scores(estimate), len(model.calls)) == ("Shipping is free.", 1, [1], 2)
    assert (model.calls[0].temperature, PASSAGES[1] in model.calls[0].prompt) == (0, True)


@pytest.mark.parametrize(
    "reply", ["", AIMessage("It", response_metadata={"finish_reason": "length"})]
)
@pytest.mark.parametrize("context", [PASSAGES, None])
def test_an_answer_that_cannot_be_written_is_none(reply, context):
    estimate = scored(reply, {"question": "Why?", "context": context})
    assert (*estimate, estimate.status, estimate.usage.calls) == (None, 0, "no_answer", 1)


@pytest.mark.parametrize("options", [{}, {"verify": lambda claim, evidence: 1}])
@pytest.mark.parametrize("context", [PASSAGES, None])
def test_an_answer_with_no_sentence_never_passes(options, context):
    question = {"question": "Why?", "context": context}
    estimate = scored(HONEST, {**question, "answer": "---\n..."}, **options)
    assert (estimate.confidence, estimate.claims, estimate.usage.calls) == (0, [], 0)
    with pytest.raises(ValueError, match="not blank"):
        scored(HONEST, {**question, "answer": " "}, **options)


def test_only_tools_and_the_system_are_evidence():
    messages = [SystemMessage("We close at six."), *after_tool("shipped")]
    assert shown(messages) == [
        'Passage 1, the system message, says "We close at six."',
        'Passage 2, the result of the tool call {"order": {"id": 7}}, says "shipped"',
    ]
    estimate = scored(verdicts({"": "supported by 2"}), messages)
    assert estimate.claims[0].source == "shipped"


@pytest.mark.parametrize(
    ("content", "fields", "ending"),
    [
        ("", {}, 'result of the tool call {"order": {"id": 7}}, says ""'),
        ("down", {"status": "error"}, 'error of the tool call {"order": {"id": 7}}, says "down"'),
        ([{"type": "image", "base64": "aGk=", "mime_type": "image/png"}], {}, 'says ""'),
        ([{"type": "text", "text": "a"}, {"type": "json", "json": [1]}], {}, r'says "a\n[1]"'),
    ],
)
def test_any_result_keeps_the_answer_from_being_checked_by_samples(content, fields, ending):
    (line,) = shown(after_tool(content, **fields))
    assert line.endswith(ending)


def test_results_in_a_providers_own_form_count():
    first, asking, _, reply = after_tool("")
    result = HumanMessage([{"type": "tool_result", "tool_use_id": "1", "content": "shipped"}])
    assert shown([first, asking, result, reply]) == shown(after_tool("shipped"))
    found = {"type": "server_tool_result", "tool_call_id": "1", "status": "success", "output": "x"}
    (line,) = shown([first, AIMessage([found]), HumanMessage("And?"), reply])
    assert line.endswith('returned: x"')


def test_a_judge_does_all_the_checking():
    models = [ScriptedChatModel(verdicts(), model_name=name) for name in "ab"]
    judge = ScriptedChatModel(HONEST)
    estimate = create_estimator(models, "claims", judge=judge).invoke(GROUNDED)
    assert scores(estimate) == [1, 1, 1, 0]
    assert [len(model.calls) for model in (*models, judge)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("partner", "expected", "status"),
    [(verdicts(), [1, 1, 1, 0.5], "ok"), (TimeoutError(), [0.5, 0.5, 0.5, 0], "partial")],
)
def test_each_member_of_a_panel_checks_every_claim(partner, expected, status, run):
    models = [ScriptedChatModel(partner, model_name="a"), ScriptedChatModel(HONEST, model_name="b")]
    estimate = run(create_estimator(models, "claims"), GROUNDED)
    assert (scores(estimate), estimate.status) == (expected, status)
    assert list(estimate.usage_by_model) == ["a", "b"]


def test_the_providers_error_is_raised_if_every_call_fails():
    with pytest.raises(TimeoutError, match="too slow"):
        scored(TimeoutError("too slow"))
