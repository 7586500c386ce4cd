"""What every route reads from a request."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs

from starlette.exceptions import HTTPException
from starlette.requests import Request

from howsure.review import Inbox, Review
from howsure.review._inbox import store_of
from howsure.review._store import UNDO_SECONDS, decide
from howsure.review.web._html import sentence
from howsure.review.web._resumer import Resumer
from howsure.review.web._view import Form, first

NAME_COOKIE = "howsure_reviewer"
_LARGEST_FORM = 1_000_000


@dataclass(frozen=True)
class Desk:
    """What the server was started with."""

    inbox: Inbox
    resumer: Resumer

    def decide(self, review: Review, decision: Mapping[str, Any], form: Form) -> Review:
        """Store a form's decision. The page asks for time to undo it, and a script need not."""
        undo_for = UNDO_SECONDS if first(form, "undo") else 0
        return decide(store_of(self.inbox), review, decision, first(form, "by"), undo_for)


def desk_of(request: Request) -> Desk:
    """Return the desk that a request was made to."""
    desk: Desk = request.app.state.desk
    return desk


def review_of(request: Request) -> Review:
    """Return the review that a request's path names."""
    try:
        return desk_of(request).inbox.get(request.path_params["id"])
    except LookupError as error:
        raise HTTPException(404, sentence(str(error))) from None


async def read_form(request: Request) -> Form:
    """Return the fields that were posted."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, "The form is larger than 1 MB.")
    return parse_qs(body.decode(errors="replace"), keep_blank_values=True)
