"""A turn that calls a gated tool, as it comes from the model: let it go on, or hold it."""

import json
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langgraph.config import get_config
from pydantic_core import to_jsonable_python

from howsure._agent.assessor import Check
from howsure._agent.gated_tools import GatedTools, signature
from howsure._agent.messages import last_reply, stamp_of, stamped, with_text
from howsure._agent.own_request import binding, conversation
from howsure._agent.retries import rejections, with_feedback
from howsure._agent.state import Response, Turn, noting
from howsure._core.conversation import unsigned
from howsure._core.finish import bad_finish
from howsure._core.internals import was_streamed
from howsure._core.question import Question
from howsure._core.tools import CallData, schemas_of, tool_data
from howsure.nodes.gate.cases import Case, question_data
from howsure.parsers.types.calls import Calls

_TOO_EARLY = "This response was not taken. Give it again once the other tools have returned."


def check_turn(
    gated: GatedTools, request: ModelRequest[Any], draft: ModelResponse[Any]
) -> Check | None:
    """Return the check that a response needs, if it calls a gated tool."""
    message = last_reply(draft.result)
    if message is None or not (calls := gated.among(message.tool_calls)):
        return None
    tools = list(map(tool_data, request.tools))
    offered = schemas_of(tools).keys()
    names = (offered & gated.rules.keys()) | {call["name"] for call in calls}
    question = question_about(conversation(with_feedback(request)), tools, calls, sorted(names))
    fault = bad_finish(message) or ("unreadable" if message.invalid_tool_calls else None)
    reason = fault and f"the agent's reply was {fault.replace('_', ' ')}"
    if absent := [call["name"] for call in calls if call["name"] not in offered]:
        reason = f"the agent was not offered {absent[0]}"
    overruled: Any = request.state.get("howsure_overruled") or []
    is_repeat = _repeats(question, overruled)

    def dispose(case: Case) -> Response:
        if rejections(request.state):  # or a reviewer's message would be shown as the user's
            asked = question_about(conversation(request), tools, calls, sorted(names))
            case = {**case, "question": question_data(asked)}
        return _dispose(gated, draft, message, calls, is_repeat, case)

    return Check(question, reason, gated.strictest(calls), dispose, binding(request))


def question_about(
    messages: list[Any], tools: list[Any], calls: list[ToolCall], gated: list[str] | None = None
) -> Question:
    """Return a question with some calls as its existing answer. A tool that is absent is added."""
    absent = {call["name"] for call in calls} - schemas_of(map(tool_data, tools)).keys()
    answer = [{"name": call["name"], "args": to_jsonable_python(call["args"])} for call in calls]
    # Stored as a number, NaN would be shown to the reviewer as null.
    answer = json.loads(json.dumps(answer), parse_constant=str)
    tools = [*tools, *({"name": name} for name in absent)]
    return Question(messages, tools=tools, answer=answer, gated=gated)


def _repeats(question: Question, overruled: list[CallData]) -> bool:
    """Say whether a turn makes a call again that a reviewer did not let run."""
    key = Calls(question).key
    return any(key([call]) == key([old]) for call in question.answer for old in overruled)


def _dispose(
    gated: GatedTools,
    draft: ModelResponse[Any],
    message: AIMessage,
    calls: list[ToolCall],
    is_repeat: bool,
    case: Case,
) -> Response:
    """The calls stay in the message even when held, so that other middleware sees them."""
    signatures = list(map(signature, calls))
    rules, outcome = gated.strictest(calls), None
    if is_repeat:  # however many samples agree, they do not outvote a person
        case = {**case, "is_repeat": True}
    elif gated.passes(calls, case):
        outcome = rules.accept(case)["outcome"]
    elif rules.on_low == "flag" and rules.flag(case)["answer"] is not None:
        outcome = "flagged"
    if outcome:
        shown = stamped(message, stamp_of(case, outcome))
        return noting(_replacing(draft, message, shown), howsure_cleared=signatures)
    if text := str(message.text).strip():
        case = {**case, "text": text}
    is_out = was_streamed(get_config(), message.id)
    turn = Turn(case=case, signatures=signatures, content=message.content, was_streamed=is_out)
    # The reasoning may tell what the text does, so it is held too.
    shown = stamped(unsigned(with_text(message, "")), stamp_of(case, None))
    return noting(_replacing(draft, message, shown), howsure_turn=turn)


def _replacing(draft: ModelResponse[Any], old: AIMessage, new: AIMessage) -> ModelResponse[Any]:
    """A structured response beside a gated call is not taken: it presumes that the call ran."""

    def change(message: BaseMessage) -> BaseMessage:
        if isinstance(message, ToolMessage) and draft.structured_response is not None:
            return message.model_copy(update={"content": _TOO_EARLY, "status": "error"})
        return new if message is old else message

    return ModelResponse(list(map(change, draft.result)))
