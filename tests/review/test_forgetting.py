"""What is deleted is nowhere in the database, and nothing is approved or run twice for it."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from sqlalchemy import MetaData, select
from starlette.testclient import TestClient

from howsure import ConfidenceMiddleware, Inbox
from howsure._cli import main
from howsure.review import AlreadyDecidedError, InboxUnavailableError, review_app
from howsure.testing import FakeEstimator, ScriptedChatModel
from tests.private import decide, policies_in, store_of, undo
from tests.review.desk import gate_for, many, queue, statuses, thread
from tests.scripts import CITIES

WORD = "zanzibarquux"
DAY = 86_400


def stored(inbox):
    """Every byte of SQLite's files, or every value in PostgreSQL's tables."""
    database = store_of(inbox).database
    if database.engine.name == "sqlite":
        path = Path(database.name)
        files = (each for each in path.parent.glob(f"{path.name}*") if each.is_file())
        return b"".join(each.read_bytes() for each in files).decode("latin-1")
    with database.connect() as connection:
        (tables := MetaData()).reflect(connection)
        return str([connection.execute(select(each)).all() for each in tables.sorted_tables])


def payer(inbox, *, confidence=0.3, calls=2, during=lambda: None, saver=None, **options):
    """An agent that pays whoever the user names, and the list of those whom it has paid."""
    paid = []

    @tool
    def pay(to: str, part: int) -> str:
        """Pay someone."""
        paid.append(to)
        during()
        return f"Paid {to}."

    def reply(call):
        if (last := call.messages[-1]).type != "human":
            return "Done."
        made = [
            {"name": "pay", "args": {"to": last.text, "part": n}, "id": f"c{n}"}
            for n in range(calls)
        ]
        return AIMessage(f"Paying {last.text}.", tool_calls=made)

    estimator = FakeEstimator(confidence=confidence)
    gate = ConfidenceMiddleware(
        estimator=estimator, tools={"pay": 0.8}, answers=False, inbox=inbox, **options
    )
    saver = saver or InMemorySaver()
    return create_agent(
        ScriptedChatModel(reply), [pay], middleware=[gate], checkpointer=saver
    ), paid


def say(agent, text, id="t"):
    config = {**thread(id), "metadata": {"review_metadata": {"customer": text}}}
    return agent.invoke({"messages": [("user", text)]}, config)


def failing(event, review):
    raise RuntimeError("the pager is down")


def test_a_thread_is_in_no_byte_once_it_is_deleted(database):
    inbox, id = Inbox(database, on_event=failing), f"thread-of-{WORD}"
    agent, paid = payer(inbox, audit_rate=1.0)
    say(agent, f"{WORD} " * 3000, id)
    (review,) = inbox.pending(metadata={"customer": f"{WORD} " * 3000})
    inbox.claim(by=WORD)
    draft = decide(store_of(inbox), review, {"type": "reject", "message": WORD}, WORD, 60)
    assert undo(store_of(inbox), draft)
    inbox.decide(review.id, {"type": "approve", "message": WORD}, by=WORD)
    inbox.apply(agent)
    say(payer(inbox, confidence=0.9, audit_rate=1.0)[0], WORD, id)
    say(agent, "someone else", "other")
    assert len(paid) == 2
    assert WORD in stored(inbox)

    assert inbox.delete(thread_id=id) == 2
    assert WORD not in stored(inbox)
    assert [each.question for each in inbox.pending()] == ["someone else"]
    assert inbox.decided() == list(inbox.export()) == []
    assert [use.waiting for use in policies_in(store_of(inbox))] == [1]
    assert inbox.delete(thread_id=id) == 0


def test_a_review_is_deleted_by_its_id_with_the_results_of_its_calls(database):
    inbox = Inbox(database)
    agent, _ = payer(inbox)
    say(agent, WORD)
    id = inbox.decide(inbox.pending()[0].id, "approve").id
    inbox.apply(agent)
    assert inbox.delete(id[:8]) == 1
    assert WORD not in stored(inbox)
    assert inbox.delete(id) == 0
    with pytest.raises(LookupError, match="has been deleted"):
        inbox.get(id)


def no_answer():
    raise TimeoutError("the bank did not answer")


@pytest.mark.parametrize(
    "options",
    [{"audit_rate": 1.0}, {"during": no_answer}, {"during": no_answer, "on_low": "queue"}],
    ids=["audit", "unknown outcome", "queued unknown outcome"],
)
def test_calls_that_ran_unreviewed_are_deleted_with_the_review_that_shows_them(inbox, options):
    agent, paid = payer(inbox, confidence=0.9, calls=1, **options)
    say(agent, WORD)
    inbox.delete(inbox.pending()[0].id)
    inbox.apply(agent)
    assert paid == [WORD]
    assert WORD not in stored(inbox)


def test_what_a_deleted_thread_stores_as_it_takes_its_rejection_is_erased_too(database):
    inbox = Inbox(database)
    agent, paid = payer(inbox, confidence=0.9, during=no_answer)
    say(agent, WORD)
    inbox.delete(thread_id="t")
    for _ in paid:  # each call has a review of its own, one after the other
        assert statuses(inbox.apply(agent)) == ["applied"]
        assert WORD not in stored(inbox)
    *_, one, other, last = agent.get_state(thread("t")).values["messages"]
    assert all("Do not repeat it" in result.text for result in (one, other))
    assert (last.text, len(paid)) == ("Done.", 2)


def test_a_deleted_call_of_unknown_outcome_is_not_repeated_when_the_user_asks_again(inbox):
    agent, paid = payer(inbox, confidence=0.9, calls=1, during=no_answer)
    say(agent, WORD)
    inbox.delete(thread_id="t")
    say(agent, WORD)
    assert paid == [WORD]
    assert inbox.pending()[0].answer == [{"name": "pay", "args": {"to": WORD, "part": 0}}]


def test_an_approval_that_is_deleted_on_its_way_to_the_thread_runs_nothing(inbox, monkeypatch):
    agent, paid = payer(inbox)
    say(agent, WORD)
    inbox.decide(inbox.pending()[0].id, "approve")
    invoke = type(agent).invoke

    def too_late(*arguments, **options):
        inbox.delete(thread_id="t")
        return invoke(*arguments, **options)

    monkeypatch.setattr(type(agent), "invoke", too_late)
    assert (statuses(inbox.apply(agent)), paid) == (["applied"], [])


def test_links_that_name_a_deleted_review_still_lead_to_the_queue(inbox):
    gone, _ = many(inbox, [{}, {}])
    inbox.decide(gone, "approve")
    inbox.delete(gone)
    pages = TestClient(review_app(inbox, user=lambda request: "staff"))
    for query in ("after", "done"):
        page = pages.get(f"/?{query}={gone}").text
        assert ("Question 1" in page, "was rejected" in page) == (True, False)


@pytest.mark.parametrize("state", ["open", "undoable", "decided"])
@pytest.mark.parametrize("then", ["apply", "aapply", "command", "message"])
def test_a_review_that_has_not_reached_its_thread_is_rejected(inbox, state, then):
    agent, paid = payer(inbox)
    say(agent, WORD)
    (review,) = inbox.pending()
    if state != "open":
        decide(store_of(inbox), review, "approve", None, 60 * (state == "undoable"))
    inbox.delete(thread_id="t")
    with pytest.raises(AlreadyDecidedError, match="because it was deleted"):
        decide(store_of(inbox), store_of(inbox).find(review.id), "approve", None)
    if then == "command":
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}] * 2}), thread("t"))
    elif then == "message":
        say(agent, "someone else")
    else:
        done = inbox.apply(agent) if then == "apply" else asyncio.run(inbox.aapply(agent))
        assert [(each.review.status, each.review.thread_id) for each in done] == [("applied", "t")]
    inbox.apply(agent)
    assert paid == []
    if then != "message":  # which has brought the conversation to a new review
        assert agent.get_state(thread("t")).next == ()
        assert WORD not in stored(inbox)


def test_an_answer_that_was_deleted_is_not_released(inbox):
    gate = gate_for(inbox)
    gate.invoke(CITIES, thread(7))
    assert inbox.delete(thread_id=7) == 1
    (done,) = inbox.apply(gate)
    assert (done.result["outcome"], done.result["answer"]) == ("rejected", None)


def test_a_thread_that_the_checkpointer_has_deleted_too_leaves_no_name(inbox):
    agent, _ = payer(inbox, saver=(saver := InMemorySaver()))
    say(agent, "someone", WORD)
    inbox.delete(thread_id=WORD)
    saver.delete_thread(WORD)
    assert statuses(inbox.apply(agent)) == ["dropped"]
    assert inbox.delete(thread_id=WORD) == 0
    assert WORD not in stored(inbox)


def test_a_tool_may_delete_its_own_thread(database):
    inbox = Inbox(database)
    agent, paid = payer(inbox, calls=1, during=lambda: inbox.delete(thread_id="t"))
    say(agent, WORD)
    inbox.decide(inbox.pending()[0].id, "approve")
    assert statuses(inbox.apply(agent)) == ["applied"]
    assert paid == [WORD]
    assert WORD not in stored(inbox)


def test_a_call_that_was_erased_does_not_run_again_when_its_thread_is_rewound(inbox):
    agent, paid = payer(inbox, confidence=0.9, calls=1)
    say(agent, WORD)
    inbox.delete(thread_id="t")
    before = next(s for s in agent.get_state_history(thread("t")) if s.next == ("tools",))
    agent.invoke(None, before.config)
    assert paid == [WORD]
    assert WORD not in stored(inbox)


def test_a_case_that_a_shadow_had_yet_to_record_goes_with_its_thread(database):
    inbox, may_score = Inbox(database), threading.Event()
    slow = FakeEstimator(confidence=lambda question: may_score.wait(60) and 0.9)
    gate = ConfidenceMiddleware(slow, inbox=inbox, shadow=True)
    agent = create_agent(ScriptedChatModel("Hello."), middleware=[gate])
    say(agent, WORD)
    say(agent, "someone else", "other")
    assert inbox.delete(thread_id="t") == 0
    say(agent, "back again")
    may_score.set()
    gate.flush()
    assert [text in stored(inbox) for text in (WORD, "someone else", "back again")] == [0, 1, 1]


def test_verdicts_are_still_counted(database):
    inbox = Inbox(database)
    ids = [queue(inbox, kind="audit") for _ in range(3)]
    inbox.decide(ids[0], "approve")
    wrong = inbox.decide(ids[1], "reject")
    assert inbox.delete(thread_id="t") == 3
    assert not undo(store_of(inbox), wrong)
    (use,) = policies_in(store_of(inbox))
    assert (use.waiting, tuple(use.audits)) == (0, (1, 1, 1))
    pages = TestClient(review_app(inbox, user=lambda request: "staff"))
    assert [pages.get(path).status_code for path in ("/", "/statistics", "/decided")] == [200] * 3


def test_another_queue_keeps_its_thread_of_the_same_name(database):
    one, other = Inbox(database), Inbox(database, queue="other")
    queue(one), queue(other)
    assert one.delete(thread_id="t") == 1
    assert len(other.pending()) == 1


def test_old_content_goes_once_it_no_longer_waits(database, later):
    inbox = Inbox(database, retain_days=30)
    agent, _ = payer(inbox)
    say(payer(inbox, confidence=0.9)[0], WORD, "passed")
    say(agent, WORD, "reviewed")
    inbox.decide(inbox.pending()[0].id, "approve")
    inbox.apply(agent)
    say(agent, "still waits", "waiting")
    later(29 * DAY)
    young = inbox.decide(queue(inbox, kind="audit"), "approve")
    assert WORD in stored(inbox)
    later(2 * DAY)
    (waiting,) = inbox.pending()
    assert WORD not in stored(inbox)
    assert inbox.decided() == [young]

    inbox.decide(waiting.id, "approve")
    assert statuses(inbox.apply(agent)) == ["applied"]
    assert "still waits" in stored(inbox)
    later(31 * DAY)  # since its calls ran
    Inbox(database, retain_days=30)
    assert "still waits" not in stored(inbox)


def test_a_reader_that_keeps_the_log_alive_is_named(tmp_path):
    inbox = Inbox(f"sqlite:///{tmp_path}/inbox.db?timeout=0.1")
    (id,) = many(inbox, [{"question": WORD}])
    with closing(sqlite3.connect(tmp_path / "inbox.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM howsure_reviews").fetchall()
        with pytest.raises(InboxUnavailableError, match="delete again"):
            inbox.delete(id)
    inbox.delete(id)
    assert WORD not in stored(inbox)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({}, ValueError, "say what to delete"),
        ({"id": "0", "thread_id": "t"}, ValueError, "only one"),
        ({"id": ""}, LookupError, "no review"),
        ({"id": "0"}, LookupError, "several reviews"),
        ({"older_than_days": 0}, ValueError, "positive number of days"),
        ({"older_than_days": "30"}, ValueError, "positive number of days"),
    ],
)
def test_a_doubtful_request_deletes_nothing(inbox, arguments, error, cause):
    many(inbox, [{}, {}])
    with pytest.raises(error, match=cause):
        inbox.delete(**arguments)
    assert len(inbox.pending()) == 2


def test_the_command_deletes_a_review_a_thread_or_by_age(inbox, later, capsys):
    ids, _ = many(inbox, [{}, {}, {}]), queue(inbox)
    inbox.decide(ids[1], "approve")
    later(2 * DAY)
    for what in ([ids[0]], ["--thread", "t"], ["--older-than-days", "1"]):
        assert main(["review", "delete", *what, "--inbox", store_of(inbox).database.name]) == 0
        assert capsys.readouterr().out.startswith("Erased 1 review in")
    assert [each.id for each in inbox.pending()] == ids[2:]
