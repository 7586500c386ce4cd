import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda

from howsure import create_estimator
from howsure.graphs.methods import FORMULAS
from howsure.nodes.formulas import Vote
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, STATING, VOTING, says, voting

REPAIR = "could not read"
FAULTS = {
    "failed": TimeoutError("too slow"),
    "empty": " ",
    "refused": "I'm sorry, but I can't help with that.",
    "cut_off": AIMessage(says("B", 9), response_metadata={"finish_reason": "length"}),
    "unreadable": "Lorem ipsum dolor sit amet",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lost_sample_stays_in_the_denominator(fault, run):
    model = voting(("B", 90), ("B", 90), *[FAULTS[fault]] * 4)
    estimate = run(create_estimator(model), CITIES)
    assert (*estimate, estimate.status) == ("Lyon", 0.3, "partial")
    assert [sample.fault for sample in estimate.samples] == [None, None, *[fault] * 4]
    assert len(model.calls) == (10 if fault == "unreadable" else 6)


@pytest.mark.parametrize("method", STATING)
@pytest.mark.parametrize("fault", ["empty", "refused", "unreadable"])
def test_lost_replies_do_not_agree_with_each_other(method, fault):
    estimate = create_estimator(ScriptedChatModel(FAULTS[fault]), method).invoke("Who wrote it?")
    assert (*estimate, estimate.status) == (None, 0.0, "no_answer")


@pytest.mark.parametrize("method", VOTING)
def test_the_providers_error_is_raised_if_every_call_fails(method, run):
    with pytest.raises(TimeoutError, match="too slow"):
        run(create_estimator(ScriptedChatModel(FAULTS["failed"]), method), CITIES)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("support", ("Lyon", 0.5, "partial")),
        ("self-consistency", (None, 0, "no_answer")),
        ("hybrid-sampled", (None, 0, "no_answer")),
        ("hybrid", (None, 0, "no_answer")),
    ],
)
def test_the_first_answer_is_lost(method, expected):
    estimate = create_estimator(voting("", *[("B", 60)] * 5), method).invoke(CITIES)
    assert (*estimate, estimate.status) == expected


@pytest.mark.parametrize(
    ("method", "expected"),
    [("self-consistency", (1, "ok")), ("support", (0.4, "partial")), ("hybrid", (0, "partial"))],
)
def test_an_answer_without_a_confidence(method, expected):
    estimate = create_estimator(voting(("B", 80), ("B",)), method, samples=1).invoke(CITIES)
    assert (estimate.confidence, estimate.status) == expected


@pytest.mark.parametrize(
    ("first", "repaired", "expected"),
    [
        ("the second, probably", says("B", 70), ("Lyon", 0.7)),
        (says("B"), says("B", 70), ("Lyon", 0.7)),
        (says("B"), says("C", 99), ("Lyon", 0)),
        (says("A or B", 50), says("B", 99), ("Lyon", 0.5)),
        ("the second, probably", "still the second", (None, 0)),
        ("the second, probably", TimeoutError(), (None, 0)),
    ],
)
def test_one_repair_fills_gaps_and_nothing_more(first, repaired, expected):
    model = ScriptedChatModel({REPAIR: repaired, "": first})
    estimate = create_estimator(model, "cot").invoke(CITIES)
    assert tuple(estimate) == expected
    assert [call.purpose for call in estimate.samples[0].calls] == ["ask", "repair"]
    assert first in model.calls[1].prompt


def test_repairs_of_junk_are_independent_draws():
    def reply(call):
        if call.sample and REPAIR not in call.prompt:
            return "<html>502 Bad Gateway</html>"
        return says("ABCBCA"[call.sample] if call.temperature else "A", 90)

    assert create_estimator(ScriptedChatModel(reply)).invoke(CITIES).confidence == 0.3


def test_repair_can_be_switched_off():
    model = ScriptedChatModel({REPAIR: says("B", 70), "": "the second, probably"})
    assert create_estimator(model, "cot", repair=False).invoke(CITIES).status == "no_answer"
    assert len(model.calls) == 1


def test_a_failed_stage_ends_the_chain():
    model = ScriptedChatModel({"Stage 3": TimeoutError(), "": says("B", 90)})
    assert create_estimator(model, "metacognitive").invoke(CITIES).status == "no_answer"
    assert len(model.calls) == 3


