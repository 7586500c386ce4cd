"""One line of a labelled file: how it is marked, and its conversation."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from howsure._core.policy import digest
from howsure._question import Question, dump_question, explain
from howsure.evals._arrays import BLANKS
from howsure.evals.data import Row, is_correct, read_records
from howsure.evals.data._grading import is_among
from howsure.evals.data.files.columns import fold
from howsure.evals.data.files.exports import NOTES, is_labelled
from howsure.evals.data.files.rows import accepted_calls
from howsure.parsers.text.numbers import agree
from howsure.parsers.types import answer_type_of

FORMAT_VERSION = 1

_ASKED = ("question", "choices", "answer_type", "context", "tools", "gated")
_CELLS = (*_ASKED, "answer")
_CONVERSATION = re.compile(r"(conversation|conv|thread|session|chat|dialog|dialogue)(id)?")
_OUTER = ("id", "correct", "confidence")
_ONE_GOLD = ("labels", "entities", None)  # a list is itself an answer, and None is a class

COLUMNS = ("id", *_CELLS, "gold", "correct", "confidence", NOTES)
_CLOSED = ("choice", "boolean", "number", "labels")
"""The types in which an answer that is not the gold cannot be the gold in other words."""


class Label(BaseModel, frozen=True):
    """A row, the answer that was scored for it, and what is known of that answer.

    Attributes:
        id: The row's, in its source.
        cells: The question, under the usual headers.
        kind: The name that a policy has for its answer type.
        answer: What was scored, as JSON data, or `None` if there was no answer.
        confidence: As a gate sees it.
        has_failed: Whether failed calls left it with no score.
        failed_models: Those of which a call failed, where it has a score all the same.
        versions: The name of each decision model that answered, with its version.
        gold: The answers that are known to be right.
        correct: Whether `answer` is right, or `None` if nobody has said.
        by: Whether a `person` saw the row or `gold` graded it. With neither, it is still to ask.
        seed: That of the sample.
        sample: Its size when the row was drawn, which 0.2 did not record.
        place: The row's place in it, from 0.
        method: The label of the method that scored it.
        setup: What a policy records of that method.
        columns: The row as its source had it.
        added: The fields that somebody has added to its line.
        is_edited: Whether the gold has changed in the file since `correct` was written.
    """

    id: str
    cells: dict[str, Any]
    kind: str
    answer: Any
    confidence: float
    has_failed: bool = False
    failed_models: list[str] = []
    versions: list[tuple[str, str]] = Field(default=[], exclude_if=lambda versions: not versions)
    gold: list[Any] = []
    correct: bool | None = None
    by: Literal["person", "gold"] | None = None
    seed: int
    sample: int | None = Field(default=None, exclude_if=lambda size: size is None)
    place: int | None = Field(default=None, exclude_if=lambda place: place is None)
    method: str
    setup: dict[str, Any]
    columns: dict[str, Any] = {}
    added: dict[str, Any] = {}
    is_edited: bool = False

    @classmethod
    def read(cls, entry: Mapping[str, Any]) -> Self:
        """Return the label that a line holds."""
        if not is_labelled(entry):
            raise ValueError("it was not written by howsure label")
        if "call_error" in entry:
            raise ValueError("howsure score has given it an answer that nobody has labelled")
        notes = dict(entry[NOTES])
        if (version := notes.pop("format_version")) != FORMAT_VERSION:
            raise ValueError(f"it has format {version}; upgrade howsure to read it")
        cells = {name: entry[name] for name in _CELLS if entry.get(name) is not None}
        gold = _accepted(cells, entry.get("gold"))
        notes["is_edited"] = notes.pop("gold_digest", None) != digest(gold)
        outer = {name: entry[name] for name in _OUTER if name in entry}
        added = {name: value for name, value in entry.items() if name not in COLUMNS}
        return cls.model_validate({**notes, **outer, "cells": cells, "gold": gold, "added": added})

    def written(self) -> dict[str, Any]:
        """Return the line."""
        cell = _gold_cell(self.cells, self.gold)
        notes = {
            "format_version": FORMAT_VERSION,
            "gold_digest": digest(_accepted(self.cells, cell)),
            **self.model_dump(exclude={*_OUTER, "cells", "gold", "added", "is_edited"}),
        }
        outer = self.model_dump(include={*_OUTER})
        return {**self.added, **outer, **self.cells, "gold": cell, NOTES: notes}

    @property
    def is_skipped(self) -> bool:
        """Whether a person saw the row, and did not decide."""
        return self.by is not None and self.correct is None


def read_labels(path: Path) -> list[Label]:
    """Return a labelled file's lines.

    Raises:
        ValueError: If it is another kind of file, or a line is damaged.
    """
    try:
        return list(labels_in(read_records(path, NOTES, encoding="utf-8")))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def labels_in(records: Iterable[tuple[str, Any]]) -> Iterator[Label]:
    """Read entries, and name the place of one that is no label."""
    for place, entry in records:
        try:
            yield Label.read(entry)
        except ValueError as error:
            raise ValueError(f"{place}: {explain(error)}") from None


def cells_of(question: Question) -> dict[str, Any]:
    """Return the cells that `open_file` reads as this question, given its class if it has one."""
    data = dump_question(question)
    if not isinstance(data["question"], str):
        data["question"] = [
            {name: value for name, value in message.items() if value or name == "content"}
            for message in data["question"]
        ]
    if question.tools or not isinstance(question.answer_type, str):
        del data["answer_type"]
    cells = {name: data[name] for name in _ASKED if data.get(name)}
    return cells if data["answer"] is None else {**cells, "answer": data["answer"]}


def asked(cells: Mapping[str, Any]) -> str:
    """Return what is equal for rows that have the same right answers."""
    parts = {name: cells.get(name) for name in _ASKED}
    return digest({**parts, "choices": sorted(map(str, cells.get("choices", ())))})


def _gold_cell(cells: Mapping[str, Any], gold: list[Any]) -> Any:
    kind = cells.get("answer_type")
    if not gold:
        return None
    if kind in ("text", "code"):  # in a list, no bar or bracket can be misread
        return gold
    return gold[-1] if len(gold) == 1 or (kind in _ONE_GOLD and "tools" not in cells) else gold


def _accepted(cells: Mapping[str, Any], cell: Any) -> list[Any]:
    if cell is None:
        return []
    if "tools" in cells:
        return accepted_calls(cell)
    return cell if isinstance(cell, list) and cells.get("answer_type") not in _ONE_GOLD else [cell]


class Known(NamedTuple):
    """Right and wrong answers to one question."""

    gold: Sequence[Any] = ()
    wrong: Sequence[Any] = ()

    @classmethod
    def of(cls, label: Label) -> "Known":
        """Return what a label shows. Gold that was edited in the file overrules `correct`."""
        is_wrong = label.correct is False and label.answer is not None and not label.is_edited
        return cls(label.gold, [label.answer] if is_wrong else [])

    def is_correct(self, question: Question, answer: Any) -> bool | None:
        """Say whether an answer is right, or `None` if only a person can tell."""
        if is_among(question, answer, self.wrong):
            return False
        if is_among(question, answer, self.gold):
            return True
        return False if self.gold and (answer is None or question.answer_type in _CLOSED) else None


class Earlier:
    """The labels of other files, found by their question, and the gold in the source itself."""

    def __init__(self, labels: Iterable[Label]) -> None:
        self._known: dict[str, list[Known]] = defaultdict(list)
        for label in labels:
            self._known[asked(label.cells)].append(Known.of(label))

    def about(self, row: Row) -> list[Known]:
        """Return all that is known of a row's question."""
        if is_labelled(row.columns):
            own = Known.of(Label.read(row.columns))
        else:
            units = row.gold_units or [None] * len(row.gold)
            pairs = zip(row.gold, units, strict=True)
            own = Known([with_unit(row.question, value, unit) for value, unit in pairs])
        return [own, *self._known.get(asked(cells_of(row.question)), ())]


