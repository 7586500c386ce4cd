"""The routes of the queue: a reviewer's next review, their decision, and what was decided."""

from typing import Any
from urllib.parse import urlencode

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from howsure._core.display import as_text
from howsure._gate.case import calls_in
from howsure._gate.decisions import result_of
from howsure.review._inbox import Inbox, store_of
from howsure.review._leases import Leases
from howsure.review._queries import Waiting, decided_page, drifting, end_of_stretch
from howsure.review._resume import dismiss, failures
from howsure.review._review import AlreadyDecidedError, DeletedError, Review
from howsure.review._store import UNDECIDED, UNDO_SECONDS, decide, undo
from howsure.review.web.attachments import serve
from howsure.review.web.auth import Visit
from howsure.review.web.form import decision_from
from howsure.review.web.pages import Form, first, posted, redirect, render, sentence
from howsure.review.web.review import details, edits_in, redrawn

PAGE_SIZE = 25
MOST_COUNTED = 1000
_MOST_COUNTED_IN_A_FILTER = 100
_STRETCH = 500  # the decided reviews that one request searches


def inbox_of(request: Request) -> Inbox:
    """Return the inbox that a request was made to."""
    inbox: Inbox = request.app.state.desk.inbox
    return inbox


def read_page(inbox: Inbox, visit: Visit, review: Review | None = None) -> dict[str, Any]:
    """Make every query of a page, and hold its review. None reads more as the inbox grows."""
    store, after = store_of(inbox), visit.after
    waiting, leases = Waiting(store, visit.metadata), Leases(store)
    found = waiting.page(PAGE_SIZE + 1, store.find(after) if after else None)
    if after and not found:
        found, after = waiting.page(PAGE_SIZE + 1), None
    review = review or (found[0] if after else None)
    if review is None:
        review = leases.take_next(visit.reviewer, visit.metadata, visit.lease)
    elif review.status == "open":
        leases.take(visit.reviewer, review.id, visit.lease)
    most = _MOST_COUNTED_IN_A_FILTER if visit.metadata else MOST_COUNTED
    count = waiting.count(most)
    pairs = {f"{key}={as_text(value)}" for item in found for key, value in item.metadata.items()}
    others = {id: who for id, who in leases.holders().items() if who.key != visit.reviewer.key}
    skipped = leases.skipped_by(visit.reviewer)
    known = (each for each in map(store.find, visit.done) if each and not each.erased)
    done = [each for each in known if each.decision or each.id in skipped]
    undoable = [each.id for each in done if each.status == "undoable"]
    return {
        "name": store.queue,
        "visit": visit,
        "here": visit.query(after=after, done=undoable),
        "queue": found[:PAGE_SIZE],
        "after": after,
        "more": len(found) > PAGE_SIZE,
        "count": f"{count - 1}+" if count == most else str(count),
        "review": review,
        "others": others,
        "skipped": skipped,
        "suggestions": sorted(pairs),
        "failures": failures(store, 5),
        "drifting": drifting(store),
        "done": done[:1] + [each for each in done[1:] if each.id in undoable],
    }


def read_decided(inbox: Inbox, search: str = "", after: str | None = None) -> dict[str, Any]:
    """Make every query of the page of what was decided. None reads more as the inbox grows."""
    (store := store_of(inbox)).sweep()
    start = store.find(after) if after else None
    if start is None or start.decided_at is None:  # its decision may have been undone since
        start = after = None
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


def review_of(request: Request) -> Review:
    """Return the review in a request's path."""
    try:
        return inbox_of(request).get(request.path_params["id"])
    except DeletedError:
        raise HTTPException(410, "This review has been deleted, and takes no decision.") from None
    except LookupError as error:
        raise HTTPException(404, sentence(str(error))) from None


def _leases_of(request: Request) -> Leases:
    return Leases(store_of(inbox_of(request)))


def _show(
    request: Request,
    status: int = 200,
    typed: Form | None = None,
    mistake: ValueError | None = None,
    winner: Review | None = None,
) -> Response:
    """Return the queue beside a review, with what was typed into it."""
    visit = Visit.of(request, typed)
    page = read_page(inbox_of(request), visit, review_of(request) if request.path_params else None)
    if (review := page["review"]) and review.status == "unlabelled":
        tool = next((call["name"] for call in calls_in(review.case)), "")
        return redirect(request, f"/label/{review.id}?{urlencode({'tool': tool})}")
    if review:
        as_draft = "draft" in request.query_params or bool(review.error)
        page |= details(review, typed, mistake, as_draft=as_draft)
    page |= {"winner": winner, "outage": request.app.state.desk.error}
    return visit.remember(request, render(request, "inbox.html", status, **page))


