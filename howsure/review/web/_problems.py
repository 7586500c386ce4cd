"""The pages that say what went wrong."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from howsure.review import InboxUnavailableError
from howsure.review.web._html import render, sentence


def _unavailable(request: Request, error: Exception) -> Response:
    typed = getattr(request.state, "typed", None)
    title = "The inbox is not available"
    return render("problem.html", 503, title=title, text=sentence(str(error)), resend=typed)


def _http_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    title = "Not found" if error.status_code == 404 else "Refused"
    return render("problem.html", error.status_code, title=title, text=error.detail)


HANDLERS = {InboxUnavailableError: _unavailable, HTTPException: _http_error}
