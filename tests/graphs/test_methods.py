import threading

import pytest
from langgraph.graph import StateGraph

from howsure import create_estimator
from howsure.graphs.methods import METHODS, SOURCES
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, STATING, SUM, nodes_run, says, voting

STAGES = [
    "comprehend",
    "preliminary_judgment",
    "critical_reassessment",
    "final_decision",
    "confidence",
]
CALLS = dict.fromkeys(METHODS, 1) | {
    "self-probing": 2,
    "metacognitive": 5,
    "self-consistency": 6,
    "induced-consistency": 5,
    "hybrid": 5,
    "hybrid-sampled": 6,
    "majority-vote": 10,
    "support": 6,
}
VOTES = [("B", 80), ("B", 90), ("C", 60), ("B", 70), ("A", 20), ("B", 100)]


def test_there_are_eighteen():
    assert len(METHODS) == 18


@pytest.mark.parametrize("method", STATING)
def test_each_method_answers(method, run):
    model = ScriptedChatModel("Answer and Confidence (0-100): 42, 80%")
    estimator = create_estimator(model, method)
    estimate = run(estimator, SUM)
    counts_votes = "consistency" in method or method == "majority-vote"
    assert tuple(estimate) == (42, 1.0 if counts_votes else 0.8)
    assert estimate.status == "ok"
    assert len(model.calls) == estimate.usage.calls == CALLS[method]
    assert isinstance(estimator.graph.builder, StateGraph)


@pytest.mark.parametrize(
    ("method", "votes", "expected"),
    [
        ("self-consistency", VOTES, ("Lyon", 3 / 5)),
        ("induced-consistency", VOTES, ("Lyon", 2 / 4)),
        ("hybrid", VOTES, ("Lyon", (0.85 + 0.4 + 0.75 + 0.8) / 4)),
        ("hybrid-sampled", VOTES, ("Lyon", (0.85 + 0.4 + 0.75 + 0.8 + 0.9) / 5)),
        ("hybrid-sampled", [("A", 50), *[("B", 20)] * 5], ("Paris", 0.8)),
        ("support", VOTES, ("Lyon", (0.8 + 0.9 + 0.7 + 1) / 6)),
        ("support", [("A", 90), *[("B", 40)] * 3, ("C", 50), ("C", 50)], ("Lyon", 1.2 / 6)),
        ("support", [("A", 30), ("B", 10), ("B", 20), *[("C", 0)] * 3], ("Paris", 0.3 / 6)),
        ("majority-vote", [None, *[("A", 99)] * 4, *[("C", 1)] * 6], ("Nice", 0.6)),
    ],
)
def test_formula(method, votes, expected, run):
    answer, confidence = run(create_estimator(voting(*votes), method), CITIES)
    assert (answer, confidence) == (expected[0], pytest.approx(expected[1]))


def test_the_estimate_keeps_its_evidence():
    estimate = create_estimator(voting(*VOTES)).invoke(CITIES)
    assert [sample.text for sample in estimate.samples] == [says(*vote) for vote in VOTES]
    assert [sample.confidence for sample in estimate.samples] == [0.8, 0.9, 0.6, 0.7, 0.2, 1]
    assert [sample.temperature for sample in estimate.samples] == [0, *[0.7] * 5]
    assert estimate.agreeing == [0, 1, 3, 5]
    assert [(a.answer, round(a.support * 6, 6), a.samples) for a in estimate.alternatives] == [
        ("Nice", 0.6, [2]),
        ("Paris", 0.2, [4]),
    ]
    assert [call.usage.output_tokens for s in estimate.samples for call in s.calls] == [4] * 6
    assert estimate.usage.output_tokens == 24


@pytest.mark.parametrize(
    ("method", "order"),
    [
        ("cot", ["ask"]),
        ("self-probing", ["ask", "probe"]),
        ("metacognitive", STAGES),
        ("hybrid", ["first_answer", "plan_hints", *["hinted_sample"] * 4, "judge"]),
        ("majority-vote", [*["sample"] * 10, "judge"]),
    ],
)
def test_node_order(method, order):
    estimator = create_estimator(ScriptedChatModel(says("B", 80)), method)
    assert nodes_run(estimator, CITIES) == ["prepare", *order, "aggregate"]


@pytest.mark.parametrize(("method", "together"), [("support", 13), ("hybrid", 12)])
def test_branches_run_at_the_same_time(method, together):
    barrier = threading.Barrier(together, timeout=20)

    def reply(call):
        if method == "support" or call.sample:
            barrier.wait()
        return says("B", 80)

    estimate = create_estimator(ScriptedChatModel(reply), method, samples=12).invoke(CITIES)
    assert estimate.status == "ok"


def test_hybrid_fans_out_over_subgraphs():
    graph = create_estimator(ScriptedChatModel({}), "hybrid", prompt="metacognitive").graph
    branch = dict(graph.get_subgraphs())["hinted_sample"]
    assert list(branch.builder.nodes) == ["add_hint", *STAGES]


@pytest.mark.parametrize("prompt", SOURCES)
@pytest.mark.parametrize("method", ["support", "hybrid"])
def test_any_prompt_under_any_fan_out(method, prompt):
    model = voting(("B", 80), ("B", 60), ("C", 100))
    estimate = create_estimator(model, method, prompt=prompt, samples=2).invoke(CITIES)
    assert estimate.confidence == pytest.approx(1.4 / 3 if method == "support" else 0.35)
    assert len(model.calls) == 3 * CALLS[prompt]


def test_sampling_and_aggregation_are_independent():
    model = voting(*VOTES)
    estimate = create_estimator(model, "support", sampling="hints", samples=3).invoke(CITIES)
    assert estimate.confidence == pytest.approx(2.4 / 4)
    assert [sample.hint is not None for sample in estimate.samples] == [False, True, True, True]


def test_metacognitive_stages_see_the_earlier_ones():
    replies = ["It asks for a city.", says("A"), "Paris is too big.", says("B"), "Confidence: 65%"]
    model = ScriptedChatModel({f"Stage {5 - n}": reply for n, reply in enumerate(replies[::-1])})
    estimate = create_estimator(model, "metacognitive").invoke(CITIES)
    assert tuple(estimate) == ("Lyon", 0.65)
    assert estimate.stages == dict(zip(STAGES, replies, strict=True))
    assert (estimate.samples[0].preliminary, estimate.changed) == ("Paris", True)
    for done, call in enumerate(model.calls):
        assert [m.text for m in call.messages if m.type == "ai"] == replies[:done]


def test_metacognitive_single_notes_an_unchanged_answer():
    model = ScriptedChatModel("Preliminary answer: B\nFinal answer: Lyon\nConfidence: 70%")
    assert create_estimator(model, "metacognitive-single").invoke(CITIES).changed is False


def test_self_probing_rates_in_a_fresh_conversation():
    model = ScriptedChatModel(
        {"Proposed": "Confidence: 35%", "": "By the river.\n" + says("B", 99)}
    )
    assert tuple(create_estimator(model, "self-probing").invoke(CITIES)) == ("Lyon", 0.35)
    assert "Proposed answer: B. Lyon" in model.calls[1].prompt
    assert "river" not in model.calls[1].prompt


def test_top_k_asks_for_no_more_guesses_than_options():
    model = ScriptedChatModel("G1: No\nP1: 30%\nG2: Yes\nP2: 70%")
    estimate = create_estimator(model, "top-k").invoke(
        {"question": "Is it?", "answer_type": "boolean"}
    )
    assert tuple(estimate) == (True, 0.7)
    assert "G2:" in model.calls[0].prompt
    assert "G3:" not in model.calls[0].prompt
