"""A real process is killed after each write of a pause and of a resume, and another takes over."""

import multiprocessing
import signal
from functools import partial
from itertools import count

import pytest

from howsure import Inbox
from tests.review import doomed
from tests.review.desk import approve_all, saver_for, thread
from tests.review.shapes import ASK, Shape, shown
from tests.review.shift import write

pytestmark = pytest.mark.slow

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([doomed.__name__, "langgraph.checkpoint.postgres", "pytest"])


def take_over(shape, inbox, id):
    """Do as a worker and reviewers would, and the application if its run left no review."""
    with inbox._store.database.lock(f"thread:{id}", wait=True):
        pass  # PostgreSQL takes a moment to notice that a connection is gone
    found = [*inbox.pending(), *inbox.decided()]
    approve_all(inbox)
    if len(found) < shape.reviews:
        is_saved = shape.graph.get_state(thread(id)).tasks
        shape.graph.invoke(None if is_saved else ASK, thread(id))
        approve_all(inbox)
    inbox.apply(shape.graph)
    return found


@pytest.mark.parametrize(
    ("database", "name", "durability"),
    [
        ("sqlite", "node", "async"),
        ("postgres", "tools", "exit"),
        ("postgres", "answer", "sync"),
        ("sqlite", "call", "async"),
    ],
    indirect=["database"],
)
def test_no_decision_is_lost_and_none_applied_twice(database, tmp_path, name, durability):
    left_by_kills = set()
    with saver_for(database) as saver:
        for writes in count(1):
            id, log = f"{name}-{writes}", tmp_path / f"{writes}.log"
            inbox = Inbox(database, queue=id)
            child = processes.Process(
                target=doomed.live, args=(database, name, durability, writes, log)
            )
            child.start()
            child.join(60)
            if child.exitcode == 0:
                break
            assert child.exitcode == -signal.SIGKILL
            shape = Shape(name, inbox, saver, "second", partial(write, log))
            found = take_over(shape, inbox, id)
            left_by_kills |= {review.status for review in found} or {"no review"}

            reviews, state = inbox.decided(), shape.graph.get_state(thread(id))
            assert ([r.status for r in reviews], inbox.pending()) == (
                ["applied"] * shape.reviews,
                [],
            )
            assert {review.id for review in found} <= {review.id for review in reviews}
            assert log.read_text() == f"{shown(reviews)}\n"
            assert (state.next, repr(state.values).count("done: ")) == ((), 1)
            if len(found) == shape.reviews:
                assert (shape.scored, "second" in shown(reviews)) == (0, False)
            inbox._store.database.engine.dispose()
    assert left_by_kills == {"no review", "open", "decided", "applied"}
