"""Grade a row while the user's classes and functions are at hand, for a later process without."""

import json
import logging
from typing import Any, NamedTuple, Self

from howsure._estimate import Estimate
from howsure._estimator.setup import kind_of
from howsure._question import Question
from howsure.evals.data import Row, is_correct
from howsure.nodes.node import Asking
from howsure.nodes.scoring.fields import shared_paths
from howsure.nodes.scoring.matching import Matching, field_names
from howsure.parsers.types import answer_type_of
from howsure.parsers.types.output import as_shown

_logger = logging.getLogger("howsure")


class Grade(NamedTuple):
    """Whether an answer is right, the paths of its right fields, and the name of its type."""

    correct: bool
    fields: list[str]
    kind: str

    @classmethod
    def stored_in(cls, text: str) -> Self | None:
        """Return the grade in a stored estimate, if it has one."""
        grade = json.loads(text).get("grade") if '"grade"' in text else None
        return cls(**grade) if grade else None


def with_grade(row: Row, estimate: Estimate, matching: Matching) -> Asking[str]:
    """Return an estimate as a run stores it."""
    answer_type = answer_type_of(row.question)
    if matching.applied_to(answer_type) or answer_type.structured:
        grade = yield from grade_of(row, estimate.answer, matching)
        return json.dumps({**json.loads(as_shown(estimate).to_json()), "grade": grade._asdict()})
    return estimate.to_json()


def grade_of(row: Row, answer: Any, matching: Matching) -> Asking[Grade]:
    """Compare an answer with the gold as it is compared with a sample."""
    answer_type, correct, fields = answer_type_of(row.question), False, set[str]()
    matching = matching.applied_to(answer_type)
    for gold in () if answer is None else row.gold:
        try:
            if not matching and isinstance(text := answer_type.content(answer), str):
                correct |= is_correct(Question(row.question.text), text, [gold])
                continue
            pair = answer_type.with_gold(answer, gold)
            one, other = (matching.tree(answer_type, each) for each in pair)
            names = field_names(answer_type, pair[0], one)
            fields |= {names[p] for p in (yield from shared_paths(one, other)) & names.keys()}
            correct |= yield from matching.same(answer_type, *pair)
        except Exception as error:
            _logger.warning("row %s cannot be graded, and counts as wrong: %s", row.id, error)
    return Grade(correct, sorted(fields), kind_of(row.question.answer_type, None)[0])
