import asyncio
import multiprocessing
import os
import signal
import sys
from threading import Event

import pytest
from langgraph.types import Command

from howsure import Inbox
from howsure.review import _events
from tests.private import events, reopened, store_of
from tests.review.desk import at_once, gate_for, many, queue, statuses, thread
from tests.scripts import CITIES


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(_events, "_HOOK_WAIT", 30)  # however busy the machine is


def test_each_change_is_told_once_after_its_commit_and_outside_the_lock(database):
    heard, other = [], Inbox(database)

    def notify(event, review):
        with store_of(other).lock_thread(review.thread_id) as is_free:
            heard.append((event, review.status, other.get(review.id).status, is_free))

    gate = gate_for(inbox := Inbox(database, on_event=notify))
    gate.invoke(CITIES, thread("t"))
    gate.invoke(None, thread("t"))
    inbox.decide(inbox.claim().id, "approve")
    inbox.apply(gate)
    inbox.apply(gate)
    assert heard == [
        ("opened", "open", "open", True),
        ("decided", "decided", "decided", True),
        ("applied", "applied", "applied", True),
    ]


def test_a_command_is_a_decision(tmp_path):
    heard = []
    gate = gate_for(Inbox(tmp_path / "inbox.db", on_event=lambda event, _: heard.append(event)))
    gate.invoke(CITIES, thread("t"))
    gate.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread("t"))
    assert heard == ["opened", "decided"]


def test_a_hook_that_raises_holds_up_no_decision(tmp_path, caplog):
    gate = gate_for(inbox := Inbox(tmp_path / "inbox.db", on_event=lambda event, review: 1 / 0))
    gate.invoke(CITIES, thread("t"))
    inbox.decide(inbox.pending()[0].id, "approve")
    assert statuses(inbox.apply(gate)) == ["applied"]
    assert caplog.text.count("on_event failed") == caplog.text.count("ZeroDivisionError") == 3


def test_a_call_that_fails_is_made_again_ever_later_until_it_returns(database, later):
    heard = []

    def notify(event, review):
        heard.append(event)
        if event == "opened" and heard.count(event) <= 2:
            raise OSError("down")

    def heard_after(seconds):
        later(seconds)
        inbox.pending()
        return heard[2:]

    inbox = Inbox(database, on_event=notify)
    inbox.decide(queue(inbox), "approve")
    assert heard == ["opened", "decided"]
    assert [len(heard_after(seconds)) for seconds in (0, 5, 5, 5, 10**6)] == [0, 1, 1, 2, 2]
    assert set(heard[2:]) == {"opened"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_event_of_a_process_that_dies_in_its_hook_is_told_by_another(tmp_path, later):
    def die():
        many(Inbox(path, on_event=lambda *_: os.kill(os.getpid(), signal.SIGKILL)), [{}])

    heard, path = [], tmp_path / "inbox.db"
    (child := multiprocessing.get_context("fork").Process(target=die)).start()
    child.join(60)
    inbox = Inbox(path, on_event=lambda event, _: heard.append(event))
    assert (child.exitcode, len(inbox.pending()), heard) == (-signal.SIGKILL, 1, [])
    later(300)
    assert (len(inbox.pending()), heard) == (1, ["opened"])


def test_a_hook_that_hangs_blocks_no_decision_and_hears_each_once(tmp_path, monkeypatch, later):
    heard, may_go_on, has_all = [], Event(), Event()

    def notify(event, review):
        may_go_on.wait(60)
        heard.append(event)
        if len(heard) == 7:
            has_all.set()

    inbox = Inbox(tmp_path / "inbox.db", on_event=notify)
    monkeypatch.setattr(_events, "_HOOK_WAIT", 0.01)
    for id in many(inbox, [{}] * 3):
        assert inbox.decide(id, "approve").status == "recorded"
    later(300)
    inbox.pending()  # which takes the same events again
    queue(inbox)
    assert heard == []
    may_go_on.set()
    assert has_all.wait(60)
    assert heard == ["opened"] * 3 + ["decided"] * 3 + ["opened"]


def test_an_async_hook_keeps_one_loop_whoever_calls(tmp_path):
    loops = []

    async def notify(event, review):
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())

    gate = gate_for(inbox := Inbox(tmp_path / "inbox.db", on_event=notify))
    asyncio.run(gate.ainvoke(CITIES, thread("t")))
    inbox.decide(inbox.pending()[0].id, "approve")
    asyncio.run(inbox.aapply(gate))
    assert (len(loops), len(set(loops))) == (3, 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_calls_the_hook_too(tmp_path):
    heard = []
    inbox = Inbox(tmp_path / "inbox.db", on_event=lambda event, _: heard.append(event))
    (id,) = many(inbox, [{}])

    def decide():
        store_of(inbox).database.engine.dispose(close=False)
        inbox.decide(id, "approve")
        sys.exit(heard != ["opened", "decided"])

    (child := multiprocessing.get_context("fork").Process(target=decide)).start()
    child.join(60)
    assert child.exitcode == 0


def test_a_hook_may_use_the_inbox(tmp_path):
    heard, is_told = [], Event()

    def notify(event, review):
        heard.append(event)
        inbox.decide(review.id, "reject") if event == "opened" else is_told.set()

    inbox = Inbox(tmp_path / "inbox.db", on_event=notify)
    assert inbox.get(queue(inbox)).status == "decided"
    assert (is_told.wait(60), heard) == (True, ["opened", "decided"])


def test_what_happens_in_a_process_with_no_hook_is_told_by_one_worker(database, later):
    heard, page = [], Inbox(database)
    workers = [Inbox(database, on_event=lambda e, r: heard.append((e, r.id))) for _ in range(3)]
    decided, expired = many(workers[0], [{}, {"expires_in": 60}])
    heard.clear()
    page.decide(decided, "approve")
    later(61)
    page.get(expired)
    assert heard == []
    at_once(3, lambda n: workers[n].apply(gate_for(workers[n])))
    assert sorted(heard) == [("decided", decided), ("expired", expired)]


def test_a_decision_that_was_refused_meanwhile_is_not_told(tmp_path):
    heard, page = [], Inbox(tmp_path / "inbox.db")
    inbox = Inbox(tmp_path / "inbox.db", on_event=lambda event, _: heard.append(event))
    review = page.decide(queue(inbox), "approve")
    store_of(page).change(review.id, "decided", **reopened(review, "refused"))
    inbox.decide(review.id, "reject")
    assert heard == ["opened", "opened", "decided"]


def test_no_events_pile_up_where_there_is_no_hook(inbox):
    inbox.decide(queue(inbox), "approve")
    with store_of(inbox).database.connect() as connection:
        assert connection.execute(events.select()).all() == []


def test_a_hook_must_be_a_function(tmp_path):
    with pytest.raises(TypeError, match="on_event must be a function, not str"):
        Inbox(tmp_path / "inbox.db", on_event="notify")
