"""What the steps of a graph work with: an estimator's settings, and the state between nodes."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from typing_extensions import TypedDict

from howsure._core.estimate import Call, Sample
from howsure._estimate import Estimate
from howsure._model.caller import ALONE, Panel
from howsure.nodes.formulas import Formula
from howsure.nodes.messages import Example
from howsure.parsers.types import AnswerType

GIVEN = -1


@dataclass(frozen=True)
class Settings:
    """See `create_estimator` for each option. `defaults` are the fields of a question."""

    method: str
    formula: Formula
    samples: int
    temperature: float | None
    guesses: int
    examples: tuple[Example, ...]
    prompts: Mapping[str, str]
    hints: tuple[str, ...]
    seed: int | None
    repair: bool
    concurrency: int
    defaults: Mapping[str, Any]
    version: str | None
    panel: Panel = ALONE
    prompt_cache: str = "mark"

    @property
    def greedy(self) -> float | None:
        """The temperature of every call that is not a random sample."""
        return None if self.temperature is None else 0.0

    def temperature_of(self, index: int) -> float | None:
        """Return a sample's temperature. Only each model's first reply is greedy."""
        return self.temperature if self.panel.seat(index).draw else self.greedy


@dataclass(frozen=True)
class Grouping:
    """Which answers are the same.

    Attributes:
        groups: The group of each sample that has an answer, by the sample's index. An existing
            answer is under `GIVEN`.
        unjudged: The groups that stand apart only because the judge failed.
        sharing: Where `fields` decides it, the samples that share each field of the chosen answer.
        results: What `key` has returned for each distinct answer, for a later round.
    """

    groups: dict[int, int] = field(default_factory=dict)
    unjudged: frozenset[int] = frozenset()
    sharing: dict[str, set[int]] | None = None
    results: dict[Any, Any] = field(default_factory=dict)


def _by_index(old: list[Sample], new: list[Sample]) -> list[Sample]:
    merged = {sample.index: sample for sample in [*old, *new]}
    return [merged[index] for index in sorted(merged)]


class Input(TypedDict, total=False):
    """What a graph is given. `question` may be anything that an estimator takes.

    There is no `answer` here. A parent graph keeps the last result under that key, and it would
    be taken for an existing answer to the next question.
    """

    question: Any
    choices: Any
    answer_type: Any
    context: Any


class Output(TypedDict, total=False):
    """What a graph returns. `estimate` is the whole estimate as JSON data."""

    answer: Any
    confidence: float
    status: str
    estimate: dict[str, Any]


class Drawn(TypedDict, total=False):
    """What a branch hands back. A sample replaces the one with the same index."""

    samples: Annotated[list[Sample], _by_index]
    errors: Annotated[list[Exception], operator.add]


class Branch(Drawn, total=False):
    """What a branch works on: what is asked, as its answer type sees it, and one sample."""

    asked: AnswerType


class State(Input, Output, Branch, total=False):
    """The whole working state."""

    calls: Annotated[list[Call], operator.add]
    grouping: Grouping
    result: Estimate
