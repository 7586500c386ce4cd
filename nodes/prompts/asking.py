"""Ask for an answer in one call, and have an answer rated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from howsure._core.estimate import Sample
from howsure._core.reply_format import ReplyFormat, explaining
from howsure._model.caller import Calling, Request
from howsure.nodes.prompts.formats import describe
from howsure.nodes.prompts.messages import build_messages, join
from howsure.nodes.prompts.reading import read_or_repair, with_reading
from howsure.nodes.settings import Settings
from howsure.parsers.extract.reply import Reader, read_answer, read_rating
from howsure.parsers.types import AnswerType


@dataclass(frozen=True)
class Prompt:
    """A way of asking for an answer and a confidence in one call.

    Attributes:
        name: What `prompt=` calls it, and the key of its instructions in `prompts=`.
        instructions: What the model is told, unless the user replaces it.
        reply_format: Returns the lines of the reply.
        read: Reads that reply.
        shows_reasoning: Whether the reply has prose, which worked examples must then have too.
        varies_with: The settings that change its lines, so that a reply cannot be shared.
        instead: The instructions for a model that may refuse to write out its reasoning.
    """

    name: str
    instructions: str
    reply_format: Callable[[Settings, AnswerType], ReplyFormat]
    read: Reader = read_answer
    shows_reasoning: bool = True
    varies_with: tuple[str, ...] = ()
    instead: str | None = None

    def request(self, settings: Settings, answer_type: AnswerType, sample: Sample) -> Request:
        """Return the call that draws a sample."""
        form = self.reply_format(settings, answer_type)
        usual, other = self.write(settings, form, settings.prompts["scale"])
        messages = build_messages(usual, answer_type, hint_note(settings, sample))
        drawn = sample.temperature, sample.index, answer_type.structured
        return Request("ask", messages, form, *drawn, rewording={usual: other})

    def write(self, settings: Settings, form: ReplyFormat, scale: str = "") -> tuple[str, str]:
        """Return the instructions, and the same for a model that is not asked for its reasoning."""

        def whole(task: str, form: ReplyFormat) -> str:
            return join(task, scale, describe(form), worked_examples(settings, form))

        task = settings.prompts[self.name]
        other = self.instead if self.instead and task == self.instructions else task
        return whole(task, form), whole(other, explaining(form))

    def ask(
        self, settings: Settings, answer_type: AnswerType, sample: Sample, *, rated: bool = True
    ) -> Calling[Sample]:
        """Make that call, unless the sample has its reply. `rated` is off if a later step rates."""
        if sample.answer is not None:
            return sample
        request = self.request(settings, answer_type, sample)
        call = sample.calls[0] if sample.calls else (yield request)
        read = partial(self.read, answer_type=answer_type)
        needed = rated and settings.formula.needs_confidence
        calls, reading = yield from read_or_repair(
            settings, answer_type, request, call, read, needs_confidence=needed
        )
        unread = sample.model_copy(update={"calls": []})
        return note_change(answer_type, with_reading(unread, calls, reading))


def rate(
    settings: Settings, answer_type: AnswerType, sample: Sample, request: Request
) -> Calling[Sample]:
    """Make a call that rates the sample's answer. If it fails, the answer has no confidence."""
    read = partial(read_rating, answer_type=answer_type, rated=sample.answer)
    calls, reading = yield from read_or_repair(
        settings,
        answer_type,
        request,
        (yield request),
        read,
        needs_confidence=settings.formula.needs_confidence,
    )
    return sample.updated(*calls, confidence=reading.confidence)


def note_change(answer_type: AnswerType, sample: Sample) -> Sample:
    """Record whether the final answer differs from the preliminary one, where both are known."""
    if sample.answer is None or sample.preliminary is None:
        return sample
    return sample.updated(
        changed=answer_type.key(sample.answer) != answer_type.key(sample.preliminary)
    )


def worked_examples(settings: Settings, form: ReplyFormat) -> str:
    """Return the examples as part of the instructions."""
    written = [example.write(form) for example in settings.examples]
    return join("Worked examples:", *written) if written else ""


def hint_note(settings: Settings, sample: Sample) -> str:
    """Return the sample's hint and the note that goes with it, if it has one."""
    return f"Hint: {sample.hint}\n{settings.prompts['hint_note']}" if sample.hint else ""
