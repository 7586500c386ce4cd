"""Labelled rows from a run, from a file or from dicts."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from math import isnan
from pathlib import Path
from typing import Any

from howsure._core.estimate import Usage, every_call
from howsure._core.tools import are_calls
from howsure._estimator.setup import KindTally, Setup, kind_of
from howsure._question import ChainQuestion
from howsure.evals._arrays import checked
from howsure.evals.data import read_records
from howsure.evals.data.files.exports import is_labelled, is_verdict
from howsure.evals.data.files.verdicts import as_verdict
from howsure.evals.labels.lines import labels_in
from howsure.evals.policy.labelled import REVIEW, Labelled, check_outages
from howsure.evals.policy.repeats import Repeats
from howsure.evals.runs.grades import grade_of
from howsure.evals.runs.recording import NOT_STORED
from howsure.evals.runs.run import UNFINISHED, Result, Run, graded, scored_with
from howsure.nodes.scoring.functions import ask
from howsure.nodes.scoring.matching import Matching

_logger = logging.getLogger("howsure")


def from_run(run: Run, method: str, field: str | None = None) -> Labelled:
    """Return the rows of a run's method, or of one that its replies can be rescored with.

    With a `field`, a row is right if that field is, and has that field's confidence.
    """
    setup, tally, repeats = scored_with(run, method), KindTally(), Repeats()
    right, scores, usage, failed, existing = [], [], Usage(), 0, False
    outages: Counter[str | None] = Counter()
    paths: dict[str, None] = {}
    results = run.results(method) if method in run.methods else run.rescore(method)
    for result in graded(run, results):
        if result.error == UNFINISHED:
            raise ValueError(
                f"the run at {run.path} has not finished {method!r}; repeat its command first"
            )
        if not repeats.is_new(result.row.columns, result.row.question):
            continue
        if estimate := result.estimate:
            made = every_call(estimate.samples, estimate.calls)
            if any(call.error == NOT_STORED for call in made):
                raise ValueError(
                    f"{method!r} needs calls that the run never made, so its scores are not those "
                    "that it gives live; add it to the run with howsure eval"
                )
            usage += estimate.usage
            outages.update({call.model for call in made if call.fault == "failed"})
        _check_verdict(result)
        failed += estimate is None
        verdict, score = _outcome(result, field)
        right.append(verdict)
        scores.append(score)
        paths |= dict.fromkeys(estimate.field_confidence if estimate else ())
        existing |= result.row.question.answer is not None
        if result.grade and not result.row.question.choices:
            tally.add(result.grade.kind, None)  # this process may lack the class
        elif not isinstance(result.row.question, ChainQuestion):
            tally.add(*kind_of(result.row.question.answer_type, result.row.question.choices))
    if field is not None and field not in paths:
        known = ", ".join(list(paths)[:20]) or "none"
        raise ValueError(f"no answer of the run has the field {field!r}; they have {known}")
    if setup.panel:
        check_outages(method, outages, len(right))
    setup = replace(setup, questions=tally.kinds())
    calls, tokens = usage.calls / len(right), usage.total_tokens / len(right)
    rows = Labelled(*checked(right, scores), method, calls, existing, setup, failed, tokens)
    return replace(rows, warnings=repeats.warnings())


def _outcome(result: Result, field: str | None) -> tuple[bool, float]:
    if (estimate := result.estimate) is None:
        return False, 0.0
    right, score = result.correct, estimate.confidence
    if field is not None:
        grade = result.grade or ask(grade_of(result.row, estimate.answer, Matching()))
        right = field in grade.fields or (right and result.row.correct is not None)
        score = estimate.field_confidence.get(field, 0.0)
    return right, score if estimate.is_backed else 0.0


def _check_verdict(result: Result) -> None:
    """Refuse a run on an inbox's export that is no fair sample, or that overrules a reviewer."""
    if not is_verdict(row := result.row.columns):
        return
    if row["kind"] != "audit":
        raise ValueError(f"row {result.row.id}: {REVIEW}")
    was_wrong = result.row.correct is None and not as_verdict(row.get("correct"))
    if was_wrong and str(row.get("answer")) in map(str, result.row.gold):
        raise ValueError(
            f"row {result.row.id}: its gold is an answer that the reviewer did not accept; "
            "run howsure eval anew with --gold-column reviewer_answer"
        )


