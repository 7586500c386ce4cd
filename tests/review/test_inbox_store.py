import socket
import sys
from datetime import UTC

import pytest
from sqlalchemy import text

from howsure import Inbox
from howsure.review import AlreadyDecidedError, InboxUnavailableError, _clock, _store
from tests.private import Intake, store_of
from tests.review.desk import at_once, queue
from tests.scripts import CITIES, SUM

TEXT = {"question": "Who wrote Middlemarch?"}


def copies(inbox, ids):
    case = inbox.get(queue(inbox)).case
    for id in ids:
        store_of(inbox).add({**case, "id": id}, "review", id)
    return case["id"]


def test_a_review_is_kept_whole_and_added_once(database):
    inbox = Inbox(database)
    id = queue(inbox, {**CITIES, "question": "Which\0 city? 🏙"})
    store_of(inbox).add(inbox.get(id).case, "review", "t")
    (review,) = Inbox(database).pending()
    assert (review.id, review.kind, review.status, review.thread_id) == (id, "review", "open", "t")
    assert (review.question, review.answer) == ("Which\0 city? 🏙", "Paris")
    assert review.confidence == pytest.approx(0.4)
    assert [other["answer"] for other in review.alternatives] == ["Lyon"]
    assert review.created_at.tzinfo == UTC


def test_pages_skip_nothing_while_reviews_are_decided(database, monkeypatch):
    inbox = Inbox(database)
    moment = _clock.now()
    monkeypatch.setattr(_store, "now", lambda: moment)  # ties in time are broken by id
    monkeypatch.setattr(_store, "_BATCH", 3)
    ids = sorted([copies(inbox, [f"{n}a" for n in range(7)]), *(f"{n}a" for n in range(7))])
    seen, page = [], inbox.pending(3)
    while page:
        seen += [inbox.decide(review.id, "approve").id for review in page]
        page = inbox.pending(3, after=page[-1].id)
    assert sorted(seen) == ids
    assert [row["id"] for row in inbox.export()] == seen


def test_a_prefix_must_be_unique_and_queues_are_apart(database):
    inbox, other = Inbox(database), Inbox(database, queue="other")
    copies(inbox, ["abcdef01", "abcdef02f"])
    assert inbox.get("abcdef02").id == "abcdef02f"
    with pytest.raises(LookupError, match="several"):
        inbox.get("abcdef0")
    for box, id in [(inbox, "%"), (inbox, ""), (inbox, "\0"), (other, "abcdef01")]:
        with pytest.raises(LookupError, match="there is no review"):
            box.get(id)
    assert other.pending() == []
    assert other


def test_one_of_racing_reviewers_wins_and_the_rest_are_told(database):
    inboxes = at_once(6, lambda n: Inbox(database))
    id = queue(inboxes[0])

    def decide(n):
        try:
            return inboxes[n].decide(id, "reject", by=f"desk-{n}")
        except AlreadyDecidedError as error:
            return str(error)

    results = at_once(6, decide)
    (won,) = [result for result in results if not isinstance(result, str)]
    when = f"{won.decided_at:%Y-%m-%d %H:%M:%S} UTC"
    told = f"review {id[:8]} was already rejected by {won.decided_by} at {when}"
    assert results.count(told) == 5


@pytest.mark.parametrize(
    ("decision", "reason"),
    [
        ("yes", "one of approve"),
        (None, "one of approve"),
        ("edit", "needs the new answer"),
        ("respond", "give a message"),
        ({"type": "edit", "answer": "Rome"}, "not a valid answer"),
    ],
)
def test_a_bad_decision_leaves_the_review_open(inbox, decision, reason):
    id = queue(inbox)
    with pytest.raises(ValueError, match=reason):
        inbox.decide(id, decision)
    assert inbox.get(id).status == "open"


def test_record_keeps_the_first_decision(database):
    inbox = Inbox(database)
    id = queue(inbox)
    Intake(inbox).record("unknown", {"type": "approve"})
    Intake(inbox).record(id, {"type": "approve"})
    Intake(inbox).record(id, {"type": "approve"})
    with pytest.raises(AlreadyDecidedError, match="already approved at"):
        Intake(inbox).record(id, {"type": "reject"})
    assert (inbox.get(id).status, inbox.get(id).decision) == ("direct", {"type": "approve"})


@pytest.mark.parametrize(
    ("question", "said", "decision", "correct", "theirs"),
    [
        (CITIES, "A", "approve", True, "Paris"),
        (CITIES, "A", "reject", False, None),
        (CITIES, "A", {"type": "edit", "answer": "Lyon"}, False, "Lyon"),
        (CITIES, "A", {"type": "edit", "answer": "Paris"}, True, "Paris"),
        (SUM, "42", {"type": "edit", "answer": "42.0"}, True, 42),
        (SUM, "42", {"type": "edit", "answer": 10**25}, False, str(10**25)),
        (SUM, "42", {"type": "respond", "message": "41"}, False, 41),
        (SUM, "42", {"type": "respond", "message": "Ask the finance team first."}, None, None),
        (TEXT, "Eliot", {"type": "edit", "answer": "eliot"}, True, "eliot"),
        (TEXT, "Eliot", {"type": "respond", "message": "Let me ask"}, None, "Let me ask"),
    ],
)
def test_what_a_verdict_says_of_the_answer(inbox, question, said, decision, correct, theirs):
    id = queue(inbox, question, (said, 50), (said, 50), kind="audit")
    assert inbox.decide(id, decision, by="day-shift").status == "recorded"
    (row,) = inbox.export()
    assert (row["correct"], row["reviewer_answer"]) == (correct, theirs)
    assert (row["kind"], row["confidence"], row["decided_by"]) == ("audit", 0.5, "day-shift")


def test_a_newer_format_is_refused(database):
    with Inbox(database)._store.database.connect() as connection:
        connection.execute(text("UPDATE howsure_format SET version = 4"))
    with pytest.raises(ValueError, match="has format 4; upgrade howsure"):
        Inbox(database)


def test_the_default_location(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert repr(Inbox()) == f"Inbox({str(tmp_path / 'howsure-inbox.db')!r}, queue='default')"
    monkeypatch.setenv("HOWSURE_INBOX", "named.db")
    assert "named.db" in repr(Inbox())


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("postgresql://u:hunter2@127.0.0.1:{port}/x", "is not available"),
        ("postgresql://u@127.0.0.1:{port}/x?password=hunter2", "is not available"),
        ("postgresql://u:a@hunter2@127.0.0.1:{port}/x", "as %40"),
        ("postgresql://u:hunter2/x", "is not like"),
        ("host=127.0.0.1 password=hunter2", "is not like"),
        ("mysql://u:hunter2@127.0.0.1:{port}/x", "SQLite or PostgreSQL"),
        ("sqlite://", "not memory"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, reason):
    pytest.importorskip("psycopg")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises((ValueError, InboxUnavailableError), match=reason) as caught:
            Inbox(url.format(port=closed.getsockname()[1]))
    assert "hunter2" not in str(caught.value)


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ImportError, match=r"howsure\[postgres\]"):
        Inbox("postgresql:///x")


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (path := tmp_path / "notes.txt").write_text("notes " * 100)
    with pytest.raises(InboxUnavailableError, match="not a database"):
        Inbox(path)
    assert path.read_text() == "notes " * 100
