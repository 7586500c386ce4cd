"""The desk inside a team's own application."""

import re
from contextlib import asynccontextmanager
from contextvars import ContextVar

import pytest

from howsure.review import review_app
from tests.review.desk import agent_for, ask, last_words, many, queue, wait_until_applied

pytest.importorskip("fastapi")

import fastapi
from fastapi.testclient import TestClient

HOME = "https://shop.example"
APPROVE = {"type": "approve", "by": "someone else"}


def staff(request):
    return request.headers.get("x-staff")


async def staff_later(request):
    return request.app.state.names.get(request.headers.get("x-staff"))


def client_for(desk, path="/review", name="day-shift", **options):
    host = fastapi.FastAPI(**options)
    host.state.names = {"day-shift": "day-shift"}
    host.mount(path, desk)
    return TestClient(host, base_url=HOME, headers={"origin": HOME, "x-staff": name})


@pytest.mark.parametrize("user", [staff, staff_later, lambda request: staff_later(request)])
@pytest.mark.parametrize(("path", "root"), [("", ""), ("/a/b", "/a/b"), ("/{id}/r", "/7/r")])
def test_every_address_is_under_the_mount_and_the_host_names_the_reviewer(inbox, user, path, root):
    first, _ = many(inbox, [{"metadata": {"team": "a"}}] * 2)
    client = client_for(review_app(inbox, user=user), path)
    pages = [client.get(f"{root}/"), client.post(f"{root}/reviews/{first}", data=APPROVE)]
    pages += [client.get(root + page) for page in (f"/reviews/{first}", "/decided", "/statistics")]
    text = "".join(page.raise_for_status().text for page in pages)
    assert all(a.startswith(f"{root}/") for a in re.findall('(?:href|src|action)="(.*?)"', text))
    assert all(client.get(file).is_success for file in set(re.findall(r'"(\S*/static/.*?)"', text)))
    assert (inbox.get(first).decided_by, 'name="by"' in text) == ("day-shift", False)
    assert not client.cookies


@pytest.mark.parametrize("name", [None, "", " ", False])
def test_a_request_with_no_name_sees_and_changes_nothing(inbox, name):
    id, client = queue(inbox), client_for(review_app(inbox, user=lambda request: name))
    ends = ["", "/files/0", "/undecided", "/draft", "/hold", "/skip", "/undo", "/dismiss"]
    for path in ["/", "/decided", "/statistics", "/sign-in", *(f"/reviews/{id}{e}" for e in ends)]:
        for method in ("GET", "POST"):
            response = client.request(method, f"/review{path}", data=APPROVE)
            assert (response.status_code, "Which city" in response.text) == (401, False)
    assert inbox.claim().id == id


@pytest.mark.parametrize(
    "headers", [{"origin": "https://x.example"}, {"sec-fetch-site": "same-site"}]
)
def test_a_post_from_another_origin_is_refused(inbox, headers):
    id, client = queue(inbox), client_for(review_app(inbox, user=staff))
    response = client.post(f"/review/reviews/{id}", data=APPROVE, headers=headers)
    assert (response.status_code, inbox.get(id).status) == (403, "open")
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_the_host_may_send_a_visitor_to_its_own_sign_in(inbox):
    def user(request):
        raise fastapi.HTTPException(303, headers={"Location": "/login"})

    response = client_for(review_app(inbox, user=user)).get("/review/", follow_redirects=False)
    assert (response.status_code, response.headers["location"]) == (303, "/login")


def test_mistakes_are_named(inbox):
    with pytest.raises(TypeError, match="user is a function"):
        review_app(inbox, user=None)
    with pytest.raises(TypeError, match="inbox must be an Inbox"):
        review_app("inbox.db", user=staff)
    with pytest.raises(TypeError, match="a name or None, not dict"):
        client_for(review_app(inbox, user=lambda request: {"id": 1})).get("/review/")


def test_threads_are_resumed_with_no_lifespan_and_outside_any_requests_context(inbox):
    visitor, seen = ContextVar("visitor", default=None), []
    agent = agent_for(inbox, on_finish=lambda: seen.append(visitor.get()))
    desk = review_app(inbox, agent, user=staff)

    async def noting(scope, receive, send):
        visitor.set("day-shift")
        await desk(scope, receive, send)

    with client_for(noting) as client:
        ask(agent, "q")
        client.get("/review/")
        inbox.decide(inbox.pending()[0].id, "approve")
        wait_until_applied(inbox)
    assert (last_words(agent), seen) == ("Paris", [None])


def test_a_final_decision_is_applied_with_its_request(inbox):
    ask(agent := agent_for(inbox), "q")
    client = client_for(review_app(inbox, agent, user=staff))
    client.post(f"/review/reviews/{inbox.pending()[0].id}", data=APPROVE)
    assert last_words(agent) == "Paris"


def test_in_the_hosts_lifespan_it_needs_no_request_and_ends_in_good_order(inbox):
    desk = review_app(inbox, agent := agent_for(inbox), user=staff)

    @asynccontextmanager
    async def lifespan(host):
        async with desk.running():
            yield

    ask(agent, "q", "before")
    inbox.decide(inbox.pending()[0].id, "approve")
    with client_for(desk, lifespan=lifespan) as client:
        wait_until_applied(inbox)
        ask(agent, "q")
        client.post(f"/review/reviews/{inbox.pending()[0].id}", data={**APPROVE, "undo": "yes"})
    assert last_words(agent) == "Paris"