def graded(label: Label, question: Question, known: Sequence[Known]) -> Label:
    """Return a label that is marked right or wrong, if that follows from what is known.

    Earlier labels that contradict each other leave the row to a person.
    """
    findings = {each.is_correct(question, label.answer) for each in known} - {None}
    correct = findings.pop() if len(findings) == 1 else None
    gold = _gold(known)
    if correct is not None:
        matching = [each for each in gold if is_correct(question, label.answer, [each])]
        # A record's file has room for one gold answer, which is the last.
        gold = [each for each in gold if each not in matching] + (matching if correct else [])
    by = None if correct is None else "gold"
    return label.model_copy(update={"gold": gold, "correct": correct, "by": by, "is_edited": False})


def decided(
    label: Label, question: Question, known: Sequence[Known], correct: bool | None, better: Any
) -> Label:
    """Return a label with a person's decision, which is `None` for a skip, and their correction."""
    if label.answer is None:
        correct = False
    others = [each for each in options_of(question) if each != label.answer]
    if correct is False and better is None and label.answer is not None and len(others) == 1:
        better = others[0]
    right = label.answer if correct else better
    gold = [each for each in _gold(known) if not is_correct(question, label.answer, [each])]
    if right is not None:
        gold = [] if question.answer_type in _CLOSED else gold
        with suppress(ValueError):  # an existing answer need not be one that gold can hold
            answer_type_of(question).adopt(right)
            gold.append(right)
    return label.model_copy(update={"gold": gold, "correct": correct, "by": "person"})