def _go_on(request: Request, visit: Visit, *done: str) -> Response:
    """Send a reviewer to their own next review, with word of those that they are done with."""
    following = _leases_of(request).take_next(visit.reviewer, visit.metadata, visit.lease)
    path = f"/reviews/{following.id}" if following else "/"
    return visit.remember(request, redirect(request, path + visit.query(done=[*done, *visit.done])))


def _decide(request: Request, form: Form) -> Response:
    review, visit = review_of(request), Visit.of(request, form)
    undo_for = UNDO_SECONDS if first(form, "undo") else 0  # the page asks, and a script need not
    try:
        if review.status != "open":
            raise AlreadyDecidedError(review)
        decision = decision_from(review, form)
        decide(store_of(inbox_of(request)), review, decision, visit.reviewer.name, undo_for)
    except AlreadyDecidedError as error:
        return _show(request, 409, form, winner=error.review)
    except ValueError as error:
        return _show(request, 422, form, mistake=error)
    response = _go_on(request, visit, review.id)
    response.background = None if undo_for else BackgroundTask(request.app.state.desk.resume)
    return response


def _hold(request: Request) -> Response:
    """Renew the lease of an open page, and return what it should say of its review by now."""
    review, visit = review_of(request), Visit.of(request)
    holder = visit.reviewer
    if review.status == "open":
        # Of a reviewer's tabs, only one that they have come back to takes the hold from another.
        is_back = "back" in request.query_params
        holder = _leases_of(request).take(holder, review.id, visit.lease, displace=is_back)
    other = None if holder.key == visit.reviewer.key else holder
    return render(request, "taken.html", review=review, holder=other, visit=visit)


def _skip(request: Request) -> Response:
    review, visit = review_of(request), Visit.of(request)
    _leases_of(request).skip(visit.reviewer, review.id)
    return _go_on(request, visit, review.id)


def _undo(request: Request) -> Response:
    """Take back a skip, a decision that is not yet final, or an audit's verdict."""
    review, visit = review_of(request), Visit.of(request)
    if review.status in ("open", "undoable"):
        _leases_of(request).take(visit.reviewer, review.id, visit.lease)  # before others see it
    if review.status != "open" and not undo(store_of(inbox_of(request)), review):
        raise HTTPException(409, "It is too late to undo this. The decision stands.")
    others = [id for id in visit.done if id != review.id]
    query = visit.query(draft="yes" if review.decision else None, done=others)
    return visit.remember(request, redirect(request, f"/reviews/{review.id}{query}"))


def _dismiss(request: Request) -> Response:
    dismiss(store_of(inbox_of(request)), review_of(request))
    return _go_on(request, Visit.of(request))


def is_undecided(request: Request) -> Response:
    """Say whether a browser still has any use for its draft of a review."""
    review = store_of(inbox_of(request)).find(request.path_params["id"])
    return JSONResponse(review is not None and review.status in (*UNDECIDED, "undoable"))


def attachment(request: Request) -> Response:
    """Return a file that came with a review's question."""
    return serve(review_of(request).case, request.path_params["number"])


def _decided(request: Request) -> Response:
    query = request.query_params
    page = read_decided(inbox_of(request), query.get("search", ""), query.get("after"))
    rows = [
        (r, r.decision and result_of(r.case, r.decision), edits_in(r.case, r.decision))
        for r in page["found"]
    ]
    return render(request, "decided.html", rows=rows, size=PAGE_SIZE, **page)


ROUTES = [
    Route("/", _show),
    Route("/reviews/{id}", _show),
    posted("/reviews/{id}", _decide),
    posted("/reviews/{id}/draft", lambda request, form: redrawn(request, review_of(request), form)),
    Route("/reviews/{id}/undecided", is_undecided),
    Route("/reviews/{id}/files/{number:int}", attachment),
    Route("/reviews/{id}/hold", _hold, methods=["POST"]),
    Route("/reviews/{id}/skip", _skip, methods=["POST"]),
    Route("/reviews/{id}/undo", _undo, methods=["POST"]),
    Route("/reviews/{id}/dismiss", _dismiss, methods=["POST"]),
    Route("/decided", _decided),
]
