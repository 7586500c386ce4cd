"""What a review adds to the run of a call: the text that was held with it, or word of an edit."""

from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph.message import push_message
from langgraph.types import Command

from howsure._agent.messages import last_reply
from howsure._agent.state import Note
from howsure.parsers.types.calls import write_calls

Result = ToolMessage | Command[Any]


def stream_text(request: ToolCallRequest) -> None:
    """Stream the text that was held with a call, now that all `after_model` hooks have seen it."""
    message = last_reply(request.state["messages"]) if _note(request) == "text" else None
    if message is not None and message.text:
        said = AIMessage(message.text, id=str(uuid4()), response_metadata=message.response_metadata)
        push_message(said, state_key=None)


def with_notice(request: ToolCallRequest, result: Result) -> Result:
    """Tell the agent of an edit, or it would make its own call again.

    What a `return_direct` tool returns goes to the user and not to the agent, so it stays as it is.
    """
    if _note(request) != "edit" or (request.tool and request.tool.return_direct):
        return result
    call = request.tool_call
    notice = f"A reviewer changed this call to {write_calls([dict(call)])}.\n\n"

    def told(message: Any) -> Any:
        if not (isinstance(message, ToolMessage) and message.tool_call_id == call["id"]):
            return message
        if isinstance(message.content, str):
            return message.model_copy(update={"content": notice + message.content})
        blocks = [{"type": "text", "text": notice}, *message.content]
        return message.model_copy(update={"content": blocks})

    if isinstance(result, Command) and isinstance(update := result.update, dict):
        if isinstance(messages := update.get("messages"), list):
            return replace(result, update={**update, "messages": list(map(told, messages))})
        return result
    return told(result)  # type: ignore[no-any-return]


def _note(request: ToolCallRequest) -> Note | None:
    notes: dict[str | None, Note] = request.state.get("howsure_notes") or {}
    return notes.get(request.tool_call["id"])
