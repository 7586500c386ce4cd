"""What `with_confidence` runs, what it returns, and which runs it counts as lost."""

import gc
from copy import deepcopy
from weakref import WeakSet

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, trim_messages
from langchain_core.output_parsers import (
    CommaSeparatedListOutputParser,
    JsonOutputParser,
    StrOutputParser,
)
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables import RunnableBranch, RunnableLambda, RunnablePassthrough
from langchain_core.tools import tool

from howsure import create_estimator, with_confidence
from howsure.testing import ScriptedChatModel, tool_call
from tests.chain.invoices import INPUT, PROMPT, Invoice, invoice, reader
from tests.provider_server import Reply, but_sampling, sent


def cut_off(text):
    return AIMessage(text, response_metadata={"finish_reason": "length"})


def faults(estimate):
    return [sample.fault for sample in estimate.samples]


def test_the_first_run_is_the_chain_as_it_is_and_the_rest_send_its_messages(run):
    chain, model = reader([invoice()] * 4 + [invoice(11)] * 2, temperature=0.1, seed=7)
    estimate = run(with_confidence(chain), INPUT)
    assert tuple(estimate) == (Invoice.model_validate_json(invoice()), 0.6)
    assert (estimate.field_confidence["total"], estimate.field_confidence["lines"]) == (0.6, 1)
    assert (estimate.alternatives[0].answer.total, estimate.usage.calls) == (11, 6)
    first, *rest = sorted(model.calls, key=lambda call: call.sample)
    assert (first.temperature, first.seed) == (0.1, 7)
    assert {call.temperature for call in rest} == {0.7}
    assert len({c.seed for c in rest}) == 5
    assert all(call.messages == PROMPT.invoke(INPUT).messages for call in model.calls)


@pytest.mark.parametrize(
    ("parser", "replies", "answer"),
    [
        (StrOutputParser(), ["**Lima** ", "**Lima** ", "Oslo"], "**Lima** "),
        (JsonOutputParser(), ['{"a":1,"b":2}', '{"b":2,"a":1}', '{"a":2}'], {"a": 1, "b": 2}),
        (CommaSeparatedListOutputParser(), ["x, y", "x,y", "y, x"], ["x", "y"]),
        (lambda reply: reply.text == "yes", ["no", "no", "yes"], False),
    ],
)
def test_the_output_comes_back_untouched(parser, replies, answer):
    estimator = with_confidence(PROMPT | ScriptedChatModel(replies) | parser, samples=2)
    assert [tuple(each) for each in estimator.batch([INPUT] * 2)] == [(answer, 0.5)] * 2


def test_messages_agree_by_what_they_say():
    for same, other in [("Lima", "Oslo"), (tool_call("f", x=1), tool_call("f", x=2))]:
        estimate = with_confidence(PROMPT | ScriptedChatModel([same, same, other]), 2).invoke(INPUT)
        assert (type(estimate.answer), estimate.confidence) == (AIMessage, 0.5)


@pytest.mark.parametrize("wrap", [lambda c: c, lambda c: c.with_retry().with_config(tags=["t"])])
def test_the_steps_before_the_model_run_once(wrap, run):
    found = []
    search = RunnableLambda(lambda query: found.append(query) or f"page {len(found)}")
    model = ScriptedChatModel("Lima")
    estimator = with_confidence(wrap({"text": search} | PROMPT | model))
    assert run(estimator, "Where?").confidence == 1
    assert (found, len({call.prompt for call in model.calls})) == (["Where?"], 1)
    run(estimator, "Where?")
    assert len(found) == 2


def test_models_in_branches_are_varied_and_skip_the_cache():
    model = ScriptedChatModel(["a", "a", "b"], cache=InMemoryCache())
    ask = PROMPT | model | StrOutputParser()
    chain = RunnablePassthrough.assign(city=RunnableBranch((lambda _: True, ask), ask))
    for _ in range(2):
        estimate = with_confidence(chain, samples=2).invoke(INPUT)
        assert (estimate.field_confidence, estimate.status) == ({"text": 1, "city": 0.5}, "ok")
    assert len(model.calls) == 5


