"""Run a step that calls the user's own functions, each of which may be sync or async."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, TypeVar

from langchain_core.runnables import Runnable

from howsure._core.concurrency import adrive, as_node, drive, in_thread, run_to_end

T = TypeVar("T")

Asking = Generator[Callable[[], Any], Any, T]
"""Code that yields calls, and is sent their results or thrown their errors."""

Compare = Callable[[Any, Any], bool | Awaitable[bool]]


def ask(step: Asking[T]) -> T:
    """Drive a step from sync code."""
    return drive(step, _call)


async def aask(step: Asking[T]) -> T:
    """The async twin of `ask`."""
    return await adrive(step, _acall)


def asking_node(step: Callable[[Any], Asking[T]], name: str) -> Runnable[Any, T]:
    """Return the graph node for such a step."""
    return as_node(step, name, _call, _acall)


def verdict(compare: Compare, one: Any, other: Any) -> Asking[bool]:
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
    except StopIteration as error:  # which no future can carry
        raise RuntimeError("the function raised StopIteration") from error


async def _awaited(result: Any) -> Any:
    while inspect.isawaitable(result):
        result = await result
    return result
