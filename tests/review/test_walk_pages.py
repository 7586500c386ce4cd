"""The pages on which recorded cases are labelled."""

import re

import pytest
from langchain.agents import create_agent

from howsure import ConfidenceMiddleware
from howsure._cli import main
from howsure.testing import FakeEstimator, ScriptedChatModel
from tests.private import create_app, recorded, store_of

TestClient = pytest.importorskip("starlette.testclient").TestClient


def run(inbox, count, **options):
    scorer = FakeEstimator(lambda asked: 0.87 if int(asked.question[-1].text) % 4 else 0.63)
    gate = ConfidenceMiddleware(scorer, inbox=inbox, **options)
    agent = create_agent(ScriptedChatModel("It has shipped."), middleware=[gate])
    for n in range(count):
        agent.invoke({"messages": str(n)})
        gate.flush()  # so that the walk finds them in the same order each time
    home = "http://localhost"
    return TestClient(create_app(inbox), base_url=home, headers={"origin": home})


def words(response):
    return " ".join(re.sub("<[^>]+>", " ", response.text).split())


def test_labelling_shows_no_score_and_says_when_it_is_done(inbox):
    desk = run(inbox, 40, shadow=True)
    page = desk.get("/label?max_error=0.3")
    assert "0% of replies certified" in words(page)
    while action := re.search(r'id="decision".* action="([^"]+)"', page.text):
        assert not re.search(r"\b(87|63)%|0\.(87|63)|onfidence", page.text)
        page = desk.post(action[1].replace("&amp;", "&"), data={"type": "approve"})
    assert re.search("100% of replies .* would not help.* calibrate .*error=0.3", words(page))
    overview = words(desk.get("/recorded?max_error=0.3"))
    assert re.search("Recorded 40 .* 63% certified 0% .* 80% 25% .* 90% 100% –", overview)


def test_a_label_can_be_corrected_but_a_colleagues_is_not_overwritten(inbox):
    desk = run(inbox, 2, shadow=True)
    path = f"/label/{(id := recorded(inbox)[0].id)}"
    assert desk.get(f"/reviews/{id}").url.path == path
    for form, stored in (
        ({"type": "skip"}, "reject"),
        ({"type": "approve"}, "reject"),
        ({"type": "edit", "answer": "", "again": "yes"}, "reject"),
        ({"type": "approve", "again": "yes"}, "approve"),
    ):
        desk.post(path, data=form)
        assert inbox.get(id).decision["type"] == stored
    assert desk.get(f"/reviews/{id}").status_code == 200


def test_a_review_that_waits_is_decided_only_in_the_queue(inbox):
    desk = run(inbox, 1, on_low="queue", audit_rate=1)
    (review,) = inbox.pending()
    assert f"/reviews/{review.id}" in desk.get("/label").text
    assert desk.post(f"/label/{review.id}", data={"type": "approve"}).status_code == 409


def test_a_mistake_names_its_cause(inbox, capsys):
    desk, place = run(inbox, 1, shadow=True), store_of(inbox).database.name
    assert "no calls to pay: it has replies" in desk.get("/label?tool=pay").text
    assert desk.get("/label?max_error=5").status_code == 400
    for command, cause in (
        (["label", "--inbox", place, "--tool", "pay"], "no calls to pay"),
        (["label"], "either a file or --inbox"),
        (["calibrate", "--inbox", place, "--out", place], "is the input"),
    ):
        assert main(command) == 1
        assert cause in capsys.readouterr().err
