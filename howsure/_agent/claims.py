"""The claims on a released message. They always describe the text that it has."""

from hashlib import sha256
from typing import Any, TypeVar

from langchain.agents.middleware import ModelResponse
from langchain_core.messages import BaseMessage

from howsure._agent.messages import last_reply, stamp_on, stamped
from howsure._core.estimate import with_sources
from howsure._core.stored import load_question
from howsure.nodes.claims.evidence import references
from howsure.nodes.gate.cases import Case

M = TypeVar("M", bound=BaseMessage)
Claims = list[dict[str, Any]]


def with_claims(message: M, case: Case) -> M:
    """Add a case's claims to the message that holds its answer, placed in that message's text.

    The user may read the message, so a source becomes a reference to its passage.
    """
    claims, answer = case["estimate"].get("claims"), case["estimate"]["answer"]
    if not (claims and isinstance(answer, str)) or (at := message.text.rfind(answer)) < 0:
        return message
    asked = load_question({"question": case["question"]["question"]}).question
    known = references([message] if isinstance(asked, str) else [*asked, message])
    placed = [
        {
            **claim,
            "start": claim["start"] + at,
            "end": claim["end"] + at,
            "source": (text := claim["source"]) and (known.get(text) or _digest(text)),
        }
        for claim in with_sources(claims)
    ]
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


def _digest(passage: str) -> str:
    return f"sha256:{sha256(passage.encode(errors='replace')).hexdigest()[:16]}"
