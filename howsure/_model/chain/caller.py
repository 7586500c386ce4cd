"""The caller that runs the user's own chain."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from aiologic import Lock
from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import JsonOutputParser
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from pydantic import ValidationError
from typing_extensions import override

from howsure._core.estimate import Fault, Usage
from howsure._core.reply_format import DRAW_KEY
from howsure._core.serialise import detached, unpacked
from howsure._model.caller import Attempt, Caller, ChainCall, Request
from howsure._model.chain.checks import UNVARIED
from howsure._model.chain.description import describe_chain, name_of_chain
from howsure._model.chain.steps import Step, rebuild, split, walk
from howsure._model.chain.watcher import VARIED_KEY, Watcher
from howsure._model.errors import Failure
from howsure._model.mistakes import note_mistake
from howsure._model.patience import Patience
from howsure._model.rejections import Rejections, Yielding
from howsure._model.replays import Replays
from howsure._model.replies import describe_error, record_error, reply_fault
from howsure._model.secrets import scrub
from howsure._model.sync_client import unpooled
from howsure._model.tuning import Tuning
from howsure.parsers.types.output import content_of

# In place of the limit of howsure's graph, which a graph in the chain would inherit.
_STEPS = 10_000


@dataclass
class _Lead:
    """What the steps before the first model made of one input. All its runs wait for that."""

    steps: Step | None
    watcher: Watcher = field(default_factory=lambda: Watcher(Replays()))
    lock: Lock = field(default_factory=Lock)
    is_done: bool = False
    value: Any = None
    error: Exception | None = None

    def get(self, input: Any, config: RunnableConfig) -> Any:
        with self.lock, self._once():
            if self.steps is not None and not self.is_done:
                self.value = self.steps.invoke(input, _watched(config, self.watcher))
        return detached(input if self.steps is None else self.value)

    async def aget(self, input: Any, config: RunnableConfig) -> Any:
        async with self.lock:
            with self._once():
                if self.steps is not None and not self.is_done:
                    self.value = await self.steps.ainvoke(input, _watched(config, self.watcher))
        return detached(input if self.steps is None else self.value)

    @contextmanager
    def _once(self) -> Iterator[None]:
        """Raise the first run's error in every run. One that is cancelled leaves it to the next."""
        try:
            yield
        except Exception as error:
            self.error = error
        self.is_done = True
        if self.error is not None:
            raise self.error


class ChainCaller(Caller):
    """Runs the steps before a chain's first model once for an input, and the rest for each draw.

    So a retriever is asked once, and every draw sends the same messages. Draw 0 has the chain's own
    models, and the others have copies.
    """

    def __init__(self, chain: Step, seed: int | None, max_wait: float) -> None:
        self._chain, self._seed = chain, seed
        self._lead, self._rest = split(chain)
        steps = list(walk(chain, hidden=True))
        self.models = [step for step in steps if isinstance(step, BaseChatModel)]
        self._reads_json = any(isinstance(step, JsonOutputParser) for step in steps)
        self._copies: dict[object, Any] = {}
        self._rejections = Rejections()
        self._patience = Patience(self._rest, max_wait)
        self._replays = Replays()
        self._has_answered = self.has_warned = False

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        lead, watcher, watched = self._begin(request, config)
        try:
            led = lead.get(_input(request), config)
            output = self._tuned(request, watched).invoke(led, watched)
        except Exception as error:
            return self._fail(request, watcher, error)
        return self._record(request, lead, watcher, output)

    @override
    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        lead, watcher, watched = self._begin(request, config)
        try:
            led = await lead.aget(_input(request), config)
            output = await self._tuned(request, watched).ainvoke(led, watched)
        except Exception as error:
            return self._fail(request, watcher, error)
        return self._record(request, lead, watcher, output)

    @override
    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        return describe_chain(self._chain, config)

    @override
    def name(self, config: RunnableConfig) -> str:
        return name_of_chain(self._chain, config)

    def _begin(
        self, request: Request, config: RunnableConfig
    ) -> tuple[_Lead, Watcher, RunnableConfig]:
        # In a weak dictionary, an error's traceback would keep its own key alive.
        lead = request.asked.kept.setdefault(self, _Lead(self._lead))
        watcher = Watcher(self._replays, request.draw, reads_json=self._reads_json)
        return lead, watcher, _watched(config, watcher, request.draw)

    def _tuned(self, request: Request, config: RunnableConfig) -> Step:
        tuning = Tuning(
            temperature=request.temperature,
            seed=self._seed,
            draw=f"{request.purpose}:{request.draw}",
            copies=self._copies,
            verbatim=True,
            pace=request.clock.excusing,
        )

        def stand_in(model: BaseChatModel) -> Step:
            if request.draw:
                varied = Yielding(model, tuning, self._rejections)
                return varied.with_config(metadata={VARIED_KEY: True})
            if model.rate_limiter:
                model = model.model_copy(update={"rate_limiter": tuning.pace(model.rate_limiter)})
            return unpooled(model)

        return rebuild(self._rest, self._patience.applied(stand_in, request.clock), config)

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
        failure = Failure.of(error)
        if sent := next((sent for raised, sent in watcher.failed if raised is error), None):
            # OpenAI's client parses a reply itself. Taken for an outage, it would be drawn again.
            fault = "unreadable" if isinstance(error, ValidationError) else reply_fault(failure)
            if fault is None:
                note_mistake(error, failure, sent, has_answered=self._has_answered)
                return record_error(request.purpose, error), error
        elif not watcher.usage.calls or failure.cause == "rate":
            return record_error(request.purpose, error), error
        call = ChainCall(
            purpose=request.purpose,
            text=watcher.text,
            fault=fault or watcher.fault or "unreadable",
            error=describe_error(error),
            usage=_usage(watcher),
        )
        return call, None


def _input(request: Request) -> Any:
    return unpacked(request.asked.question.chain_input)


def _usage(watcher: Watcher) -> Usage:
    return watcher.usage if watcher.usage.calls else Usage(calls=1)


def _watched(config: RunnableConfig, watcher: Watcher, draw: int | None = None) -> RunnableConfig:
    # The tag keeps every run out of an agent's message stream.
    own = RunnableConfig(tags=[TAG_NOSTREAM], callbacks=[watcher], recursion_limit=_STEPS)
    return merge_configs(config, own, {} if draw is None else {"metadata": {DRAW_KEY: draw}})
