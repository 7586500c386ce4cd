"""What an agent's reply may rest on, beyond the request that its model was sent.

Other middleware summarises old messages away, or clears their results. What a tool has said is
no less true for that, so it is put back for the check.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import dropwhile
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.documents import Document
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ToolMessage,
    messages_from_dict,
    messages_to_dict,
)

from howsure._core.concurrency import Step
from howsure._gate.tool_calls import Update
from howsure.nodes.claims.evidence import documents_in
from howsure.nodes.node import aask, ask

Passages = str | Document | Sequence[str | Document] | None
Context = Callable[[ModelRequest[Any]], Passages | Awaitable[Passages]]

_MOST_KEPT = 200_000  # characters, of the latest messages that the conversation has lost


class Seen:
    """The conversation as a hook last saw it. It is in no checkpoint, and shows on no stream."""

    def __init__(self, messages: Sequence[BaseMessage]) -> None:
        self.messages = messages


def fetching(context: Context, request: ModelRequest[Any]) -> Step:
    """Return the step that calls the user's function, which is sync or async."""

    def call() -> Any:
        return (yield partial(context, request))

    return Step(partial(ask, call()), partial(aask, call()))


def keep_lost(state: Any) -> Update:
    """Return the update that stores any evidence which has left the state meanwhile."""
    update: Update = {"howsure_seen": Seen(state["messages"])}
    seen, present = state.get("howsure_seen"), {message.id for message in state["messages"]}
    if not (lost := _evidence(m for m in (seen.messages if seen else ()) if m.id not in present)):
        return update
    kept, size = [], 0
    for stored in reversed([*(state.get("howsure_evidence") or ()), *messages_to_dict(lost)]):
        if (size := size + len(str(stored["data"]["content"]))) > _MOST_KEPT:
            break
        kept.append(stored)
    # Without its call, a result that only echoes the agent would pass for evidence.
    whole = dropwhile(lambda stored: stored["type"] == "tool", reversed(kept))
    return {**update, "howsure_evidence": list(whole)}


def restored(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Return a request with the evidence that was taken out of it, or out of the state."""
    state: Any = {**request.state, **keep_lost(request.state)}
    whole = {message.id: message for message in state["messages"]}
    shown = [whole.get(m.id, m) if _is_cleared(m) else m for m in request.messages]
    ids = {message.id for message in shown}
    lost = messages_from_dict(state.get("howsure_evidence") or [])
    lost += _evidence(message for message in state["messages"] if message.id not in ids)
    return request.override(messages=[*lost, *shown])  # type: ignore[list-item]


def _is_cleared(message: BaseMessage) -> bool:
    return "context_editing" in message.response_metadata


def _evidence(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    """Keep results, the calls that they answer, and attachments. Of an artifact, keep documents."""
    kept: list[BaseMessage] = []
    for each in messages:
        if isinstance(each, AIMessage) and each.tool_calls:
            kept.append(AIMessage("", tool_calls=each.tool_calls, id=each.id))
        elif isinstance(each, ToolMessage):
            found = [{"id": id, "page_content": text} for id, text in documents_in(each.artifact)]
            kept.append(each.model_copy(update={"artifact": found}))
        elif each.type == "human" and not isinstance(each.content, str):
            kept.append(each)
    return kept
