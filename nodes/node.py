"""Run a step as a graph node, sync or async.

A step is a generator. It yields either requests for a model or calls to the user's own functions.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import Runnable, RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import adrive, as_node, drive, in_thread, run_to_end
from howsure._core.estimate import Call, Sample
from howsure._model.caller import Attempt, Caller, Calling, Request
from howsure._model.errors import mistake_in
from howsure.nodes.state import Settings, State
from howsure.parsers.types import AnswerType

Step = Callable[[Settings, Any], Calling[State]]
PureStep = Callable[[Settings, Any], State]
"""Each kind of step takes its own graph's state, which may have more keys than `State`."""

SampleStep = Callable[[Settings, AnswerType, Sample], Calling[Sample]]
T = TypeVar("T")
Asking = Generator[Callable[[], Any], Any, T]
"""Code that yields calls, and is sent their results or thrown their errors."""
Compare = Callable[[Any, Any], bool | Awaitable[bool]]


class Node(Runnable[State, State]):
    """Drives a step: makes each request that it yields, and sends back the reply."""

    def __init__(self, step: Step, settings: Settings, caller: Caller) -> None:
        self._step = step
        self._settings = settings
        self._caller = caller

    @override
    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> State:
        errors: list[Exception] = []

        def call(request: Request) -> Call:
            return _noting(errors, self._caller.call(request, config or {}))

        return _update(drive(self._step(self._settings, input), call), errors)

    @override
    async def ainvoke(
        self, input: State, config: RunnableConfig | None = None, **kwargs: Any
    ) -> State:
        errors: list[Exception] = []

        async def call(request: Request) -> Call:
            return _noting(errors, await self._caller.acall(request, config or {}))

        return _update(await adrive(self._step(self._settings, input), call), errors)


class Inline(Runnable[Any, Any]):
    """A step that calls no model, or a router. Under `ainvoke` a plain function takes a thread."""

    name = None  # LangGraph reads this attribute of a router, and `Runnable` does not set it

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._function(input)

    @override
    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._function(input)


def on_sample(step: SampleStep) -> Step:
    """Apply a step to a branch's one sample. Nothing more is spent on a sample that is lost."""

    def run(settings: Settings, state: State) -> Calling[State]:
        (sample,) = state["samples"]
        if sample.fault is None:
            sample = yield from step(settings, state["asked"], sample)
        return {"samples": [sample]}

    return run


def _noting(errors: list[Exception], attempt: Attempt) -> Call:
    """Keep a call's error, to raise if all fail. A mistake, such as a bad key, is raised now."""
    call, error = attempt
    if error is not None:
        if mistake_in(error):
            raise error
        errors.append(error)
    return call


def _update(update: State, errors: list[Exception]) -> State:
    return {**update, "errors": errors} if errors else update


def ask(step: Asking[T]) -> T:
    """Drive a step from sync code."""
    return drive(step, _call)


async def aask(step: Asking[T]) -> T:
    """The async twin of `ask`."""
    return await adrive(step, _acall)


def asking_node(step: Callable[[Any], Asking[T]], name: str) -> Runnable[Any, T]:
    """Return the graph node for such a step."""
    return as_node(step, name, _call, _acall)


def compared(compare: Compare, one: Any, other: Any) -> Asking[bool]:
    """Return what a comparison says. A score or a "no" is truthy, so only a boolean counts."""
    result = yield partial(compare, one, other)
    if getattr(result, "shape", None) == ():  # NumPy's booleans are no `bool`
        result = result.item()
    if not isinstance(result, bool):
        raise TypeError(f"a comparison must return True or False, not {result!r:.80}")
    return result


def takes(function: Any, count: int) -> bool:
    """Say whether a function can be called with so many values."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature
        pass
    return True


def _call(call: Callable[[], Any]) -> Any:
    result = _calling(call)
    return run_to_end(_awaited(result)) if inspect.isawaitable(result) else result


async def _acall(call: Callable[[], Any]) -> Any:
    """A function may block, so it is called on a thread."""
    return await _awaited(await asyncio.wrap_future(in_thread(partial(_calling, call))))


def _calling(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopIteration as error:  # a future cannot hold this error, and would never finish
        raise RuntimeError("the function raised StopIteration") from error


async def _awaited(result: Any) -> Any:
    while inspect.isawaitable(result):
        result = await result
    return result
