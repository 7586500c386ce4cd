"""Markers for a prompt cache, the call that goes ahead, and the count of cached tokens."""

import asyncio
import json
import threading

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from howsure import Estimate, create_estimator
from howsure.evals import evaluate
from howsure.testing import ScriptedChatModel
from tests.provider_server import Reply, markers, prompt
from tests.scripts import CITIES, says
from tests.shop import LOOK, Shop, refund

TEXT = "The parcel left the depot. " * 200 + "It is in Lyon."
LONG = {**CITIES, "context": TEXT}
OWN = {"type": "text", "text": "Mine.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}


@pytest.fixture(params=["anthropic", "bedrock"])
def model(request, server):
    return server.client(request.param)


def prefixes(server):
    return [markers(body) for body in server.requests]


@pytest.mark.parametrize("question", [LONG, {**CITIES, "question": [HumanMessage(TEXT)]}])
@pytest.mark.parametrize("method", ["support", "hybrid", "metacognitive"])
def test_all_calls_share_one_marked_prefix_and_the_words_stay(server, model, method, question):
    words = []
    for mode in ("off", "warm"):
        server.requests.clear()
        create_estimator(model, method, repair=False, prompt_cache=mode).invoke(question)
        words.append(sorted(prompt(body).split() for body in server.requests))
    first, *others = prefixes(server)
    assert (len(first), others) == (1, [first] * len(others))
    assert TEXT in first[0]
    assert words[0] == words[1]


def briefed(text):
    return {**CITIES, "question": [SystemMessage(text), HumanMessage("Which city?")]}


def test_by_default_nothing_is_written_that_no_call_reads(server, model):
    estimator = create_estimator(model, samples=1)
    calls = {"question": TEXT, "tools": Shop().tools, "answer": [refund(40)]}
    for question in (LONG, briefed(f"One. {TEXT}"), briefed(f"Two. {TEXT}"), calls):
        estimator.invoke(question)
    assert (len(server.requests) > 6, any(prefixes(server))) == (True, False)


def test_a_system_message_is_marked_once_questions_share_it(server, model):
    estimator = create_estimator(model, samples=1)
    for _ in range(3):
        estimator.invoke(briefed(TEXT))
    assert list(map(len, prefixes(server))) == [0, 0, 1, 1, 1, 1]
    assert "Which city?" not in prefixes(server)[-1][0]


@pytest.mark.parametrize("options", [{"method": "metacognitive"}, {"samples": 1, "concurrency": 1}])
def test_calls_that_follow_one_another_mark_their_question(server, model, options):
    create_estimator(model, repair=False, **options).invoke(LONG)
    assert [TEXT in marked for (marked,) in prefixes(server)] == [True] * len(server.requests)


def test_short_prompts_and_single_calls_go_out_as_they_are(server, model):
    for mode in ("off", "warm"):
        create_estimator(model, "cot", prompt_cache=mode).invoke(LONG)
        create_estimator(model, samples=1, prompt_cache=mode, concurrency=1).invoke(CITIES)
    parts = [json.dumps([body["system"], body["messages"]]) for body in server.requests]
    assert (parts[:3], any(prefixes(server))) == (parts[3:], False)


def test_long_instructions_are_marked_for_the_next_question(server, model):
    estimator = create_estimator(model, "cot", prompts={"cot": TEXT})
    estimator.batch([CITIES, {**CITIES, "question": "Which town?"}])
    (first,), (second,) = prefixes(server)
    assert first == second


def test_a_tool_calls_samples_mark_the_end_of_the_conversation(server, model):
    server.respond = lambda body: Reply("Paying.", calls=[("issue_refund", refund(40)["args"])])
    turns = [
        HumanMessage("Refund it."),
        AIMessage("", tool_calls=[{**LOOK, "id": "a"}]),
        ToolMessage(TEXT, tool_call_id="a"),
    ]
    asked = {"question": turns, "tools": Shop().tools, "answer": [refund(40)]}
    assert create_estimator(model, samples=2, prompt_cache="warm").invoke(asked).confidence == 1
    last = [body["messages"][-1]["content"][-1] for body in server.requests]
    assert all({"cache_control", "cachePoint"} & set(block) for block in last)
    assert turns[-1].content == TEXT


@pytest.mark.parametrize(("own", "total"), [(1, 2), (3, 4), (4, 4)])
def test_the_users_markers_stay_and_come_first(server, own, total):
    turns = [SystemMessage([TEXT, *[OWN] * own]), HumanMessage("Which city?")]
    estimator = create_estimator(server.client("anthropic"), samples=1, prompt_cache="warm")
    estimator.invoke({**CITIES, "question": turns})
    for marked in prefixes(server):
        assert (len(marked), marked[own - 1].endswith("Mine.")) == (total, True)


def test_bedrocks_own_system_markers_count(server):
    system = ["Mine.", {"cachePoint": {"type": "default"}}] * 4
    model = server.client("bedrock", system=system)
    create_estimator(model, samples=1, prompt_cache="warm").invoke(LONG)
    assert list(map(len, prefixes(server))) == [4, 4]


def test_a_bound_marker_is_left_to_do_the_work(server, model):
    bound = model.bind(cache_control={"type": "ephemeral"})
    for mode in ("off", "warm"):
        create_estimator(bound, samples=1, prompt_cache=mode).invoke(LONG)
    assert prefixes(server)[:2] == prefixes(server)[2:]


@pytest.mark.parametrize("name", ["us.meta.llama3-3-70b-instruct-v1:0", "acme.unheard-of"])
def test_a_bedrock_model_without_markers_gets_none(server, name):
    model = server.client("bedrock", model=name)
    create_estimator(model, samples=1, prompt_cache="warm").invoke(LONG)
    assert prefixes(server) == [[], []]


@pytest.mark.parametrize(
    "refusal",
    [
        Reply(
            "You invoked an unsupported model or your request did not allow prompt caching.",
            status=403,
        ),
        Reply("extraneous key [cachePoint] is not permitted", status=400),
        Reply("A maximum of 4 blocks with cache_control may be provided.", status=400),
    ],
)
def test_a_refused_marker_is_dropped_and_remembered(server, model, refusal):
    server.respond = lambda body: refusal if markers(body) else Reply()
    estimator = create_estimator(model, samples=1, prompt_cache="warm")
    assert [estimator.invoke(LONG).status for _ in range(2)] == ["ok", "ok"]
    assert len(server.requests) == 4 + 2


@pytest.mark.parametrize("first", [says("B", 80), OSError("down")])
def test_one_call_goes_ahead_and_the_rest_go_together(first, run):
    together, order = threading.Barrier(5, timeout=20), []

    def script(call):
        order.append("start")
        if len(order) == 1:
            threading.Event().wait(0.05)  # time for any call that does not wait
            order.append("end")
            return first
        together.wait()
        return says("B", 80)

    estimate = run(create_estimator(Blocking(script), prompt_cache="warm"), LONG)
    assert (order, estimate.answer) == (["start", "end", *["start"] * 5], "Lyon")


class Blocking(ScriptedChatModel):
    async def _agenerate(self, *args, **kwargs):
        return await asyncio.to_thread(self._generate, *args, **kwargs)


@pytest.mark.parametrize(("mode", "question"), [("mark", LONG), ("warm", CITIES)])
def test_otherwise_no_call_waits(mode, question):
    together = threading.Barrier(6, timeout=20)
    model = ScriptedChatModel(lambda call: (together.wait(), says("B", 80))[1])
    assert create_estimator(model, prompt_cache=mode).invoke(question).status == "ok"


async def test_a_cancelled_lead_holds_nobody_back():
    started = asyncio.Event()

    class Stuck(ScriptedChatModel):
        async def _agenerate(self, *args, **kwargs):
            if not started.is_set():
                started.set()
                await asyncio.Event().wait()
            return await super()._agenerate(*args, **kwargs)

    estimator = create_estimator(Stuck(says("B", 80)), prompt_cache="warm")
    first = asyncio.create_task(estimator.ainvoke(LONG))
    await started.wait()
    second = asyncio.create_task(estimator.ainvoke(LONG))
    first.cancel()
    assert (await asyncio.wait_for(second, 20)).status == "ok"


def test_reads_and_writes_are_counted_and_stored(server, model):
    server.respond = lambda body: Reply(cached=4, stored=3)
    estimate = Estimate.from_json(create_estimator(model, samples=1).invoke(LONG).to_json())
    usage = estimate.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.cache_write_tokens) == (20, 8, 6)


def test_a_run_takes_the_option_and_its_replies_serve_under_any(server, model, tmp_path):
    (rows := tmp_path / "rows.jsonl").write_text(json.dumps({**LONG, "gold": "Lyon"}))
    evaluate(rows, model, ["support:samples=1"], out=tmp_path / "run", prompt_cache="off")
    evaluate(rows, model, ["support:samples=2"], out=tmp_path / "run", prompt_cache="warm")
    assert list(map(len, prefixes(server))) == [0, 0, 1]


def test_an_unknown_mode():
    with pytest.raises(ValueError, match=r"prompt_cache.*warm"):
        create_estimator(ScriptedChatModel(""), prompt_cache=True)
