"""Take a decision from the page."""

from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure._core.question import explain
from howsure.review import AlreadyDecidedError
from howsure.review.web._desk import NAME_COOKIE, desk_of, read_form, review_of
from howsure.review.web._html import sentence
from howsure.review.web._queue import go_on, show
from howsure.review.web._view import Form, decision_from, first


async def _decide(request: Request) -> Response:
    form = await read_form(request)
    request.state.typed = form
    response = await run_in_threadpool(_store, request, form)
    if resumer := desk_of(request).resumer:
        resumer.wake()
    name = quote(first(form, "by").strip()[:100])
    response.set_cookie(NAME_COOKIE, name, max_age=365 * 86400)
    return response


def _store(request: Request, form: Form) -> Response:
    review = review_of(request)
    try:
        desk_of(request).decide(review, decision_from(review, form), form)
    except AlreadyDecidedError as error:
        lost = first(form, "message") if first(form, "type") != "edit" else ""
        return show(request, 409, form, winner=error.review, lost=lost)
    except ValueError as error:
        return show(request, 422, form, mistake=sentence(explain(error)))
    return go_on(request, review)


ROUTES = [Route("/reviews/{id}", _decide, methods=["POST"])]
