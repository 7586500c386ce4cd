"""The claims on a released message. They always describe the text that it has."""

from typing import Any, TypeVar

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import BaseMessage

from howsure._agent.messages import last_reply, stamp_on, stamped
from howsure.nodes.gate.cases import Case

M = TypeVar("M", bound=BaseMessage)
Claims = list[dict[str, Any]]


def with_claims(message: M, case: Case) -> M:
    """Add a case's claims to the message that holds its answer, placed in that message's text."""
    claims, answer = case["estimate"].get("claims"), case["estimate"]["answer"]
    if not (claims and isinstance(answer, str)) or (at := message.text.rfind(answer)) < 0:
        return message
    placed = [{**claim, "start": claim["start"] + at, "end": claim["end"] + at} for claim in claims]
    return stamped(message, {"claims": placed})


def claims_apart(response: ModelResponse[Any]) -> tuple[ModelResponse[Any], Claims | None]:
    """Return a response without its last reply's claims, and those claims."""
    reply = last_reply(response.result)
    messages = [_without_claims(m) if m is reply else m for m in response.result]
    claims = reply.response_metadata.get("claims") if reply else None
    return ModelResponse(messages, response.structured_response), claims


def with_current_claims(message: M) -> M:
    """Leave a message with claims only if it still has their text: they could undo a redaction."""
    is_current = are_in(message, stamp_on(message).get("claims", []))
    return message if is_current else _without_claims(message)


def are_in(message: BaseMessage, claims: Claims) -> bool:
    """Say whether a message has the text of each claim, in its place."""
    return all(message.text[claim["start"] : claim["end"]] == claim["text"] for claim in claims)


def _without_claims(message: M) -> M:
    metadata = {key: value for key, value in message.response_metadata.items() if key != "claims"}
    return message.model_copy(update={"response_metadata": metadata})
