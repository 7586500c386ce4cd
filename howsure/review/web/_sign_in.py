"""The check before every route, and signing in."""

import re
from urllib.parse import quote, urlencode

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from howsure.review.web import _guard as guard
from howsure.review.web._desk import read_form
from howsure.review.web._html import render
from howsure.review.web._view import first


async def protect(request: Request, proceed: RequestResponseEndpoint) -> Response:
    """Pass on only the requests that may see the inbox."""
    path, token = request.scope["path"], request.app.state.token
    is_public = path == "/sign-in" or path.startswith("/static/")
    response: Response
    if reason := guard.refusal(request, token):
        response = render("problem.html", 403, title="Refused", text=reason)
    elif is_public or guard.is_signed_in(request, token):
        response = await proceed(request)
    else:
        response = render("sign_in.html", 401, next=_asked_for(request))
    for name, value in guard.HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _sign_in(request: Request) -> Response:
    form, token = await read_form(request), request.app.state.token
    given, path = first(form, "token"), guard.own_path(first(form, "next"))
    if token is not None and not guard.matches(given, token):
        return render("sign_in.html", 401, wrong=True, next=path)
    response = RedirectResponse(path, 303)
    secure = request.url.scheme == "https"
    response.set_cookie(guard.COOKIE, guard.session_for(given), httponly=True, secure=secure)
    return response


def _asked_for(request: Request) -> str:
    """Of what is posted, only a decision goes to an address that is also a page."""
    path = quote(request.scope["path"])
    if request.method == "GET":
        return f"{path}?{urlencode(request.query_params.multi_items())}".removesuffix("?")
    return path if re.fullmatch(r"/reviews/[^/]+", path) else "/"


ROUTES = [Route("/sign-in", _sign_in, methods=["POST"])]
