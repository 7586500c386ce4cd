"""Grade an answer against gold, with no model."""

import re
from collections.abc import Sequence
from typing import Any

from howsure._estimate import Estimate
from howsure._question import Question
from howsure.evals.data._dataset import Row
from howsure.parsers.text import lexicon
from howsure.parsers.text.normalise import is_negation, normalise, words
from howsure.parsers.text.numbers import agree
from howsure.parsers.text.refusals import CLAUSE_END, doubts
from howsure.parsers.types import AnswerType, answer_type_of

_NUMERAL = re.compile(r"[-−]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:[.,]\d+)?")
_VERDICT_WORDS = set(words(" ".join([*lexicon.TRUTH_WORDS, *lexicon.YES, *lexicon.NO])))


def is_correct(question: Question, answer: Any, gold: Sequence[Any]) -> bool:
    """Say whether an answer is one of the accepted ones. `None` is wrong.

    Answers are compared as samples are, with no judge. Where text gold is a bare number or a yes
    or no, an answer that says no more than that is read as one, so that "twelve" is 12.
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
    asked, said, gold = answer_type.question.text, str(answer), str(accepted).strip()
    if _NUMERAL.fullmatch(gold):
        kind, is_bare = "number", _is_bare_number(said)
    elif (verdict := lexicon.TRUTH_WORDS.get(normalise(gold).lower())) is not None:
        kind, is_bare = "boolean", _is_bare_verdict(said, asked, verdict=verdict)
    else:
        return False
    typed = answer_type_of(Question(asked, answer_type=kind))
    return is_bare and (kind == "boolean" or typed.is_plainly(said)) and _same(typed, said, gold)


def _is_bare_number(text: str) -> bool:
    """Say whether a text is one clause, with no condition: "12 km", but not "12, at night"."""
    clauses = list(filter(None, map(words, CLAUSE_END.split(text))))
    return len(clauses) == 1 and not doubts(clauses[0])


def _is_bare_verdict(text: str, question: str, *, verdict: bool) -> bool:
    """Say whether a text adds only the question's words to a yes or a no: "Yes, it is late"."""
    new = set(words(text)) - _VERDICT_WORDS - lexicon.SOFTENERS - lexicon.ECHOES
    return all(not verdict and is_negation(word) for word in new - set(words(question)))
