"""What every page uses: the templates, the words for a value, and the fields that were posted."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from jinja2 import Environment, FileSystemLoader
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from howsure._core.display import as_text, percent, percents_apart
from howsure._core.tools import are_calls
from howsure._gate.case import CaseData, score_in
from howsure.parsers.types.calls import write_calls
from howsure.review._clock import now
from howsure.review._review import describe_decision
from howsure.review.web.fields import ABSENT, changes, words
from howsure.review.web.markdown import has_unseen, visible

Form = Mapping[str, list[str]]

_LARGEST_FORM = 1_000_000


class Visitor(NamedTuple):
    """What the guard knows of a request.

    Attributes:
        root: The path under which the pages are mounted.
        site: Tells these pages from others whose drafts a browser keeps at the same address.
        user: The name that the host application gave, if it has the sign-in.
        has_token: Whether the sign-in is by a token of our own.
    """

    root: str
    site: str
    user: str | None
    has_token: bool


def visitor_of(request: Request) -> Visitor:
    """Return what the guard has noted of a request."""
    visitor: Visitor = request.scope["howsure"]
    return visitor


def first(form: Form, name: str) -> str:
    """Return a field's text. Browsers send each line break as CR LF."""
    return form.get(name, [""])[0].replace("\r\n", "\n")


def shown(answer: Any) -> str:
    """Return an answer as a person reads it."""
    if isinstance(answer, bool):
        return "Yes" if answer else "No"
    if are_calls(answer):
        return write_calls(answer)
    if isinstance(answer, list) and not any(isinstance(item, dict | list) for item in answer):
        return ", ".join(map(as_text, answer)) or "(none apply)"
    if answer is ABSENT or isinstance(answer, dict | list):
        return words(answer)
    return "No answer" if answer is None else as_text(answer)


def age(time: datetime) -> str:
    """Say how long ago something was."""
    seconds = (now() - time).total_seconds()
    return f"{span(seconds)} ago" if seconds >= 60 else "just now"


def span(seconds: float) -> str:
    """Say how long something takes, in its largest unit."""
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit}"
    return "under a minute"


def scores(case: CaseData) -> tuple[str, str | None]:
    """Return the score that counted, and the threshold if the case has one."""
    score, threshold = score_in(case), case.get("threshold")
    return (percent(score), None) if threshold is None else percents_apart(score, threshold)


def structure(text: str) -> Any:
    """Return the rows or the pairs of a text that is JSON, with each number as it was written."""
    with suppress(ValueError, RecursionError):
        data = json.loads(
            text, object_pairs_hook=lambda pairs: {"pairs": pairs}, parse_float=str, parse_int=str
        )
        return data if isinstance(data, dict | list) else None
    return None


def layout(text: str) -> str:
    """Return the style of a text. One with columns, such as a scanned invoice, has to line up."""
    return "aligned" if len(re.findall(r"\S(?: {3,}|\t)\S", text[:5000])) > 1 else ""


def difference(answer: Any, own: Any) -> str:
    """Return a sample's answer; of a record, only where it is not the model's."""
    if not isinstance(answer, dict) or not isinstance(own, dict):
        return shown(answer)
    found = (f"{title}: {words(value)}" for title, _, value in changes(own, answer))
    return ", ".join(found) or "The same answer"


def sentence(text: str) -> str:
    """Return an error's message as a sentence."""
    return text[:1].upper() + text[1:].rstrip(".") + "."


templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    json=partial(json.dumps, ensure_ascii=False),
    shown=shown,
    percent=percent,
    age=age,
    decided=describe_decision,
    text=as_text,
    seconds_left=lambda time: (time - now()).total_seconds(),
    span=span,
    score=lambda review: scores(review.case)[0],
    difference=difference,
    layout=layout,
    structure=structure,
    sentence=sentence,
    visible=visible,
    has_unseen=has_unseen,
)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Return a page, with all text escaped."""
    html = templates.get_template(template).render(visitor_of(request)._asdict() | values)
    return HTMLResponse(html.encode(errors="replace"), status)


def redirect(request: Request, path: str) -> Response:
    """Lead to another page. The page's script is only told where, or it would load that unseen."""
    status = 204 if "howsure-script" in request.headers else 303
    return RedirectResponse(visitor_of(request).root + path, status)


def posted(path: str, handle: Callable[[Request, Form], Response]) -> Route:
    """Return the route of a form, whose handler runs off the event loop."""

    async def read(request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LARGEST_FORM:
                raise HTTPException(413, "The form is larger than 1 MB.")
        request.state.typed = parse_qs(body.decode(errors="replace"), keep_blank_values=True)
        return await run_in_threadpool(handle, request, request.state.typed)

    return Route(path, read, methods=["POST"])
