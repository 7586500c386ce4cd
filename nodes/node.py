"""Run a step as a graph node, sync or async."""

from collections.abc import Callable
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import adrive, drive
from howsure._core.estimate import Call, Sample
from howsure._model.caller import Attempt, Caller, Calling, Request
from howsure._model.errors import mistake_in
from howsure.nodes.settings import Settings
from howsure.nodes.state import State
from howsure.parsers.types import AnswerType

Step = Callable[[Settings, Any], Calling[State]]
PureStep = Callable[[Settings, Any], State]
"""Each kind of step takes its own graph's state, which may have more keys than `State`."""

SampleStep = Callable[[Settings, AnswerType, Sample], Calling[Sample]]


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

    name = None  # LangGraph reads a router's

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
    """Keep a call's error in case all calls fail. One that no call can escape is raised."""
    call, error = attempt
    if error is not None:
        if mistake_in(error):
            raise error
        errors.append(error)
    return call


def _update(update: State, errors: list[Exception]) -> State:
    return {**update, "errors": errors} if errors else update
