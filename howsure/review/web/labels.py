"""The pages of what a shadow has recorded. The one for labelling shows no score, lest it sway."""

import shlex
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure._core.policy import as_percent, rate
from howsure._estimate import Estimate
from howsure._gate.decisions import check_decision
from howsure.review import _labels as recorded
from howsure.review._inbox import Inbox, store_of
from howsure.review._review import AlreadyDecidedError, Review
from howsure.review._store import decide, undo
from howsure.review.web import queue
from howsure.review.web.auth import Visit
from howsure.review.web.form import decision_from, holds_edit
from howsure.review.web.pages import Form, first, posted, redirect, render, sentence
from howsure.review.web.review import details, redrawn

_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_SKIP = {"type": "reject", "message": "It was skipped, which counts as wrong."}
_SHOWN = ("id", "question", "schema", "text", "others")


class Target(NamedTuple):
    """What is to be certified, as a page's query has it."""

    tool: str | None = None
    max_error: float = 0.05
    delta: float = 0.1

    def query(self, **more: str) -> str:
        """Return the query that keeps it in a link."""
        return "?" + urlencode({**self._asdict(), "tool": self.tool or "", **more})

    def command(self, inbox: Inbox) -> str:
        """Return the command that writes its policy."""
        store = store_of(inbox)
        given = {"queue": store.queue, **self._asdict()}
        usual = {"queue": "default", **Target()._asdict()}
        own = (f"--{k.replace('_', '-')}={v}" for k, v in given.items() if v != usual[k])
        out = f"{self.tool or 'replies'}.json"
        return shlex.join(
            ["howsure", "calibrate", "--inbox", store.database.name, *own, "--out", out]
        )


def start_page(inbox: Inbox, tool: str | None, max_error: float, delta: float) -> str:
    """Return the path at which labelling starts, or raise a `ValueError` if it cannot."""
    if (tool or "") not in recorded.tools_in(store := store_of(inbox)):
        raise ValueError(recorded.nothing_recorded(store, tool))
    return "label" + Target(tool, rate("max_error", max_error), rate("delta", delta)).query()


def _target(request: Request) -> Target:
    given = request.query_params
    try:
        rates = {
            name: rate(name, float(given[name])) for name in Target._fields[1:] if name in given
        }
    except ValueError as error:
        raise HTTPException(400, sentence(str(error))) from None
    return Target(given.get("tool") or None, **rates)


def _blind(review: Review) -> Review:
    """Return a review with nothing of its estimate but the answer."""
    case: Any = {name: value for name, value in review.case.items() if name in _SHOWN}
    estimate = Estimate(answer=review.answer, confidence=0).model_dump(mode="json")
    case |= {"estimate": estimate, "error": None}
    return replace(review, case=case, kind="audit", status="open", decision=None, draft=None)


def _is_verdict_only(review: Review) -> bool:
    """To decide any other has effects, so that is done in the queue, which says what they are."""
    return review.kind in ("label", "audit")


def _show(
    request: Request, status: int = 200, typed: Form | None = None, error: ValueError | None = None
) -> Response:
    """Return the case in the path, or else the one that the walk needs."""
    inbox, target = queue.inbox_of(request), _target(request)
    found, review = recorded.next_to_label(store_of(inbox), *target)
    if found is None:
        raise HTTPException(404, sentence(recorded.nothing_recorded(store_of(inbox), target.tool)))
    review = queue.review_of(request) if request.path_params else review
    page = {"found": found, "target": target, "last": request.query_params.get("last")}
    page |= {"command": target.command(inbox), "name": store_of(inbox).queue, "given": review}
    if review and _is_verdict_only(review):
        page |= details(_blind(review), typed, error) | {"base": f"/label/{review.id}"}
    return render(request, "walk.html", status, **page)


def _label(request: Request, form: Form) -> Response:
    store, review = store_of(queue.inbox_of(request)), queue.review_of(request)
    if not _is_verdict_only(review):
        raise HTTPException(409, "This one is decided in the queue.")
    blind, kind = _blind(review), first(form, "type")
    if kind == "reject" and holds_edit(blind, form):
        form = {**form, "type": ["edit"]}
    try:
        decision = _SKIP if kind == "skip" else decision_from(blind, form)
        check_decision(review.case, decision)  # before an earlier label is given up for it
    except ValueError as error:
        return _show(request, 422, form, error)
    if first(form, "again") and undo(store, review):
        review = queue.review_of(request)
    with suppress(AlreadyDecidedError):  # by a colleague, who was shown the same case
        decide(store, review, decision, Visit.of(request).reviewer.name)
    return redirect(request, "/label" + _target(request).query(last=review.id))


def _redraw(request: Request, form: Form) -> Response:
    return redrawn(request, _blind(queue.review_of(request)), form)


def _overview(request: Request) -> Response:
    """Show what each threshold would have held, of the replies and of each tool's calls."""
    inbox, parts = queue.inbox_of(request), []
    for tool in recorded.tools_in(store := store_of(inbox)):
        target = _target(request)._replace(tool=tool or None)
        if found := recorded.read_labels(store, *target, keep=False):
            certified = found.standing.threshold
            rows = [
                {
                    "threshold": as_percent(bar),
                    "is_certified": bar == certified,
                    "held": 1 - found.share_at(bar),
                    "labels": [right for score, right in found.labels if score >= bar],
                }
                for bar in sorted({*_THRESHOLDS, certified or _THRESHOLDS[0]})
            ]
            parts.append((target, found, rows))
    dropped = recorded.count_dropped(store)
    return render(request, "recorded.html", name=store.queue, parts=parts, dropped=dropped)


ROUTES = [
    Route("/recorded", _overview),
    Route("/label", _show),
    Route("/label/{id}", _show),
    posted("/label/{id}", _label),
    posted("/label/{id}/draft", _redraw),
    Route("/label/{id}/undecided", queue.is_undecided),
    Route("/label/{id}/files/{number:int}", queue.attachment),
]
