"""Group answers without a model."""

import logging
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from howsure.nodes.scoring.functions import Asking
from howsure.nodes.settings import Settings
from howsure.nodes.state import GIVEN, Grouping, State
from howsure.parsers.text.units import with_units

Same = Callable[[Any, Any], Asking[bool]]

_logger = logging.getLogger("howsure")


def group_by_key(settings: Settings, state: State) -> State:
    """Group the answers that are plainly the same. Groups are numbered from 0, in order."""
    numbers: dict[Hashable, int] = {}
    answer_type, units = state["asked"], {s.index: s.unit for s in state["samples"]}
    units[GIVEN] = answer_type.unit(answer_type.question.answer)
    key_of_text = cache(answer_type.key)  # most samples repeat an answer
    keys = {
        index: key_of_text(answer) if type(answer) is str else answer_type.key(answer)
        for index, answer in answers_of(state).items()
    }
    keys = with_units(keys, units)
    groups = {index: numbers.setdefault(key, len(numbers)) for index, key in keys.items()}
    return {"grouping": Grouping(groups)}


def group_by(same: Same, answers: dict[int, Any]) -> Asking[Grouping]:
    """Put each answer in the first group all of whose members it matches, by the caller's test."""
    members: dict[int, list[Any]] = {}
    groups: dict[int, int] = {}
    unjudged = set()
    for index, answer in answers.items():
        groups[index] = index
        try:
            for number, group in members.items():
                if (yield from _matches_all(same, group, answer)):
                    groups[index] = number
                    break
        except Exception:
            _logger.warning("a comparison failed, so the answers stay apart", exc_info=True)
            unjudged.add(index)
        members.setdefault(groups[index], []).append(answer)
    return Grouping(groups, frozenset(unjudged))


def answers_of(state: State) -> dict[int, Any]:
    """Return each answer by its sample's index, with any existing answer first."""
    answers = {GIVEN: state["asked"].given(), **{s.index: s.answer for s in state["samples"]}}
    return {index: answer for index, answer in answers.items() if answer is not None}


def _matches_all(same: Same, members: list[Any], answer: Any) -> Asking[bool]:
    for member in members:
        if not (yield from same(member, answer)):
            return False
    return True
