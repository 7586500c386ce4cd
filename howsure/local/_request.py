"""One call of the embedded model, from its settings and messages to the message in reply."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import BaseModel, ConfigDict, Field

from howsure._core.reply_format import ReplyFormat
from howsure.local._lines import write_lines
from howsure.local._logprobs import logprobs_of
from howsure.local._messages import check_readable, to_turns
from howsure.local._reply import Predict, Reply
from howsure.local._tools import Toolbox, write_words

if TYPE_CHECKING:
    from howsure.local._context import Context

_ASK_FOR_OUTCOME = "\n\nTell me the outcome in plain words."


class Settings(BaseModel):
    """The settings of one call. `bind` and `model_copy` validate nothing, so this does."""

    model_config = ConfigDict(extra="forbid", title="LocalChatModel call")

    temperature: float = Field(ge=0, allow_inf_nan=False)
    seed: int | None
    max_tokens: int = Field(gt=0)
    logprobs: bool | None
    top_logprobs: int | None = Field(ge=0)
    tools: Sequence[Any] | None = None
    tool_choice: str | bool | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None


class Request:
    """What the model is asked for.

    Raises:
        ValueError: The model cannot read a message, or the settings contradict each other.
    """

    def __init__(
        self,
        messages: Sequence[BaseMessage],
        settings: Settings,
        stop: Sequence[str],
        lines: ReplyFormat,
    ) -> None:
        check_readable(messages)
        if settings.top_logprobs and not settings.logprobs:
            raise ValueError("top_logprobs needs logprobs=True.")
        self._messages, self._settings, self._stop, self._lines = messages, settings, stop, lines
        self._top = (settings.top_logprobs or 0) if settings.logprobs else None
        self._toolbox = Toolbox(
            settings.tools or (), settings.tool_choice, bool(settings.parallel_tool_calls)
        )

    def answer(self, model_name: str, context: "Context", predict: Predict) -> AIMessage:
        """Write the reply.

        Raises:
            ContextOverflowError: The prompt leaves no room for it.
        """
        start = partial(self._start, model_name, context, predict)
        tools = list(self._toolbox.offered.values())
        turns = to_turns(self._messages, tools, context.vocabulary.quote)
        after_result = any(isinstance(last, ToolMessage) for last in self._messages[-1:])
        reply = start(turns)
        if not self._settings.tools:
            message = self._write_text(reply)
        elif written := self._toolbox.write(reply, after_result=after_result):
            message = written
        else:
            if after_result:  # unasked, a small model denies what its tools have just done
                turns[-1]["content"] += _ASK_FOR_OUTCOME
            reply = start(turns)
            message = write_words(reply)
        return self._described(message, reply, model_name)

    def _start(
        self,
        model_name: str,
        context: "Context",
        predict: Predict,
        turns: list[dict[str, str]],
    ) -> Reply:
        from howsure.local._sampler import Sampler  # needs llama-cpp-python

        settings, vocabulary = self._settings, context.vocabulary
        prompt = vocabulary.prompt(turns)
        if len(prompt) >= context.size:
            raise ContextOverflowError(
                f"The prompt has {len(prompt)} tokens, and the context of {model_name} "
                f"holds {context.size}. Shorten the prompt or raise context_size."
            )
        sampler = Sampler(vocabulary, settings.temperature, settings.seed, self._top)
        room = min(settings.max_tokens, context.size - len(prompt))
        return Reply(prompt, predict, vocabulary, sampler, room, self._stop)

    def _write_text(self, reply: Reply) -> AIMessage:
        if self._lines:
            write_lines(reply, self._lines)
        else:
            reply.fill()
        return AIMessage(reply.text)

    def _described(self, message: AIMessage, reply: Reply, model_name: str) -> AIMessage:
        whole = "tool_calls" if message.tool_calls else "stop"
        finish_reason = "length" if reply.cut_off else whole
        message.response_metadata = {
            "model_name": model_name,
            "finish_reason": finish_reason,
            "normalized_finish_reason": finish_reason,
        }
        if self._top is not None:
            content = logprobs_of(message.text, reply.pieces, self._top)
            message.response_metadata["logprobs"] = {"content": content}
        message.usage_metadata = {
            "input_tokens": len(reply.prompt),
            "output_tokens": len(reply.tokens),
            "total_tokens": len(reply.prompt) + len(reply.tokens),
        }
        return message
