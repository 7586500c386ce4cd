"""Labelled rows from a run, from a file or from dicts."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from math import isnan
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from howsure._core.estimate import Usage, every_call, versions_of
from howsure._core.tools import METHOD, are_calls
from howsure._estimator.setup import KindTally, Setup, describe_request, kind_of
from howsure._question import ChainQuestion, Question
from howsure.evals._arrays import BLANKS, checked
from howsure.evals.data import read_records
from howsure.evals.data.files.cells import as_verdict
from howsure.evals.data.files.columns import NAMES, usual_names
from howsure.evals.data.files.exports import NOTES, is_labelled, is_verdict
from howsure.evals.labels.lines import Turn, conversations, labels_in, repeated_questions
from howsure.evals.policy.certify import Labelled
from howsure.evals.runs.grades import grade_of
from howsure.evals.runs.recording import NOT_STORED
from howsure.evals.runs.run import UNFINISHED, Result, Run, graded, scored_with
from howsure.nodes.node import ask
from howsure.nodes.scoring.matching import Matching

_MOST_OUTAGES = 0.1  # the share of the rows in which a model may have failed
_REVIEW = (
    "it is a review from an inbox. Reviews are the unsure answers and no fair sample of "
    "the traffic; label a random sample, or use the audits alone"
)
_ASKED = {name for role in ("question", "context", "choices") for name in NAMES[role]}
_STRETCH = 16  # runs of equal rows; so many do not come again in the same order by chance


class _Answer(NamedTuple):
    """What a row's answer is, if that is known, and the tools that it calls."""

    kind: Literal["reply", "calls", "empty"] | None
    called: Collection[str] = ()


class _Row(NamedTuple):
    """A labelled row. `lost` names the models whose calls failed; `notes` are `howsure label`'s."""

    right: bool
    score: float
    answer: _Answer
    turn: Turn
    lost: Collection[str | None] = ()
    has_failed: bool = False
    notes: Mapping[str, Any] | None = None


def _gather(rows: Sequence[_Row], warnings: Sequence[str], *, tool_calls: bool) -> Labelled:
    """Return the rows that a certificate may rest on, whatever their source."""
    right, scores = checked([row.right for row in rows], [row.score for row in rows])
    kinds = Counter(row.answer.kind for row in rows)
    if (tool_calls := tool_calls or "calls" in kinds) and kinds["reply"]:
        raise ValueError(
            f"{kinds['reply']} of the rows are replies and {kinds['calls']} are tool calls, and "
            "neither vouches for the other; fit a policy on each kind alone"
        )
    # A failed call lowers a score as a disagreement does, but says nothing against the answer. So
    # an outage makes low scores look safer than they are live.
    for model, count in Counter(model for row in rows for model in row.lost).items():
        if count > _MOST_OUTAGES * len(rows):
            raise ValueError(
                f"{model or 'the model'} failed in {count} of {len(rows)} rows, so their scores "
                "are not those that it gives live; repeat the command that scored them"
            )
    lost, said = np.array([bool(row.lost) for row in rows]), list(warnings)
    for count, what in (
        (sum(row.has_failed for row in rows), "failed and count as unanswered"),
        (lost.sum(), "lost a call, so a wrong one counts at full confidence"),
    ):
        if count:
            said.append(f"{count} of {len(rows)} rows {what}; the same command retries them")
    notes = [row.notes or {} for row in rows]
    places = np.array([each.get("place", at) for at, each in enumerate(notes)])
    samples = {each["sample"] for each in notes if "sample" in each}
    found = Labelled(right, scores, lost, places, int(places.max()) + 1, samples)

    # A gate never scores a turn that makes no gated call, so such a turn shows nothing about it.
    kept = [at for at, row in enumerate(rows) if not (tool_calls and row.answer.kind == "empty")]
    if not kept:
        raise ValueError("no row makes a gated call, so there is nothing to certify")
    if len(kept) < len(rows):
        said.append(f"{len(rows) - len(kept)} of {len(rows)} rows make no gated call; left out")
    called = sorted({name for row in rows for name in row.answer.called})
    found = replace(found.only(kept), tool_calls=tool_calls, called=called, warnings=tuple(said))
    if all("sample" in each for each in notes):  # drawn as independent turns already
        return found
    return found.independent(conversations([rows[at].turn for at in kept]))