@pytest.mark.parametrize(
    ("method", "key"), [("metacognitive", "Stage 5"), ("self-probing", "Proposed")]
)
def test_a_failed_rating_does_not_fall_back_on_an_earlier_figure(method, key):
    model = ScriptedChatModel({key: TimeoutError(), "": says("B", 90)})
    estimate = create_estimator(model, method).invoke(CITIES)
    assert (*estimate, estimate.status) == ("Lyon", 0, "partial")


@pytest.fixture
def global_cache():
    set_llm_cache(InMemoryCache())
    yield
    set_llm_cache(None)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: m,
        lambda m: m.with_retry(),
        lambda m: m.with_fallbacks([m]),
        lambda m: m.bind(stop=["x"]),
    ],
)
def test_a_cache_does_not_merge_samples(global_cache, wrap):
    model = voting(("A", 90), *[("B", 90)] * 2, *[("A", 90)] * 3)
    estimator = create_estimator(wrap(model), "self-consistency")
    assert [estimator.invoke(CITIES).confidence for _ in range(2)] == [0.6, 0.6]
    assert (len(model.calls), model.cache, model.temperature) == (12, None, None)


def test_cache_hits_of_a_hidden_model_are_lost(global_cache):
    model = ScriptedChatModel(says("A", 90))
    with pytest.warns(UserWarning, match="cannot set the temperature"):
        estimator = create_estimator(RunnableLambda(lambda messages: model.invoke(messages).text))
    estimator.invoke(CITIES)
    assert {sample.fault for sample in estimator.invoke(CITIES).samples} == {"cached"}


def test_cache_hits_of_a_hidden_fallback_are_lost(global_cache):
    hidden = ScriptedChatModel(says("A", 90))
    model = ScriptedChatModel(OSError()).with_fallbacks([RunnableLambda(hidden.invoke)])
    estimator = create_estimator(model)
    estimator.invoke(CITIES)
    assert {sample.fault for sample in estimator.invoke(CITIES).samples} == {"cached"}


@pytest.mark.parametrize(
    "reason",
    [
        *("STOP", "end_turn", "eos_token", "COMPLETE", "stopstop", None),
        *("completed", "FinishReason.STOP", "stop_sequence", "tool_calls", "FINISHED", "endoftext"),
    ],
)
def test_the_ways_of_finishing_well(reason):
    reply = AIMessage(says("B", 90), response_metadata={"finish_reason": reason})
    assert create_estimator(ScriptedChatModel(reply), "cot").invoke(CITIES).status == "ok"


def test_a_model_that_cannot_vary_is_warned_of():
    with pytest.warns(UserWarning, match="temperature=0, so its samples will always agree"):
        create_estimator(ScriptedChatModel("", temperature=0), temperature=None)


@pytest.mark.parametrize(
    "metadata",
    [
        {"stopReason": "max_tokens"},
        {"finish_reason": "PROHIBITED_CONTENT"},
        {"status": "incomplete"},
        {"finish_reason": "UNEXPECTED_TOOL_CALL", "normalized_finish_reason": "other"},
        {"finish_reason": "TOO_MANY_TOOL_CALLS"},
        {"finish_reason": "FINISH_REASON_UNSPECIFIED"},
        {"finish_reason": "UNKNOWN_15"},
        {"finish_reason": "token_limit_stop"},
        {"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"},
        {"finish_reason": "insufficient_system_resource"},
        {"stop_reason": "pause_turn", "normalized_finish_reason": "other"},
    ],
)
def test_an_output_parser_does_not_hide_a_fault(metadata, run):
    model = ScriptedChatModel(AIMessage(says("B", 90), response_metadata=metadata))
    assert run(create_estimator(model | StrOutputParser()), CITIES).status == "no_answer"


VOTES = st.builds(Vote, st.sampled_from("abc"), st.floats(0, 1))


@pytest.mark.parametrize("name", FORMULAS)
@given(
    st.lists(st.tuples(VOTES, st.sampled_from(["kept", "lost", "unrated"])), min_size=2, max_size=8)
)
def test_no_fault_raises_the_confidence_in_any_answer(name, drawn):
    def suffer(vote, fate):
        return {"kept": vote, "lost": Vote(), "unrated": Vote(vote.answer)}[fate]

    whole, faulty = [vote for vote, _ in drawn], [suffer(*pair) for pair in drawn]
    score = FORMULAS[name].score
    for answer in "abc":
        assert 0 <= score(answer, faulty[0], faulty[1:]) <= score(answer, whole[0], whole[1:]) <= 1
