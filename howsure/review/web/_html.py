"""The templates."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader
from starlette.responses import HTMLResponse

from howsure._core.display import as_text, percent
from howsure.review._clock import now
from howsure.review._review import describe_decision
from howsure.review.web import _view as view
from howsure.review.web._markdown import has_unseen, visible

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    json=partial(json.dumps, ensure_ascii=False),
    shown=view.shown,
    percent=percent,
    age=view.age,
    decided=describe_decision,
    text=as_text,
    seconds_left=lambda time: (time - now()).total_seconds(),
    span=view.span,
    score=lambda review: view.scores(review.case)[0],
    difference=view.difference,
    layout=view.layout,
    visible=visible,
    has_unseen=has_unseen,
)


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Return a page, with all text escaped."""
    html = _templates.get_template(template).render(values)
    return HTMLResponse(html.encode(errors="replace"), status)


def sentence(text: str) -> str:
    """Return an error's message as a sentence."""
    return text[:1].upper() + text[1:].rstrip(".") + "."


_templates.filters["sentence"] = sentence
