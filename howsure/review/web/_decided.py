"""The page of what was decided."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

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
    return render("decided.html", name=store_of(inbox).queue, **page)


ROUTES = [Route("/decided", _show)]
