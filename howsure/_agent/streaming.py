"""Drafts that go out token by token, before they are scored."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessageChunk
from langgraph.config import get_config
from langgraph.graph.message import push_message

from howsure._agent.gated_tools import GatedTools
from howsure._agent.traces import Stamp
from howsure._core.internals import was_streamed


def may_call(gated: GatedTools, request: ModelRequest[Any]) -> bool:
    """Say whether a request offers the model a gated tool."""
    return request.tool_choice != "none" and bool(gated.offered(request.tools))


def follow_up(id: str | None, metadata: Stamp, **extras: Any) -> None:
    """Send metadata as one more chunk of a reply that has gone out, and will not go out again."""
    if was_streamed(get_config(), id):
        chunk = AIMessageChunk(
            content="", id=id, response_metadata=metadata, additional_kwargs=extras
        )
        push_message(chunk, state_key=None)
