"""What a reviewer can do with a review, apart from deciding it."""

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from howsure.review._inbox import store_of
from howsure.review._leases import Claims
from howsure.review._resume import dismiss
from howsure.review._store import undo
from howsure.review.web._desk import desk_of, review_of
from howsure.review.web._html import render
from howsure.review.web._queue import go_on, show
from howsure.review.web._visit import Visit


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


ROUTES = [
    Route("/reviews/{id}/hold", _hold, methods=["POST"]),
    Route("/reviews/{id}/skip", _skip, methods=["POST"]),
    Route("/reviews/{id}/undo", _undo, methods=["POST"]),
    Route("/reviews/{id}/dismiss", _dismiss, methods=["POST"]),
]
