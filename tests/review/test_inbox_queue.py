"""Order, filters, leases and the list of what was decided."""

from random import Random

import pytest

from howsure import Inbox
from tests.private import Leases, Reviewer, decide, store_of, undo
from tests.review.desk import at_once, many, queue


@pytest.fixture
def inbox(database):
    return Inbox(database)


def ids_of(reviews):
    return [review.id for review in reviews]


@pytest.mark.parametrize("wanted", [{}, {"team": "a"}, {"team": "a", "tier": 1}])
def test_pages_follow_priority_and_age_while_reviews_are_decided(inbox, wanted):
    random = Random(0)
    options = [
        {
            "priority": random.choice([-1, 0, 0, 2.5, 10]),
            "metadata": {"team": random.choice("aab"), "tier": random.choice([1, 1, 2])},
        }
        for _ in range(24)
    ]
    rows = sorted(zip(many(inbox, options), options, strict=True), key=lambda r: -r[1]["priority"])
    seen, page = [], inbox.pending(3, metadata=wanted)
    while page:
        seen += page
        inbox.decide(page[-1].id, "approve")
        page = inbox.pending(3, page[-1].id, metadata=wanted)
    found = [(r.id, {"priority": r.priority, "metadata": r.metadata}) for r in seen]
    assert found == [row for row in rows if wanted.items() <= row[1]["metadata"].items()]
    assert len(found) > 3


def test_a_filter_takes_whole_values_of_this_queue(inbox, database):
    values = ["a", "ab", "A", "%", "客户\0", 7, True, None, "x" * 10_000]
    ids = many(inbox, [{"metadata": {"key": value}} for value in values])
    for id, value in zip(ids, values, strict=True):
        assert ids_of(inbox.pending(metadata={"key": value})) == [id]
    assert ids_of(inbox.pending(metadata={"key": "7"})) == [ids[5]]
    assert inbox.pending(metadata={"other": "a"}) == []
    assert Inbox(database, queue="other").pending(metadata={"key": "a"}) == []


def test_a_review_that_opens_again_is_in_its_filter_again(inbox):
    (id,), store = many(inbox, [{"metadata": {"team": "a"}}]), store_of(inbox)
    decided = decide(store, inbox.get(id), "approve", None, undo_for=60)
    assert inbox.pending(metadata={"team": "a"}) == []
    undo(store, decided)
    assert ids_of(inbox.pending(metadata={"team": "a"})) == [id]


def test_each_reviewer_has_their_own_until_the_lease_lapses(inbox, later):
    low, high = many(inbox, [{}, {"priority": 1}])
    assert ids_of([inbox.claim(by="day"), inbox.claim(by="night")]) == [high, low]
    assert (inbox.claim(by="late"), inbox.claim()) == (None, None)
    assert len(inbox.pending()) == 2
    later(200)
    assert inbox.claim(by="night").id == low  # which renews it
    later(200)
    assert inbox.claim(by="late").id == high
    assert inbox.claim(by="day") is None


def test_a_reviewer_keeps_theirs_when_a_more_urgent_one_comes(inbox):
    first = queue(inbox, metadata={"team": "a"})
    inbox.claim(by="day")
    urgent = queue(inbox, priority=9, metadata={"team": "b"})
    assert inbox.claim(by="day").id == first
    assert inbox.claim(by="day", metadata={"team": "b"}).id == urgent
    assert inbox.claim(by="night").id == first


def test_a_review_is_given_back_skipped_or_decided_by_anyone(inbox, later):
    first, second, third = many(inbox, [{}] * 3)
    inbox.release(inbox.claim(by="day").id)
    assert inbox.claim(by="day").id == first
    inbox.release(first, skip=True)
    assert inbox.claim(by="day").id == second
    assert inbox.claim(by="night").id == first
    inbox.decide(second, "approve", by="lead")
    assert inbox.claim(by="day").id == third
    inbox.decide(third, "approve")
    later(1800)
    assert inbox.claim(by="day") is None
    later(1801)
    assert inbox.claim(by="day").id == first


