"""Gates that a node calls from threads or tasks of its own."""

import asyncio
import time
from itertools import count
from random import Random

import pytest
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langgraph.types import Command, interrupt

from howsure import create_estimator, create_gate
from howsure._agent import reruns
from howsure.testing import ScriptedChatModel
from tests.gate.test_nested import Answers, around
from tests.scripts import THREAD, decide, edit, says

SCRIPT = {"one": says(1, 90), "two": says(2, 10), "three": says(3, 10), "four": says(4, 90)}


@pytest.fixture
def model():
    return ScriptedChatModel(SCRIPT)


@pytest.fixture
def gate(model):
    return create_gate(create_estimator(model, "cot"))


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(reruns, "_WAIT", 0.3)


def racing(jobs, *, is_async, pauses=False):
    """Return a way to run a node that asks at once what `jobs` returns: gate, question, delay."""

    def one(job):
        time.sleep(job[2])
        return job[0].invoke(job[1])["answer"]

    async def aone(job):
        await asyncio.sleep(job[2])
        return (await job[0].ainvoke(job[1]))["answer"]

    def finish(answers):
        return {"answers": answers} if not pauses or interrupt("Send them?") else {}

    def ask(state):
        with ContextThreadPoolExecutor(4) as pool:
            return finish(list(pool.map(one, jobs())))

    async def aask(state):
        return finish(await asyncio.gather(*map(aone, jobs())))

    graph = around(aask if is_async else ask, Answers)
    if is_async:
        return lambda input: asyncio.run(graph.ainvoke(input, THREAD))
    return lambda input: graph.invoke(input, THREAD)


def shuffled(gate, questions, seed):
    random = Random(seed)
    return lambda: [(gate, question, random.randrange(4) * 0.02) for question in questions()]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_decision_reaches_its_own_question(gate, model, seed, by_id, is_async):
    run = racing(shuffled(gate, lambda: SCRIPT, seed), is_async=is_async)
    result, reviewed = run({}), []
    while "__interrupt__" in result and len(reviewed) < 4:
        (pause,) = result["__interrupt__"]
        reviewed.append(question := pause.value["action_requests"][0]["args"]["question"])
        decision = edit(question.upper())
        result = run(Command(resume={pause.id: decision.resume}) if by_id else decision)
    assert result["answers"] == ["1", "TWO", "THREE", "4"]
    assert sorted(reviewed) == ["three", "two"]
    assert is_async or len(model.calls) == 4  # the end of an event loop cancels calls in flight


@pytest.mark.parametrize("is_async", [False, True])
def test_finished_gates_keep_their_own_answers(gate, model, is_async):
    strict = create_gate(create_estimator(model, "cot"), threshold=0.95, on_low="abstain")
    jobs, delays = [(gate, "one"), (strict, "one"), (gate, "four")], [0, 0.05, 0.1]
    run = racing(
        lambda: [(*job, delay) for job, delay in zip(jobs, delays, strict=True)],
        is_async=is_async,
        pauses=True,
    )
    run({})
    delays[:] = [0.05, 0, 0.1][::-1]
    assert (run(Command(resume=True))["answers"], len(model.calls)) == (["1", None, "4"], 3)


def test_a_question_that_had_not_started_does_not_take_the_decision(gate):
    delays = [0, 5]
    run = racing(lambda: zip([gate] * 2, ["two", "three"], delays, strict=True), is_async=True)
    run({})
    delays[:] = [0.1, 0]
    assert "__interrupt__" in run(edit("TWO"))
    assert run(decide("approve"))["answers"] == ["TWO", "3"]


@pytest.mark.parametrize("is_async", [False, True])
def test_racing_questions_that_change_are_refused(gate, brief, is_async):
    clock = count()
    questions = lambda: [f"{name} at {next(clock)}" for name in ("two", "three")]  # noqa: E731
    run = racing(shuffled(gate, questions, 0), is_async=is_async)
    run({})
    with pytest.raises(ValueError, match="a loop or Send"):
        run(decide("approve"))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_lone_question_may_change_on_a_thread(gate, model, brief, is_async):
    clock = count()
    run = racing(lambda: [(gate, f"two at {next(clock)}", 0)], is_async=is_async)
    run({})
    assert (run(edit("TWO"))["answers"], len(model.calls)) == (["TWO"], 1)


@pytest.mark.parametrize("way", ["loop", "batch", "async loop", "async batch"])
def test_questions_that_are_asked_in_order_may_change(gate, model, way, run, monkeypatch):
    monkeypatch.setattr(reruns, "_WAIT", "never")  # to wait would raise
    clock = count()

    def questions():
        return [f"{name} at {next(clock)}" for name in SCRIPT]

    def ask(state):
        results = gate.batch(questions()) if "batch" in way else map(gate.invoke, questions())
        return {"answers": [result["answer"] for result in results]}

    async def aask(state):
        if "batch" in way:
            return {"answers": [result["answer"] for result in await gate.abatch(questions())]}
        return {"answers": [(await gate.ainvoke(each))["answer"] for each in questions()]}

    graph = around(aask if "async" in way else ask, Answers)
    send = (lambda *given: asyncio.run(graph.ainvoke(*given))) if "async" in way else None
    for input in ({}, edit("TWO"), decide("approve")):
        result = send(input, THREAD) if send else run(graph, input, THREAD)
    assert (result["answers"], len(model.calls)) == (["1", "TWO", "3", "4"], 4)