@pytest.mark.parametrize(
    ("parser", "bad", "fault"),
    [
        (JsonOutputParser(), cut_off('{"a": 1'), "cut_off"),
        (JsonOutputParser(), '{"a": 1', "unreadable"),
        (JsonOutputParser(), "Hello", "unreadable"),
        (
            JsonOutputParser().with_fallbacks([RunnableLambda(lambda _: {"a": 1})]),
            "Hi",
            "unreadable",
        ),
        (lambda _: {"a": 1}, "", "empty"),
        (lambda _: {"a": 1}, "I'm sorry, but I can't help with that.", "refused"),
        (JsonOutputParser(), TimeoutError(), "failed"),
    ],
)
def test_a_bad_reply_is_lost_whatever_the_parser_makes_of_it(parser, bad, fault, run):
    model = ScriptedChatModel(['{"a": 1}', '{"a": 1}', bad])
    estimate = run(with_confidence(PROMPT | model | parser, samples=2), INPUT)
    assert (estimate.confidence, faults(estimate)) == (0.5, [None, None, fault])


def test_a_default_in_place_of_a_failed_model_is_no_answer():
    chain = (PROMPT | ScriptedChatModel(OSError("down"))).with_fallbacks([RunnableLambda(str)])
    with pytest.raises(OSError, match="down"):
        with_confidence(chain).invoke(INPUT)


def test_a_fallback_that_asks_again_mends_a_run():
    chain = reader("Hello")[0].with_fallbacks([reader(invoice())[0]])
    estimate = with_confidence(chain, samples=2).invoke(INPUT)
    assert (estimate.confidence, estimate.usage.calls) == (1, 6)


def test_a_lost_first_run_is_no_answer():
    estimate = with_confidence(reader(["Hello", invoice()])[0], samples=1).invoke(INPUT)
    assert (*estimate, estimate.status) == (None, 0, "no_answer")


def test_a_missing_variable_is_named_before_any_call():
    with pytest.raises(ValueError, match="lacks 'text'"):
        with_confidence(reader("")[0]).invoke({"body": "tea"})


def test_a_hidden_model_is_warned_of_and_its_cache_hits_are_lost():
    model = ScriptedChatModel("Lima", cache=InMemoryCache())
    model.invoke(PROMPT.invoke(INPUT))
    with pytest.warns(UserWarning, match="hidden in a function"):
        estimator = with_confidence(PROMPT | (lambda p: model.invoke(p).text), samples=2)
    with pytest.warns(UserWarning, match="cannot set its temperature"):
        estimate = estimator.invoke(INPUT)
    assert (*estimate, faults(estimate)) == ("Lima", 0, [None, "cached", "cached"])


def test_a_route_past_the_model_is_warned_of():
    chain = RunnableBranch((lambda _: True, lambda _: "stock"), PROMPT | ScriptedChatModel("Lima"))
    with pytest.warns(UserWarning, match="reached no chat model"):
        with_confidence(chain).invoke(INPUT)


def test_a_greedy_model_is_warned_of():
    with pytest.warns(UserWarning, match="top_k=1"):
        with_confidence(PROMPT | ScriptedChatModel("Lima").bind(top_k=1))


def test_no_tool_runs_for_a_sample():
    paid = []

    @tool
    def pay(amount: str) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    model = ScriptedChatModel("40")
    for chain in (create_agent(model, [pay]), PROMPT | model | StrOutputParser() | pay):
        with pytest.raises(ValueError, match=r"every sample would run.*pay"):
            with_confidence(chain)
    with pytest.raises(ValueError, match="let the provider run"):
        with_confidence(PROMPT | model.bind(tools=[{"type": "mcp"}]))

    tools = {"pay": pay}
    hiding = with_confidence(PROMPT | model | (lambda reply: tools["pay"].invoke(reply.text)))
    with pytest.warns(UserWarning, match="may not run the tool pay"):
        assert tuple(hiding.invoke(INPUT)) == ("paid", 0)
    assert paid == ["40"]


