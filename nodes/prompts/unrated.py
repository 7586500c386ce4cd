"""The prompts that ask for no confidence, because the reply's tokens give one."""

from dataclasses import dataclass, replace
from functools import partial

from typing_extensions import override

from howsure._core.estimate import Sample
from howsure._model.caller import Calling, Request
from howsure.nodes.prompts.asking import Prompt
from howsure.nodes.prompts.formats import REASONING, answer_line
from howsure.nodes.prompts.messages import build_messages
from howsure.nodes.prompts.reading import read_or_repair, with_reading
from howsure.nodes.settings import Settings
from howsure.parsers.extract.place import read_unrated
from howsure.parsers.types import AnswerType


@dataclass(frozen=True)
class Unrated(Prompt):
    """Asks for an answer, and for its tokens' probabilities with `top` alternatives to each.

    Structured output is not used: where it is a tool call, its tokens are not reported.
    """

    top: int = 0

    @override
    def request(self, settings: Settings, answer_type: AnswerType, sample: Sample) -> Request:
        form = self.reply_format(settings, answer_type)
        usual, other = self.write(settings, form)
        messages, drawn = build_messages(usual, answer_type), (sample.temperature, sample.index)
        return Request("ask", messages, form, *drawn, top=self.top, rewording={usual: other})

    @override
    def ask(
        self, settings: Settings, answer_type: AnswerType, sample: Sample, *, rated: bool = True
    ) -> Calling[Sample]:
        request = self.request(settings, answer_type, sample)
        read, plain = partial(self.read, answer_type=answer_type), replace(request, top=None)
        calls, reading = yield from read_or_repair(
            settings, answer_type, plain, (yield request), read, needs_confidence=False
        )
        return with_reading(sample, calls, reading)


BARE = Unrated(
    "token-probability",
    "Give the answer to the question and nothing else: no reasoning, and no remark after it.",
    lambda settings, answer_type: (answer_line(answer_type),),
    read_unrated,
    shows_reasoning=False,
    top=20,
)

REASONED = Unrated(
    "reasoned-probability",
    "Work the question out in a few short steps. Then give the answer, and write nothing after it.",
    lambda settings, answer_type: (REASONING, answer_line(answer_type)),
    read_unrated,
    top=5,
    instead="Give a short explanation. Then give the answer, and write nothing after it.",
)