def from_file(path: Path, encoding: str | None) -> Labelled:
    """Return the rows of a table with the columns `correct` and `confidence`."""
    try:
        return _from_records(read_records(path, "confidence", encoding=encoding))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def from_rows(rows: Iterable[Any]) -> Labelled:
    """Return the rows of dicts with the keys `correct` and `confidence`."""
    return _from_records((f"row {number}", row) for number, row in enumerate(rows, start=1))


def _from_records(records: Iterator[tuple[str, Any]]) -> Labelled:
    repeats = Repeats()

    def distinct() -> Iterator[tuple[str, Any]]:
        for place, record in records:
            if not isinstance(record, Mapping):
                raise ValueError(
                    f"{place} is {record!r:.40}, not a dict; give correct and confidence as two "
                    "lists"
                )
            if repeats.is_new(record):
                yield place, record

    return replace(_from_distinct(distinct()), warnings=repeats.warnings())


def _from_distinct(records: Iterator[tuple[str, Any]]) -> Labelled:
    right, scores, tool_calls = list[bool](), [], False
    for place, record in records:
        if is_labelled(record):
            if right:
                raise ValueError(f"{place}: howsure label wrote it, and not the rows before it")
            return _from_labels(chain([(place, record)], records))
        try:
            verdict, score = _read({str(k).strip().lower(): v for k, v in record.items()})
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        right.append(verdict)
        scores.append(score)
        tool_calls |= are_calls(record.get("answer"))
    return Labelled(*checked(right, scores), tool_calls=tool_calls)


def _from_labels(records: Iterable[tuple[str, Any]]) -> Labelled:
    """Return the rows that `howsure label` wrote, with the set-up that scored them."""
    labels, tally = list(labels_in(records)), KindTally()
    first, setup = labels[0], Setup.load(labels[0].setup)
    for label in labels:
        if label.setup != first.setup and Setup.load(label.setup) != setup:
            raise ValueError(f"rows {first.id} and {label.id} were scored by different set-ups")
        if label.is_edited:
            raise ValueError(
                f"the gold of row {label.id} has been edited; repeat the command that labelled "
                "it, which grades it again"
            )
        tally.add(*kind_of(label.kind, label.cells.get("choices")))
    if setup.panel:
        outages = Counter[str | None](name for label in labels for name in label.failed_models)
        check_outages(first.method, outages, len(labels))
    if skipped := sum(label.correct is None for label in labels):
        _logger.warning("%d of %d rows have no verdict, and count as wrong", skipped, len(labels))
    right = [bool(label.correct) and not label.has_failed for label in labels]
    return Labelled(
        *checked(right, [label.confidence for label in labels]),
        method=first.method,
        existing_answers=any("answer" in label.cells for label in labels),
        setup=replace(setup, questions=tally.kinds()),
        failed=sum(label.has_failed for label in labels),
    )


def _read(row: Mapping[str, Any]) -> tuple[bool, float]:
    if row.get("kind") == "review" or (is_verdict(row) and row["kind"] != "audit"):
        raise ValueError(REVIEW)
    label, figure, status = row.get("correct"), row.get("confidence"), row.get("status")
    has_no_answer = _is_blank(row.get("answer", True))
    # Other programs write `status` and `answer` too. Were these to take a row out of the accepted
    # ones, a file that marks its wrong rows "failed" would certify anything.
    if _is_blank(figure) or not _confidence(figure):
        if status == "unfinished":
            raise ValueError("it was never scored; repeat the command that wrote it")
        if has_no_answer or status in ("no_answer", "failed"):
            return False, 0.0
    score = _confidence(figure)
    if has_no_answer:
        raise ValueError(f"its 'answer' is blank, so its confidence must be 0, not {score:g}")
    if row.get("agreeing") == [] and not row.get("claims"):
        return False, 0.0
    if _is_blank(label) and row.get("kind") == "audit":  # whose verdict says neither
        return False, score
    if (verdict := as_verdict(label)) is None:
        raise ValueError(f"'correct' must be true or false, not {label!r:.40}")
    return verdict, score


def _confidence(figure: Any) -> float:
    with suppress(ValueError):
        if 0 <= (score := float(str(figure).replace(",", "."))) <= 1:
            return score
    raise ValueError(f"'confidence' must be a number from 0 to 1, not {figure!r:.40}")


def _is_blank(cell: Any) -> bool:
    """Say whether a cell is empty. In rows from pandas, such a cell is NaN."""
    return cell is None or cell == "" or (isinstance(cell, float) and isnan(cell))
