"""Count what a turn costs: the agent's calls since the user's last input, and those that score."""

import threading
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.messages.ai import add_usage
from langchain_core.outputs import LLMResult
from langgraph.types import Command
from typing_extensions import override

from howsure._agent.drafts import is_final, is_notice
from howsure._agent.messages import last_reply
from howsure._agent.state import Response, notes_of
from howsure._core.estimate import Usage


class Meter(BaseCallbackHandler):
    """Adds each call that it sees to the turn's total so far."""

    run_inline = True

    def __init__(self, state: Any) -> None:
        self._total: Any = state.get("howsure_usage") or Usage().model_dump()
        self._lock = threading.Lock()

    @override
    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        # Where one request has several replies, each repeats the usage of all.
        message = getattr(response.generations[0][0], "message", None)
        used: Any = {**(getattr(message, "usage_metadata", None) or {}), "calls": 1}
        with self._lock:
            self._total = add_usage(self._total, used)

    def bill(self, response: Response) -> Response:
        """Keep the total for the turn's next step, and put it on a reply that ends the turn."""
        command: Command[Any] = Command(update={**notes_of(response), "howsure_usage": self._total})
        return ExtendedModelResponse(billed(response.model_response, self._total), command)


def billed(response: ModelResponse[Any], total: dict[str, Any] | None) -> ModelResponse[Any]:
    """Put a turn's total on its final reply.

    It cannot go into `usage_metadata`, which `SummarizationMiddleware` reads as the size of the
    conversation, and which people add up over messages.
    """
    reply = last_reply(response.result)
    if total is None or reply is None or is_notice(reply) or not is_final(response):
        return response
    extras = {**reply.additional_kwargs, "turn_usage": total}
    new: AIMessage = reply.model_copy(update={"additional_kwargs": extras})
    messages = [new if message is reply else message for message in response.result]
    return ModelResponse(messages, response.structured_response)