def options_of(question: Question) -> Sequence[Any]:
    """Return the answers of which exactly one is to be picked, if there are such."""
    kinds: Mapping[Any, Any] = {"boolean": [True, False], "choice": question.choices}
    return kinds.get(question.answer_type) or []


def with_unit(question: Question, value: Any, unit: str | None) -> Any:
    """Return a number as text with its unit, where that reads back as it. 5 g is not 5 mg."""
    text = f"{value} {(unit or '').partition('|')[0]}"
    answer_type = answer_type_of(question)
    is_kept = unit and answer_type.read(text) == value and agree([unit, answer_type.unit(text)])
    return text if is_kept else value


def _gold(known: Sequence[Known]) -> list[Any]:
    gold: list[Any] = []
    for each in known:
        gold += [answer for answer in each.gold if answer not in gold]
    return gold


class Turn(NamedTuple):
    """What shows a row's conversation: its id, and a hash of its messages up to each."""

    conversation: str | None
    history: Sequence[int]

    @classmethod
    def of(cls, columns: Mapping[Any, Any], question: Any) -> "Turn":
        """Read a row's columns, and its question as JSON data."""
        ids = (
            str(cell)
            for header, cell in columns.items()
            if _CONVERSATION.fullmatch(fold(str(header).rpartition(".")[2]))
            and not isinstance(cell, list | dict)
        )
        said = [
            repr(message.get("content"))
            for message in (question if isinstance(question, list) else ())
            if isinstance(message, dict) and "system" not in map(message.get, ("role", "type"))
        ]
        history = accumulate(map(hash, said), lambda before, last: hash((before, last)))
        return cls(next((each for each in ids if each not in BLANKS), None), list(history))

    @classmethod
    def of_row(cls, row: Row) -> "Turn":
        """Read a data set's row."""
        is_chat = isinstance(row.question.question, list)
        return cls.of(row.columns, is_chat and cells_of(row.question)["question"])


def conversations(turns: Sequence[Turn]) -> list[Hashable]:
    """Name each row's conversation. With no id, a row joins one whose messages it continues."""
    names: list[Hashable] = [turn.conversation for turn in turns]
    # A turn has one successor at most, so conversations that merely open alike stay apart.
    last: dict[int, list[int]] = defaultdict(list)
    for at in sorted(range(len(turns)), key=lambda at: len(turns[at].history)):
        if names[at] is None and (history := turns[at].history):
            before = next((last[each] for each in history[-2::-1] if last.get(each)), None)
            names[at] = names[before.pop()] if before else at
            last[history[-1]].append(at)
    return names


def repeated_questions(repeats: int, rows: int) -> str:
    """Return the warning for a sample in which questions come more than once."""
    return (
        f"{repeats} of the {rows} rows repeat another's question. Each counts, which is right "
        "only if live questions repeat as often"
    )
