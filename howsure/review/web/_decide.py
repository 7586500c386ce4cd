"""The routes behind the page of one review: its decision, its draft and its files."""

from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure.review import AlreadyDecidedError, Review
from howsure.review.web._attachments import serve
from howsure.review.web._desk import NAME_COOKIE, desk_of, read_form, review_of
from howsure.review.web._details import answer_details
from howsure.review.web._editors import decision_from
from howsure.review.web._html import render
from howsure.review.web._queue import go_on, show
from howsure.review.web._view import Form, first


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


ROUTES = [
    Route("/reviews/{id}", _decide, methods=["POST"]),
    Route("/reviews/{id}/draft", _redraw, methods=["POST"]),
    Route("/reviews/{id}/files/{number:int}", _file),
]
