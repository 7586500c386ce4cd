"""Who waits for whom after a 429."""

import asyncio
import itertools
import threading
import time

import pytest
from langchain_core.exceptions import ModelAuthenticationError, ModelRateLimitError
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda

from howsure import create_estimator, with_confidence
from howsure.testing import ScriptedChatModel
from tests.scripts import CITIES, says


def limit(seconds=0.0):
    error = ModelRateLimitError("slow down")
    error.status_code, error.body = 429, {"retryDelay": f"{seconds}s"}
    return error


def refusing(times, reply, seconds=0.0, **options):
    tries = itertools.count()
    return ScriptedChatModel(lambda _: limit(seconds) if next(tries) < times else reply, **options)


def test_a_refused_call_is_made_again_and_counted_once(run, caplog):
    model = refusing(4, says("B", 80))
    estimate = run(create_estimator(model), CITIES)
    assert (*estimate, estimate.status, estimate.usage.calls) == ("Lyon", 0.8, "ok", 6)
    assert len(model.calls) == 10
    assert caplog.text.count("limits the rate") == 1


def test_waiting_does_not_count_against_the_deadline(run):
    model = refusing(1, says("B", 80), seconds=1.2)
    assert run(create_estimator(model, "cot", timeout=1), CITIES).status == "ok"


def test_nor_do_the_tries_that_were_refused(run):
    model = refusing(5, says("B", 80), latency=0.21)
    assert run(create_estimator(model, "cot", timeout=1), CITIES).status == "ok"


def test_the_wait_is_bounded(run):
    with pytest.raises(ModelRateLimitError, match=r"outlasts max_wait, which is 0\.2 s"):
        run(create_estimator(ScriptedChatModel(lambda _: limit()), max_wait=0.2), CITIES)


def test_with_no_wait_a_429_is_a_lost_sample():
    model = refusing(1, says("B", 80))
    assert create_estimator(model, max_wait=0).invoke(CITIES).status == "partial"
    assert len(model.calls) == 6


@pytest.mark.parametrize("seconds", [-1, None, "60", True, float("nan")])
def test_a_bad_max_wait(seconds):
    with pytest.raises(ValueError, match="max_wait must be a number of seconds"):
        create_estimator(ScriptedChatModel("x"), max_wait=seconds)


def test_estimators_on_one_model_back_off_together_and_each_gets_its_own_error():
    model = refusing(1, says("B", 80), seconds=500)
    estimators = [create_estimator(model, "cot") for _ in range(3)]
    errors = [each.batch([CITIES], return_exceptions=True)[0] for each in estimators]
    assert [(type(error), str(error)) for error in errors] == [
        (ModelRateLimitError, "slow down")
    ] * 3
    assert (len(set(map(id, errors))), len(model.calls)) == (3, 1)


def test_a_panel_member_is_not_held_by_another():
    held, free = refusing(1, says("B", 80), seconds=500), ScriptedChatModel(says("B", 80))
    create_estimator([free, held]).batch([CITIES] * 5, {"max_concurrency": 1})
    assert (len(held.calls), len(free.calls)) == (1, 5)


def test_the_judge_waits_too(run):
    model = ScriptedChatModel([says("Munich", 90), says("München", 90)])
    judge = refusing(1, "Groups: 1, 2")
    estimate = run(create_estimator(model, samples=1, judge=judge), "Where?")
    assert len(judge.calls) >= 2
    assert "failed" not in [call.fault for call in estimate.calls]


def test_a_fallback_answers_at_once_and_only_the_last_model_waits(run):
    first, last = ScriptedChatModel(lambda _: limit()), refusing(2, says("B", 80))
    assert run(create_estimator(first.with_fallbacks([last]), "cot"), CITIES).status == "ok"
    assert (len(first.calls), len(last.calls)) == (1, 3)


def test_a_fallback_for_other_errors_is_no_reason_to_give_up():
    first, last = refusing(1, says("B", 80)), ScriptedChatModel(says("A", 80))
    model = first.with_fallbacks([last], exceptions_to_handle=(OSError,))
    assert create_estimator(model, "cot").invoke(CITIES).answer == "Lyon"


def test_a_chain_repeats_only_the_call_that_was_refused(run):
    first, second = ScriptedChatModel("draft"), refusing(3, "final")
    chain = first | StrOutputParser() | second | StrOutputParser()
    estimate = run(with_confidence(chain, samples=2), "Write.")
    assert (*estimate, estimate.status) == ("final", 1, "ok")
    assert (len(first.calls), len(second.calls)) == (3, 6)


def test_a_404_outside_the_model_is_not_an_unknown_model():
    class MissingError(Exception):
        status_code = 404

    def fetch(_):
        raise MissingError

    with pytest.raises(MissingError) as raised:
        with_confidence(RunnableLambda(fetch) | ScriptedChatModel("x")).invoke("Write.")
    assert not any("model" in note for note in getattr(raised.value, "__notes__", ()))


async def test_questions_that_have_begun_finish_first():
    model = ScriptedChatModel(says("B", 80), latency=0.002)
    estimator = create_estimator(model, "self-probing", concurrency=1)
    await asyncio.gather(*(estimator.ainvoke({**CITIES, "question": f"Q{n}?"}) for n in range(20)))
    first_question = [at for at, call in enumerate(model.calls) if "Q0?" in call.prompt]
    assert len(first_question) == 2
    assert first_question[1] < 19  # first come, first served would put it after all first calls


async def test_a_cancelled_call_leaves_the_line():
    model = refusing(1, says("B", 80), seconds=0.3)
    estimator, others = create_estimator(model, "cot", concurrency=1), asyncio.all_tasks()
    task = asyncio.create_task(estimator.abatch([CITIES] * 3))
    while not model.calls:
        await asyncio.sleep(0.001)
    task.cancel()
    await asyncio.wait(asyncio.all_tasks() - others, timeout=30)
    before = len(model.calls)
    assert (await estimator.ainvoke(CITIES)).status == "ok"
    assert len(model.calls) == before + 1


def test_a_waiting_thread_sends_nothing_once_its_batch_has_failed():
    both = threading.Barrier(2, timeout=30)

    def reply(call):
        both.wait()
        return limit(1.5) if call.sample else ModelAuthenticationError("bad key")

    model = ScriptedChatModel(reply)
    with pytest.raises(ModelAuthenticationError):
        create_estimator(model, samples=1).batch([CITIES])
    time.sleep(1.7)
    assert len(model.calls) == 2


async def test_threads_loops_and_a_blocked_loop_share_one_pace():
    estimator = create_estimator(refusing(8, says("B", 80)), samples=1, concurrency=4)
    task = asyncio.create_task(estimator.abatch([CITIES] * 2))
    threads = asyncio.gather(
        asyncio.to_thread(estimator.batch, [CITIES] * 2),
        asyncio.to_thread(asyncio.run, estimator.abatch([CITIES] * 2)),
    )
    await asyncio.sleep(0.02)
    batches = [[estimator.invoke(CITIES)], await task, *await threads]
    assert [estimate.status for batch in batches for estimate in batch] == ["ok"] * 7


def test_a_batch_that_fails_keeps_what_it_has():
    model = ScriptedChatModel({"Last": OSError("down"), "": says("B", 80)})
    with pytest.raises(OSError, match="in this error's `estimates`") as raised:
        create_estimator(model, "cot", concurrency=1).batch(
            [CITIES, CITIES, {**CITIES, "question": "Last?"}]
        )
    assert [each and each.answer for each in raised.value.estimates] == ["Lyon", "Lyon", None]
