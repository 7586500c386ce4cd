"""Self-probing: have an answer rated without the reasoning that led to it."""

from howsure._core.estimate import Sample
from howsure._model.caller import Calling, Request
from howsure.nodes.prompts.asking import rate
from howsure.nodes.prompts.formats import CONFIDENCE, REASONING, both_ways, describe
from howsure.nodes.prompts.messages import build_messages, join
from howsure.nodes.settings import Settings
from howsure.parsers.types import AnswerType

WORDING = {
    "self-probing": (
        "Someone has proposed an answer to the question. Check it, briefly, and rate the chance "
        "that the proposed answer is right. Do not give an answer of your own."
    )
}


def probe(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Put the sample's answer to the model in a fresh conversation."""
    form = (REASONING, CONFIDENCE)
    task = join(settings.prompts["self-probing"], settings.prompts["scale"])
    usual, other = both_ways(lambda form: join(task, describe(form)), form)
    proposed = f"Proposed answer: {answer_type.write(sample.answer)}"
    messages = build_messages(usual, answer_type, proposed)
    request = Request(
        "probe", messages, form, sample.temperature, sample.index, rewording={usual: other}
    )
    return (yield from rate(settings, answer_type, sample, request))
