"""The estimator: a method's graph behind the Runnable interface."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import get_config_list, patch_config
from langchain_core.runnables.graph import Graph as Drawing
from typing_extensions import override

from howsure._core.concurrency import iterate, run_to_end, running_loop
from howsure._core.internals import is_configurable
from howsure._core.tools import tool_data
from howsure._estimate import Estimate
from howsure._model.errors import add_note
from howsure._model.limits import BLOCKING_KEY, SYNC_CLIENT_KEY
from howsure._model.wrappers import chat_models
from howsure._question import has_tools
from howsure.graphs.compiled import Graph
from howsure.graphs.parts import Assembly
from howsure.graphs.tool_calls import for_calls

Configs = RunnableConfig | Sequence[RunnableConfig] | None

_PROGRESS_KEYS = ("samples", "calls", "answer", "confidence", "status")


class Estimator(Runnable[Any, Estimate]):
    """Answers a question, and says how sure the answer is.

    Made by `create_estimator` or `with_confidence`. It holds no state between questions, so
    threads and tasks can share one.

    Attributes:
        graph: The method's compiled `StateGraph`.
    """

    def __init__(self, assembly: Assembly) -> None:
        self._assembly, self._method = assembly, assembly.method
        self.graph: Graph = assembly.compile()
        self.name = self.graph.name

    @cached_property
    def _calls_graph(self) -> Graph:
        return replace(self._assembly, method=for_calls(self._method)).compile()

    def _graph_for(self, input: Any) -> Graph:
        wants_calls = self._method.source.takes_questions and has_tools(input)
        return self._calls_graph if wants_calls else self.graph

    def __repr__(self) -> str:
        return f"Estimator(method={self._method.settings.method!r})"

    def __deepcopy__(self, memo: object) -> Self:
        return self  # nothing in it changes, and a compiled graph does not survive copying

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Estimate:
        state = self._graph_for(input).invoke({"question": input}, config, output_keys=["result"])
        return state["result"]  # type: ignore[no-any-return]

    @override
    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Estimate:
        graph = self._graph_for(input)
        state = await graph.ainvoke({"question": input}, config, output_keys=["result"])
        return state["result"]  # type: ignore[no-any-return]

    @override
    def batch(
        self,
        inputs: list[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> list[Estimate]:
        """Answer many questions under one limit on calls. An error, or Ctrl-C, stops the rest.

        The error's `estimates` then has those that were finished, with `None` for the others.

        The graphs share one event loop, and only the calls get threads. A thread for every
        question and every branch would spend much of its time waiting for the interpreter.
        """
        configs = _for_sync_batch(config, len(inputs))
        return run_to_end(self.abatch(inputs, configs, return_exceptions=return_exceptions))

    @override
    async def abatch(
        self,
        inputs: list[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> list[Estimate]:
        """The async twin of `batch`. An error also cancels the calls in flight."""
        results = self.abatch_as_completed(inputs, config, return_exceptions=return_exceptions)
        estimates: list[Any] = [None] * len(inputs)
        try:
            async for position, result in results:
                estimates[position] = result
        except Exception as error:
            vars(error)["estimates"] = estimates
            if any(each is not None for each in estimates):
                add_note(error, "The batch's finished estimates are in this error's `estimates`.")
            raise
        return estimates

    @override
    def batch_as_completed(
        self,
        inputs: Sequence[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> Iterator[tuple[int, Any]]:
        """As `batch`, but yield each position and its estimate as soon as it is ready."""
        configs = _for_sync_batch(config, len(inputs))
        return iterate(
            self.abatch_as_completed(inputs, configs, return_exceptions=return_exceptions)
        )

    @override
    async def abatch_as_completed(
        self,
        inputs: Sequence[Any],
        config: Configs = None,
        *,
        return_exceptions: bool = False,
        **kwargs: Any,
    ) -> AsyncGenerator[tuple[int, Any], None]:
        """The async twin of `batch_as_completed`."""
        if not inputs:
            return
        room = asyncio.Semaphore(self._batch_size(config))
        configs = get_config_list(config, len(inputs))

        async def answer(position: int) -> tuple[int, Estimate | Exception]:
            async with room:
                try:
                    return position, await self.ainvoke(inputs[position], configs[position])
                except Exception as error:
                    return position, error

        tasks = [asyncio.create_task(answer(position)) for position in range(len(inputs))]
        try:
            for finished in asyncio.as_completed(tasks):
                position, result = await finished
                if isinstance(result, Exception) and not return_exceptions:
                    raise result
                yield position, result
        finally:
            for task in tasks:
                task.cancel()

    @override
    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        """Yield `{node: update}` as each node finishes, and last of all the estimate."""
        graph = self._graph_for(input)
        for chunk in graph.stream({"question": input}, config, stream_mode="updates"):
            yield from _progress(chunk)

    @override
    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        """The async twin of `stream`."""
        graph = self._graph_for(input)
        async for chunk in graph.astream({"question": input}, config, stream_mode="updates"):
            for item in _progress(chunk):
                yield item

    @override
    def transform(
        self, input: Iterator[Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Estimate]:
        """In a streaming chain, pass on the estimate alone, without the progress."""
        return (item for item in super().transform(input, config) if isinstance(item, Estimate))

    @override
    async def atransform(
        self,
        input: AsyncIterator[Any],
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[Estimate]:
        """The async twin of `transform`."""
        async for item in super().atransform(input, config):
            if isinstance(item, Estimate):
                yield item

    @override
    def get_graph(self, config: RunnableConfig | None = None) -> Drawing:
        return self.graph.get_graph(config, xray=True)

    def _batch_size(self, config: Configs) -> int:
        """Return how many questions of a batch to start at once: enough to fill every slot."""
        settings = self._method.settings
        first = ensure_config(config[0] if isinstance(config, Sequence) else config)
        limit = first.get("max_concurrency") or settings.concurrency
        return self._method.sampling.batch_size(settings, limit)


def assembly_of(runnable: object) -> Assembly | None:
    """Return what an estimator is made of, also inside `with_config` and `with_retry`."""
    while isinstance(runnable, RunnableBindingBase):
        runnable = runnable.bound
    return runnable._assembly if isinstance(runnable, Estimator) else None


def check_estimator(option: str, value: Any) -> None:
    """Refuse a chat model, or anything else that is plainly no estimator."""
    if not isinstance(value, Runnable) or chat_models(value) or is_configurable(value):
        raise TypeError(
            f"{option} must come from create_estimator, not be a {type(value).__name__}"
        )


def check_fields(estimator: object, tools: Iterable[Any], answer_type: object = None) -> None:
    """Refuse a path in `fields` that is for none of an agent's tools, nor for its answers' class.

    The estimator cannot tell by itself, since one request may offer only some of the tools.
    """
    if (assembly := assembly_of(estimator)) and assembly.method.comparison.matching.fields.rules:
        fields = assembly.method.fields_for_calls.outside(answer_type)
        fields.check_tools(list(map(tool_data, tools)), are_all=True)


def _for_sync_batch(config: Configs, count: int) -> list[RunnableConfig]:
    keys = {SYNC_CLIENT_KEY: True, **({BLOCKING_KEY: True} if running_loop() else {})}
    return [patch_config(each, configurable=keys) for each in get_config_list(config, count)]


def _progress(chunk: dict[str, Any]) -> Iterator[Any]:
    for node, update in chunk.items():
        update = update or {}
        yield {node: {key: update[key] for key in _PROGRESS_KEYS if key in update}}
        if "result" in update:
            yield update["result"]


def is_chain(estimator: object) -> bool:
    """Say whether an estimator is from `with_confidence`, or is a fake of one."""
    if assembly := assembly_of(estimator):
        return not assembly.method.source.takes_questions
    return bool(getattr(estimator, "fakes_chain", False))
