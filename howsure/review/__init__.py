"""The review inbox: where unsure answers wait for a person."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from howsure.review._database import InboxUnavailableError
from howsure.review._inbox import Inbox
from howsure.review._review import AlreadyDecidedError, Resumed, Review
from howsure.review._threads import Graph, check_graph

if TYPE_CHECKING:
    from starlette.requests import Request

    from howsure.review.web.app import Desk


__all__ = [
    "AlreadyDecidedError",
    "Inbox",
    "InboxUnavailableError",
    "Resumed",
    "Review",
    "review_app",
]


def review_app(
    inbox: Inbox,
    graph: Graph | None = None,
    *,
    user: "Callable[[Request], Awaitable[str | None] | str | None]",
) -> "Desk":
    """Return the review pages, to mount under any path of a FastAPI or Starlette application.

    Args:
        inbox: What is reviewed.
        graph: Its decided threads are resumed, from the first request to the pages on. To begin
            with the application and end in good order, enter the result's `running()` in the
            application's lifespan.
        user: Returns the name of a request's reviewer, and may be async. A request for which it
            returns `None` sees nothing. What it raises is left to the application.
    """
    from howsure.review.web.app import Desk  # which needs the extra `review`

    if not callable(user):
        raise TypeError(f"user is a function from a request to a name, not {type(user).__name__}")
    if graph is not None:
        check_graph(graph)
    return Desk(inbox, graph, user=user)
