"""Group the answers that are the same: by their keys, by a test, or by a judge's verdicts."""

import json
import logging
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from langchain_core.messages import HumanMessage, SystemMessage

from howsure._core.reply_format import Line
from howsure._model.caller import Calling, Request
from howsure.nodes.messages import describe, join, last_request
from howsure.nodes.node import Asking
from howsure.nodes.state import GIVEN, Grouping, Settings, State
from howsure.parsers.reply import Verdict, read_verdicts
from howsure.parsers.text.numbers import with_units
from howsure.parsers.types import AnswerType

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


def judge(settings: Settings, state: State) -> Calling[State]:
    """Group answers by their keys, and free text that still differs by one judge call."""
    answer_type, answers = state["asked"], answers_of(state)
    update = group_by_key(settings, state)
    groups = update["grouping"].groups
    wordings = {group: answers[index] for index, group in reversed(groups.items())}
    if len(wordings) < 2 or not answer_type.open_ended:
        return update

    distinct = [wordings[group] for group in range(len(wordings))]
    call = yield _request(settings, answer_type, distinct)
    verdicts = {} if call.fault else read_verdicts(call.text)
    merged = _merge(answer_type, distinct, verdicts)
    unjudged = frozenset(range(1, len(distinct))) - set(verdicts)
    if unjudged and not call.fault:
        call = call.model_copy(update={"fault": "unreadable"})
    grouping = Grouping({index: merged[group] for index, group in groups.items()}, unjudged)
    return {"grouping": grouping, "calls": [call]}


def _request(settings: Settings, answer_type: AnswerType, answers: list[Any]) -> Request:
    """List the answers from 1, quoted, so that none can pass for a line of the prompt."""
    form = tuple(
        Line(
            f"Answer {number}",
            "value",
            "different, or same as N, or equivalent to N",
            # A model that needs a grammar to keep to the form is not offered "equivalent".
            {"enum": ["different", *(f"same as {earlier}" for earlier in range(1, number))]},
        )
        for number in range(2, len(answers) + 1)
    )
    listing = "\n".join(
        f"{number}. {json.dumps(answer_type.write(answer), ensure_ascii=False)}"
        for number, answer in enumerate(answers, start=1)
    )
    asked = join(
        f"Question: {last_request(answer_type.question)}", f"Answers:\n{listing}", describe(form)
    )
    messages = [SystemMessage(settings.prompts["judge"]), HumanMessage(asked)]
    return Request("judge", messages, form, settings.greedy)


def _merge(answer_type: AnswerType, answers: list[Any], verdicts: dict[int, Verdict]) -> list[int]:
    """Follow the verdicts. "Equivalent" stands, and "same" counts between answers worded alike.

    Weak judges say "same" of nearly anything, Sydney and Canberra included.
    """
    groups: list[int] = []
    for position, answer in enumerate(answers):
        matches, reworded = verdicts.get(position, Verdict(position))
        group = groups[matches] if matches < position else position
        members = [other for other, its in zip(answers, groups, strict=False) if its == group]
        is_credible = reworded or all(answer_type.resemble(answer, member) for member in members)
        groups.append(group if is_credible else position)
    return groups
