"""Grade an answer against gold, with no model."""

import re
from collections.abc import Sequence
from typing import Any

from howsure._core.estimate import Estimate
from howsure._core.question import Question
from howsure.evals.data._dataset import Row
from howsure.parsers.text.lexicon import VERDICTS
from howsure.parsers.text.normalise import normalise
from howsure.parsers.text.units import agree
from howsure.parsers.types import AnswerType, answer_type_of

_NUMERAL = re.compile(r"[-−]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:[.,]\d+)?")


def is_correct(question: Question, answer: Any, gold: Sequence[Any]) -> bool:
    """Say whether an answer is one of the accepted ones. `None` is wrong.

    Answers are compared as samples are, with no judge. Where text gold is a bare number or a yes
    or no, a terse answer is read as one, so that "12.0" and "twelve" are 12.
    """
    if answer is None:
        return False
    answer_type = answer_type_of(question)
    return any(
        _same(answer_type, answer, accepted)
        or (answer_type.open_ended and _same_value(answer_type, answer, accepted))
        for accepted in ([gold] if isinstance(gold, str) else gold)
    )


def is_among(question: Question, answer: Any, answers: Sequence[Any]) -> bool:
    """Say whether an answer is one of some others. Unlike `is_correct`, it takes text whole."""
    answer_type = answer_type_of(question)
    return answer is not None and any(_same(answer_type, answer, each) for each in answers)


def is_right(row: Row, estimate: Estimate) -> bool:
    """Grade an estimate. A number that states another unit than the gold does is wrong."""
    gold = row.gold
    if row.gold_units:
        units = {sample.unit for sample in estimate.samples if sample.index in estimate.agreeing}
        if (given := row.question.answer) is not None:
            units = {answer_type_of(row.question).unit(given)}
        pairs = zip(row.gold, row.gold_units, strict=True)
        gold = tuple(value for value, unit in pairs if agree({unit, *units} - {None}))
    return is_correct(row.question, estimate.answer, gold)


def _same(answer_type: AnswerType, answer: Any, accepted: Any) -> bool:
    try:
        is_equal = answer_type.key(answer_type.adopt(answer)) == answer_type.key(
            answer_type.adopt(accepted)
        )
    except ValueError:
        return False
    return is_equal and agree([answer_type.unit(answer), answer_type.unit(accepted)])


def _same_value(answer_type: AnswerType, answer: Any, accepted: Any) -> bool:
    text = str(accepted).strip()
    if _NUMERAL.fullmatch(text):
        kind = "number"
    elif normalise(text).lower() in VERDICTS:
        kind = "boolean"
    else:
        return False
    typed = answer_type_of(Question(answer_type.question.text, answer_type=kind))
    return typed.is_plainly(str(answer)) and _same(typed, str(answer), text)
