"""Read the reply to a request, with one repair call if it is unreadable."""

from collections.abc import Callable
from dataclasses import replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from howsure._core.estimate import Call, Reading, Sample
from howsure._model.caller import Calling, Request
from howsure.nodes.prompts.examples import Example
from howsure.nodes.prompts.formats import both_ways
from howsure.nodes.prompts.messages import statement, with_note
from howsure.nodes.settings import Settings
from howsure.parsers.extract.reply import is_declined
from howsure.parsers.text.units import after_repair, agree
from howsure.parsers.types import AnswerType

_DEMONSTRATION = Example.of(
    {
        "question": "Which is heavier, a horse or a cow?",
        "reasoning": "Their weights overlap, but cows tend to weigh more.",
        "answer": "a cow",
        "confidence": 0.6,
    }
)


def read_or_repair(
    settings: Settings,
    answer_type: AnswerType,
    request: Request,
    call: Call,
    read: Callable[[str], Reading],
    *,
    needs_confidence: bool,
) -> Calling[tuple[list[Call], Reading]]:
    """Return the calls made and what they say.

    Only a whole reply that does not decline is repaired. Asking again after a refusal or an
    "I don't know" would press the model into a guess. The repair keeps the sample's temperature:
    given junk, a model answers afresh, and at 0 all such samples would agree.
    """
    call, reading = _read(call, answer_type, read)
    is_complete = reading.answer is not None and not (
        needs_confidence and reading.confidence is None
    )
    if is_complete or not settings.repair or call.fault not in (None, "unreadable"):
        return [call], reading

    messages = _repair_messages(settings, request, call.text)
    rewording = dict([*request.rewording.items(), both_ways(_DEMONSTRATION.reply, request.form)])
    repair = replace(request, purpose="repair", messages=messages, rewording=rewording)
    second, repaired = _read((yield repair), answer_type, read)
    return [call, second], _merge(answer_type, reading, repaired)


def with_reading(sample: Sample, calls: list[Call], reading: Reading) -> Sample:
    """Return the sample with its reading, or lost for the reason that its first call gives."""
    fault = calls[0].fault if reading.answer is None else None
    return sample.updated(*calls, fault=fault, **vars(reading))


def _repair_messages(settings: Settings, request: Request, reply: str) -> list[BaseMessage]:
    """Ask again, in the way that gets through to small models.

    They repeat a reply that is shown as a turn of their own, so it is quoted. And they copy a form
    that they see in use, so a turn shows it, with a confidence that is harmless to copy.
    """
    instructions, *turns = request.messages
    shown: list[BaseMessage] = []
    if not any(line.schema.get("type") in ("array", "object") for line in request.form):
        shown = [
            HumanMessage(statement(_DEMONSTRATION.answer_type)),
            AIMessage(_DEMONSTRATION.reply(request.form)),
        ]
    quoted = f'Your reply was:\n"""\n{reply}\n"""'
    return with_note([instructions, *shown, *turns], quoted, settings.prompts["repair"])


def _read(
    call: Call, answer_type: AnswerType, read: Callable[[str], Reading]
) -> tuple[Call, Reading]:
    if call.fault:
        return call, Reading()
    reading = read(call.text)
    if reading.answer is None:
        fault = "refused" if is_declined(call.text, answer_type) else "unreadable"
        call = call.model_copy(update={"fault": fault})
    return call, reading


def _merge(answer_type: AnswerType, original: Reading, repaired: Reading) -> Reading:
    """A repair fills gaps. It can neither change an answer nor raise a confidence."""
    if repaired.answer is None:
        return original
    if original.answer is not None and (
        answer_type.key(original.answer) != answer_type.key(repaired.answer)
        or not agree([original.unit, repaired.unit])
    ):
        return original
    stated = [original.confidence, repaired.confidence]
    if repaired.confidence is not None:
        stated += original.steps  # a product is no higher than any of its steps
    confidence = min((figure for figure in stated if figure is not None), default=None)
    unit = after_repair(original.unit, repaired.unit)
    return repaired.model_copy(update={"confidence": confidence, "unit": unit})
