"""One run of the user's own chain."""

from howsure._core.estimate import Call, Sample
from howsure._core.serialise import unpacked
from howsure._model.caller import Calling, ChainCall, Request
from howsure.nodes.settings import Settings
from howsure.parsers.types import AnswerType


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
