"""Group the answers that agree: by their keys, by a judge, or by `compare`, `key` and `fields`."""

import json
import logging
import math
import operator
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

from langchain_core.messages import HumanMessage, SystemMessage
from pydantic import BaseModel

from howsure._core.functions import Absent, describe_function
from howsure._core.reply_format import Line
from howsure._core.serialise import detached
from howsure._model.caller import Calling, Request
from howsure.nodes.messages import describe, join, last_request
from howsure.nodes.node import Asking, Compare, compared, takes
from howsure.nodes.scoring.aggregate import choose
from howsure.nodes.scoring.fields import Fields, Rule, Tree, same_tree, shared_paths
from howsure.nodes.state import GIVEN, Grouping, Settings, State
from howsure.parsers.reply import Verdict, read_verdicts
from howsure.parsers.text.numbers import with_units
from howsure.parsers.types import AnswerType
from howsure.parsers.types.calls import Calls, call_names
from howsure.parsers.types.output import Output
from howsure.parsers.types.values import exact_key, path_name, walk

Key = Callable[[Any], Any]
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
        for index, answer in _answers_of(state).items()
    }
    keys = with_units(keys, units)
    groups = {index: numbers.setdefault(key, len(numbers)) for index, key in keys.items()}
    return {"grouping": Grouping(groups)}


def _group_by(same: Same, answers: dict[int, Any]) -> Asking[Grouping]:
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


def _answers_of(state: State) -> dict[int, Any]:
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
    answer_type, answers = state["asked"], _answers_of(state)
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


@dataclass(frozen=True)
class Matching:
    """The three options. Beside either function, `fields` shapes only the fields' confidences."""

    compare: Compare | None = None
    key: Key | None = None
    fields: Fields = field(default_factory=Fields)

    def __bool__(self) -> bool:
        return self != Matching()

    @classmethod
    def of(
        cls, compare: Any = None, key: Any = None, fields: Mapping[str, Rule] | None = None
    ) -> Self:
        """Check the options."""
        if not (compare is None or callable(compare)):
            raise ValueError("compare is a function of two answers, and takes the place of judge")
        if key is not None and (compare is not None or not takes(key, 1)):
            raise ValueError("key is a function of one answer, and takes the place of compare")
        return cls(compare, key, Fields.of(fields))

    @property
    def is_whole(self) -> bool:
        """Whether it has all its functions, which one that comes from a stored run has not."""
        functions = [self.compare, self.key, *(rule for _, rule in self.fields.rules)]
        return not any(isinstance(function, Absent) for function in functions)

    def applied_to(self, answer_type: AnswerType) -> "Matching":
        """Return the options that bear on a type. Calls heed only `fields`, and text never does."""
        if isinstance(answer_type, Calls):
            return Matching(fields=self.fields)
        return self if answer_type.structured else replace(self, fields=Fields())

    def options(self) -> dict[str, Any]:
        """Return the arguments of `of`."""
        fields = {".".join(steps): rule for steps, rule in self.fields.rules}
        return {"compare": self.compare, "key": self.key, "fields": fields}

    def describe(self) -> dict[str, Any]:
        """Return the options that are set, as a policy or a run records them."""
        described = {
            "compare": self.compare and describe_function(self.compare),
            "key": self.key and describe_function(self.key),
            "fields": self.fields.describe(),
        }
        return {option: value for option, value in described.items() if value}

    def group(self, settings: Settings, state: State) -> Asking[State]:
        """Group the answers, and find the samples that share each field of the chosen one."""
        answer_type, update = state["asked"], State()
        if self.key is not None:
            update = yield from _group_by_result(self.key, state)
            state = {**state, **update}
        else:
            items = _answers_of(state)
            if self.compare is None:
                items = {index: self.tree(answer_type, items[index]) for index in items}
            same = same_tree if self.compare is None else partial(self.same, answer_type)
            update["grouping"] = yield from _group_by(same, items)
        _, answer = choose(settings.formula, answer_type, state["samples"], update["grouping"])
        is_calls = isinstance(answer_type, Calls)
        if (is_calls or (self.fields.rules and answer_type.structured)) and answer is not None:
            if not is_calls:
                self._warn_of_strays([*map(answer_type.content, _answers_of(state).values())])
            chosen = self.tree(answer_type, answer)
            names = field_names(answer_type, answer, chosen)
            sharing: dict[str, set[int]] = {name: set() for name in names.values()}
            for sample in state["samples"]:
                if sample.answer is not None:
                    tree = self.tree(answer_type, sample.answer)
                    for path in (yield from shared_paths(chosen, tree)) & names.keys():
                        sharing[names[path]].add(sample.index)
            update["grouping"] = replace(update["grouping"], sharing=sharing)
        return update

    def same(self, answer_type: AnswerType, one: Any, other: Any) -> Asking[bool]:
        """Say whether two answers agree. The user's functions may raise."""
        if self.compare is not None:
            return (yield from compared(self.compare, detached(one), detached(other)))
        if self.key is not None:
            results = (yield from _result(self.key, one)), (yield from _result(self.key, other))
            return (yield from compared(operator.eq, *results))
        return (yield from same_tree(self.tree(answer_type, one), self.tree(answer_type, other)))

    def tree(self, answer_type: AnswerType, answer: Any) -> Tree:
        """Return an answer's tree. A chain's class may be known only now, so it is checked."""
        content = answer_type.content(answer)
        if isinstance(answer_type, Calls):
            return Tree.of_calls(detached(content) if self.fields.rules else content, self.fields)
        if self.fields.rules and isinstance(content, BaseModel):
            self.fields.check(type(content), may_have_tools=not isinstance(answer_type, Output))
        tree = Tree.of(detached(content), self.fields)
        if tree.is_blank and self.key is None and self.compare is None:
            warnings.warn("fields ignores all of an answer, so it is compared whole", stacklevel=1)
            return Tree.of(content, Fields())
        return tree

    def _warn_of_strays(self, contents: list[Any]) -> None:
        if not isinstance(contents[0], BaseModel):  # a record's class has been checked already
            for path in self.fields.strays(contents):
                warnings.warn(f"fields names {path!r}, which no answer has", stacklevel=1)


