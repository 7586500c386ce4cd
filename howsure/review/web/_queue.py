"""The page of the queue, beside the review that is the reviewer's own."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from howsure._core.display import as_text
from howsure.review._inbox import Inbox, store_of
from howsure.review._leases import Claims
from howsure.review._queries import Waiting
from howsure.review._resume import failures
from howsure.review._review import Review
from howsure.review.web._desk import NAME_COOKIE, desk_of
from howsure.review.web._details import details
from howsure.review.web._html import render, sentence
from howsure.review.web._view import Form, first
from howsure.review.web._visit import Visit

PAGE_SIZE = 25
MOST_COUNTED = 1000
_MOST_COUNTED_IN_A_FILTER = 100


def show(
    request: Request,
    status: int = 200,
    typed: Form | None = None,
    mistake: ValueError | None = None,
    **notes: object,
) -> Response:
    """Return the page, with what was typed into it and any notes for its templates."""
    desk, visit = desk_of(request), Visit.of(request)
    try:
        id = request.path_params.get("id")
        page = read_page(desk.inbox, visit, id, request.query_params.get("done"))
    except LookupError as error:
        raise HTTPException(404, sentence(str(error))) from None
    name = first(typed, "by") if typed else unquote(request.cookies.get(NAME_COOKIE, ""))
    shown = {**page, **details(page["review"], typed, mistake), **notes}
    response = render("inbox.html", status, **shown, reviewer=name, resumer=desk.resumer)
    return visit.remember(response)


def go_on(request: Request, decided: Review | None = None) -> Response:
    """Send a reviewer to their own next review, with word of the one that they have decided."""
    visit = Visit.of(request)
    following = _own_review(desk_of(request).inbox, visit)
    path = f"/reviews/{following.id}" if following else "/"
    query = visit.query(done=decided.id if decided else None)
    return visit.remember(RedirectResponse(path + query, 303))


def read_page(
    inbox: Inbox, visit: Visit, id: str | None = None, done: str | None = None
) -> dict[str, Any]:
    """Make every query of a page, and hold its review. None reads more as the inbox grows."""
    store, after = store_of(inbox), visit.after
    waiting, claims = Waiting(store, visit.metadata), Claims(store)
    found = waiting.page(PAGE_SIZE + 1, inbox.get(after) if after else None)
    if after and not found:
        found, after = waiting.page(PAGE_SIZE + 1), None
    review = inbox.get(id) if id else found[0] if after else None
    if review is None:
        review = _own_review(inbox, visit)
    elif review.status == "open":
        claims.take(visit.reviewer, review.id, visit.lease)
    most = _MOST_COUNTED_IN_A_FILTER if visit.metadata else MOST_COUNTED
    count = waiting.count(most)
    pairs = {f"{key}={as_text(value)}" for item in found for key, value in item.metadata.items()}
    others = {id: who for id, who in claims.holders().items() if who.key != visit.reviewer.key}
    last = None
    with suppress(LookupError):
        last = inbox.get(done) if done else None
    return {
        "name": store.queue,
        "visit": visit,
        "here": visit.query(after=after),
        "queue": found[:PAGE_SIZE],
        "after": after,
        "more": len(found) > PAGE_SIZE,
        "count": f"{count - 1}+" if count == most else str(count),
        "review": review,
        "others": others,
        "suggestions": sorted(pairs),
        "failures": failures(store, 5),
        "done": last if last and last.decision else None,
    }


def _own_review(inbox: Inbox, visit: Visit) -> Review | None:
    return Claims(store_of(inbox)).take_next(visit.reviewer, visit.metadata, visit.lease)


ROUTES = [Route("/", show), Route("/reviews/{id}", show)]
