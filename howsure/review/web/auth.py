"""Who may use the pages, from where, and which reviewer they are."""

import hmac
import re
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Self
from urllib.parse import quote, unquote, urlencode, urlsplit
from uuid import uuid4

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from howsure.review._leases import Reviewer
from howsure.review._store import reviewer_name
from howsure.review.web.pages import first, read_form, render

COOKIE = "howsure_session"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; connect-src 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # or showing a link would look its host up
    "Referrer-Policy": "same-origin",  # no-referrer would blank the Origin of our own posts
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SHORTEST_TOKEN = 16
NAME_COOKIE = "howsure_reviewer"
_BROWSER_COOKIE = "howsure_browser"
_LEASE = 120  # seconds; a browser runs the timers of a hidden tab only once a minute
_FIRST_LEASE = 15  # a client that keeps no cookie, such as a health check, must not hold the queue


def is_loopback(host: str | None) -> bool:
    """Say whether a host is this machine, without asking DNS."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_binding(host: str, token: str | None) -> None:
    """Raise if serving on this address would leave the inbox open to a network."""
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise ValueError(f"the token must have at least {_SHORTEST_TOKEN} characters")
    if token is None and not is_loopback(host):
        raise ValueError(
            f"others can reach {host!r}, so it needs --token or HOWSURE_REVIEW_TOKEN as well"
        )


def refusal(request: Request, token: str | None) -> str | None:
    """Return why a request is refused outright, if it is."""
    host = request.headers.get("host", "")
    # A name that was rebound to this machine has no cookie, so a token makes any name safe.
    if token is None and not is_loopback(_hostname(host)):
        return "Without a token, this page answers only to localhost and loopback addresses."
    if request.method in ("GET", "HEAD"):
        return None
    if site := request.headers.get("sec-fetch-site"):
        is_own = site == "same-origin"
    else:
        is_own = request.headers.get("origin") in (f"http://{host}", f"https://{host}")
    return None if is_own else "Decisions are taken only from this page, not from another site."


def session_for(token: str) -> str:
    """Return the cookie that proves a token, and does not reveal it."""
    return hmac.new(token.encode(), COOKIE.encode(), "sha256").hexdigest()


def is_signed_in(request: Request, token: str | None) -> bool:
    """Say whether a request may see the inbox."""
    return token is None or matches(request.cookies.get(COOKIE, ""), session_for(token))


def matches(given: str, secret: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(given.encode(), secret.encode())


def own_path(path: str) -> str:
    """Return where to go after signing in: the path that was asked for, if it is on this site."""
    return path if re.fullmatch(r"/(?!/)[\w/%?&=.~+-]*", path, re.ASCII) else "/"


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


async def protect(request: Request, proceed: RequestResponseEndpoint) -> Response:
    """Pass on only the requests that may see the inbox."""
    path, token = request.scope["path"], request.app.state.token
    is_public = path == "/sign-in" or path.startswith("/static/")
    response: Response
    if reason := refusal(request, token):
        response = render("problem.html", 403, title="Refused", text=reason)
    elif is_public or is_signed_in(request, token):
        response = await proceed(request)
    else:
        response = render("sign_in.html", 401, next=_asked_for(request))
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)
    return response


async def _sign_in(request: Request) -> Response:
    form, token = await read_form(request), request.app.state.token
    given, path = first(form, "token"), own_path(first(form, "next"))
    if token is not None and not matches(given, token):
        return render("sign_in.html", 401, wrong=True, next=path)
    response = RedirectResponse(path, 303)
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, session_for(given), httponly=True, secure=secure)
    return response


def _asked_for(request: Request) -> str:
    """Of what is posted, only a decision goes to an address that is also a page."""
    path = quote(request.scope["path"])
    if request.method == "GET":
        return f"{path}?{urlencode(request.query_params.multi_items())}".removesuffix("?")
    return path if re.fullmatch(r"/reviews/[^/]+", path) else "/"


SIGN_IN_ROUTES = [Route("/sign-in", _sign_in, methods=["POST"])]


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
