"""Calls that a sync client makes while their graph runs on an event loop. Each gets a thread."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import in_thread
from howsure._core.internals import generating_on, has_async_client
from howsure._model.caller import Attempt, Layer, Request

T = TypeVar("T")

SYNC_CLIENT_KEY = "howsure_sync_client"
"""Set by a sync batch, whose event loop the model's async client must not get tied to."""


class Threaded(Layer):
    """Makes the async calls of a sync batch as sync ones, each on a thread."""

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        return self.inner.call(request, config)

    @override
    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        if config.get("configurable", {}).get(SYNC_CLIENT_KEY):
            return await _on_thread(lambda: self.call(request, config))
        return await self.inner.acall(request, config)


def unpooled(model: BaseChatModel) -> BaseChatModel:
    """Keep a model with no async client, such as Bedrock's, off asyncio's default pool.

    That has a few threads for each core, and the wait for one would count against the deadline.
    """
    return model if has_async_client(model) else generating_on(model, _on_thread)


async def _on_thread(call: Callable[[], T]) -> T:
    def run() -> T:
        try:
            return call()
        except StopIteration as error:  # from a fake; no future can carry it
            raise RuntimeError("the model has run out of replies") from error

    return await asyncio.wrap_future(in_thread(run))
