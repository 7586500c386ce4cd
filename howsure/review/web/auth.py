"""Who may use the pages, from where, and which reviewer they are."""

import hmac
import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Self
from urllib.parse import quote, unquote, urlencode, urlsplit
from uuid import uuid4

from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure.review._leases import Reviewer
from howsure.review._store import reviewer_name
from howsure.review.web.pages import Form, Visitor, first, posted, redirect, render, visitor_of

NameOf = Callable[[Request], Awaitable[str | None] | str | None]

_HEADERS = {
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
_NAME_COOKIE = "howsure_reviewer"
_BROWSER_COOKIE = "howsure_browser"
_LEASE = 120  # seconds; a browser runs the timers of a hidden tab only once a minute
_FIRST_LEASE = 15  # a client that keeps no cookie, such as a health check, must not hold the queue


@dataclass(frozen=True)
class Guard:
    """The check before every route. With no token and no `user`, it admits only this machine.

    Attributes:
        site: Tells these pages from others that are served at the same address at other times.
        token: What reviewers sign in with.
        user: Names the reviewer, where the host application has the sign-in.
    """

    site: str
    token: str | None = None
    user: NameOf | None = None

    def routes(self) -> list[Route]:
        """Return the routes that sign in and out."""
        own = [posted("/sign-in", self._sign_in), posted("/sign-out", self._sign_out)]
        return [] if self.user else own

    async def __call__(self, request: Request, proceed: RequestResponseEndpoint) -> Response:
        """Pass on only the requests that may see the pages."""
        root, name = request.scope.get("root_path", ""), await self._name_of(request)
        path = request.scope["path"].removeprefix(root)
        request.scope["howsure"] = Visitor(quote(root), self.site, name, self.token is not None)
        request.scope["path_params"] = {}  # those of the host's prefix are none of ours
        is_public = path.startswith("/static/") or (path == "/sign-in" and not self.user)
        response: Response
        if reason := self._refusal(request):
            response = render(request, "problem.html", 403, title="Refused", text=reason)
        elif is_public or (name if self.user else self._has_session(request)):
            response = await proceed(request)
        else:
            query = urlencode(request.query_params.multi_items())
            asked_for = f"{quote(path)}?{query}" if request.method == "GET" else "/"
            response = render(request, "sign_in.html", 401, next=asked_for.removesuffix("?"))
        for header, value in _HEADERS.items():
            response.headers.setdefault(header, value)
        return response

    async def _name_of(self, request: Request) -> str | None:
        given = await run_in_threadpool(self.user, request) if self.user else None
        name = await given if inspect.isawaitable(given) else given
        if name and not isinstance(name, str):
            raise TypeError(f"user must return a name or None, not {type(name).__name__}")
        return reviewer_name(name or None)

    def _refusal(self, request: Request) -> str | None:
        """Return why a request is refused outright, if it is."""
        host = request.headers.get("host", "")
        # A name that was rebound to this machine has no cookie, so a sign-in makes any name safe.
        if not (self.token or self.user or _is_loopback(_hostname(host))):
            return "Without a token, this page answers only to localhost and loopback addresses."
        if request.method in ("GET", "HEAD"):
            return None
        if site := request.headers.get("sec-fetch-site"):
            is_own = site == "same-origin"
        else:
            is_own = request.headers.get("origin") in (f"http://{host}", f"https://{host}")
        return None if is_own else "Decisions are taken only from this page, not from another site."

    def _has_session(self, request: Request) -> bool:
        given = request.cookies.get(_session_cookie(request), "")
        return self.token is None or _matches(given, _proof(self.token))

    def _sign_in(self, request: Request, form: Form) -> Response:
        given, path = first(form, "token"), first(form, "next")
        path = path if re.fullmatch(r"/(?!/)[\w/%?&=.~+-]*", path, re.ASCII) else "/"
        if self.token is not None and not _matches(given, self.token):
            return render(request, "sign_in.html", 401, wrong=True, next=path)
        response, secure = redirect(request, path), request.url.scheme == "https"
        response.set_cookie(_session_cookie(request), _proof(given), httponly=True, secure=secure)
        return response

    def _sign_out(self, request: Request, form: Form) -> Response:
        response = redirect(request, "/")
        for cookie in (_session_cookie(request), _NAME_COOKIE):
            response.delete_cookie(cookie)
        return response


def check_binding(host: str, token: str | None) -> None:
    """Raise if serving on this address would leave the inbox open to a network."""
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise ValueError(f"the token must have at least {_SHORTEST_TOKEN} characters")
    if token is None and not _is_loopback(host):
        raise ValueError(
            f"others can reach {host!r}, so it needs --token or HOWSURE_REVIEW_TOKEN as well"
        )


def _is_loopback(host: str | None) -> bool:
    """Say whether a host is this machine, without asking DNS."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _session_cookie(request: Request) -> str:
    """A browser shares cookies among the ports of a host, so each server needs its own name."""
    return "howsure_session_" + quote(request.headers.get("host", ""), safe="")


def _proof(token: str) -> str:
    """Return the cookie that proves a token, and does not reveal it."""
    return hmac.new(token.encode(), b"howsure_session", "sha256").hexdigest()


def _matches(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


@dataclass(frozen=True)
class Visit:
    """One request's reviewer and view.

    Attributes:
        reviewer: Known by the host's name for them. A typed name may be shared or left out, so
            they are otherwise known by their browser.
        lease: The seconds for which they hold a review.
        filters: The metadata to show, each as `key=value`.
        after: The last review of the page before.
        done: The reviews that they have just decided or skipped, the latest first.
    """

    reviewer: Reviewer
    lease: float = _LEASE
    filters: tuple[str, ...] = ()
    after: str | None = None
    done: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: Request, form: Form | None = None) -> Self:
        """Read a visit from a request's cookies and query, and from the name in its form."""
        browser, query = request.cookies.get(_BROWSER_COOKIE, ""), request.query_params
        is_known = len(browser) == 32 and browser.isascii() and browser.isalnum()
        name = first(form, "by") if form else unquote(request.cookies.get(_NAME_COOKIE, ""))
        reviewer = Reviewer(browser if is_known else uuid4().hex, reviewer_name(name[:100]))
        if user := visitor_of(request).user:
            reviewer, is_known = Reviewer.named(user), True
        filters, done = tuple(filter(str.strip, query.getlist("where"))), query.getlist("done")
        lease = _LEASE if is_known else _FIRST_LEASE
        return cls(reviewer, lease, filters, query.get("after"), tuple(dict.fromkeys(done[:5])))

    @property
    def metadata(self) -> dict[str, str]:
        """The filters by key. Of two for one key, the later counts."""
        pairs = (text.split("=", 1) for text in self.filters if "=" in text)
        return {key.strip(): value.strip() for key, value in pairs}

    def query(self, *, without: str | None = None, **more: list[str] | str | None) -> str:
        """Return the query that keeps the filters in a link, with its `?` unless it is empty."""
        kept = [("where", f"{k}={value}") for k, value in self.metadata.items() if k != without]
        pairs = [*kept, *((name, value) for name, value in more.items() if value)]
        return f"?{urlencode(pairs, doseq=True)}" if pairs else ""

    def remember(self, request: Request, response: Response) -> Response:
        """Have the browser come back as the same reviewer, unless the host says who they are."""
        if not visitor_of(request).user:
            response.set_cookie(_BROWSER_COOKIE, self.reviewer.key, httponly=True)
            response.set_cookie(_NAME_COOKIE, quote(self.reviewer.name or ""), max_age=365 * 86400)
        return response
