import re
from datetime import timedelta

import pytest

from howsure import Inbox, create_estimator, create_gate, fit_policy
from howsure.evals import watch
from howsure.testing import ScriptedChatModel
from tests.private import (
    ask_again,
    decide,
    drop,
    now,
    policies_in,
    recount,
    reopened,
    store_of,
    undo,
)
from tests.review.desk import at_once, many, queue
from tests.scripts import says

pytest.importorskip("howsure.review.web", exc_type=ImportError)

from starlette.testclient import TestClient

from howsure.review.web import statistics
from tests.private import create_app


def cards(inbox):
    """Return the words on each card of the page."""
    html = TestClient(create_app(inbox), base_url="http://localhost").get("/statistics").text
    sections = re.findall(r"(?s)<section.*?</section>", html)
    return [" ".join(re.sub("<[^>]+>", " ", section).split()) for section in sections]


def policy_for(max_error):
    return fit_policy([True] * 100, [0.9] * 100, max_error)


def audit(inbox, policy, decisions):
    estimator = create_estimator(ScriptedChatModel(says("A", 90)), "vanilla", choices=["x", "y"])
    gate = create_gate(estimator, policy=policy, on_low="flag", inbox=inbox, audit_rate=1.0)
    for decision in decisions:
        gate.invoke("Which?")
        if decision:
            inbox.decide(inbox.pending()[-1].id, decision)


def test_it_shows_the_size_and_age_of_this_queue(database):
    inbox = Inbox(database)
    assert cards(inbox)[0].endswith("Waiting 0 Oldest was queued – Closed in the last day 0")
    for hours in (0, 0, 2, 200):
        store_of(inbox).change(queue(inbox), "open", created_at=now() - timedelta(hours=hours))
    inbox.decide(queue(inbox), "reject")
    queue(Inbox(database, queue="other"))
    size, errors = cards(inbox)
    assert "Waiting 4 Oldest was queued 8 d ago Closed in the last day 1" in size
    assert size.endswith("Under an hour 2 An hour to a day 1 A day to a week 0 Older 1")
    assert errors.startswith("No audits and no policy")


def test_drift_shows_beside_a_good_record_and_on_the_queues_page(inbox):
    desk, policy = TestClient(create_app(inbox), base_url="http://localhost"), policy_for(0.05)
    audit(inbox, policy, ["approve"] * 150)
    assert "drifted" not in desk.get("/").text
    audit(inbox, policy, ["reject"] * 8 + [None])
    assert "The error has drifted." in desk.get("/").text
    assert re.search("8 of 158 audits Lately 16.0% 8 of the last 50 .* drifted", cards(inbox)[1])
    page, wrong = desk.get("/statistics").text, inbox.decided()[0]
    assert all(f"/reviews/{each.id}" in page for each in (wrong, *inbox.pending()))
    for each in inbox.decided(8):  # the verdicts were mistakes
        undo(store_of(inbox), each)
    assert "drifted" not in desk.get("/").text


def test_the_size_is_exact_where_the_other_counts_stop(inbox, monkeypatch):
    monkeypatch.setattr(statistics, "MOST_COUNTED", 3)
    for id in many(inbox, [{}] * 9)[:4]:
        inbox.decide(id, "approve")
    assert re.search(r"Waiting 5 .* last day 2\+ Under an hour 2\+ An hour", cards(inbox)[0])


def test_the_kept_counts_follow_every_change(database, later):
    store = store_of(inbox := Inbox(database))

    def counts():
        kept = [use[:3] for use in policies_in(store)]
        with store.database.transaction() as connection:
            recount(connection)
        assert kept == [use[:3] for use in policies_in(store)]
        return kept[0][1:]

    audits = at_once(4, lambda n: queue(inbox, kind="audit"))
    refused, dropped, _ = queue(inbox), queue(inbox), queue(inbox, expires_in=60)
    assert counts() == (7, (0, 0, 4))
    at_once(4, lambda n: inbox.decide(audits[n], "reject" if n else "approve") if n < 3 else None)
    undo(store, decide(store, inbox.get(audits[3]), "approve", None, undo_for=6))
    store.change(refused, "decided", **reopened(inbox.decide(refused, "approve"), "no"))
    drop(store, dropped, None)
    assert counts() == (3, (1, 2, 1))
    ask_again(store, dropped, None)
    decide(store, inbox.get(audits[3]), "approve", None, undo_for=6)
    later(60)
    store.sweep()
    assert counts() == (2, (2, 2, 0))


def test_each_policy_is_held_against_its_own_audits_alone(database):
    inbox, old, new = Inbox(database), policy_for(0.05), policy_for(0.5)
    audit(inbox, None, ["approve", "reject"])
    audit(inbox, old, ["reject"] * 3 + ["approve", None])
    audit(inbox, new, ["approve"] * 10)
    case = {**inbox.decided()[0].case, "id": "0" * 32}
    store_of(inbox).add(case, "queued", None)
    inbox.decide(case["id"], "reject")

    _, latest, earlier, plain = cards(inbox)
    assert f"Policy {new.id[:8]}" in latest
    assert "0.0% 0 of 10 audits" in latest
    assert "at most 50%" in latest
    assert "The audits confirm the promise" in latest
    interval = "{:.1%} to {:.1%}".format(*watch(inbox, old).interval)
    assert f"75.0% 3 of 4 audits 95% interval {interval} Promise at most 5%" in earlier
    assert "The audits contradict the promise" in earlier
    assert "Audits with no verdict: 1." in earlier
    assert "50.0% 1 of 2 audits" in plain
    assert "plain threshold, which promises nothing" in plain


@pytest.mark.parametrize(
    ("kind", "lacking", "decision", "words"),
    [
        ("queued", None, "reject", "There are no audits, so the error is not known"),
        ("audit", None, None, "No audit has a verdict yet"),
        ("audit", None, "approve", "neither confirm nor contradict"),
        ("audit", "max_error", "approve", "do not record the policy’s promise"),
    ],
)
def test_it_says_what_is_not_known(inbox, tmp_path, kind, lacking, decision, words):
    audit(source := Inbox(tmp_path / "source.db"), policy_for(0.05), [None])
    case = {name: value for name, value in source.pending()[0].case.items() if name != lacking}
    store_of(inbox).add(case, kind, None)
    if decision:
        inbox.decide(case["id"], decision)
    assert words in cards(inbox)[1]
