"""Let the agent try again after a rejection.

The rejected draft and the reviewer's message are added to the model's request, and never to the
conversation. So the user does not see them, and no check takes them for evidence or a question.
"""

from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage

from howsure._agent.state import Rejection, State
from howsure._core.conversation import unsigned
from howsure._core.stored import load_question
from howsure.nodes.gate.cases import Case, as_text
from howsure.parsers.types import answer_type_of

_FEEDBACK = (
    "This message is not from the user, who has seen neither it nor your last reply. A reviewer "
    "rejected that reply, and wrote:\n\n{}\n\nWrite the user a new reply, and do not mention the "
    "review. What your tools have done stays done, so do not repeat it."
)


def rejections(state: Any) -> list[Rejection]:
    """Return the drafts that were sent back since the user's last input."""
    return state.get("howsure_rejections") or []


def rejection(state: State, notice: BaseMessage | None, case: Case, message: str) -> Rejection:
    """Return the record of a rejected draft, for which a notice has stood in."""
    messages = state["messages"]
    before = messages[: next((at for at, m in enumerate(messages) if m is notice), None)]
    after = before[-1].id if before else None
    return Rejection(answer=case["estimate"]["answer"], message=message, after=after)


def with_feedback(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Return a request with each rejected draft where it stood, and the reviewer's reply to it."""
    if not (rejected := rejections(request.state)):
        return request
    places = {message.id: at + 1 for at, message in enumerate(request.messages)}
    messages: list[AnyMessage] = list(request.messages)
    for each in reversed(rejected):
        # A summary may have taken the place of the message that the draft followed.
        at = places.get(each["after"], len(request.messages))
        messages[at:at] = [
            AIMessage("(no reply)" if each["answer"] is None else as_text(each["answer"])),
            HumanMessage(_FEEDBACK.format(each["message"])),
        ]
    return request.override(messages=messages)


def without_feedback(request: ModelRequest[Any], draft: ModelResponse[Any]) -> ModelResponse[Any]:
    """Return a response to `with_feedback(request)` that is valid where the feedback is absent."""
    if not rejections(request.state):
        return draft
    return ModelResponse(list(map(unsigned, draft.result)), draft.structured_response)


def is_rejected(request: ModelRequest[Any], case: Case) -> bool:
    """Say whether a draft is one that a reviewer has sent back."""
    answer, earlier = case["estimate"]["answer"], [r["answer"] for r in rejections(request.state)]
    if not (earlier and isinstance(answer, str)):
        return answer in earlier
    key = answer_type_of(load_question(case["question"])).key
    return any(key(old) == key(answer) for old in earlier if isinstance(old, str))
