"""Lay out a question's samples, and draw them in one request, with tools, by a chain or hinted."""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from random import Random
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from howsure._core.estimate import Call, Sample
from howsure._core.messages import unsigned
from howsure._core.serialise import unpacked
from howsure._core.tools import VALIDATED, may_act
from howsure._model.caller import Calling, ChainCall, Request, SharedCall
from howsure._question import Question
from howsure.nodes.messages import answer_line, build_messages, describe, join
from howsure.nodes.prompts.asking import Prompt
from howsure.nodes.state import Input, Settings, State
from howsure.parsers.reply import read_guesses
from howsure.parsers.types import AnswerType, answer_type_of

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


def prepare(
    complete: Callable[..., Question],
    lay_out: Callable[[Any], list[Sample]],
    settings: Settings,
    state: State,
) -> State:
    """Check the question before anything is paid for, and lay out the samples to draw."""
    fields: dict[str, Any] = {name: state.get(name) for name in Input.__annotations__}
    asked = fields.pop("question")
    given = {name: value for name, value in fields.items() if value is not None}
    answer_type = answer_type_of(complete(asked, **given))
    return {"asked": answer_type, "samples": lay_out(answer_type.given())}


def draw_together(prompt: Prompt, settings: Settings, state: State) -> Calling[State]:
    """Ask for all the branches' replies at once. A branch that gets none asks by itself."""
    samples = state["samples"]
    request = prompt.request(settings, state["asked"], samples[0])
    call = yield replace(request, replies=len(samples))
    if not isinstance(call, SharedCall):
        return {"calls": [call]} if len(samples) > 1 else {"samples": [samples[0].updated(call)]}
    return {"samples": [s.updated(part) for s, part in zip(samples, call.parts, strict=False)]}


def ask_with_tools(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Draw the calls that the model makes. They state no confidence, so each is a whole vote."""
    question = answer_type.question
    asked = question.question
    messages: list[BaseMessage] = [HumanMessage(asked)] if isinstance(asked, str) else [*asked]
    if any(map(may_act, question.tools or ())):  # replacing such a tool voids signatures
        messages = list(map(unsigned, messages))
    call = yield Request(
        "ask_with_tools",
        messages,
        form=(),
        temperature=sample.temperature,
        draw=sample.index,
        verbatim=True,
        tools=[{k: v for k, v in tool.items() if k != VALIDATED} for tool in question.tools or ()],
    )
    if call.fault or (calls := answer_type.read(call.text)) is None:
        return sample.updated(call, fault=call.fault or "unreadable")
    return sample.updated(call, answer=calls, confidence=1.0)


def run_chain(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Have the chain run. Its output is the answer, unless a reply behind it is at fault."""
    request = Request(
        "run_chain", (), (), sample.temperature, sample.index, verbatim=True, asked=answer_type
    )
    reply = yield request
    call = Call(**{name: getattr(reply, name) for name in Call.model_fields})
    if call.fault or not isinstance(reply, ChainCall):
        return sample.updated(call, fault=call.fault)
    output = unpacked(reply.output)
    # A parser or a function can make an answer of a refusal, such as False or a list of one.
    texts = [text for text in (call.text, answer_type.content(output)) if isinstance(text, str)]
    if any(text.strip() and answer_type.is_refusal(text) for text in texts):
        return sample.updated(call.model_copy(update={"fault": "refused"}), fault="refused")
    return sample.updated(call, answer=output)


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
        rivals = [rival for rival in [*rivals, first.answer] if not answer_type.same(rival, scored)]
    if not rivals:
        return {"samples": [b.updated(fault="not_drawn") for b in branches], "calls": calls}
    planned = zip(branches, cycle(rivals))
    return {"samples": [b.updated(suggested=rival) for b, rival in planned], "calls": calls}


def add_hint(settings: Settings, state: State) -> State:
    """Put a branch's suggestion into words. A model's branches rotate through the phrasings."""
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
