"""What every page uses: the templates, the words for a value, and the fields that were posted."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from jinja2 import Environment, FileSystemLoader
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from howsure._core.display import as_text, percent, percents_apart
from howsure._core.tools import are_calls
from howsure._gate.case import CaseData, is_calls, score_in
from howsure._question import load_question
from howsure.parsers.types.calls import same_value, write_calls
from howsure.parsers.types.values import children, path_name, walk
from howsure.review._clock import now
from howsure.review._review import Review, describe_decision
from howsure.review.web.attachments import EMBEDDED, Attachment, attachments_in
from howsure.review.web.fields import words
from howsure.review.web.markdown import has_unseen, visible

Form = Mapping[str, list[str]]

_ROLES = {"human": "User", "ai": "Assistant", "system": "System", "tool": "Tool"}


class Turn(NamedTuple):
    """One message of a question."""

    who: str
    text: str
    files: list[Attachment]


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
    if isinstance(answer, dict | list):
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


def conversation(review: Review) -> list[Turn]:
    """Return who said what. A question that is plain text is one turn."""
    asked = load_question({"question": review.case["question"]["question"]}).question
    said = [("User", asked)] if isinstance(asked, str) else []
    for message in [] if isinstance(asked, str) else asked:
        calls = [write_calls([call]) for call in getattr(message, "tool_calls", ())]
        who = " ".join(filter(None, [_ROLES.get(message.type, message.type), message.name]))
        said.append((who, "\n".join(filter(None, [message.text, *calls]))))
    files = attachments_in(review.case)
    return [
        Turn(who, without_files(text), [file for file in files if file.turn == at])
        for at, (who, text) in enumerate(said)
    ]


def passages(review: Review, turns: list[Turn]) -> list[str]:
    """Return what an answer may rest on: the context, and what tools and the system have said."""
    given = [turn.text for turn in turns if turn.who.startswith(("Tool", "System"))]
    return [*review.case["question"].get("context", ()), *given]


def layout(text: str) -> str:
    """Return the style of a text. One with columns, such as a scanned invoice, has to line up."""
    return "aligned" if len(re.findall(r"\S(?: {3,}|\t)\S", text[:5000])) > 1 else ""


def without_files(text: str) -> str:
    """Return a text with a word in place of each file that is embedded in it."""
    return EMBEDDED.sub(r"[\1]", text)


def votes(review: Review) -> list[dict[str, Any]]:
    """Return each answer with the samples that gave it, and then the samples that were lost."""
    estimate = review.case["estimate"]
    label = write_calls if is_calls(review.case) else shown
    rows = [
        {"label": label(other["answer"]), "count": len(other["samples"]), "answer": other["answer"]}
        | ({} if other["samples"] else {"probability": other["support"]})
        for other in review.alternatives
    ]
    if review.answer is not None:
        own = {"label": label(review.answer), "count": len(estimate["agreeing"]), "kind": "own"}
        rows.insert(0, own)
    lost = Counter(sample["fault"] for sample in estimate["samples"] if sample["fault"])
    for fault, count in lost.items():
        rows.append({"label": f"Lost: {fault.replace('_', ' ')}", "count": count, "kind": "lost"})
    return rows


def difference(answer: Any, own: Any) -> str:
    """Return a sample's answer; of a record, only where it is not the model's."""
    if not isinstance(answer, dict) or not isinstance(own, dict):
        return shown(answer)
    mine, theirs = ({p: v for p, v in walk(each) if not children(v)} for each in (own, answer))
    paths = [p for p in theirs if p not in mine or not same_value(mine[p], theirs[p])]
    changes = [f"{path_name(path)}: {words(theirs[path])}" for path in paths]
    changes += [f"no {path_name(path)}" for path in mine if path not in theirs]
    return ", ".join(changes) or "The same answer"


_LARGEST_FORM = 1_000_000

_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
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


async def read_form(request: Request) -> Form:
    """Return the fields that were posted."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, "The form is larger than 1 MB.")
    return parse_qs(body.decode(errors="replace"), keep_blank_values=True)
