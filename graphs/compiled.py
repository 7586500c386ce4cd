"""LangGraph's builder and compiled graph, as all of howsure's graphs use them."""

import time
from collections.abc import AsyncIterator, Iterator
from typing import Any, Self

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import patch_config
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Checkpointer
from typing_extensions import override

from howsure._core.concurrency import running_loop
from howsure._core.internals import attributes_of, without_durability
from howsure._model.limits import BEGAN_KEY, BLOCKING_KEY, LIMIT_KEY
from howsure.nodes.node import Inline


class Builder(StateGraph[Any, Any, Any, Any]):
    """A graph whose routers are called in place. Under `ainvoke` each would wait for a thread."""

    @override
    def add_conditional_edges(self, source: str, path: Any, path_map: Any = None) -> Self:
        return super().add_conditional_edges(source, Inline(path), path_map)


class Graph(CompiledStateGraph[Any, Any, Any, Any]):
    """A compiled graph that may have `checkpointer=False` under any parent.

    Args:
        width: The most branches that run at once. Each gets a thread, where LangGraph would allow
            a few more than there are cores, and `max_concurrency` limits the calls instead.
    """

    def __init__(self, *, width: int | None = None, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.width = width

    @classmethod
    def of(cls, builder: Builder, checkpointer: Checkpointer, name: str, **own: Any) -> Self:
        """Compile a graph as this class."""
        return cls(**attributes_of(builder.compile(checkpointer, name=name)), **own)

    @override
    def stream(self, input: Any, config: Any = None, **kwargs: Any) -> Iterator[Any]:
        if running_loop():
            config = patch_config(config, configurable={BLOCKING_KEY: True})
        chunks: Iterator[Any] = super().stream(input, self._adapt(config), **kwargs)
        return chunks

    @override
    def astream(self, input: Any, config: Any = None, **kwargs: Any) -> AsyncIterator[Any]:
        chunks: AsyncIterator[Any] = super().astream(input, self._adapt(config), **kwargs)
        return chunks

    def _adapt(self, config: RunnableConfig | None) -> Any:
        """Return the config to run with. Every way of running passes here."""
        if self.checkpointer is False:
            config = without_durability(config)
        if self.width is not None:
            limit = ensure_config(config).get("max_concurrency")
            config = patch_config(
                config,
                configurable={LIMIT_KEY: limit, BEGAN_KEY: time.monotonic()},
                max_concurrency=self.width,
                recursion_limit=3 * self.width + 10,  # at worst, a round for each sample
            )
        return config
