"""The labelling page and its server. It shows no confidence, which would sway the person."""

import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howsure._estimate import Estimate
from howsure._gate.case import Case
from howsure._gate.decisions import check_decision, result_of
from howsure._question import Question
from howsure.evals.data import is_correct
from howsure.evals.labels.file import ChangedError, LabelFile, seal
from howsure.evals.labels.lines import Label, options_of
from howsure.parsers.types import answer_type_of
from howsure.review import Review
from howsure.review._clock import now
from howsure.review.web.app import address_of, listen, server_for, site
from howsure.review.web.attachments import serve
from howsure.review.web.auth import Guard, check_binding
from howsure.review.web.form import decision_from, holds_edit
from howsure.review.web.pages import Form, first, posted, redirect, render, sentence
from howsure.review.web.review import details, redrawn


class Pages:
    """The pages of one labelled file. Paths count its rows from 1.

    Attributes:
        was_opened: Whether anybody has asked for a page.
    """

    def __init__(self, labelled: LabelFile) -> None:
        self._labels = labelled
        self.was_opened, self._finished = False, threading.Event()

    def routes(self) -> list[Route]:
        """Return the routes."""
        return [
            Route("/", self._go_on),
            Route("/rows/{number:int}", self._show),
            posted("/rows/{number:int}", self._mark),
            posted("/rows/{number:int}/draft", self._redraw),
            Route("/rows/{number:int}/files/{file:int}", self._file),
            Route("/finish", self._finish, methods=["POST"]),
        ]

    @contextmanager
    def served(self, host: str, port: int, token: str | None) -> Iterator[str]:
        """Yield the address. A thread serves it, so that scoring keeps the main one and Ctrl-C."""
        check_binding(host, token)
        server = server_for(site(self.routes(), Guard("label", token)))
        with listen(host, port) as listener:
            address = address_of(host, listener)
            thread = threading.Thread(
                target=server.run, args=[[listener]], name="howsure-page", daemon=True
            )
            thread.start()
            try:
                yield address
            finally:
                server.should_exit = True
                thread.join()

    def wait(self) -> None:
        """Return when the person finishes. Once no row is left, Ctrl-C finishes too."""
        try:
            while not self._finished.wait(0.1):  # as Windows cannot interrupt a long wait
                pass
        except KeyboardInterrupt:
            if self._labels.progress().next is not None:
                raise

    def _go_on(self, request: Request) -> Response:
        """Lead to the next row to ask, or else say why there is none."""
        self.was_opened = True
        try:
            self._labels.advance()
        except (OSError, ValueError) as error:
            raise HTTPException(500, sentence(str(error))) from None
        progress = self._labels.progress()
        if progress.next is not None and self._labels.label(progress.next):
            return redirect(request, _path(progress.next))
        return self._render(request, "label_rest.html", 200, progress.size)

    def _show(
        self,
        request: Request,
        status: int = 200,
        typed: Form | None = None,
        mistake: ValueError | None = None,
    ) -> Response:
        self.was_opened = True
        place, label, review = self._row(request)
        shown = details(review, typed, mistake, as_draft=True) | {"base": _path(place)}
        options = options_of(self._labels.question(place))
        return self._render(
            request, "label.html", status, place, **shown, label=label, options=options
        )

    def _mark(self, request: Request, form: Form) -> Response:
        place, label, review = self._row(request)
        # What was typed is drawn again, and explained, only as part of an edit.
        typed = {**form, "type": ["edit"]} if holds_edit(review, form) else form
        try:
            if first(form, "seen") != review.id:
                raise ChangedError
            self._labels.mark(
                place, review.id, *_decision(self._labels.question(place), review, form)
            )
        except ChangedError as error:
            return self._show(request, 409, None, error)
        except ValueError as error:
            return self._show(request, 422, typed, error)
        except OSError as error:
            return self._show(request, 500, typed, ValueError(str(error)))
        progress = self._labels.progress()
        later = [at for at in progress.skipped if at > place]
        is_second_pass = label.is_skipped and progress.next is None and later
        return redirect(request, _path(later[0]) if is_second_pass else "/")

    def _redraw(self, request: Request, form: Form) -> Response:
        return redrawn(request, self._row(request)[2], form)

    def _file(self, request: Request) -> Response:
        return serve(self._row(request)[2].case, request.path_params["file"])

    def _finish(self, request: Request) -> Response:
        self._finished.set()
        return self._render(request, "label_rest.html", 200, 0, is_over=True)

    def _row(self, request: Request) -> tuple[int, Label, Review]:
        place = request.path_params["number"] - 1
        if place < 0 or (label := self._labels.label(place)) is None:
            raise HTTPException(404, "Rows are labelled in the order in which they were drawn.")
        return place, label, _review(self._labels.question(place), label)

    def _render(
        self, request: Request, template: str, status: int, place: int, **values: Any
    ) -> Response:
        back = self._labels.before(place)
        return render(
            request,
            template,
            status,
            **values,
            number=place + 1,
            back=None if back is None else _path(back),
            progress=self._labels.progress(),
            out=shlex.quote(str(self._labels.out)),
        )


def _path(place: int) -> str:
    return f"/rows/{place + 1}"


def _review(question: Question, label: Label) -> Review:
    """Return a row in the form that the desk shows, with nothing of its estimate but the answer."""
    blank = Estimate(answer=None, confidence=0, status="ok", method="")
    case = Case.of(question.model_copy(update={"answer": None}), blank).dump()
    case["id"], case["estimate"]["answer"] = seal(label), label.answer
    draft = None
    if label.by == "person" and label.correct is False and label.gold and not options_of(question):
        with suppress(ValueError):  # gold from a file need not be an edit of this answer
            draft = check_decision(case, {"type": "edit", "answer": label.gold[-1]})
    return Review(
        id=case["id"],
        kind="audit",
        status="open",
        thread_id=None,
        created_at=now(),
        decision=None,
        decided_by=None,
        decided_at=None,
        applied_at=None,
        error=None,
        case=case,
        draft=draft,
    )


def _decision(question: Question, review: Review, form: Form) -> tuple[bool | None, Any]:
    """Return whether a form says that the answer is right, and any answer that it gives instead."""
    kind = first(form, "type")
    options = {f"option-{at}": each for at, each in enumerate(options_of(question), start=1)}
    if kind in options:
        return is_correct(question, review.answer, [options[kind]]), options[kind]
    if kind == "skip":
        return None, None
    if kind not in ("approve", "reject", "edit"):
        raise ValueError("a label is right, wrong, an option, a correction or a skip")
    is_corrected = kind == "reject" and holds_edit(review, form)
    given = decision_from(review, {**form, "type": ["edit"]} if is_corrected else form)
    if given["type"] != "edit":
        return kind == "approve", None
    better = result_of(review.case, check_decision(review.case, given)).answer
    if answer_type_of(question).unit(given["answer"]):
        better = given["answer"].strip()
    is_same = is_correct(question, review.answer, [better])
    if is_same and kind == "edit":
        raise ValueError("this counts as the same answer. Mark it as right or as wrong instead")
    return False, None if is_same else better
