"""A real process is killed inside a gated tool, and another takes over."""

import multiprocessing
import os
import signal

import pytest

from howsure import Inbox
from tests.actions import support
from tests.actions.support import FORMS, THREAD, Desk, check_history
from tests.review.desk import saver_for

pytestmark = pytest.mark.slow

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([support.__name__, "langgraph.checkpoint.postgres", "pytest"])


def die_paying(url, form, score, log):
    with saver_for(url) as saver:
        desk = Desk(form, "sync", Inbox(url)).hire(score=score, saver=saver)
        desk.after_paying = lambda: (log.write_text("paid"), os.kill(os.getpid(), signal.SIGKILL))
        desk.agent.invoke({"messages": "Refund me."}, THREAD, durability="exit")
        desk.decide("approve"), desk.apply()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("then", ["a worker", "the application", "the customer"])
def test_it_is_not_run_again_without_a_person(database, tmp_path, form, then):
    score, log = 1 if then == "the application" else 0.2, tmp_path / "paid.log"
    child = processes.Process(target=die_paying, args=(database, form, score, log))
    child.start()
    child.join(120)
    assert (child.exitcode, log.read_text()) == (-signal.SIGKILL, "paid")
    with saver_for(database) as saver:
        desk = Desk(form, "sync", inbox := Inbox(database)).hire(score=1, saver=saver)
        with inbox._store.database.lock("thread:t", wait=True):
            pass  # PostgreSQL takes a moment to notice that a connection is gone
        if then != "a worker":
            desk.send(None if then == "the application" else "Any news?")
        desk.apply()
        (review,) = inbox.pending()
        assert (desk.paid, review.case["unknown_outcome"]) == ([], True)
        desk.decide({"type": "respond", "message": "It was paid."}), desk.apply()
        assert (desk.paid, desk.said("ai")[-1], inbox.pending()) == ([], "Done.", [])
        assert desk.said("tool") == ["It was paid."] or review.kind == "queued"
        check_history(desk.messages)
        inbox._store.database.engine.dispose()
