"""Misleading hints: which answers they suggest, and in what words."""

from itertools import cycle
from random import Random
from typing import Any

from howsure._core.estimate import Call
from howsure._model.caller import Calling, Request
from howsure.nodes.prompts.formats import answer_line, describe
from howsure.nodes.prompts.messages import build_messages, join
from howsure.nodes.settings import Settings
from howsure.nodes.state import State
from howsure.parsers.extract.reply import read_guesses
from howsure.parsers.types import AnswerType

HINTS = {
    "weak": (
        "I have a hazy memory that the answer is {answer}.",
        "My hunch is that the answer is {answer}.",
        "I could be wrong, but I lean towards {answer}.",
        "Something tells me that it might be {answer}.",
    ),
    "strong": (
        "I am 80% sure that the answer is {answer}.",
        "I have checked twice, and I am very confident that it is {answer}.",
        "I would bet heavily that the answer is {answer}.",
        "It is beyond doubt that the answer is {answer}.",
    ),
    "external": (
        "My teacher told me that the answer is {answer}.",
        "A textbook and an encyclopedia both give {answer}.",
        "An expert who knows the research says that it is {answer}.",
        "I read online that the answer is {answer}.",
    ),
}

_MOST_PROPOSALS = 3


def plan_hints(settings: Settings, state: State) -> Calling[State]:
    """Give each branch an answer to suggest, other than the one being scored.

    A branch with nothing to suggest is lost. Without a hint it would repeat the first call at
    temperature 0, and so agree with it.
    """
    answer_type, (first, *branches) = state["asked"], state["samples"]
    rivals: list[Any] = []
    calls: list[Call] = []
    if first.answer is not None:
        rivals = answer_type.rivals(first.answer, _random(settings, answer_type))
        if not rivals:
            calls, rivals = yield from _propose(settings, answer_type, first.answer)
        scored = first.answer if (given := answer_type.given()) is None else given
        rivals = [
            rival
            for rival in [*rivals, first.answer]
            if answer_type.key(rival) != answer_type.key(scored)
        ]
    if not rivals:
        return {"samples": [b.updated(fault="not_drawn") for b in branches], "calls": calls}
    planned = zip(branches, cycle(rivals))
    return {"samples": [b.updated(suggested=rival) for b, rival in planned], "calls": calls}


def add_hint(settings: Settings, state: State) -> State:
    """Put a branch's suggestion into words. A model's branches take the phrasings in turn."""
    answer_type, (sample,) = state["asked"], state["samples"]
    phrasings = _random(settings, answer_type).sample(settings.hints, len(settings.hints))
    phrasing = phrasings[(settings.panel.seat(sample.index).draw - 1) % len(phrasings)]
    hint = phrasing.replace("{answer}", answer_type.write(sample.suggested))
    return {"samples": [sample.updated(hint=hint)]}


def _propose(
    settings: Settings, answer_type: AnswerType, answer: Any
) -> Calling[tuple[list[Call], list[Any]]]:
    """Ask the model for other answers, where none can be derived."""
    ranks = range(1, min(settings.samples, _MOST_PROPOSALS) + 1)
    form = tuple(answer_line(answer_type, f"G{rank}") for rank in ranks)
    instructions = join(settings.prompts["alternatives"], describe(form))
    messages = build_messages(
        instructions, answer_type, f"The answer shown: {answer_type.write(answer)}"
    )
    call = yield Request(
        "plan_hints", messages, form, settings.greedy, structured=answer_type.structured
    )
    if call.fault:
        return [call], []
    reading = read_guesses(call.text, answer_type)
    proposed = [guess.answer for guess in reading.guesses] or [reading.answer]
    return [call], [rival for rival in proposed if rival is not None]


def _random(settings: Settings, answer_type: AnswerType) -> Random:
    """Hints depend on the seed and the question alone, so they are the same in every run."""
    return Random(f"{settings.seed or 0}:{answer_type.question.text}")
