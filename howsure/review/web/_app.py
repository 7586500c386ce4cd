"""The desk, put together from the routes of its pages."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Lifespan

from howsure.review import Inbox
from howsure.review.web import _actions, _decide, _decided, _problems, _queue, _sign_in, _statistics
from howsure.review.web._desk import Desk
from howsure.review.web._resumer import Resumer


def create_app(
    inbox: Inbox, *, token: str | None = None, resumer: Resumer | None = None
) -> Starlette:
    """Return the desk as an ASGI application."""
    routes = [
        *_queue.ROUTES,
        *_decide.ROUTES,
        *_actions.ROUTES,
        *_decided.ROUTES,
        *_statistics.ROUTES,
    ]
    resumer = resumer or Resumer(inbox, None)
    app = site(routes, token, resumer.running)
    app.state.desk = Desk(inbox, resumer)
    return app


def site(
    routes: list[Route], token: str | None, lifespan: Lifespan[Starlette] | None = None
) -> Starlette:
    """Return some pages behind the guard, with the static files and the pages for errors."""
    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app = Starlette(
        routes=[*routes, *_sign_in.ROUTES, static],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=_sign_in.protect)],
        exception_handlers=_problems.HANDLERS,
        lifespan=lifespan,
    )
    app.state.token = token
    return app
