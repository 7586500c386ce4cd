"""The desk, put together from the routes of its pages."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from howsure.review import Inbox
from howsure.review.web import _decide, _problems, _queue, _sign_in
from howsure.review.web._desk import Desk
from howsure.review.web._resumer import Resumer


def create_app(
    inbox: Inbox, *, token: str | None = None, resumer: Resumer | None = None
) -> Starlette:
    """Return the desk as an ASGI application."""
    app = Starlette(
        routes=[
            *_queue.ROUTES,
            *_decide.ROUTES,
            *_sign_in.ROUTES,
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=_sign_in.protect)],
        exception_handlers=_problems.HANDLERS,
        lifespan=resumer.running if resumer else None,
    )
    app.state.desk = Desk(inbox, token, resumer)
    return app
