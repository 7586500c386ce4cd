"""Drafts that go out token by token, before they are scored."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import get_callback_manager_for_config
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph.message import push_message

from howsure._agent.gated_tools import GatedTools
from howsure._agent.traces import Stamp
from howsure._core.internals import wants_tokens, was_streamed


def may_call(gated: GatedTools, request: ModelRequest[Any]) -> bool:
    """Say whether a request offers the model a gated tool."""
    return request.tool_choice != "none" and bool(gated.offered(request.tools))


def unheard(config: RunnableConfig) -> RunnableConfig:
    """Return a config whose calls reach no stream. `astream_events` heeds no tag."""
    manager = config.get("callbacks")
    if not isinstance(manager, BaseCallbackManager):
        return config
    quiet = manager.copy()
    for handler in filter(wants_tokens, manager.handlers):
        quiet.remove_handler(handler)
    return {**config, "callbacks": quiet}


def follow_up(reply: AIMessage, stamp: Stamp) -> None:
    """Send a result as one more chunk of a reply that has gone out, and will not go out again."""
    if was_streamed(get_config(), reply.id):
        usage = {k: v for k, v in reply.additional_kwargs.items() if k == "turn_usage"}
        chunk = AIMessageChunk(
            content="", id=reply.id, response_metadata=stamp, additional_kwargs=usage
        )
        push_message(chunk, state_key=None)


def is_screened() -> bool:
    """Say whether middleware further out keeps the model off the stream, as a redactor does."""
    return TAG_NOSTREAM in get_callback_manager_for_config(get_config()).inheritable_tags
