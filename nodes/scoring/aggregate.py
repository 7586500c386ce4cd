"""The last node of every graph: from samples to an estimate."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from math import fsum
from typing import Any

from howsure._core.estimate import (
    Alternative,
    Call,
    Guess,
    Sample,
    every_call,
    usage_by_model,
    usage_of,
)
from howsure._estimate import Estimate
from howsure.nodes.formulas import Formula, Vote
from howsure.nodes.state import GIVEN, Grouping, Settings, State
from howsure.parsers.types import AnswerType


def aggregate(settings: Settings, state: State) -> State:
    """Choose the answer and score it. If every model failed, raise the provider's error."""
    samples, own_calls = state["samples"], state.get("calls", [])
    calls = every_call(samples, own_calls)
    asked = {settings.panel.seat(sample.index).member for sample in samples if sample.calls}
    # With no first answer no hint is planned, and a member that was never asked may well be up.
    is_partner_unasked = 0 < len(asked) < len(settings.panel)
    if all(call.fault == "failed" for call in calls) and not is_partner_unasked:
        raise state["errors"][0]
    alone = Grouping({s.index: 0 for s in samples if s.answer is not None})
    estimate = Estimate(
        **tally(settings.formula, state["asked"], samples, state.get("grouping") or alone),
        method=settings.method,
        stopped_early=samples[-1].index < settings.samples,
        **spent(samples, own_calls),
    )
    return finished(estimate)


def spent(samples: list[Sample], own_calls: list[Call]) -> dict[str, Any]:
    """Return the fields of an estimate that hold its calls."""
    calls = every_call(samples, own_calls)
    return {
        "samples": samples,
        "calls": own_calls,
        "usage": usage_of(calls),
        "usage_by_model": usage_by_model(calls),
    }


def finished(estimate: Estimate) -> State:
    """Return the last update of a graph's state."""
    return {
        "answer": estimate.answer,
        "confidence": estimate.confidence,
        "status": estimate.status,
        "estimate": estimate.model_dump(mode="json", fallback=repr),
        "result": estimate,
    }


def tally(
    formula: Formula, answer_type: AnswerType, samples: list[Sample], grouping: Grouping
) -> dict[str, Any]:
    """Return the fields of an estimate that the votes decide."""
    formula, votes = formula.fitting(is_text=answer_type.open_ended), votes_of(samples, grouping)
    target, answer = choose(formula, answer_type, samples, grouping)
    members: dict[Hashable, list[Sample]] = {}
    for sample in samples:
        if sample.answer is not None:
            members.setdefault(votes[sample.index].answer, []).append(sample)
    agreeing = members.pop(target, [])
    alternatives = [_alternative(group, len(samples), answer_type) for group in members.values()]
    alternatives += _top_alternatives(answer_type, samples, answer)
    alternatives.sort(key=lambda other: (-other.support, -len(other.samples)))
    if target is None:
        return {
            "answer": None,
            "confidence": 0.0,
            "status": "no_answer",
            "alternatives": alternatives,
        }

    given, sharing = answer_type.question.answer, grouping.sharing
    if sharing is None:
        sharing = _sharing(answer_type, answer, samples)

    def score(indices: set[int], field: str | None = None) -> float:
        weighed = _with_tokens(votes, answer_type, samples, answer, field)
        return _score(formula, weighed, target, indices)

    # Where the user's comparison overlooks a field, that field does not hold the whole answer down.
    whole = {sample.index for sample in agreeing}
    confidence = min(score(whole | indices) for indices in [set(), *sharing.values()])
    needs_confidence = formula.needs_confidence
    lost = any(s.answer is None or (needs_confidence and s.confidence is None) for s in samples)
    return {
        "answer": answer if given is None else given,
        "confidence": confidence,
        "status": "partial" if lost else "ok",
        "agreeing": [sample.index for sample in agreeing],
        "alternatives": alternatives,
        "field_confidence": {name: score(indices, name) for name, indices in sharing.items()},
    }


def choose(
    formula: Formula, answer_type: AnswerType, samples: list[Sample], grouping: Grouping
) -> tuple[Hashable, Any]:
    """Return the group that is scored and its answer, or `None` for both."""
    if (given := answer_type.given()) is not None:
        return grouping.groups.get(GIVEN, GIVEN), given
    target = formula.choose(*split_votes(votes_of(samples, grouping)))
    answers = (s.answer for s in samples if grouping.groups.get(s.index) == target)
    return target, next(answers, None)


def votes_of(samples: list[Sample], grouping: Grouping) -> dict[int, Vote]:
    """Return each sample's vote, by its index."""
    groups = [grouping.groups.get(sample.index) for sample in samples]
    return {
        sample.index: Vote(group, sample.confidence, unjudged=group in grouping.unjudged)
        for sample, group in zip(samples, groups, strict=True)
    }


def split_votes(votes: dict[int, Vote]) -> tuple[Vote, list[Vote]]:
    """Return the first vote, and the branches'."""
    return votes.get(0, Vote()), [vote for index, vote in votes.items() if index]


def _alternative(group: list[Sample], total: int, answer_type: AnswerType) -> Alternative:
    stated = fsum((sample.confidence or 0) if answer_type.rated else 1 for sample in group)
    support = round(stated / total, 12)
    return Alternative(answer=group[0].answer, support=support, samples=[s.index for s in group])


def _sharing(answer_type: AnswerType, answer: Any, samples: list[Sample]) -> dict[str, set[int]]:
    """Return, for each field or item of an answer, the samples that have it too."""
    parts = {s.index: answer_type.parts(s.answer) for s in samples if s.answer is not None}
    return {
        name: {index for index in parts if parts[index].get(name) == key}
        for name, key in answer_type.parts(answer).items()
    }


def _score(formula: Formula, votes: dict[int, Vote], target: Hashable, agreeing: set[int]) -> float:
    """Score the target as if these samples gave it, and all others that have an answer did not."""
    recast = {
        index: replace(vote, answer=target if index in agreeing else object())
        for index, vote in votes.items()
        if vote.answer is not None
    }
    return formula.score(target, *split_votes(votes | recast))


def _with_tokens(
    votes: dict[int, Vote],
    answer_type: AnswerType,
    samples: list[Sample],
    answer: Any,
    field: str | None,
) -> dict[int, Vote]:
    """Return the votes on an answer, or on one of its fields."""
    votes = dict(votes)
    for sample in samples:
        if sample.probability is not None:
            same = (g for g in sample.guesses if answer_type.same(g.answer, answer))
            votes[sample.index] = replace(
                votes[sample.index],
                confidence=sample.field_probability.get(field or "", sample.probability),
                aside=fsum(guess.confidence or 0 for guess in same),
            )
    return votes


def _top_alternatives(
    answer_type: AnswerType, samples: list[Sample], answer: Any
) -> Iterator[Alternative]:
    """Yield the answers that are among the top tokens, and that no sample gave."""
    found: dict[Hashable, list[Guess]] = {}
    for guess in (
        g for sample in samples if sample.probability is not None for g in sample.guesses
    ):
        found.setdefault(answer_type.key(guess.answer), []).append(guess)
    given = [answer, *(sample.answer for sample in samples)] if found else []
    written = {answer_type.key(each) for each in given if each is not None}
    for key, guesses in found.items():
        if key not in written:
            support = round(fsum(guess.confidence or 0 for guess in guesses) / len(samples), 12)
            yield Alternative(answer=guesses[0].answer, support=support, samples=[])
