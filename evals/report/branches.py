"""What a method would have scored with only some of its branches: fewer, or one hint group."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from howsure._core.estimate import Sample
from howsure._estimate import Estimate
from howsure.evals.data import is_correct
from howsure.evals.runs import Result
from howsure.nodes.sampling.hints import HINTS
from howsure.nodes.scoring.aggregate import tally
from howsure.nodes.scoring.formulas import Formula
from howsure.nodes.state import GIVEN, Grouping
from howsure.parsers.types import answer_type_of

_SIZES = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50)
_AGREEING = 0


@dataclass
class Trial:
    """Outcomes from some of the branches.

    Attributes:
        correct: Whether each row is right.
        confidence: Each row's confidence.
        hinted: Answered hinted branches, by whether the method's answer is right.
        swayed: Those of them that gave another answer.
    """

    correct: list[bool] = field(default_factory=list)
    confidence: list[float] = field(default_factory=list)
    hinted: Counter[bool] = field(default_factory=Counter)
    swayed: Counter[bool] = field(default_factory=Counter)

    def add(self, correct: bool, confidence: float) -> None:
        """Count one row."""
        self.correct.append(correct)
        self.confidence.append(confidence)


class Branches:
    """Recounts stored votes, with the groups that the judge found among all the samples."""

    def __init__(self, formula: Formula, samples: int) -> None:
        self._formula = formula
        self.by_size = {k: Trial() for k in [*(k for k in _SIZES if k < samples), samples]}
        self.by_hint: dict[str, Trial] = defaultdict(Trial)

    def add(self, result: Result) -> None:
        """Count one row at every size, and in every hint group that it drew from."""
        estimate = result.estimate
        if estimate is None:
            for trial in self.by_size.values():
                trial.add(False, 0.0)
            return
        answer_type, grouping = answer_type_of(result.row.question), _grouping(estimate)

        def recount(samples: list[Sample]) -> tuple[bool, float]:
            if len(samples) == len(estimate.samples):
                return result.correct, estimate.confidence
            fields = tally(self._formula, answer_type, samples, grouping)
            if set(fields.get("agreeing", ())) & set(estimate.agreeing):
                return result.correct, fields["confidence"]
            return grade(result, fields["answer"]), fields["confidence"]

        for size, trial in self.by_size.items():
            trial.add(*recount([sample for sample in estimate.samples if sample.index <= size]))
        groups = defaultdict(list)
        for sample in estimate.samples:
            if sample.hint:
                groups[_hint_group(sample.hint)].append(sample)
        for group, samples in groups.items():
            trial = self.by_hint[group]
            trial.add(*recount([estimate.samples[0], *samples]))
            answered = {sample.index for sample in samples if sample.answer is not None}
            trial.hinted[result.correct] += len(answered)
            trial.swayed[result.correct] += len(answered - set(estimate.agreeing))


def grade(result: Result, answer: Any) -> bool:
    """Say whether an answer to the result's row is right. The run's own verdict comes first."""
    if answer is None:
        return False
    if result.estimate and answer == result.estimate.answer:
        return result.correct
    return is_correct(result.row.question, answer, result.row.gold)


def _grouping(estimate: Estimate) -> Grouping:
    groups = dict.fromkeys([GIVEN, *estimate.agreeing], _AGREEING)
    for group, other in enumerate(estimate.alternatives, start=_AGREEING + 1):
        groups |= dict.fromkeys(other.samples, group)
    return Grouping(groups)


def _hint_group(hint: str) -> str:
    for group, phrasings in HINTS.items():
        for before, _, after in (phrasing.partition("{answer}") for phrasing in phrasings):
            if hint.startswith(before) and hint.endswith(after):
                return group
    return "custom"