def test_a_prompt_and_a_model_are_no_model():
    model = ScriptedChatModel("Answer: Lima\nConfidence: 90%")
    for chain in (PROMPT | model, {"text": RunnablePassthrough()} | PROMPT | model):
        for wrapped in (chain, chain.with_retry(), chain.with_fallbacks([model])):
            with pytest.raises(ValueError, match="with_confidence"):
                create_estimator(wrapped)
    trim = trim_messages(max_tokens=99, token_counter=len)
    briefed = ChatPromptTemplate([("system", "Be brief."), MessagesPlaceholder("messages")])
    for harmless in (model | StrOutputParser(), trim | model, briefed | model):
        assert tuple(create_estimator(harmless).invoke("Where?")) == ("Lima", 0.9)


@pytest.mark.parametrize("include_raw", [False, True])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_real_clients_send_the_same_request(provider, include_raw, server, run):
    others = [Reply(invoice()), Reply(invoice(11)), Reply(invoice(), finish="length")]
    server.respond = lambda body: others.pop() if sent(body, "temperature") else Reply(invoice())
    model = server.client(provider, temperature=0, stop=["\n\n"])
    chain = PROMPT | model.with_structured_output(Invoice, include_raw=include_raw)
    own = chain.invoke(INPUT)
    estimate = run(with_confidence(chain, samples=3), INPUT)

    answer = estimate.answer["parsed"] if include_raw else estimate.answer
    assert answer == (own["parsed"] if include_raw else own)
    assert (estimate.confidence, estimate.status) == (pytest.approx(1 / 3), "partial")
    assert estimate.field_confidence["lines"] == pytest.approx(2 / 3)
    assert set(faults(estimate)) == {None, "cut_off"}
    plain, *requests = server.requests
    assert requests.count(plain) == 1
    assert list(map(but_sampling, requests)) == [but_sampling(plain)] * 4


def test_a_refusal_is_lost_though_another_model_replies_after_it():
    first = ScriptedChatModel(["Fine.", "Fine.", "I'm sorry, but I can't help with that."])
    chain = PROMPT | first | StrOutputParser() | ScriptedChatModel("positive")
    estimate = with_confidence(chain, samples=2).invoke(INPUT)
    assert (estimate.confidence, faults(estimate)) == (0.5, [None, None, "refused"])


def test_a_step_that_changes_its_input_changes_no_other_run(run):
    def extend(given):
        given["history"].append("more")
        return {"text": " ".join(given["history"])}

    model, given = ScriptedChatModel("Lima"), {"history": ["hi"]}
    run(with_confidence(RunnablePassthrough.assign(city=extend | PROMPT | model)), given)
    assert {call.messages[-1].text for call in model.calls} == {"Invoice: hi more"}
    assert given == {"history": ["hi"]}


def test_the_error_that_a_fallback_is_given_is_no_input():
    again = ChatPromptTemplate(["{text} {error}"]) | ScriptedChatModel("Lima") | StrOutputParser()
    chain = reader("Hello")[0].with_fallbacks([again], exception_key="error")
    assert tuple(with_confidence(chain).invoke(INPUT)) == ("Lima", 1)


@pytest.mark.parametrize(
    "bound", [{"tools": [{"code_execution": {}}]}, {"extra_body": {"tools": [{"type": "mcp"}]}}]
)
def test_a_tool_of_the_provider_is_refused_in_any_form(bound):
    with pytest.raises(ValueError, match="let the provider run"):
        with_confidence(PROMPT | ScriptedChatModel("Lima").bind(**bound))


def test_an_error_before_the_model_keeps_no_question_alive(run):
    class Page:
        pass

    pages = WeakSet()

    def search(query):
        pages.add(page := Page())
        raise OSError(f"no {type(page).__name__} for {query}")

    estimator = with_confidence({"text": search} | PROMPT | ScriptedChatModel("Lima"))
    for _ in range(5):
        with pytest.raises(OSError, match="no Page"):
            run(estimator, "Where?")
    gc.collect()
    assert len(pages) <= 1  # an idle thread may hold its last job


def test_a_chains_stream_can_be_copied():
    chunks = list(with_confidence(PROMPT | ScriptedChatModel("Lima")).stream(INPUT))
    assert deepcopy(chunks)[-1] == chunks[-1]
