"""Bridges between sync and async code."""

import asyncio
import contextvars
import os
import sys
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from operator import methodcaller
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from langchain_core.runnables import Runnable, RunnableLambda

S = TypeVar("S")
T = TypeVar("T")

_call, _acall = methodcaller("call"), methodcaller("acall")
POLL_SECONDS = 0.05
"""How often to try for a lock. Waiting on a thread could take the one that its holder needs."""
_IDLE_SECONDS = 2.0
_LOOP_THREADS = 256  # the most calls in flight for a model that has no async client

_unfinished: set[asyncio.Future[Any]] = set()  # an event loop holds its tasks only weakly
_idle: list[SimpleQueue[Callable[[], None]]] = []


class Step(NamedTuple):
    """Something to be done, as sync code and as async code would do it."""

    call: Callable[[], Any]
    acall: Callable[[], Awaitable[Any]]


Steps = Generator[Step, Any, T]
"""Code that serves sync and async callers. It yields each step, and is sent its result."""


def invoking(runnable: Any, *arguments: Any, **options: Any) -> Step:
    """Return the step that invokes a runnable."""
    both = (runnable.invoke, runnable.ainvoke)
    return Step(*(partial(method, *arguments, **options) for method in both))


def blocking(function: Callable[..., Any], *arguments: Any) -> Step:
    """Return the step that calls a function which may block, as one that uses a database does.

    It takes no thread of the event loop's own pool, which the function may be waiting for.
    """
    call = partial(function, *arguments)

    async def acall() -> Any:
        context = contextvars.copy_context()
        return await asyncio.get_running_loop().run_in_executor(_spare_pool(), context.run, call)

    return Step(call, acall)


def sleeping(seconds: float) -> Step:
    """Return the step that waits."""
    return Step(partial(time.sleep, seconds), partial(asyncio.sleep, seconds))


def together(first: Steps[Any], second: Steps[Any]) -> Step:
    """Return the step that takes two lots of steps at once, and gives both results."""

    def call() -> Any:
        other = in_thread(partial(drive, second))
        return drive(first), other.result()

    return Step(call, lambda: asyncio.gather(adrive(first), adrive(second)))


def to_the_end(steps: Steps[Any]) -> Step:
    """Return some steps as one, which goes on even if the task that waits for it is cancelled."""

    async def shielded() -> Any:
        _unfinished.add(task := asyncio.ensure_future(adrive(steps)))
        task.add_done_callback(_unfinished.discard)
        return await asyncio.shield(task)

    return Step(partial(drive, steps), shielded)


def drive(steps: Generator[S, Any, T], do: Callable[[S], Any] = _call) -> T:
    """Do each step that a generator yields, and send it the result or throw it the error."""
    advance: Callable[[Any], S] = steps.send
    outcome = None
    try:
        while True:
            try:
                step = advance(outcome)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                advance, outcome = steps.send, do(step)
            except Exception as error:
                advance, outcome = steps.throw, error
    finally:
        steps.close()


async def adrive(steps: Generator[S, Any, T], do: Callable[[S], Awaitable[Any]] = _acall) -> T:
    """The async twin of `drive`."""
    advance: Callable[[Any], S] = steps.send
    outcome = None
    try:
        while True:
            try:
                step = advance(outcome)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                advance, outcome = steps.send, await do(step)
            except Exception as error:
                advance, outcome = steps.throw, error
    finally:
        steps.close()


def as_node(
    steps: Callable[[Any], Generator[S, Any, T]],
    name: str,
    do: Callable[[S], Any] = _call,
    ado: Callable[[S], Awaitable[Any]] = _acall,
) -> Runnable[Any, T]:
    """Return a runnable that drives the steps for its input, sync or async."""

    def run(input: Any) -> T:
        return drive(steps(input), do)

    async def arun(input: Any) -> T:
        return await adrive(steps(input), ado)

    return RunnableLambda(run, arun, name)


def in_thread(call: Callable[[], T]) -> Future[T]:
    """Start a call at once, in this context, on a thread that cannot keep the process alive.

    The standard pool is no use for a call that may hang: it is bounded, and joined at exit.
    """
    outcome: Future[T] = Future()
    context = contextvars.copy_context()

    def job() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(context.run(call))
            except BaseException as error:
                outcome.set_exception(error)

    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_serve, args=[jobs], name="howsure", daemon=True).start()
    jobs.put(job)
    return outcome


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code, also under a running loop.

    Ctrl-C cancels it, and is raised once it has cleaned up.
    """
    loop, ended = _shared_loop(), threading.Event()
    if running_loop() is loop:
        coroutine.close()
        raise RuntimeError("a batch or a run cannot start in a validator or callback of another")
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        tasks.append(loop.create_task(coroutine))
        tasks[0].add_done_callback(lambda _: ended.set())

    loop.call_soon_threadsafe(start)
    try:
        while not ended.wait(0.1):  # a wait without an end cannot be interrupted on Windows
            pass
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        ended.wait()
        raise
    return tasks[0].result()


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """Go through an async generator from sync code. It must not yield `None`."""

    async def step(awaitable: Awaitable[T | None]) -> T | None:
        return await awaitable

    try:
        while (item := run_to_end(step(anext(items, None)))) is not None:
            yield item
    finally:
        if not sys.is_finalizing():  # by then the loop's thread is gone
            run_to_end(step(items.aclose()))


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the event loop that this thread is running, if any."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


@cache
def _spare_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="howsure")


@cache
def _shared_loop() -> asyncio.AbstractEventLoop:
    """One loop serves the whole process: async clients keep connections that are tied to it."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_LOOP_THREADS))
    threading.Thread(target=_keep_running, args=[loop], name="howsure-loop", daemon=True).start()
    return loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # the task that raised it passes it on
            loop.run_forever()


def _serve(jobs: SimpleQueue[Callable[[], None]]) -> None:
    jobs.get()()
    while True:
        _idle.append(jobs)
        try:
            job = jobs.get(timeout=_IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # unless a caller has just taken this thread
                _idle.remove(jobs)
                return
            job = jobs.get()
        job()
        del job


if hasattr(os, "register_at_fork"):  # a child inherits these, but not their threads
    os.register_at_fork(after_in_child=_idle.clear)
    os.register_at_fork(after_in_child=_shared_loop.cache_clear)
    os.register_at_fork(after_in_child=_spare_pool.cache_clear)
