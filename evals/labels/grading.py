"""Grade an answer by what is known already, and add to that what a person says."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from howsure._question import Question
from howsure.evals.data import Row, is_correct
from howsure.evals.data._grading import is_among
from howsure.evals.data.files.exports import is_labelled
from howsure.evals.labels.lines import Label, asked, cells_of
from howsure.parsers.text.units import agree
from howsure.parsers.types import answer_type_of

_CLOSED = ("choice", "boolean", "number", "labels")
"""The types in which an answer that is not the gold cannot be the gold in other words."""


class Known(NamedTuple):
    """Right and wrong answers to one question."""

    gold: Sequence[Any] = ()
    wrong: Sequence[Any] = ()

    @classmethod
    def of(cls, label: Label) -> "Known":
        """Return what a label shows. Gold that was edited in the file goes before its verdict."""
        is_wrong = label.correct is False and label.answer is not None and not label.is_edited
        return cls(label.gold, [label.answer] if is_wrong else [])

    def verdict(self, question: Question, answer: Any) -> bool | None:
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
    """Return a label with the verdict that follows from what is known, if one does.

    Earlier labels that contradict each other leave the row to a person.
    """
    verdicts = {each.verdict(question, label.answer) for each in known} - {None}
    correct = verdicts.pop() if len(verdicts) == 1 else None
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
    """Return a label with a person's verdict, which is `None` for a skip, and their correction."""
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
