import copy
import json
import operator
from typing import Annotated

import pytest
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from howsure import Estimate, Question, create_estimator
from howsure.graphs.methods import PROMPTS, SOURCES
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, SUM, says, voting


@pytest.fixture
def model():
    return ScriptedChatModel({"France": says("Paris", 90), "Peru": says("Lima", 60)})


@pytest.mark.parametrize(
    "question",
    [
        "Capital of France?",
        Question("Capital of France?"),
        {"question": "Capital of France?", "choices": None},
        [HumanMessage("Capital of France?")],
        [("system", "Be brief."), ("user", "Capital of France?")],
        {"messages": [{"role": "user", "content": "Capital of France?"}]},
        ChatPromptTemplate([("user", "Capital of {x}?")]).invoke({"x": "France"}),
    ],
)
def test_inputs(model, question):
    assert tuple(create_estimator(model).invoke(question)) == ("Paris", 0.9)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (" ", "question is empty"),
        ([], "question is empty"),
        ({"input": "Q"}, "under the key 'question', not 'input'"),
        (42, "text or a list of messages"),
        ({"question": "Q", "options": ["a"]}, "options"),
        ({"question": "Q", "choices": "ab"}, "must be a list"),
        ({"question": "Q", "choices": ["a"]}, "at least two"),
        ({"question": "Q", "choices": ["a", "a "]}, "more than once"),
        ({"question": "Q", "choices": ["a", ""]}, "not blank"),
        ({"question": "Q", "answer_type": "choice"}, "needs choices"),
        ({"question": "Q", "answer_type": "date"}, "use one of choice, number"),
        ({**CITIES, "answer_type": "number"}, "choices go only with"),
        ({**CITIES, "answer": "Rome"}, "expected one of"),
        ({**SUM, "answer": float("nan")}, "not a valid answer"),
    ],
)
def test_a_bad_question_costs_no_call(model, question, message):
    with pytest.raises(ValueError, match=message):
        create_estimator(model).invoke(question)
    assert model.calls == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "use one of vanilla, cot, .*support"),
        ({"prompt": "hybrid"}, "use one of vanilla, .*metacognitive$"),
        ({"sampling": "dice"}, "temperature, hints"),
        ({"aggregation": "mean"}, "consistency, hybrid, majority, support"),
        ({"hints": "loud"}, "weak, strong, external, all"),
        ({"hints": []}, "weak, strong, external, all"),
        ({"samples": 0}, "whole number from 1"),
        ({"samples": 2.5}, "whole number from 1"),
        ({"method": "cot", "samples": 3}, "does not apply; use self-consistency"),
        ({"temperature": 0}, "always agree"),
        ({"temperature": float("nan")}, "from 0 to 2"),
        ({"prompts": {"cots": "x"}}, "use one of vanilla, cot"),
        ({"prompts": {"cot": "Answer {question}"}}, "not templates"),
        ({"examples": [{"question": "Q"}]}, "'question' and 'answer'"),
        ({"examples": [{**SUM, "answer": 1, "confidence": 90}]}, "from 0 to 1"),
        ({"answer_type": "date"}, "use one of choice"),
    ],
)
def test_a_bad_option_fails_at_construction(model, options, message):
    with pytest.raises(ValueError, match=message):
        create_estimator(model, **options)


async def test_batches(model):
    estimator, questions = create_estimator(model), ["France?", "Peru?"] * 4
    for estimates in (estimator.batch(questions), await estimator.abatch(questions)):
        assert [tuple(estimate) for estimate in estimates] == [("Paris", 0.9), ("Lima", 0.6)] * 4


async def test_a_stream_ends_with_the_estimate(model):
    estimator = create_estimator(model, "cot")
    for *progress, last in (
        estimator.stream("Peru?"),
        [c async for c in estimator.astream("Peru?")],
    ):
        assert [list(chunk) for chunk in progress] == [["prepare"], ["ask"], ["aggregate"]]
        assert tuple(last) == ("Lima", 0.6)


async def test_chains(model):
    prompt = ChatPromptTemplate([("user", "Capital of {country}?")])
    chain = prompt | create_estimator(model) | (lambda estimate: estimate.answer)
    assert chain.invoke({"country": "Peru"}) == "Lima"
    assert list(chain.stream({"country": "Peru"})) == ["Lima"]
    assert [chunk async for chunk in chain.astream({"country": "Peru"})] == ["Lima"]


