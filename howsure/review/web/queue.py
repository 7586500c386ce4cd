"""The routes of the queue: a reviewer's next review, their decision, and what was decided."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from howsure._core.display import as_text
from howsure._core.tools import are_calls
from howsure._gate.decisions import result_of
from howsure.review._inbox import Inbox, store_of
from howsure.review._leases import Claims
from howsure.review._queries import Waiting, decided_page, end_of_stretch
from howsure.review._resume import dismiss, failures
from howsure.review._review import AlreadyDecidedError, Review
from howsure.review._store import UNDO_SECONDS, decide, undo
from howsure.review.web.attachments import serve
from howsure.review.web.auth import NAME_COOKIE, Visit
from howsure.review.web.form import decision_from
from howsure.review.web.pages import Form, first, read_form, render, sentence
from howsure.review.web.review import answer_details, details

if TYPE_CHECKING:
    from howsure.review.web.app import Resumer
PAGE_SIZE = 25
MOST_COUNTED = 1000
_MOST_COUNTED_IN_A_FILTER = 100
_STRETCH = 500  # the decided reviews that one request searches


@dataclass(frozen=True)
class Desk:
    """What the server was started with."""

    inbox: Inbox
    resumer: "Resumer"

    def decide(self, review: Review, decision: Mapping[str, Any], form: Form) -> Review:
        """Store a form's decision. The page asks for time to undo it, and a script need not."""
        undo_for = UNDO_SECONDS if first(form, "undo") else 0
        return decide(store_of(self.inbox), review, decision, first(form, "by"), undo_for)


def desk_of(request: Request) -> Desk:
    """Return the desk that a request was made to."""
    desk: Desk = request.app.state.desk
    return desk


def review_of(request: Request) -> Review:
    """Return the review that a request's path names."""
    try:
        return desk_of(request).inbox.get(request.path_params["id"])
    except LookupError as error:
        raise HTTPException(404, sentence(str(error))) from None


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


async def _decide(request: Request) -> Response:
    form = await read_form(request)
    request.state.typed = form
    response = await run_in_threadpool(_store, request, form)
    desk_of(request).resumer.wake()
    name = quote(first(form, "by").strip()[:100])
    response.set_cookie(NAME_COOKIE, name, max_age=365 * 86400)
    return response


def _store(request: Request, form: Form) -> Response:
    review = review_of(request)
    try:
        desk_of(request).decide(review, decision_from(review, form), form)
    except AlreadyDecidedError as error:
        return show(request, 409, form, winner=error.review)
    except ValueError as error:
        return show(request, 422, form, mistake=error)
    return for_script(request, go_on(request, review))


def for_script(request: Request, response: Response) -> Response:
    """Tell the page's script where to go, since it would load a redirect's target unseen."""
    if response.status_code == 303 and "howsure-script" in request.headers:
        response.status_code = 204
    return response


def redrawn(review: Review, form: Form) -> Response:
    """Return the form of a record or of calls, with what was typed and clicked. Nothing is kept."""
    return render("sheet.html", **answer_details(review, form))


async def _redraw(request: Request) -> Response:
    form = await read_form(request)
    return await run_in_threadpool(lambda: redrawn(review_of(request), form))


def _file(request: Request) -> Response:
    return serve(review_of(request).case, request.path_params["number"])


def _hold(request: Request) -> Response:
    """Renew the lease of an open page, and return what it should say of its review by now."""
    review, visit = review_of(request), Visit.of(request)
    holder = visit.reviewer
    if review.status == "open":
        claims = Claims(store_of(desk_of(request).inbox))
        # Of a reviewer's tabs, only one that they have come back to takes the hold from another.
        is_back = "back" in request.query_params
        holder = claims.take(visit.reviewer, review.id, visit.lease, displace=is_back)
    other = None if holder.key == visit.reviewer.key else holder
    return render("taken.html", review=review, holder=other, visit=visit)


def _skip(request: Request) -> Response:
    claims = Claims(store_of(desk_of(request).inbox))
    claims.release(review_of(request).id, Visit.of(request).reviewer, skip=True)
    return go_on(request)


def _undo(request: Request) -> Response:
    store, review, visit = store_of(desk_of(request).inbox), review_of(request), Visit.of(request)
    if review.status == "undoable":
        Claims(store).take(visit.reviewer, review.id, visit.lease)  # before others can see it
    if review.status == "open" or undo(store, review):
        return visit.remember(RedirectResponse(f"/reviews/{review.id}{visit.query()}", 303))
    return show(request, 409, is_too_late=True)


def _dismiss(request: Request) -> Response:
    dismiss(store_of(desk_of(request).inbox), review_of(request))
    return go_on(request)


def read_decided(inbox: Inbox, search: str = "", after: str | None = None) -> dict[str, Any]:
    """Make every query of the page. None reads more as the inbox grows."""
    store, start = store_of(inbox), inbox.get(after) if after else None
    store.sweep()
    end = end_of_stretch(store, _STRETCH, start) if search.strip() else None
    found = decided_page(store, PAGE_SIZE + 1, start, search, end)
    is_full = len(found) > PAGE_SIZE
    return {
        "name": store.queue,
        "found": found[:PAGE_SIZE],
        "search": search,
        "after": after,
        "last": found[PAGE_SIZE - 1] if is_full else end,
        "is_full": is_full,
    }


def _show(request: Request) -> Response:
    inbox, query = desk_of(request).inbox, request.query_params
    search = query.get("search", "")
    try:
        page = read_decided(inbox, search, query.get("after"))
    except LookupError:  # the page before ended on a decision that has since been undone
        page = read_decided(inbox, search)
    rows = [(r, r.decision and result_of(r.case, r.decision)) for r in page["found"]]
    return render("decided.html", rows=rows, size=PAGE_SIZE, changes=_changes, **page)


def _changes(old: Any, new: Any, path: str = "") -> list[tuple[str, Any, Any]]:
    """Return each place where an edit differs, since two records cut short would look alike."""
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(key, old.get(key), new.get(key)) for key in old | new]
    elif path and isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = [(str(n + 1), *pair) for n, pair in enumerate(zip(old, new, strict=True))]
    elif are_calls(old) and are_calls(new) and len(old) == len(new):
        parts = [(a["name"], a["args"], b["args"]) for a, b in zip(old, new, strict=True)]
    else:
        return [(path, old, new)]
    inner = (_changes(a, b, f"{path} {key}".strip()) for key, a, b in parts if a != b)
    return list(chain.from_iterable(inner))


ROUTES = [
    Route("/", show),
    Route("/reviews/{id}", show),
    Route("/reviews/{id}", _decide, methods=["POST"]),
    Route("/reviews/{id}/draft", _redraw, methods=["POST"]),
    Route("/reviews/{id}/files/{number:int}", _file),
    Route("/reviews/{id}/hold", _hold, methods=["POST"]),
    Route("/reviews/{id}/skip", _skip, methods=["POST"]),
    Route("/reviews/{id}/undo", _undo, methods=["POST"]),
    Route("/reviews/{id}/dismiss", _dismiss, methods=["POST"]),
    Route("/decided", _show),
]
