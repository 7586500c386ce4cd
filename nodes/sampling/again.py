"""Send the user's own request again, with its tools. No call that comes back is ever run."""

from langchain_core.messages import BaseMessage, HumanMessage

from howsure._core.estimate import Sample
from howsure._core.messages import unsigned
from howsure._core.tools import VALIDATED, may_act
from howsure._model.caller import Calling, Request
from howsure.nodes.settings import Settings
from howsure.parsers.types import AnswerType


def ask_with_tools(settings: Settings, answer_type: AnswerType, sample: Sample) -> Calling[Sample]:
    """Draw the calls that the model makes. They state no confidence, so each is a whole vote."""
    question = answer_type.question
    asked = question.question
    messages: list[BaseMessage] = [HumanMessage(asked)] if isinstance(asked, str) else [*asked]
    if any(map(may_act, question.tools or ())):  # stand-ins change what was signed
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
