import json

import pytest

from howsure._cli import main
from tests.private import Intake, store_of
from tests.scripts import THREAD
from tests.shop import ASK, change, gate, refund, resume, turn

BOTH = [refund(4000), refund(5, 8)]


@pytest.fixture
def agent(shop, inbox):
    agent = shop.agent(turn(*BOTH), turn(refund(40), refund(5, 8)), [gate(inbox=inbox)])
    agent.invoke(ASK, THREAD)
    return agent


@pytest.mark.parametrize(
    ("decision", "refunds", "outcome"),
    [
        ("approve", [5, 4000], "approved"),
        ("reject", [], "rejected"),
        ({"decisions": [change(refund(40)), {"type": "reject"}]}, [40], "edited"),
        ({"type": "edit", "answer": [None, refund(5, 8)]}, [5], "edited"),
    ],
)
def test_a_decision_runs_its_calls_once(shop, inbox, agent, apply, decision, refunds, outcome):
    (review,) = inbox.pending()
    assert (review.answer, review.question) == (BOTH, "Refund order 7.")
    inbox.decide(review.id, decision)
    assert [done.review.status for _ in range(2) for done in apply(agent)] == ["applied"]
    assert sorted(shop.refunds) == refunds
    (row,) = inbox.export()
    assert (row["outcome"], row["correct"]) == (outcome, outcome == "approved")


def test_a_direct_resume_is_recorded_and_cannot_overrule_the_inbox(shop, inbox, agent):
    (review,) = inbox.pending()
    inbox.decide(review.id, {"type": "edit", "answer": [None, refund(5, 8)]})
    with pytest.raises(ValueError, match="already edited"):
        agent.invoke(resume("approve", "approve"), THREAD)
    agent.invoke(resume("reject", "approve"), THREAD)
    assert (shop.refunds, inbox.get(review.id).status) == ([5], "direct")


def test_an_accepted_call_can_be_audited(shop, inbox):
    shop.sure([gate(inbox=inbox, audit_rate=1)]).invoke(ASK, THREAD)
    (audit,) = inbox.pending()
    assert inbox.decide(audit.id, "reject").status == "recorded"
    assert (audit.kind, audit.answer, shop.refunds) == ("audit", [refund(40)], [40])


def test_the_command_line(shop, inbox, tmp_path, capsys):
    agent = shop.unsure([gate(inbox=inbox)])
    agent.invoke(ASK, THREAD)
    command = ["review", "--inbox", str(tmp_path / "inbox.db")]
    main(command)
    assert "amount=4000" in capsys.readouterr().out
    editing = [*command, "decide", inbox.pending()[0].id, "edit", "--answer"]
    assert main([*editing, '{"order": 7, "amont": 40}'])
    assert "no argument 'amont'" in capsys.readouterr().err
    main([*editing, '{"order": 7, "amount": 40}'])
    inbox.apply(agent)
    assert shop.refunds == [40]


@pytest.mark.parametrize(("kind", "why"), [("review", "to one call"), ("audit", "takes a verdict")])
def test_the_page_refuses_a_response_that_would_not_mean_what_it_says(inbox, agent, kind, why):
    pytest.importorskip("howsure.review.web", exc_type=ImportError)
    from tests.review.test_review_page import client_for

    store_of(inbox).add({**inbox.pending()[0].case, "id": "copy"}, kind, None)
    one = {"type": "edit", "sheet": "", "do:f0": "respond", "respond:f0": "Paid."}
    form = one if kind == "audit" else {"type": "respond", "message": "Paid."}
    page = client_for(inbox).post("/reviews/copy", data=form)
    assert (why in page.text, inbox.get("copy").status) == (True, "open")


def test_results_are_in_the_order_of_the_calls_whichever_starts_first(inbox, agent):
    review = inbox.decide(inbox.pending()[0].id, "approve")
    for number, call in enumerate(reversed(BOTH)):
        Intake(inbox).executions.start(str(number), "batch", {**call, "id": "c"}, review.id)
    assert [each["args"] for each in inbox.get(review.id).results] == [c["args"] for c in BOTH]


def test_the_page_takes_calls_as_json(shop, inbox, agent):
    pytest.importorskip("howsure.review.web", exc_type=ImportError)
    from tests.review.test_review_page import client_for

    client, path = client_for(inbox), f"/reviews/{inbox.pending()[0].id}"
    short = client.post(path, data={"type": "edit", "answer": json.dumps([refund(40)])})
    assert (short.status_code, "each of the 2" in short.text) == (422, True)
    client.post(path, data={"type": "edit", "answer": json.dumps([refund(40), None])})
    assert 'class="number" value="40"' in client.get(path).text
    inbox.apply(agent)
    assert shop.refunds == [40]
