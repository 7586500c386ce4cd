"""The check before every route, and signing in."""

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
        response = render("sign_in.html", 401)
    response.headers.update(guard.HEADERS)
    return response


async def _sign_in(request: Request) -> Response:
    given, token = first(await read_form(request), "token"), request.app.state.token
    if token is not None and not guard.matches(given, token):
        return render("sign_in.html", 401, wrong=True)
    response = RedirectResponse("/", 303)
    secure = request.url.scheme == "https"
    response.set_cookie(guard.COOKIE, guard.session_for(given), httponly=True, secure=secure)
    return response


ROUTES = [Route("/sign-in", _sign_in, methods=["POST"])]
