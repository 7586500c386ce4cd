"""Who may use the page, and from where."""

import hmac
import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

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
