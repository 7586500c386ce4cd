"""Who is looking at the queue, and at which part of it."""

from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote, urlencode
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import Response

from howsure.review._leases import Reviewer
from howsure.review._store import reviewer_name
from howsure.review.web._desk import NAME_COOKIE

_BROWSER_COOKIE = "howsure_browser"
_LEASE = 120  # seconds; a browser runs the timers of a hidden tab only once a minute
_FIRST_LEASE = 15  # a client that keeps no cookie, such as a health check, must not hold the queue


@dataclass(frozen=True)
class Visit:
    """One request's reviewer and view.

    Attributes:
        reviewer: Known by their browser, since a name may be shared or left out.
        lease: The seconds for which they hold a review.
        filters: The metadata to show, each as `key=value`.
        after: The last review of the page before.
    """

    reviewer: Reviewer
    lease: float = _LEASE
    filters: tuple[str, ...] = ()
    after: str | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        """Read a visit from a request's cookies and query."""
        browser, query = request.cookies.get(_BROWSER_COOKIE, ""), request.query_params
        is_known = len(browser) == 32 and browser.isascii() and browser.isalnum()
        name = reviewer_name(unquote(request.cookies.get(NAME_COOKIE, ""))[:100])
        reviewer = Reviewer(browser if is_known else uuid4().hex, name)
        filters = tuple(filter(str.strip, query.getlist("where")))
        return cls(reviewer, _LEASE if is_known else _FIRST_LEASE, filters, query.get("after"))

    @property
    def metadata(self) -> dict[str, str]:
        """The filters by key. Of two for one key, the later counts."""
        pairs = (text.split("=", 1) for text in self.filters if "=" in text)
        return {key.strip(): value.strip() for key, value in pairs}

    def query(self, *, without: str | None = None, **more: str | None) -> str:
        """Return the query that keeps the filters in a link, with its `?` unless it is empty."""
        kept = [("where", f"{k}={value}") for k, value in self.metadata.items() if k != without]
        pairs = [*kept, *((name, value) for name, value in more.items() if value)]
        return f"?{urlencode(pairs)}" if pairs else ""

    def remember(self, response: Response) -> Response:
        """Have the browser come back as the same reviewer."""
        response.set_cookie(_BROWSER_COOKIE, self.reviewer.key, httponly=True)
        return response
