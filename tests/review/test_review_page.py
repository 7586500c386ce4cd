import html
import re

import pytest
from pydantic import BaseModel
from sqlalchemy import text

from howsure import Question, create_estimator
from howsure.testing import ScriptedChatModel
from tests.private import new_case, store_of
from tests.review.desk import agent_for, ask, queue
from tests.scripts import CITIES, SUM, says

pytest.importorskip("howsure.review.web", exc_type=ImportError)

from starlette.testclient import TestClient

from tests.private import create_app

HOME = "http://localhost:8765"
TOKEN = "sixteen-characters-or-more"


class Order(BaseModel):
    items: int


def client_for(inbox, **options):
    return TestClient(create_app(inbox, **options), base_url=HOME, headers={"origin": HOME})


@pytest.fixture
def client(inbox):
    return client_for(inbox)


@pytest.mark.parametrize(
    ("question", "said", "typed", "stored"),
    [
        (CITIES, "A", "2", "Nice"),
        ({"question": "?", "choices": [2, 1, 0]}, "A", "2", 0),
        (SUM, "41", "42", 42),
        ({"question": "?", "answer_type": "boolean"}, "yes", "1", False),
        ({"question": "?"}, "one", "two\r\nlines", "two\nlines"),
        ({**CITIES, "answer_type": "labels"}, "A", ["1", "2"], ["Lyon", "Nice"]),
        ({**CITIES, "answer_type": "labels"}, "A", [], []),
        (
            {"question": "Lyon, Nice", "answer_type": "entities"},
            '["Lyon"]',
            "Lyon\r\nNice\r\n",
            ["Lyon", "Nice"],
        ),
        ({"question": "?", "answer_type": Order}, '{"items": 1}', '{"items": 2}', {"items": 2}),
    ],
)
def test_each_answer_type_has_an_editor(inbox, client, question, said, typed, stored):
    id = queue(inbox, question, (said, 50), (said, 50))
    assert re.search('name="(answer|f/items)"', client.get("/").text)
    page = client.post(f"/reviews/{id}", data={"type": "edit", "answer": typed, "by": "día"})
    assert "Nothing is waiting" in page.text
    assert 'value="día"' in page.text
    assert [row["reviewer_answer"] for row in inbox.export()] == [stored]
    assert "This was edited by día" in client.get(f"/reviews/{id}").text


def test_all_text_is_escaped(inbox, client):
    markup = '"></textarea><script>{{ 7*7 }}</script>'
    question = {"question": [("system", markup), ("user", markup)], "context": markup}
    id = queue(inbox, question, (markup, 50), TimeoutError(markup))
    pages = [client.get("/")]
    for _ in range(2):
        form = {"type": "respond", "message": markup, "by": markup}
        pages.append(client.post(f"/reviews/{id}", data=form))
    for page in pages:
        assert "<script>" not in page.text
        assert markup in html.unescape(page.text)
        assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert "Lost: failed" in pages[0].text


def test_a_bad_edit_and_a_lost_race_keep_what_was_typed(inbox, client):
    id = queue(inbox, SUM, (41, 50), (41, 50))
    page = client.post(
        f"/reviews/{id}", data={"type": "edit", "answer": "about forty or so, I think"}
    )
    assert (page.status_code, inbox.get(id).status) == (422, "open")
    assert 'value="about forty or so, I think"' in page.text
    inbox.decide(id, "reject", by="night-shift")
    page = client.post(f"/reviews/{id}", data={"type": "edit", "answer": "42"})
    assert page.status_code == 409
    assert "already rejected by night-shift" in page.text
    assert "<pre>42</pre>" in page.text


def test_no_answer_cannot_be_approved(inbox, client):
    queue(inbox, CITIES, "", "")
    page = client.get("/").text
    assert ("No reply could be used" in page, 'value="approve"' in page) == (True, False)


