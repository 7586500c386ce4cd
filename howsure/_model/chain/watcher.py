"""Listen to one run of a chain, whose parsers and fallbacks can hide what the model replied."""

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.utils.json import parse_json_markdown

from howsure._core.estimate import Call, Fault, Usage
from howsure._model.mistakes import Sent
from howsure._model.replays import Replays
from howsure._model.replies import record_reply

VARIED_KEY = "howsure_varied"
"""The key of a call's metadata that marks a model which is set up for a sample."""


class ToolInSampleError(RuntimeError):
    """A sample was about to run a tool."""


@dataclass(frozen=True)
class _Reply:
    run: UUID
    call: Call


class Watcher(BaseCallbackHandler):
    """Keeps the replies that the output rests on, and stops a sample before any tool.

    Attributes:
        usage: Of all replies, also those that a retry replaced.
        varied: For each call to a model, whether it was set up for a sample.
        failed: What the models raised, each with the call that it ended.
    """

    run_inline = True
    raise_error = True

    def __init__(self, replays: Replays, draw: int = 0, *, reads_json: bool = False) -> None:
        self.usage = Usage()
        self.varied: list[bool] = []
        self.failed: list[tuple[BaseException, Sent]] = []
        self.stopped: ToolInSampleError | None = None
        self._replays, self._draw = replays, draw
        self._is_sample, self._reads_json = draw > 0, reads_json
        self._parents: dict[UUID, UUID | None] = {}
        self._sent: dict[UUID, Sent] = {}
        self._must_finish: set[UUID] = set()
        self._replies: list[_Reply] = []
        self._discarded: list[_Reply] = []
        self._unmended: set[UUID | None] = set()
        self._lock = threading.Lock()

    @property
    def text(self) -> str:
        """The last reply."""
        return next((r.call.text for r in reversed(self._replies or self._discarded)), "")

    @property
    def texts(self) -> list[str]:
        """The replies that the output rests on."""
        return [reply.call.text for reply in self._replies]

    @property
    def fault(self) -> Fault | None:
        """Why the output cannot be trusted: a bad reply, or an error that no new reply mended."""
        replies = self._replies + (self._discarded if self._unmended else [])
        if fault := next((reply.call.fault for reply in replies if reply.call.fault), None):
            return fault
        return "unreadable" if self._unmended else None

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **run: Any) -> None:
        """Note where the run is."""
        self._parents[run_id] = run.get("parent_run_id")

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **run: Any) -> None:
        """Note where the call is, and whether howsure has set it up."""
        self._parents[run_id] = run.get("parent_run_id")
        metadata = run.get("metadata") or {}
        messages = prompts[0] if isinstance(prompts[0], list) else []  # or it is plain text
        self._sent[run_id] = Sent(metadata.get("ls_model_name"), messages)
        self.varied.append(bool(metadata.get(VARIED_KEY)))
        if metadata.get("ls_provider") == "ollama":  # which returns a stream that broke off
            self._must_finish.add(run_id)

    on_chat_model_start = on_llm_start  # type: ignore[assignment]

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        """Raise, in a sample."""
        if self._is_sample:
            self.stopped = ToolInSampleError(f"a sample may not run the tool {serialized['name']}")
            raise self.stopped

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        """Record a reply. It mends the errors of the steps that it is inside."""
        choices = response.generations[0]
        reply = getattr(choices[0], "message", choices[0].text) if choices else ""
        call = self._record(reply, must_finish=run_id in self._must_finish)
        with self._lock:
            self.usage += call.usage
            self._replies.append(_Reply(run_id, call))
            self._unmended.difference_update(self._around(run_id))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        """Note a call that failed."""
        self.failed.append((error, self._sent[run_id]))
        self.on_chain_error(error, run_id=run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        """Drop the replies inside a step that failed. A retry or a fallback may ask again."""
        with self._lock:
            if self.varied:
                inner = [reply for reply in self._replies if run_id in self._around(reply.run)]
                self._discarded += inner
                self._replies = [reply for reply in self._replies if reply not in inner]
                self._unmended = {at for at in self._unmended if run_id not in self._around(at)}
                self._unmended.add(self._parents.get(run_id))

    def _around(self, run: UUID | None) -> Iterator[UUID | None]:
        while run in self._parents:
            yield run
            run = self._parents[run]
        yield run

    def _record(self, reply: Any, *, must_finish: bool) -> Call:
        call = record_reply("run_chain", reply, must_finish=must_finish)
        text, fault = call.text, call.fault
        if fault == "cached" and not self._is_sample:  # the first run is the chain as it is
            fresh = reply.model_copy(update={"usage_metadata": None})
            fault = record_reply("run_chain", fresh, must_finish=must_finish).fault
        if isinstance(reply, AIMessage) and reply.tool_calls:
            calls = [{"name": each["name"], "args": each["args"]} for each in reply.tool_calls]
            text = "\n".join(filter(None, [str(reply.text), json.dumps(calls, default=str)]))
            fault = None if fault == "empty" else fault
        if getattr(reply, "invalid_tool_calls", None) or (self._reads_json and _breaks_off(text)):
            fault = "unreadable" if fault in (None, "empty") else fault
        call = call.model_copy(update={"text": text, "fault": fault})
        checked = self._replays.check(call, reply, self._draw)
        return checked if self._is_sample else call


def _breaks_off(text: str) -> bool:
    """Say whether a text is JSON only once its brackets are closed, as LangChain's parsers do."""
    with suppress(ValueError, RecursionError):
        parse_json_markdown(text)
        try:
            parse_json_markdown(text, parser=json.JSONDecoder(strict=False).raw_decode)
        except ValueError:
            return True
    return False