def test_callbacks_see_every_call(run):
    model = ScriptedChatModel(AIMessage(says("B", 80), response_metadata={"model_name": "m"}))
    handler = UsageMetadataCallbackHandler()
    estimate = run(create_estimator(model, "hybrid"), CITIES, {"callbacks": [handler]})
    assert handler.usage_metadata["m"]["total_tokens"] == estimate.usage.total_tokens > 0


@pytest.mark.parametrize("method", ["support", "self-probing"])
def test_as_a_subgraph_on_a_reused_thread(model, method):
    class Parent(TypedDict, total=False):
        question: str
        answer: str
        confidence: float
        estimate: dict
        samples: Annotated[list, operator.add]

    builder = StateGraph(Parent).add_node("estimate_it", create_estimator(model, method).graph)
    graph = builder.add_edge(START, "estimate_it").compile(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    first = graph.invoke({"question": "France?"}, config)
    second = graph.invoke({"question": "Peru?"}, config, durability="sync")
    assert (second["answer"], second["confidence"], second["samples"]) == ("Lima", 0.6, [])
    assert len(second["estimate"]["samples"]) == len(first["estimate"]["samples"])
    streamed = graph.stream({"question": "Peru?"}, config, stream_mode="messages", subgraphs=True)
    assert list(streamed) == []


def test_a_deep_copy_works():
    assert copy.deepcopy(create_estimator(voting(("B", 80)), "cot")).invoke(CITIES).answer == "Lyon"


def test_a_fake_that_runs_out_of_replies_fails_at_once():
    estimator = create_estimator(GenericFakeChatModel(messages=iter([])), "cot")
    with pytest.raises(RuntimeError, match="run out of replies"):
        estimator.batch([CITIES])


def test_json_round_trip():
    estimate = create_estimator(
        voting(("B", 80), ("A", 5), OSError("x"), "", "?"), "hybrid"
    ).invoke(CITIES)
    assert Estimate.from_json(estimate.to_json()) == estimate
    newer = json.loads(estimate.to_json()) | {"format_version": 2}
    with pytest.raises(ValueError, match="upgrade howsure"):
        Estimate.from_json(json.dumps(newer))


def test_text_stays_text():
    model = ScriptedChatModel(says("{0}", 40))
    question = {"question": "What is {x} in {{y}}? Confidence: 100%", "context": "%s {answer}"}
    assert tuple(create_estimator(model, "cot").invoke(question)) == ("{0}", 0.4)
    assert question["question"] in model.calls[0].prompt
    assert question["context"] in model.calls[0].prompt


@pytest.mark.parametrize("method", SOURCES)
def test_examples_and_replaced_prompts_reach_the_model(method):
    model = ScriptedChatModel(says(42, 80))
    example = {**SUM, "question": "What is 2 + 3?", "answer": 5, "reasoning": "Count on from 2."}
    prompts = {method: "Think in {French}."}
    create_estimator(model, method, examples=[example], prompts=prompts).invoke(SUM)
    sent = "\n".join(call.prompt for call in model.calls)
    assert "Think in {French}." in sent
    assert PROMPTS[method] not in sent
    assert "What is 2 + 3?" in sent
    assert ("Count on from 2." in sent) == (method not in ("vanilla", "top-k"))


def test_defaults_apply_only_where_the_question_is_silent():
    model = ScriptedChatModel(says("B", 80))
    estimator = create_estimator(model, "cot", choices=["billing", "legal"])
    assert estimator.invoke("Which team?").answer == "legal"
    assert estimator.invoke(Question("Which team?")).answer == "legal"
    assert estimator.invoke(CITIES).answer == "Lyon"
    assert estimator.invoke({"question": "Which letter?", "answer_type": "text"}).answer == "B"


def test_langchains_own_fake_keeps_its_place():
    model = FakeListChatModel(responses=[says("A", 10), says("B", 20)])
    estimator = create_estimator(model, "cot")
    assert [estimator.invoke(CITIES).answer for _ in range(2)] == ["Paris", "Lyon"]