def field_names(answer_type: AnswerType, answer: Any, tree: Tree) -> dict[str, str]:
    """Return what `field_confidence` calls each path of an answer's tree.

    Of calls it has only the arguments that were given, and numbers only a tool's repeated calls.
    """
    if not isinstance(answer_type, Calls):
        return {path: path for path in tree.paths()}
    names = {}
    for name, call in zip(call_names(answer), answer, strict=True):
        numbered = f"{name}.0" if name == call["name"] else name
        for path, _ in walk(call["args"]):
            names[path_name((numbered, *path))] = path_name((name, *path))
    return {path: names[path] for path in tree.paths() if path in names}


def _group_by_result(key: Key, state: State) -> Asking[State]:
    """Group by what `key` returns. A sample for which it fails is lost."""
    answers, content = _answers_of(state), state["asked"].content
    marks = {index: exact_key(content(answer)) for index, answer in answers.items()}
    results: dict[Hashable, Any] = dict(state.get("grouping", Grouping()).results)
    for index, mark in marks.items():
        if mark not in results:
            try:
                results[mark] = yield from _result(key, answers[index])
            except Exception:
                _logger.warning("key failed, so the sample is lost", exc_info=True)
                results[mark] = None

    def same(one: Hashable, other: Hashable) -> Asking[bool]:
        return one == other or (yield from compared(operator.eq, results[one], results[other]))

    grouping = yield from _group_by(
        same, {i: m for i, m in marks.items() if results[m] is not None}
    )
    samples = [
        sample.updated(answer=None, fault="unreadable")
        if sample.index in marks and sample.index not in grouping.groups
        else sample
        for sample in state["samples"]
    ]
    return {"samples": samples, "grouping": replace(grouping, results=results)}


def _result(key: Key, answer: Any) -> Asking[Any]:
    # A key that swallows its errors, or forgets to return, would make all answers agree.
    result = yield partial(key, detached(answer))
    is_nan = isinstance(result, float) and math.isnan(result)
    if result is None or is_nan or isinstance(result, Exception):
        raise ValueError(f"key returned {result!r}")
    return result
