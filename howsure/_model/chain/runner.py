"""The caller that runs the user's own chain, and watches what its models reply."""

import json
import threading
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core import output_parsers
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.utils.json import parse_json_markdown
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from pydantic import ValidationError
from typing_extensions import override

from howsure._core.concurrency import Steps, invoking
from howsure._core.estimate import Call, Fault, Usage
from howsure._core.reply_format import DRAW_KEY
from howsure._core.serialise import detached, unpacked
from howsure._model.caller import Attempt, ChainCall, Excused, Request
from howsure._model.chain.inspect import UNVARIED, describe_chain
from howsure._model.chat import ModelCaller
from howsure._model.errors import Failure, Sent, scrub
from howsure._model.limits import Semaphore, unpooled, waiting
from howsure._model.providers import Provider, traced_provider
from howsure._model.replies import (
    Replays,
    describe_error,
    record_error,
    record_reply,
    text_and_calls,
)
from howsure._model.unsupported import AdaptingModel
from howsure._model.wrappers import Model, rebuild, split, walk
from howsure.parsers.types.output import content_of

# In place of the limit of howsure's graph, which a graph in the chain would inherit.
_STEPS = 10_000
VARIED_KEY = "howsure_varied"
"""The key of a call's metadata that marks a model which is set up for a sample."""


class ToolInSampleError(RuntimeError):
    """A sample was about to run a tool."""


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
        self._providers: dict[UUID, Provider] = {}
        self._replies: dict[UUID, Call] = {}
        self._discarded: dict[UUID, Call] = {}
        self._unmended: set[UUID | None] = set()
        self._lock = threading.Lock()

    @property
    def text(self) -> str:
        """The last reply."""
        return next(
            (call.text for call in reversed((self._replies or self._discarded).values())), ""
        )

    @property
    def texts(self) -> list[str]:
        """The replies that the output rests on."""
        return [call.text for call in self._replies.values()]

    @property
    def fault(self) -> Fault | None:
        """Why the output cannot be trusted: a bad reply, or an error that no new reply mended."""
        replies = self._replies | (self._discarded if self._unmended else {})
        if fault := next((call.fault for call in replies.values() if call.fault), None):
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
        self._providers[run_id] = traced_provider(metadata.get("ls_provider"))

    on_chat_model_start = on_llm_start  # type: ignore[assignment]

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        """Stop a sample before the tool runs. The first run may use its tools."""
        if self._is_sample:
            self.stopped = ToolInSampleError(f"a sample may not run the tool {serialized['name']}")
            raise self.stopped

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **run: Any) -> None:
        """Record a reply. It mends the errors of the steps that it is inside."""
        choices = response.generations[0]
        reply = getattr(choices[0], "message", choices[0].text) if choices else ""
        call = self._record(reply, self._providers[run_id])
        with self._lock:
            self.usage += call.usage
            self._replies[run_id] = call
            self._unmended.difference_update(self._around(run_id))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        """Note a call that failed."""
        self.failed.append((error, self._sent[run_id]))
        self.on_chain_error(error, run_id=run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **run: Any) -> None:
        """Drop the replies inside a step that failed. A retry or a fallback may ask again."""
        with self._lock:
            if self.varied:
                inner = [at for at in self._replies if run_id in self._around(at)]
                self._discarded |= {at: self._replies.pop(at) for at in inner}
                self._unmended = {at for at in self._unmended if run_id not in self._around(at)}
                self._unmended.add(self._parents.get(run_id))

    def _around(self, run: UUID | None) -> Iterator[UUID | None]:
        while run in self._parents:
            yield run
            run = self._parents[run]
        yield run

    def _record(self, reply: Any, provider: Provider) -> Call:
        is_first = not self._is_sample  # the chain as it is, so its own cache may answer
        call = record_reply("run_chain", reply, provider, text_and_calls, may_be_cached=is_first)
        if self._reads_json and not call.fault and _breaks_off(call.text):
            call = call.model_copy(update={"fault": "unreadable"})
        checked = self._replays.check(call, reply, self._draw)
        return checked if self._is_sample else call


@dataclass
class _Lead:
    """What the steps before the first model made of one input. All its runs wait for that."""

    steps: Model | None
    watcher: Watcher = field(default_factory=lambda: Watcher(Replays()))
    lock: Semaphore = field(default_factory=lambda: Semaphore(1))
    is_done: bool = False
    value: Any = None
    error: Exception | None = None

    def get(self, input: Any, config: RunnableConfig) -> Steps[Any]:
        """Raise the first run's error in every run. One that is cancelled leaves it to the next."""
        if self.steps is None:
            return detached(input)
        with self.lock.slot() as granted:
            yield from waiting(granted)
            if not self.is_done:
                try:
                    self.value = yield invoking(self.steps, input, _watched(config, self.watcher))
                except Exception as error:
                    self.error = error
                self.is_done = True
        if self.error is not None:
            raise self.error
        return detached(self.value)


