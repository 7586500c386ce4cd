"""The page of what was decided."""

from itertools import chain
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure._core.tools import are_calls
from howsure._gate.decisions import result_of
from howsure.review._inbox import Inbox, store_of
from howsure.review._queries import decided_page, end_of_stretch
from howsure.review.web._desk import desk_of
from howsure.review.web._html import render
from howsure.review.web._queue import PAGE_SIZE

_STRETCH = 500  # the decided reviews that one request searches


def read_decided(inbox: Inbox, search: str = "", after: str | None = None) -> dict[str, Any]:
    """Make every query of the page. None reads more as the inbox grows."""
    store, start = store_of(inbox), inbox.get(after) if after else None
    store.sweep()
    end = end_of_stretch(store, _STRETCH, start) if search.strip() else None
    found = decided_page(store, PAGE_SIZE + 1, start, search, end)
    is_full = len(found) > PAGE_SIZE
    return {
        "name": store.queue,
        "found": found[:PAGE_SIZE],
        "search": search,
        "after": after,
        "last": found[PAGE_SIZE - 1] if is_full else end,
        "is_full": is_full,
    }


def _show(request: Request) -> Response:
    inbox, query = desk_of(request).inbox, request.query_params
    search = query.get("search", "")
    try:
        page = read_decided(inbox, search, query.get("after"))
    except LookupError:  # the page before ended on a decision that has since been undone
        page = read_decided(inbox, search)
    rows = [(r, r.decision and result_of(r.case, r.decision)) for r in page["found"]]
    return render("decided.html", rows=rows, size=PAGE_SIZE, changes=_changes, **page)


def _changes(old: Any, new: Any, path: str = "") -> list[tuple[str, Any, Any]]:
    """Return each place where an edit differs, since two records cut short would look alike."""
    if isinstance(old, dict) and isinstance(new, dict):
        parts = [(key, old.get(key), new.get(key)) for key in old | new]
    elif path and isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        parts = [(str(n + 1), *pair) for n, pair in enumerate(zip(old, new, strict=True))]
    elif are_calls(old) and are_calls(new) and len(old) == len(new):
        parts = [(a["name"], a["args"], b["args"]) for a, b in zip(old, new, strict=True)]
    else:
        return [(path, old, new)]
    inner = (_changes(a, b, f"{path} {key}".strip()) for key, a, b in parts if a != b)
    return list(chain.from_iterable(inner))


ROUTES = [Route("/decided", _show)]
