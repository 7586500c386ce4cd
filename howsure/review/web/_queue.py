"""The page of the queue, beside one review."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from howsure.review._inbox import Inbox, store_of
from howsure.review._lists import Waiting
from howsure.review._review import Review
from howsure.review.web._desk import NAME_COOKIE, desk_of
from howsure.review.web._details import details
from howsure.review.web._html import render, sentence
from howsure.review.web._view import Form, first

PAGE_SIZE = 25
_MOST_COUNTED = 1000


def show(
    request: Request, status: int = 200, typed: Form | None = None, **notes: object
) -> Response:
    """Return the page, with what was typed into it and any notes for its templates."""
    desk, query = desk_of(request), request.query_params
    try:
        id = request.path_params.get("id")
        page = read_page(desk.inbox, id, query.get("after"), query.get("done"))
    except LookupError as error:
        raise HTTPException(404, sentence(str(error))) from None
    name = first(typed, "by") if typed else unquote(request.cookies.get(NAME_COOKIE, ""))
    shown = {**page, **details(page["review"], typed), **notes}
    return render("inbox.html", status, **shown, reviewer=name, resumer=desk.resumer)


def go_on(request: Request, decided: Review) -> Response:
    """Send a reviewer from the review that they have decided to their next one."""
    following = desk_of(request).inbox.pending(1, decided)
    if not following:
        return RedirectResponse(f"/?done={decided.id}", 303)
    after = request.query_params.get("after")
    query = {"done": decided.id, **({"after": after} if after else {})}
    return RedirectResponse(f"/reviews/{following[0].id}?{urlencode(query)}", 303)


def read_page(
    inbox: Inbox, id: str | None = None, after: str | None = None, done: str | None = None
) -> dict[str, Any]:
    """Make every query of a page. None reads more rows as the inbox grows."""
    found = inbox.pending(PAGE_SIZE + 1, after)
    if after and not found:
        found, after = inbox.pending(PAGE_SIZE + 1), None
    queue = found[:PAGE_SIZE]
    store = store_of(inbox)
    count = Waiting(store).count(_MOST_COUNTED)
    last = None
    with suppress(LookupError):
        last = inbox.get(done) if done else None
    return {
        "name": store.queue,
        "queue": queue,
        "after": after,
        "more": len(found) > PAGE_SIZE,
        "count": f"{count - 1}+" if count == _MOST_COUNTED else str(count),
        "review": inbox.get(id) if id else next(iter(queue), None),
        "failures": store.failures(5),
        "done": last if last and last.decision else None,
    }


ROUTES = [Route("/", show), Route("/reviews/{id}", show)]