class ChainCaller(ModelCaller):
    """Runs the steps before a chain's first model once for an input, and the rest for each draw.

    So a retriever is asked once, and every draw sends the same messages. Draw 0 has the chain's own
    models, and the others have copies.
    """

    def __init__(self, chain: Model, seed: int | None, max_wait: float) -> None:
        self._chain, (self._lead, rest) = chain, split(chain)
        super().__init__(rest, seed, max_wait)
        steps = list(walk(chain, hidden=True))
        self.models = [step for step in steps if isinstance(step, BaseChatModel)]
        self._reads_json = any(isinstance(step, output_parsers.JsonOutputParser) for step in steps)
        self.has_warned = False

    @override
    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        # Kept with the question. A weak dictionary would leak, as an error's traceback has its key.
        lead = request.asked.kept.setdefault(self, _Lead(self._lead))
        watcher = Watcher(self._replays, request.draw, reads_json=self._reads_json)
        watched = _watched(config, watcher, request.draw)
        try:
            led = yield from lead.get(unpacked(request.asked.question.chain_input), config)
            output = yield invoking(self._tuned(request, watched), led, watched)
        except Exception as error:
            return self._fail(request, watcher, error)
        return self._record(request, lead, watcher, output)

    @override
    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        return describe_chain(self._chain, config)

    def _tuned(self, request: Request, config: RunnableConfig) -> Model:
        tuning = self._tuning(request, verbatim=True)

        def stand_in(model: BaseChatModel) -> Model:
            if request.draw:
                varied = AdaptingModel(model, tuning, self._unsupported)
                return varied.with_config(metadata={VARIED_KEY: True})
            if model.rate_limiter:
                limiter = Excused(model.rate_limiter, request.clock)
                model = model.model_copy(update={"rate_limiter": limiter})
            return unpooled(model)

        return rebuild(self._model, self._rate_limits.applied(stand_in, request.clock), config)

    def _record(self, request: Request, lead: _Lead, watcher: Watcher, output: Any) -> Attempt:
        if watcher.stopped:
            return self._fail(request, watcher, watcher.stopped)
        if watcher.fault and not watcher.usage.calls and watcher.failed:
            # A fallback has answered in the model's place.
            return self._fail(request, watcher, watcher.failed[0][0])  # type: ignore[arg-type]
        if watcher.usage.calls:
            self._has_answered = True
        is_varied = watcher.varied and all(watcher.varied) and not lead.watcher.varied
        if request.draw and not is_varied and not self.has_warned:
            self.has_warned = True
            message = f"a run of this chain reached no chat model, or one in a function, {UNVARIED}"
            warnings.warn(message, stacklevel=1)
        content = content_of(output)
        fault = watcher.fault or ("unreadable" if content is None else None)
        if fault is None and isinstance(content, str) and not content.strip():
            fault = "empty"
        refusals = (t for t in watcher.texts if t.strip() and request.asked.is_refusal(t))
        call = ChainCall(
            purpose=request.purpose,
            text=next(refusals, watcher.text),
            fault=fault,
            usage=_usage(watcher) + (Usage() if request.draw else lead.watcher.usage),
            output=None if fault else output,
        )
        return call, None

    def _fail(self, request: Request, watcher: Watcher, error: Exception) -> Attempt:
        """Record a run that raised. If it had its reply, a parser refused that: it is no outage."""
        if isinstance(error, GraphBubbleUp):
            raise error
        scrub(error, self.models)
        if watcher.stopped:
            warnings.warn(f"{watcher.stopped}, so it is lost", stacklevel=1)
        fault: Fault | None = None
        if sent := next((sent for raised, sent in watcher.failed if raised is error), None):
            lost, failed = self._lost(request, error, sent)
            # OpenAI's client parses a reply itself. Taken for an outage, it would be drawn again.
            if failed and not isinstance(error, ValidationError):
                return lost, failed
            fault = "unreadable" if failed else lost.fault
        elif not watcher.usage.calls or Failure.of(error).cause == "rate":
            return record_error(request.purpose, error), error
        call = ChainCall(
            purpose=request.purpose,
            text=watcher.text,
            fault=fault or watcher.fault or "unreadable",
            error=describe_error(error),
            usage=_usage(watcher),
        )
        return call, None


def _usage(watcher: Watcher) -> Usage:
    return watcher.usage if watcher.usage.calls else Usage(calls=1)


def _watched(config: RunnableConfig, watcher: Watcher, draw: int | None = None) -> RunnableConfig:
    # The tag keeps every run out of an agent's message stream.
    own = RunnableConfig(tags=[TAG_NOSTREAM], callbacks=[watcher], recursion_limit=_STEPS)
    return merge_configs(config, own, {} if draw is None else {"metadata": {DRAW_KEY: draw}})


def _breaks_off(text: str) -> bool:
    """Say whether a text is JSON only once its brackets are closed, as LangChain's parsers do."""
    with suppress(ValueError, RecursionError):
        parse_json_markdown(text)
        try:
            parse_json_markdown(text, parser=json.JSONDecoder(strict=False).raw_decode)
        except ValueError:
            return True
    return False
