"""The page of what was decided."""

from itertools import chain
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure._core.tools import are_calls
from howsure.nodes.gate.decisions import result_of
from howsure.review._inbox import store_of
from howsure.review.web._desk import desk_of
from howsure.review.web._html import render
from howsure.review.web._queue import PAGE_SIZE


def _show(request: Request) -> Response:
    inbox, query = desk_of(request).inbox, request.query_params
    search, after = query.get("search", ""), query.get("after") or None
    try:
        found = inbox.decided(PAGE_SIZE + 1, after, search=search)
    except LookupError:  # the page before ended on a decision that has since been undone
        found, after = inbox.decided(PAGE_SIZE + 1, search=search), None
    rows = [(r, r.decision and result_of(r.case, r.decision)) for r in found[:PAGE_SIZE]]
    page = {"rows": rows, "search": search, "after": after, "more": len(found) > PAGE_SIZE}
    return render("decided.html", 200, name=store_of(inbox).queue, changes=_changes, **page)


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