def _kind(answer: Any, *, has_tools: bool | None = None) -> _Answer:
    """Return what an answer is. Where its question is unknown, its form has to tell."""
    if has_tools is None and isinstance(answer, str) and answer.startswith("["):
        with suppress(ValueError):  # as a table holds calls
            answer = json.loads(answer)
    if has_tools is False:
        return _Answer("reply")
    if answer == []:
        return _Answer("empty")
    if are_calls(answer):
        return _Answer("calls", [call["name"] for call in answer])
    if has_tools:
        return _Answer("calls")
    return _Answer(None if _is_blank(answer) else "reply")


def from_run(run: Run, method: str, field: str | None = None) -> Labelled:
    """Return the rows of a run's method, or of one that its replies can be rescored with.

    With a `field`, a row is right if that field is, and has that field's confidence.
    """
    setup, seen, repeats = scored_with(run, method), _Seen(), Repeats()
    rows, usage, existing = list[_Row](), Usage(), False
    paths: dict[str, None] = {}
    results = run.results(method) if method in run.methods else run.rescore(method)
    for result in graded(run, results):
        if result.error == UNFINISHED:
            raise ValueError(
                f"the run at {run.path} has not finished {method!r}; repeat its command first"
            )
        question, columns, estimate = result.row.question, result.row.columns, result.estimate
        if not repeats.is_new(columns, question):
            continue
        made = every_call(estimate.samples, estimate.calls) if estimate else []
        if any(call.error == NOT_STORED for call in made):
            raise ValueError(
                f"{method!r} needs calls that the run never made, so its scores are not those "
                "that it gives live; add it to the run with howsure eval"
            )
        _check_verdict(result)
        kind = _kind((estimate or question).answer, has_tools=bool(question.tools))
        turn = Turn.of_row(result.row)
        lost = {call.model for call in made if call.fault == "failed"}
        notes = columns[NOTES] if is_labelled(columns) else None
        rows.append(_Row(*_outcome(result, field), kind, turn, lost, estimate is None, notes))
        if estimate:
            usage += estimate.usage
            seen.versions |= versions_of(made)
            paths |= dict.fromkeys(estimate.field_confidence)
        existing |= question.answer is not None
        seen.add_request(question, question.answer is not None)
        if result.grade and not question.choices:
            seen.kinds.add(result.grade.kind, None)  # this process may lack the class
        elif not isinstance(question, ChainQuestion):
            seen.kinds.add(*kind_of(question.answer_type, question.choices))
    if field is not None and field not in paths:
        known = ", ".join(list(paths)[:20]) or "none"
        raise ValueError(f"no answer of the run has the field {field!r}; they have {known}")
    return replace(
        _gather(rows, repeats.warnings(), tool_calls=setup.method == METHOD),
        method=method,
        calls=usage.calls / len(rows),
        tokens=usage.total_tokens / len(rows),
        existing_answers=existing,
        setup=seen.complete(setup),
    )


class _Seen:
    """What some rows show of their set-up, beyond the method and its models."""

    def __init__(self) -> None:
        self.kinds = KindTally()
        self.versions: set[tuple[str, str]] = set()
        self._agent: dict[str, set[str]] = defaultdict(set)

    def add_request(self, question: Question, has_answer: bool) -> None:
        """Note the prompt and the tools of the agent that made a row. A reply's has no tools."""
        if not isinstance(question, ChainQuestion) and (has_answer or question.tools):
            for part, value in describe_request(question.question, question.tools or ()).items():
                if question.tools or part != "tools":
                    self._agent[part].add(value)

    def complete(self, setup: Setup) -> Setup:
        """Return a set-up with all this. Of the agent it has what was the same in every row."""
        agent = {part: min(values) for part, values in self._agent.items() if len(values) == 1}
        setup = replace(setup, questions=self.kinds.kinds(), agent=agent or None)
        return setup.with_versions(self.versions)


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
        raise ValueError(f"row {result.row.id}: {_REVIEW}")
    was_wrong = result.row.correct is None and not as_verdict(row.get("correct"))
    if was_wrong and str(row.get("answer")) in map(str, result.row.gold):
        raise ValueError(
            f"row {result.row.id}: its gold is an answer that the reviewer did not accept; "
            "run howsure eval anew with --gold-column reviewer_answer"
        )


