"""Turn any recorded run into votes and their correctness, by howsure's parsers and answer types."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_uppercase

from typing_extensions import override

from benchmarks.recorded import PROMPTS, Row, load, question_of
from howsure import Question
from howsure.evals._arrays import Flags, Floats, checked
from howsure.graphs.methods import FORMULAS
from howsure.nodes.formulas import STATED, Formula, Vote
from howsure.parsers.reply import READERS
from howsure.parsers.text.numbers import with_units
from howsure.parsers.types import AnswerType, answer_type_of
from howsure.parsers.types.choice import Boolean

REPLAY_SET = (
    "nle__gpt-3.5-turbo__asdiv",
    "nle__gpt-3.5-turbo__gsm8k",
    "nle__gpt-3.5-turbo__sports",
    "nle__gpt-3.5-turbo__strategyqa",
    "nle__gpt-3.5-turbo__svamp",
    "nle__gpt-4__gsm8k",
    "collabcal__gpt-3.5-turbo__ambigqa",
    "collabcal__gpt-3.5-turbo__sciq",
    "collabcal__gpt-3.5-turbo__triviaqa",
    "calaudit__claude-haiku-4-5-20251001__mmlu",
    "calaudit__gemini-3.1-flash-lite__mmlu",
    "calaudit__gpt-4o-mini__mmlu",
)

FIRST_ANSWER = replace(FORMULAS["support"], picks_best=False)
"""The support of the answer of sample 0."""


@dataclass(frozen=True)
class Ballot:
    """One question of a recording.

    Attributes:
        id: The row's id in its file.
        votes: One for each sample, in the published order, lost ones included.
        right: The answers, as they appear in the votes, that count as right.
    """

    id: str
    votes: tuple[Vote, ...]
    right: frozenset[Hashable]

    def outcome(self, formula: Formula, samples: int | None = None) -> tuple[bool, float]:
        """Return correctness and confidence from sample 0 and the next `samples`, or all."""
        first, rest = self.votes[0], self.votes[1:][:samples]
        answer = formula.choose(first, rest)
        if answer is None:
            return False, 0.0
        return answer in self.right, formula.score(answer, first, rest)


def load_ballots(path: Path) -> list[Ballot]:
    """Return a ballot for every row of a recording."""
    return [_ballot(row) for row in load(path)]


def outcomes(
    ballots: Iterable[Ballot], formula: Formula, samples: int | None = None
) -> tuple[list[bool], list[float]]:
    """Return `(correct, confidence)`, as the metrics take them."""
    pairs = [ballot.outcome(formula, samples) for ballot in ballots]
    return [right for right, _ in pairs], [confidence for _, confidence in pairs]


def default_outcomes(ballots: list[Ballot]) -> tuple[Flags, Floats]:
    """Score any recording by the nearest thing to the default method that its replies allow."""
    if len(ballots[0].votes) == 1:
        return checked(*outcomes(ballots, STATED))
    states = any(vote.confidence is not None for ballot in ballots for vote in ballot.votes)
    return checked(*outcomes(ballots, FORMULAS["support" if states else "consistency"], 5))


def _ballot(row: Row) -> Ballot:
    answer_type = _task(row)
    read = [_vote(row, sample, answer_type) for sample in row["samples"]]
    keys = {n: vote.answer for n, (vote, _) in enumerate(read) if vote.answer is not None}
    groups = with_units(keys, {n: unit for n, (_, unit) in enumerate(read)})
    votes = tuple(replace(vote, answer=groups.get(n)) for n, (vote, _) in enumerate(read))
    if "correct" in row["samples"][0]:  # the publisher's verdict, which only sample 0 has
        right = {votes[0].answer} if row["samples"][0]["correct"] else set()
    else:
        golds = row["gold"] if isinstance(row["gold"], list) else [row["gold"]]
        accepted = {_published(row, gold, answer_type) for gold in golds}
        right = {groups[n] for n, key in keys.items() if key in accepted}
    return Ballot(str(row["id"]), votes, frozenset(right - {None}))


class _Repaired(Boolean):
    """Takes "Yes, it can" for its opening word, in place of the repair that was never recorded."""

    @override
    def read(self, span: str) -> bool | None:
        try:
            return bool(Boolean(self.question).adopt(span))
        except ValueError:
            return None


def _task(row: Row) -> AnswerType:
    if row["answer_type"] == "boolean":
        return _Repaired(question_of(row))
    if row["answer_type"] == "choice" and not row["choices"]:  # only the letters were published
        return answer_type_of(Question("(not published)", choices=list("ABCDEFG")))
    return answer_type_of(question_of(row))


def _vote(row: Row, sample: Row, answer_type: AnswerType) -> tuple[Vote, str | None]:
    """Return a sample's vote, and the unit of its answer."""
    if sample["text"] is None:
        return Vote(_published(row, sample["answer"], answer_type), sample["confidence"]), None
    reading = READERS[PROMPTS.get(row["prompt_style"], "vanilla")](sample["text"], answer_type)
    # The closing figure, not the product over steps, is what every other prompt states.
    confidence = reading.overall if reading.steps else reading.confidence
    key = None if reading.answer is None else answer_type.key(reading.answer)
    return Vote(key, confidence), reading.unit


def _published(row: Row, value: object, answer_type: AnswerType) -> Hashable:
    """Return the key of a gold answer or a publisher's extraction, or `None` if it is no answer."""
    if value is None or value == "error":
        return None
    text = str(value).strip()
    if row["answer_type"] == "choice" and row["choices"]:
        # Letters count the published options, of which the question drops any repeats.
        options = dict(zip(ascii_uppercase, row["choices"], strict=False))
        if text.upper() in options:
            return answer_type.key(options[text.upper()])
    try:
        return answer_type.key(answer_type.adopt(text))
    except ValueError:
        return None