def test_the_evidence_shows_each_hint(inbox, client):
    estimator = create_estimator(ScriptedChatModel(says("A", 50)), "hybrid", samples=2, seed=0)
    estimate = estimator.invoke(CITIES)
    store_of(inbox).add(new_case(Question(**CITIES), estimate), "review", "t")
    page = html.unescape(client.get("/").text)
    assert page.count("stated 50%") == 3
    assert all(f"Misleading hint: {sample.hint}" in page for sample in estimate.samples[1:])


def test_a_long_queue_is_paged(inbox, client):
    case = inbox.get(queue(inbox)).case
    for n in range(29):
        store_of(inbox).add({**case, "id": f"{n:02}"}, "review", "t")
    assert client.get("/").text.count("<li>") == 25
    assert 'href="/?after=23"' in client.get("/").text
    assert client.get("/?after=23").text.count("<li>") == 5
    assert client.get("/reviews/unknown").status_code == 404


def test_a_failed_resume_is_shown(inbox, client):
    ask(agent := agent_for(inbox, on_finish=lambda: 1 / 0), "q")
    inbox.decide(inbox.pending()[0].id, "approve")
    inbox.apply(agent)
    assert "the run failed: ZeroDivisionError" in client.get("/").text


def test_a_decision_can_be_sent_again_when_the_database_is_down(inbox, client):
    id = queue(inbox)
    with inbox._store.database.connect() as connection:
        connection.execute(text("ALTER TABLE howsure_reviews RENAME TO away"))
    assert client.get("/").status_code == 503
    page = client.post(f"/reviews/{id}", data={"type": "respond", "message": "My words"})
    assert (page.status_code, 'value="My words"' in page.text) == (503, True)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "http://localhost:1"},
        {"origin": "null"},
        {"origin": ""},
        {"sec-fetch-site": "same-site"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
    ],
)
def test_a_post_from_elsewhere_is_refused(inbox, client, headers):
    id = queue(inbox)
    response = client.post(f"/reviews/{id}", data={"type": "approve"}, headers=headers)
    assert (response.status_code, inbox.get(id).status) == (403, "open")


def test_only_loopback_names_are_answered(client):
    hosts = {"[::1]:1": 200, "127.0.0.1": 200, "localhost.example": 403, "[": 403}
    assert {h: client.get("/", headers={"host": h}).status_code for h in hosts} == hosts


def test_a_token_guards_reading_and_deciding(inbox):
    id, client = queue(inbox), client_for(inbox, token=TOKEN)
    assert client.post("/sign-in", data={"token": "wröng"}).status_code == 401
    assert client.post(f"/reviews/{id}", data={"type": "approve"}).status_code == 401
    assert "Which city?" not in client.get("/").text
    assert "Which city?" in client.post("/sign-in", data={"token": TOKEN}).text
    assert TOKEN not in str(dict(client.cookies))


@pytest.mark.parametrize(
    "elsewhere",
    ["//other.example", "/\\other.example", "/\t/other.example", "http://other.example"],
)
def test_signing_in_returns_to_the_page_that_was_asked_for_and_to_no_other_site(inbox, elsewhere):
    client, path = client_for(inbox, token=TOKEN), "/reviews/3f2a?where=team%3Db%C3%A4"
    assert f'name="next" value="{path}"' in client.get(path).text
    assert f'value="{path}"' in client.post("/sign-in", data={"token": "", "next": path}).text
    for given, found in [(path, path), (elsewhere, "/")]:
        form = {"token": TOKEN, "next": given}
        assert (
            client.post("/sign-in", data=form, follow_redirects=False).headers["location"] == found
        )


def test_a_decimal_comma_is_refused_beside_its_field(inbox, client):
    id = queue(inbox, SUM, (41, 50), (41, 50))
    page = client.post(f"/reviews/{id}", data={"type": "edit", "answer": "7,25"})
    assert (page.status_code, 'value="7,25" aria-invalid="true"' in page.text) == (422, True)
    page = client.post(f"/reviews/{id}", data={"type": "respond", "message": "1,250"})
    assert (page.status_code, "write 1250 or 1.250" in page.text) == (422, True)