def test_racing_reviewers_never_get_the_same_review(inbox, database):
    ids = many(inbox, [{}] * 30)

    def work(n):
        own, done = Inbox(database), []
        while review := own.claim(by=f"desk-{n}" if n % 2 else None):
            done.append(own.decide(review.id, "approve").id)
        return done

    assert sorted(id for done in at_once(6, work) for id in done) == ids


def test_one_reviewer_asking_twice_at_once_holds_one(inbox):
    first, _ = many(inbox, [{}] * 2)
    assert at_once(4, lambda n: inbox.claim(by="day").id) == [first] * 4


def test_opening_a_review_takes_it_only_if_it_is_free(inbox):
    (first, second), leases = many(inbox, [{}] * 2), Leases(store_of(inbox))
    one, other = Reviewer("1", "desk"), Reviewer("2", "desk")
    assert [leases.take(who, first, 60) for who in (one, other)] == [one, one]
    leases.take(one, second, 60, displace=False)
    leases.skip(other, first)
    assert leases.holders() == {first: one}
    leases.take(one, second, 60)
    assert leases.holders() == {second: one}


def test_decided_reviews_are_paged_newest_first(inbox):
    ids = many(inbox, [{}] * 6)
    order = [ids[n] for n in (3, 0, 4, 1, 2)]
    for id in reversed(order):
        inbox.decide(id, "approve")
    assert ids_of(inbox.decided(limit=3)) == order[:3]
    assert ids_of(inbox.decided(3, order[2])) == order[3:]
    with pytest.raises(LookupError, match="is not decided"):
        inbox.decided(after=ids[5])


def test_a_search_finds_plain_words_in_any_language(inbox):
    found_by = {
        "Is 50% off allowed?": ["%", "50% off", "ALLOWED is"],
        "Is 500 off_peak\\a/b?": ["_", "\\", "/", "500"],
        "Wo ist die Straße?": ["STRASSE"],
        "Где ВОЗВРАТ денег?": ["возврат"],
        "ΟΔΌΣ Ερμού": ["οδος"],
        "İstanbul cafe\u0301": ["istanbul", "CAFÉ", "cafe"],
        "退款请求 \uff21\uff22\uff23\uff38": ["退款", "abcx"],
        "환불 요청\0🙂": ["환불", "🙂"],
    }
    for id in many(inbox, [{"question": question} for question in found_by]):
        inbox.decide(id, "approve")
    for question, searches in found_by.items():
        for search in searches:
            assert [r.question for r in inbox.decided(search=search)] == [question], search
    assert inbox.decided(search="5_0") == inbox.decided(search="off 退款") == []
    assert len(inbox.decided(search=" \0 ")) == len(found_by)


def test_a_search_covers_the_whole_decision(inbox):
    asked = {"question": "Who signed?", "context": "Invoice INV-77"}
    id = queue(inbox, asked, ("Eliot", 50), ("Eliot", 50), metadata={"customer": "Acme"})
    inbox.decide(id, {"type": "edit", "answer": "Evans", "message": "A pen name"}, by="Zoë")
    inbox.decide(queue(inbox), "reject")
    for search in ["inv-77", "eliot", "evans", "pen name", "zoë", "acme", "edited", id[:8]]:
        assert ids_of(inbox.decided(search=search)) == [id], search
    assert inbox.decided(search=id[4:12]) == []  # or a number would be found in many an id


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda inbox: inbox.claim(lease=0), "positive number of seconds"),
        (lambda inbox: inbox.claim(lease=float("inf")), "positive number of seconds"),
        (lambda inbox: inbox.claim(by=7), "reviewer's name"),
        (lambda inbox: inbox.pending(metadata="team=a"), "metadata is a dict"),
        (lambda inbox: inbox.decided(limit=0), "at least 1"),
        (lambda inbox: inbox.decided(search=7), "search is text"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, call, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        call(Inbox(tmp_path / "inbox.db"))
