"""Put a closed question to a decision model, and read an answer from its probabilities."""

import json
from collections.abc import Mapping
from math import prod
from typing import Any

from langchain_core.decisions import Choice, Noul, Question
from langchain_core.messages import HumanMessage

from howsure._core.estimate import Guess, Sample
from howsure._model.caller import Calling, Request
from howsure._model.decisions import distributions
from howsure.nodes.messages import answer_line, as_state
from howsure.nodes.prompts.asking import worked_examples
from howsure.nodes.state import Settings
from howsure.parsers.types import AnswerType

WORDING = {"decision": "What is the right answer for the user's last message?"}

# A refusal is matched to a question by its name, and the plain word "answer" could be in any.
_ANSWER = "the_answer"


def decide(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Draw a sample in one request: one question, or one for each label of a set."""
    questions = _questions(settings.prompts["decision"], answer_type)
    state = as_state(answer_type)
    if examples := worked_examples(settings, (answer_line(answer_type),)):
        state.insert(0, HumanMessage(examples))
    request = Request("decide", state, (), None, sample.index, questions=questions)
    call = yield request
    found = distributions(request, call)
    # On a panel, a set that lacks a refused label could agree with another by that fault.
    if not found or (len(found) < len(questions) and len(settings.panel) > 1):
        fault = call.fault or ("refused" if call.error else "unreadable")
        return sample.updated(call.model_copy(update={"fault": fault}), fault=fault)
    read = _read_set if answer_type.question.answer_type == "labels" else _read_one
    return sample.updated(call, **read(answer_type, found))


def _questions(asked: str, answer_type: AnswerType) -> dict[str, Question]:
    kind, choices = answer_type.question.answer_type, answer_type.question.choices or []
    labels = [str(choice).strip() for choice in choices]
    if kind == "boolean":
        return {_ANSWER: Noul(instructions=f"{asked} Is it yes?")}
    if kind == "choice":
        return {_ANSWER: Choice(instructions=asked, criteria=dict.fromkeys(labels))}
    quoted = (json.dumps(label, ensure_ascii=False) for label in labels)
    return {
        f"label_{place}": Noul(instructions=f"{asked} It is a list. Does {label} belong in it?")
        for place, label in enumerate(quoted)
    }


def _read_one(answer_type: AnswerType, found: Mapping[str, dict[Any, float]]) -> dict[str, Any]:
    given = {answer_type.key(choice): choice for choice in answer_type.question.choices or []}
    ranked = sorted(found[_ANSWER].items(), key=lambda outcome: -outcome[1])
    best, *others = (Guess(answer=given.get(key, key), confidence=p) for key, p in ranked)
    guesses = [guess for guess in others if guess.confidence]
    chance = best.confidence
    return {"answer": best.answer, "probability": chance, "confidence": chance, "guesses": guesses}


def _read_set(answer_type: AnswerType, found: Mapping[str, dict[Any, float]]) -> dict[str, Any]:
    """A set is right only if every label is, so one with no verdict makes its probability 0."""
    labels, unknown = answer_type.question.choices or [], {True: 0.0, False: 0.0}
    chances = [(label, found.get(f"label_{place}", unknown)) for place, label in enumerate(labels)]

    def probability(members: list[Any]) -> float:
        return prod(chance[label in members] for label, chance in chances)

    answer = [label for label, chance in chances if chance[True] > 0.5]
    existing = [] if answer_type.given() in (None, answer) else [answer_type.given()]
    return {
        "answer": answer,
        "probability": probability(answer),
        "confidence": probability(answer) if len(found) == len(labels) else None,
        "field_probability": {str(label): p[True] for label, p in chances if label in answer},
        "guesses": [Guess(answer=other, confidence=probability(other)) for other in existing],
    }
