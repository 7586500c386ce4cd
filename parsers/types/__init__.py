"""Answer types. A new one is a subclass of `AnswerType` and a line in the table below."""

from howsure._question import ChainQuestion, Question
from howsure.parsers.types.base import AnswerType
from howsure.parsers.types.calls import Calls
from howsure.parsers.types.choice import Boolean, Choice
from howsure.parsers.types.number import Number
from howsure.parsers.types.output import Output
from howsure.parsers.types.record import Record
from howsure.parsers.types.sets import Entities, Labels
from howsure.parsers.types.text import Code, Text

__all__ = ["AnswerType", "answer_type_of"]

_BY_NAME: dict[object, type[AnswerType]] = {
    "choice": Choice,
    "number": Number,
    "boolean": Boolean,
    "text": Text,
    "code": Code,
    "labels": Labels,
    "entities": Entities,
    "calls": Calls,
}


def answer_type_of(question: Question) -> AnswerType:
    """Return the answer type that a question asks for."""
    if isinstance(question, ChainQuestion):
        return Output(question)
    return _BY_NAME.get(question.answer_type, Record)(question)