def from_records(source: Path | Iterable[Any], encoding: str | None, tool_calls: bool) -> Labelled:
    """Return the rows of a table, or of dicts, that have `correct` and `confidence`."""
    if not isinstance(source, Path):
        return _from_records(((f"row {n}", row) for n, row in enumerate(source, 1)), tool_calls)
    try:
        return _from_records(read_records(source, "confidence", encoding=encoding), tool_calls)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _from_records(records: Iterator[tuple[str, Any]], tool_calls: bool) -> Labelled:
    repeats, rows = Repeats(), list[_Row]()
    for place, record in records:
        if not isinstance(record, Mapping):
            raise ValueError(
                f"{place} is {record!r:.40}, not a dict; give correct and confidence as two lists"
            )
        if is_labelled(record):
            if rows:
                raise ValueError(f"{place}: howsure label wrote it, and not the rows before it")
            return _from_labels(chain([(place, record)], records))
        if not repeats.is_new(record):
            continue
        cells = {str(name).strip().lower(): cell for name, cell in record.items()}
        turn = Turn.of(cells, cells.get("messages") or cells.get("question"))
        try:
            right, score = _read(cells)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        lost = [None] if score and not _is_blank(cells.get("call_error")) else []
        rows.append(_Row(right, score, _kind(cells.get("answer")), turn, lost))
    return _gather(rows, repeats.warnings(), tool_calls=tool_calls)


def _from_labels(records: Iterable[tuple[str, Any]]) -> Labelled:
    """Return the rows that `howsure label` wrote, with the set-up that scored them."""
    repeats, seen, rows = Repeats(), _Seen(), []
    labels = [label for label in labels_in(records) if repeats.is_new(label.written())]
    first, setup = labels[0], Setup.load(labels[0].setup)
    existing = any("answer" in label.cells for label in labels)
    for label in labels:
        if label.setup != first.setup and setup.differences(Setup.load(label.setup)):
            raise ValueError(f"rows {first.id} and {label.id} were scored by different set-ups")
        if label.is_edited:
            raise ValueError(
                f"the gold of row {label.id} has been edited; repeat the command that labelled "
                "it, which grades it again"
            )
        seen.kinds.add(*kind_of(label.kind, label.cells.get("choices")))
        seen.versions.update(label.versions)
        seen.add_request(
            Question(label.cells["question"], tools=label.cells.get("tools")), existing
        )
        outcome = bool(label.correct) and not label.has_failed, label.confidence
        kind = _kind(label.answer, has_tools="tools" in label.cells)
        turn = Turn.of(label.columns, label.cells.get("question"))
        notes = label.model_dump(include={"place", "sample"})
        rows.append(_Row(*outcome, kind, turn, label.failed_models, label.has_failed, notes))
    warnings = list(repeats.warnings())
    if skipped := sum(label.correct is None for label in labels):
        warnings.append(f"{skipped} of {len(labels)} rows have no verdict, and count as wrong")
    return replace(
        _gather(rows, warnings, tool_calls=setup.method == METHOD),
        method=first.method,
        existing_answers=existing,
        setup=seen.complete(setup),
    )


def _read(row: Mapping[str, Any]) -> tuple[bool, float]:
    """Return whether a table's row is right, and its score."""
    if row.get("kind") == "review" or (is_verdict(row) and row["kind"] != "audit"):
        raise ValueError(_REVIEW)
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
    if row.get("agreeing") == [] and not row.get("claims"):  # no sample gave it, so none passes it
        return False, 0.0
    if _is_blank(label) and row.get("kind") == "audit":  # its reviewer said neither right nor wrong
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
        filled = [(names[str(h)], cell) for h, cell in cells.items() if str(cell) not in BLANKS]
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
