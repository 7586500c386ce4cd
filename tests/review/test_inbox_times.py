"""The time to undo, and expiry."""

from contextlib import suppress
from typing import ClassVar

import pytest
from pydantic import BaseModel, field_validator

from howsure import Inbox
from howsure.review import AlreadyDecidedError, _clock
from tests.private import Intake, Waiting, decide, store_of, undo
from tests.review.desk import at_once, gate_for, many, queue, statuses, thread
from tests.scripts import CITIES


@pytest.fixture
def heard():
    return []


@pytest.fixture
def inbox(database, heard):
    return Inbox(database, on_event=lambda event, review: heard.append(event))


@pytest.fixture
def gate(inbox):
    (gate := gate_for(inbox)).invoke(CITIES, thread("t"))
    return gate


def test_nothing_acts_on_a_decision_while_it_can_be_undone(inbox, gate, heard, later):
    store, edit = store_of(inbox), {"type": "edit", "answer": "Lyon"}
    mistake = decide(store, inbox.pending()[0], edit, "day", undo_for=60)
    assert (inbox.apply(gate, retry_now=True), list(inbox.export())) == ([], [])
    with pytest.raises(AlreadyDecidedError, match="already edited by day"):
        inbox.decide(mistake.id, "approve")
    assert undo(store, mistake)
    (review,) = inbox.pending()
    assert (review.decision, review.decided_by, review.draft) == (None, None, mistake.decision)
    assert (inbox.decided(), heard) == ([], ["opened"])

    final = decide(store, review, "approve", "day", undo_for=60)
    assert not undo(store, mistake)  # a second press must not take back the next decision
    later(61)
    assert not undo(store, final)
    (resumed,) = inbox.apply(gate)
    assert (resumed.result["answer"], heard) == ("Paris", ["opened", "decided", "applied"])


def test_undo_and_a_worker_with_a_fast_clock_have_one_winner(inbox):
    store = store_of(inbox)
    for id in many(inbox, [{}] * 12):
        review = decide(store, inbox.get(id), "approve", None, undo_for=60)
        undone, final = at_once(2, lambda n, r=review: store.confirm(r) if n else undo(store, r))
        assert undone != final
        assert inbox.get(id).status == ("open" if undone else "recorded")


def test_a_decision_outlives_the_server_that_took_it(inbox, database, later):
    first, second = many(inbox, [{}] * 2)
    for id in (first, second):
        decide(store_of(inbox), inbox.get(id), "approve", None, undo_for=5)
    later(6)
    assert Inbox(database).get(first).status == "recorded"
    assert [row["id"] for row in Inbox(database).export()] == [first, second]


class Order(BaseModel):
    items: int
    is_broken: ClassVar[bool] = False

    @field_validator("items")
    @classmethod
    def look_up(cls, items):
        if cls.is_broken:
            raise ConnectionError("the stock list is down")
        return items


def test_a_broken_validator_does_not_stop_the_sweep(inbox, later, monkeypatch):
    said = ('{"items": 1}', 50)
    id = queue(inbox, {"question": "?", "answer_type": Order}, said, said, kind="queued")
    edit = {"type": "edit", "answer": {"items": 2}}
    decide(store_of(inbox), inbox.get(id), edit, None, undo_for=5)
    monkeypatch.setattr(Order, "is_broken", True)
    later(6)
    assert inbox.apply(gate_for(inbox)) == []
    assert inbox.get(id).status == "recorded"


def test_an_expired_review_is_rejected_and_is_no_label(inbox, gate, heard, later):
    (review,) = inbox.pending()
    store_of(inbox).change(review.id, "open", expires_at=_clock.now())
    assert (inbox.pending(), inbox.claim()) == ([], None)
    (resumed,) = inbox.apply(gate)
    assert (resumed.result["outcome"], resumed.result["answer"]) == ("rejected", None)
    assert (resumed.review.expired, statuses([resumed])) == (True, ["applied"])
    assert (heard, list(inbox.export())) == (["opened", "expired", "applied"], [])
    assert inbox.decided(search="expired") == [resumed.review]


def test_nobody_can_approve_once_the_time_is_up(inbox, later):
    ids = many(inbox, [{"expires_in": 60, "metadata": {"team": "a"}}] * 3)
    seen_in_time = inbox.get(ids[0])
    assert inbox.claim(by="day") == seen_in_time
    later(61)
    assert Waiting(store_of(inbox), {"team": "a"}).page(9) == []
    for late in (
        lambda: decide(store_of(inbox), seen_in_time, "approve", None),
        lambda: inbox.decide(ids[1], "approve"),
    ):
        with pytest.raises(AlreadyDecidedError, match="already rejected because it expired"):
            late()
    assert Intake(inbox).record(ids[2], {"type": "approve"})["type"] == "reject"
    assert {(r.status, r.decision["type"]) for r in inbox.decided()} == {("recorded", "reject")}


@pytest.mark.parametrize("call", ["pending", "claim", "decided", "export"])
def test_an_application_with_no_worker_hears_of_expiries_and_verdicts(
    inbox, database, heard, later, call
):
    _, id = many(inbox, [{"expires_in": 60}, {}])
    Inbox(database).decide(id, "approve")
    later(61)
    getattr(inbox, call)()
    assert sorted(heard) == ["decided", "expired", "opened", "opened"]


def test_a_decision_made_in_time_stands(inbox, later):
    id = queue(inbox, kind="queued", expires_in=60)
    decide(store_of(inbox), inbox.get(id), "approve", None, undo_for=90)
    later(100)
    assert [row["outcome"] for row in inbox.export()] == ["approved"]


def test_expiry_and_a_reviewer_have_one_winner(inbox, heard):
    store = store_of(inbox)

    def approve(review):
        with suppress(AlreadyDecidedError):
            return decide(store, review, "approve", None)

    for id in many(inbox, [{"expires_in": 60}] * 12):
        review = inbox.get(id)
        heard.clear()
        approved, expired = at_once(2, lambda n, r=review: store.expire(r) if n else approve(r))
        assert (approved is None) == expired == inbox.get(id).expired
        assert heard == ["expired" if expired else "decided"]
