"""An agent's final reply, before and after the gate."""

from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict, messages_to_dict
from pydantic import ValidationError

from howsure._agent import response_formats as formats
from howsure._agent.claims import with_claims
from howsure._agent.messages import stamp_of, stamped, with_text
from howsure._agent.notices import Notices
from howsure._agent.own_request import conversation
from howsure._agent.state import Held
from howsure._core.finish import bad_finish
from howsure._core.question import Question, explain
from howsure._model.replies import bad_text
from howsure.nodes.claims.provider_results import provider_results
from howsure.nodes.gate.cases import Case, as_text
from howsure.nodes.gate.decisions import Ruling
from howsure.parsers.text.markers import without_thinking


def is_final(response: ModelResponse[Any]) -> bool:
    """Say whether a response ends the agent's turn, rather than calling tools."""
    calls_tools = any(isinstance(m, AIMessage) and m.tool_calls for m in response.result)
    return response.structured_response is not None or not calls_tools


def to_score(draft: ModelResponse[Any]) -> ModelResponse[Any]:
    """Return a draft without the text that is no part of its answer, and so will not be scored.

    That is the thinking that opens a reply, and anything said beside a structured response.
    """

    def reduced(message: BaseMessage) -> BaseMessage:
        if not isinstance(message, AIMessage):
            return message
        text = str(message.text).strip()
        if draft.structured_response is not None and message.tool_calls:
            return with_text(message, "") if text else message
        rest = without_thinking(text).strip()
        # A tag anywhere else may be part of what is said, so such a reply is scored whole.
        is_opening = rest != text and not text[:1].isalnum() and text.endswith(rest)
        return with_text(message, rest) if is_opening else message

    return ModelResponse(list(map(reduced, draft.result)), draft.structured_response)


def read_draft(
    request: ModelRequest[Any], draft: ModelResponse[Any]
) -> tuple[Question, str | None]:
    """Return the conversation as a question, with the draft as its existing answer.

    Where the draft is no answer at all, the question has none, and comes with the reason.
    """
    members, structured = _members(request, draft), draft.structured_response
    kind: Any = formats.answer_class(members) if members else "text"
    answer: Any = None
    if structured is not None:
        try:
            answer, fault = formats.to_answer(kind, structured, draft.result[-1].name), None
        except ValidationError as error:  # LangChain does not check a JSON schema
            fault = f"invalid ({explain(error)})"
    else:
        text, fault = _text_of(draft)
        if not fault:
            kind, answer = "text", text
    found = provider_results([*request.messages, *draft.result])
    # With no answer, a question would take an earlier reply at the conversation's end for one.
    question = Question(conversation(request), context=found, answer_type=kind, answer="")
    question = question.model_copy(update={"answer": answer})
    return question, fault and f"the agent's reply was {fault}"


def hold(
    request: ModelRequest[Any], draft: ModelResponse[Any], case: Case, notices: Notices
) -> tuple[AIMessage, Held]:
    """Return the notice that stands in for a draft, and the draft as data."""
    notice = _spoken(draft, notices[None], {"outcome": None})
    members = formats.dump_members(_members(request, draft))
    messages = messages_to_dict(draft.result)
    return notice, Held(case=case, notice=notice.id, messages=messages, members=members)


def is_notice(message: BaseMessage) -> bool:
    """Say whether a message stands in for a draft."""
    is_open = message.response_metadata.get("outcome", "") is None
    return is_open and not getattr(message, "tool_calls", None)


def withheld(notice: BaseMessage, notices: Notices) -> AIMessage:
    """Return what replaces a notice whose draft is gone."""
    stamp = {"confidence": 0.0, "outcome": "abstained"}
    return _spoken(ModelResponse([notice]), notices["abstained"], stamp)


def restore(held: Held) -> ModelResponse[Any]:
    """Return a held draft, in this process or in a new one."""
    formats.define_class(held["members"])
    structured = _structured(held["case"], held["case"]["estimate"]["answer"])
    return ModelResponse(messages_from_dict(held["messages"]), structured)


def release(
    draft: ModelResponse[Any], case: Case, result: Ruling, notices: Notices
) -> ModelResponse[Any]:
    """Return what the agent says in the end, with the confidence and the outcome as metadata."""
    outcome, answer = result["outcome"], result["answer"]
    stamp = stamp_of(case, outcome)
    if outcome in ("accepted", "approved", "flagged") and answer is not None:
        messages = [with_claims(stamped(message, stamp), case) for message in draft.result]
        return ModelResponse(messages, draft.structured_response)

    text = result["message"] if outcome == "responded" else notices.get(outcome)
    message = _spoken(draft, text or as_text(answer), stamp)
    return ModelResponse([message], _structured(case, answer))


def _text_of(draft: ModelResponse[Any]) -> tuple[str, str | None]:
    """Return a reply's text, and whether it is empty, refused or cut off.

    Unlike a sample, a draft may come from a cache: it is scored, and casts no vote.
    """
    replies = [message for message in draft.result if isinstance(message, AIMessage)]
    if not replies:
        return "", "empty"
    text = "\n\n".join(str(reply.text) for reply in replies).strip()
    fault = bad_finish(replies[-1]) or bad_text(text)
    return text, fault and fault.replace("_", " ")


def _members(request: ModelRequest[Any], draft: ModelResponse[Any]) -> tuple[formats.Member, ...]:
    """Return the forms that the agent's structured response may take, if it wants one."""
    wanted: Any = request.response_format
    if isinstance(wanted, AutoStrategy | ProviderStrategy | ToolStrategy):
        wanted = wanted.schema
    members = () if wanted is None else formats.members_of(wanted)
    if (structured := draft.structured_response) is None:
        return members
    # Middleware further in may have asked for another format.
    if isinstance(structured, dict):
        return members or (dict,)
    return members if type(structured) in members else (type(structured),)


def _structured(case: Case, answer: Any) -> Any:
    kind = case["question"]["answer_type"]
    return None if answer is None or kind == "text" else formats.to_response(kind, answer)


def _spoken(draft: ModelResponse[Any], text: str, metadata: dict[str, Any]) -> AIMessage:
    """Return a message to stand in for a draft, with its name and its token counts."""
    first = draft.result[0] if draft.result else None
    return AIMessage(
        text,
        id=str(uuid4()),
        name=getattr(first, "name", None),
        usage_metadata=getattr(first, "usage_metadata", None),
        response_metadata=metadata,
    )
