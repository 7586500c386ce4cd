"""One line of a labelled file. docs/reference/labels.md describes each field."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from howsure._core.policy import digest
from howsure._question import Question, dump_question, explain
from howsure.evals.data import read_records
from howsure.evals.data.files.calls import accepted_calls
from howsure.evals.data.files.exports import NOTES, is_labelled

FORMAT_VERSION = 1

_ASKED = ("question", "choices", "answer_type", "context", "tools", "gated")
_CELLS = (*_ASKED, "answer")
_OUTER = ("id", "correct", "confidence")
_ONE_GOLD = ("labels", "entities", None)  # a list is itself an answer, and None is a class

COLUMNS = ("id", *_CELLS, "gold", "correct", "confidence", NOTES)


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
        gold: The answers that are known to be right.
        correct: Whether `answer` is right, or `None` if nobody has said.
        by: Whether a `person` saw the row or `gold` graded it. With neither, it is still to ask.
        seed: That of the sample.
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
    gold: list[Any] = []
    correct: bool | None = None
    by: Literal["person", "gold"] | None = None
    seed: int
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
        """Whether a person saw the row, and gave no verdict."""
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
