"""Labelled rows from a run, from a file or from dicts."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from math import isnan
from pathlib import Path
from typing import Any

from howsure._core.estimate import Usage, every_call
from howsure._core.tools import are_calls
from howsure._estimator.setup import KindTally, Setup, kind_of
from howsure._question import ChainQuestion, Question
from howsure.evals._arrays import checked
from howsure.evals.data import read_records
from howsure.evals.data.files.exports import is_labelled, is_verdict
from howsure.evals.data.files.headers import NAMES, usual_names
from howsure.evals.data.files.verdicts import as_verdict
from howsure.evals.labels.lines import labels_in
from howsure.evals.policy.fit import Labelled
from howsure.evals.runs.grades import grade_of
from howsure.evals.runs.recording import NOT_STORED
from howsure.evals.runs.run import UNFINISHED, Result, Run, graded, scored_with
from howsure.nodes.node import ask
from howsure.nodes.scoring.matching import Matching

_logger = logging.getLogger("howsure")
_MOST_OUTAGES = 0.1
REVIEW = (
    "it is a review from an inbox. Reviews are the unsure answers and no fair sample of "
    "the traffic; label a random sample, or use the audits alone"
)
_ASKED = {name for role in ("question", "context", "choices") for name in NAMES[role]}
_BLANKS = ("", "None", "nan")
_STRETCH = 16  # runs of equal rows; so many do not come again in the same order by chance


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


def check_outages(method: str, outages: Counter[str | None], size: int) -> None:
    """Two of three, where the third was down, are safer than two of three where it disagrees."""
    for member, rows in outages.items():
        if rows > _MOST_OUTAGES * size:
            raise ValueError(
                f"{member} failed in {rows} of {size} rows, so the scores of {method!r} are not "
                "those that it gives live; repeat the run's command, or name other methods"
            )


class Repeats:
    """The rows seen so far.

    A row that has an earlier one's id and all its cells is a copy. Without an id, that is not
    certain, since traffic repeats itself too.
    """

    def __init__(self) -> None:
        self._identified: set[int] = set()
        self._rows: list[int] = []
        self._questions: list[int] = []
        self._copies = 0

    def is_new(self, cells: Mapping[Any, Any], question: Question | None = None) -> bool:
        """Take note of a row, and say whether it should count. Its cells may hold its question."""
        names = usual_names(map(str, cells))
        filled = [(names[str(h)], cell) for h, cell in cells.items() if str(cell) not in _BLANKS]
        row, roles = hash(repr([filled, question])), {name for name, _ in filled}
        if "id" in roles:
            if row in self._identified:
                self._copies += 1
                return False
            self._identified.add(row)
        self._rows.append(row)
        if question or not roles.isdisjoint(NAMES["question"]):
            asked = question or [cell for name, cell in filled if name in _ASKED]
            self._questions.append(hash(repr(asked)))
        return True

    def warnings(self) -> tuple[str, ...]:
        """Return what the user should know of the repeats."""
        found = []
        if self._copies:
            found.append(f"{self._copies} rows are copies of others, id and all, and are left out")
        if repeats := len(self._questions) - len(set(self._questions)):
            found.append(repeated_questions(repeats, len(self._rows)))
        elif self._has_pasted_stretch():
            found.append(
                "a stretch of rows comes twice in the same order. If it was pasted twice, the "
                "certificate is overstated: remove the copy, or give each row an id"
            )
        return tuple(found)

    def _has_pasted_stretch(self) -> bool:
        runs = [(row, len(list(same))) for row, same in groupby(self._rows)]
        starts = range(len(runs) - _STRETCH + 1)
        return len({hash(tuple(runs[at : at + _STRETCH])) for at in starts}) < len(starts)


def repeated_questions(repeats: int, rows: int) -> str:
    """Return the warning for a sample in which questions come more than once."""
    return (
        f"{repeats} of the {rows} rows repeat another's question. Each counts, which is right "
        "only if live questions repeat as often"
    )
