"""Put recorded answers through howsure's graphs as a provider's replies, or count them as votes."""

import asyncio
from collections.abc import Sequence
from math import exp
from typing import Any

from langchain_core.messages import AIMessage

from benchmarks.recorded import Row, question_of
from benchmarks.replay_votes import Ballot
from howsure import create_estimator
from howsure.nodes.formulas import Vote
from howsure.parsers.types import AnswerType, answer_type_of
from howsure.testing import ScriptedCall, ScriptedChatModel

Column = list[list[Row]]
"""One model's recorded samples for each row."""


def column(rows: Sequence[Row], *models: str) -> Column:
    """Return the samples of some models of a panel's recording, as if one model gave them."""
    return [[s for name in models for s in row["samples"] if s["model"] == name] for row in rows]


def replay(
    rows: Sequence[Row], members: Sequence[Column], method: str, **options: Any
) -> tuple[list[Ballot], list[float]]:
    """Return each row's votes, and the graph's confidence in the first reply's answer.

    That answer is given as an existing one where `support` might return another.
    """
    now: dict[str, Any] = {}

    def member(number: int) -> ScriptedChatModel:
        def script(call: ScriptedCall) -> AIMessage:
            return _reply(now["row"], now["type"], members[number][now["at"]][call.sample or 0])

        return ScriptedChatModel(script, model_name=f"member {number}")

    models = [member(number) for number in range(len(members))]
    estimator = create_estimator(models, method, repair=False, judge=False, **options)

    async def run() -> tuple[list[Ballot], list[float]]:
        ballots, scores = [], []
        for at, row in enumerate(rows):
            question = question_of(row)
            now.update(at=at, row=row, type=answer_type_of(question))
            first = _answer(row, now["type"], members[0][at][0]["answer"])
            if method == "support" and first is not None:
                question = question.model_copy(update={"answer": first})
            estimate = await estimator.ainvoke(question)
            votes = [_vote(now["type"], s.answer, s.confidence) for s in estimate.samples]
            ballots.append(_ballot(row, now["type"], votes, [own[at][0] for own in members]))
            scores.append(0.0 if estimate.samples[0].answer is None else estimate.confidence)
        return ballots, scores

    return asyncio.run(run())


def as_recorded(rows: Sequence[Row], *models: str, weighed: bool) -> list[Ballot]:
    """Return some models' votes, with their token probabilities or their stated confidences."""

    def figure(sample: Row) -> float | None:
        if not weighed:
            return sample["confidence"]
        return None if sample["logprob"] is None else exp(min(sample["logprob"], 0))

    ballots = []
    for row, samples in zip(rows, column(rows, *models), strict=True):
        kind = answer_type_of(question_of(row))
        votes = [_vote(kind, _answer(row, kind, s["answer"]), figure(s)) for s in samples]
        ballots.append(_ballot(row, kind, votes, samples))
    return ballots


def _answer(row: Row, answer_type: AnswerType, recorded: Any) -> Any:
    if recorded is None or not str(recorded).strip():
        return None
    if row["answer_type"] == "choice":
        options = dict(zip("ABCDEFG", row["choices"], strict=False))
        return options.get(recorded, "").strip() or None
    try:
        return answer_type.adopt(recorded)
    except ValueError:
        return None


def _reply(row: Row, answer_type: AnswerType, sample: Row) -> AIMessage:
    """Write a sample in OpenAI's shape. An option is its letter, and then its text."""

    def written(recorded: Any) -> tuple[str, str]:
        answer = _answer(row, answer_type, recorded)
        text = "" if answer is None else answer_type.write(answer)
        is_lettered = row["answer_type"] == "choice" and text != str(answer).strip()
        return (text[:1], text[1:]) if is_lettered else (text, "")

    name, rest = written(sample["answer"])
    if not name:
        return AIMessage("")
    if sample.get("confidence") is not None:
        rest += f"\nConfidence: {100 * sample['confidence']:g}%"
    options = ("True", "False") if row["answer_type"] == "boolean" else "ABCD"
    top = [
        {"token": f" {written(option)[0]}", "logprob": logprob}
        for option, logprob in zip(options, sample.get("option_logprobs") or (), strict=False)
    ]
    content = [
        {
            "token": "Answer:",
            "logprob": -1e-6,
        },  # certainty throughout is not believed
        {"token": f" {name}", "logprob": sample.get("logprob"), "top_logprobs": top},
        {"token": rest, "logprob": 0.0},
    ]
    return AIMessage(f"Answer: {name}{rest}", response_metadata={"logprobs": {"content": content}})


def _vote(answer_type: AnswerType, answer: Any, confidence: float | None) -> Vote:
    return Vote(None if answer is None else answer_type.key(answer), confidence)


def _ballot(row: Row, answer_type: AnswerType, votes: list[Vote], recorded: list[Row]) -> Ballot:
    if "correct" in recorded[0]:  # the publisher's verdict on each model's answer
        right = {vote.answer for vote, s in zip(votes, recorded, strict=True) if s["correct"]}
    else:
        gold = _answer(row, answer_type, row["gold"])
        right = {None if gold is None else answer_type.key(gold)}
    return Ballot(str(row["id"]), tuple(votes), frozenset(right - {None}))
