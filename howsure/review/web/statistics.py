"""The page with the queue's size and age, and the audited error beside each policy's promise."""

from datetime import timedelta
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure._core.policy import as_percent
from howsure._gate.case import calls_in
from howsure.review import _queries as figures
from howsure.review._inbox import store_of
from howsure.review._store import ReviewStore
from howsure.review.web.pages import render
from howsure.review.web.queue import MOST_COUNTED, inbox_of

_DAY = timedelta(days=1)
_AGES = {"Under an hour": timedelta(hours=1), "An hour to a day": _DAY, "A day to a week": 7 * _DAY}
_MOST_POLICIES = 10
_USUAL_ERROR = 0.05  # with no promise, this only says where the interval is sharpest


def read_statistics(store: ReviewStore) -> dict[str, Any]:
    """Make every query of the page. None reads more as the inbox grows."""
    store.sweep()
    counts = figures.count_waiting(store, list(_AGES.values()), MOST_COUNTED)
    every = figures.policies_in(store)
    uses = [use for use in every if use.id or any(use.audits)]
    return {
        "name": store.queue,
        "waiting": sum(use.waiting for use in every),
        "ages": list(zip([*_AGES, "Older"], counts, strict=True)),
        "oldest": figures.oldest_waiting(store),
        "closed": figures.count_closed(store, _DAY, MOST_COUNTED),
        "most": MOST_COUNTED,
        "policies": [_policy(store, use) for use in uses[:_MOST_POLICIES]],
        "older": len(uses[_MOST_POLICIES:]),
    }


def _show(request: Request) -> Response:
    return render(request, "statistics.html", **read_statistics(store_of(inbox_of(request))))


def _policy(store: ReviewStore, use: figures.PolicyUse) -> dict[str, Any]:
    from howsure.review._audits import Watch  # which loads SciPy

    case = figures.latest_case(store, use.id) if use.id else None
    promise, threshold = (case.get("max_error"), case.get("threshold")) if case else (None, None)
    watch = Watch.read(store, use.id, use.audits, promise or _USUAL_ERROR)
    return {
        "id": use.id,
        "last_used": use.last_used,
        "promise": promise,
        "threshold": threshold and as_percent(threshold),
        "field": case and case.get("field"),
        "watch": watch,
        "tools": case and ", ".join(dict.fromkeys(call["name"] for call in calls_in(case))),
        "wrong": figures.audits_of(store, use.id, False) if use.audits.wrong else [],
        "open": figures.audits_of(store, use.id, None) if use.audits.undecided else [],
        "scale": min(1.0, 1.25 * max(watch.interval[1], promise or 0)),
    }


ROUTES = [Route("/statistics", _show)]
