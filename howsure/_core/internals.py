"""Every use of a private name of LangChain, LangGraph or an SDK.

None offers a public way to do these things. A test fails when one changes. LangGraph's minor
version is capped for `start_saving`: only a graph's caller can hear that a pause has been saved,
so a node that must not queue a review before that has to reach into the run.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from inspect import unwrap
from traceback import walk_stack
from typing import Any, Self

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager, CallbackManager
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import patch_config, var_child_runnable_config
from langchain_core.tracers._streaming import _StreamingCallbackHandler
from langgraph._internal._config import ensure_config as ensure_graph_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.constants import END
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.pregel._messages import StreamMessagesHandler
from langgraph.runtime import Runtime
from langgraph.types import Command

Loop = Any
"""LangGraph's record of one graph's run."""

_saving = threading.Lock()


def has_checkpointer(config: RunnableConfig) -> bool:
    """Say whether a config belongs to the run of a graph that keeps its threads."""
    return bool(config.get("configurable", {}).get("__pregel_checkpointer"))


def write_state(update: Mapping[str, Any]) -> None:
    """Add to the running node's update, for a hook whose result has no place for one."""
    get_config()["configurable"]["__pregel_send"](list(update.items()))


def without_durability(config: RunnableConfig | None) -> RunnableConfig:
    """Undo a parent's `durability="sync"`, under which a graph with no checkpointer raises."""
    return patch_config(config, configurable={"__pregel_durability": "exit"})


def attributes_of(graph: CompiledStateGraph[Any, Any, Any, Any]) -> dict[str, Any]:
    """Return the arguments that rebuild a compiled graph as a subclass.

    Subgraphs with no checkpointer, which LangGraph leaves out of drawings, are put back in.
    """
    for node, spec in graph.builder.nodes.items():
        if isinstance(spec.runnable, Pregel):
            graph.nodes[node].subgraphs = [spec.runnable]
    return {name: value for name, value in vars(graph).items() if name != "__orig_class__"}


def is_configurable(model: object) -> bool:
    """Say whether this is `init_chat_model`'s configurable model."""
    return type(model).__name__ == "_ConfigurableModel"


def configured(model: Any, config: RunnableConfig) -> Runnable[Any, Any]:
    """Return the model that a configurable one stands for under a config."""
    chosen: Runnable[Any, Any] = model._model(config)
    return chosen


def uses_responses_api(model: object, arguments: Mapping[str, Any]) -> bool:
    """Say whether this is OpenAI's client, and a call would go to the Responses API."""
    decide = getattr(type(model), "_use_responses_api", None)
    return bool(decide and decide(model, {**vars(model)["model_kwargs"], **arguments}))


def withholds_temperature(model: BaseChatModel, arguments: Mapping[str, Any]) -> bool:
    """Say whether a client leaves a temperature out of the request that it would make."""
    asked, given = [HumanMessage("?")], {**arguments, "temperature": 0.5}
    if prepare := getattr(model, "_prepare_request", None):  # Gemini's
        return prepare(asked, **given)["config"].temperature is None
    if not (prepare := getattr(model, "_get_request_payload", None)):
        return False
    payload = prepare(asked, **given)
    return "temperature" not in {**payload, **(payload.get("extra_body") or {})}


def forget_description(model: BaseChatModel) -> None:
    """Drop what a copy has kept of its original's description, which callbacks would be shown."""
    vars(model).pop("_serialized", None)


@contextmanager
def amended(
    *handlers: BaseCallbackHandler, quiet: bool = False, keys: Mapping[str, Any] | None = None
) -> Iterator[None]:
    """Give the runs that start here more callbacks and `configurable` keys.

    With `quiet` they are kept off every stream, since `astream_events` heeds no tag.
    """
    config = var_child_runnable_config.get() or {}
    manager = config.get("callbacks")
    if isinstance(manager, BaseCallbackManager):
        manager = manager.copy()
    else:
        manager = CallbackManager.configure(manager)
    for handler in handlers:
        manager.add_handler(handler)
    for handler in list(manager.handlers) if quiet else ():
        if isinstance(handler, _StreamingCallbackHandler):
            manager.remove_handler(handler)
    own = {**config.get("configurable", {}), **(keys or {})}
    token = var_child_runnable_config.set({**config, "callbacks": manager, "configurable": own})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)


def detached(config: RunnableConfig) -> RunnableConfig:
    """Keep a run's own keys, context and store, and nothing that leads to its stream or thread."""
    given = config["configurable"]
    own = {key: value for key, value in given.items() if not key.startswith(("__", "checkpoint_"))}
    if runtime := given.get("__pregel_runtime"):
        own["__pregel_runtime"] = Runtime(context=runtime.context, store=runtime.store)
    return {"configurable": own}


def was_streamed(config: RunnableConfig, id: str | None) -> bool:
    """Say whether a message has gone out on a `messages` stream, in whole or in part."""
    handlers = getattr(config.get("callbacks"), "handlers", ())
    return any(isinstance(each, StreamMessagesHandler) and id in each.seen for each in handlers)


def without_rate_retries(client: Any) -> Any:
    """Return a copy of an SDK's client, or of one of its resources, that retries no 429.

    That is for the SDKs of OpenAI, Anthropic and Groq. Any other object comes back as it is.
    """
    if retries := getattr(type(client), "_should_retry", None):
        copy = client.copy()
        copy._should_retry = lambda reply: reply.status_code != 429 and retries(client, reply)
        return copy
    owner = getattr(client, "_client", None)
    is_resource = hasattr(type(owner), "_should_retry") and hasattr(client, "_get_api_list")
    return type(client)(without_rate_retries(owner)) if is_resource else client


def has_async_client(model: BaseChatModel) -> bool:
    """Say whether a chat model makes async calls itself, and not on asyncio's default pool."""
    return type(model)._agenerate is not BaseChatModel._agenerate


def generating_on(
    model: BaseChatModel, run: Callable[[Callable[[], Any]], Awaitable[Any]]
) -> BaseChatModel:
    """Return a copy whose async calls hand the model's sync ones to `run`."""

    async def generate(messages: Any, stop: Any = None, run_manager: Any = None, **own: Any) -> Any:
        manager = run_manager and run_manager.get_sync()
        return await run(partial(model._generate, messages, stop, manager, **own))

    # Sync calls go to the model itself too, or one that counts its calls would lose its place.
    return model.model_copy(update={"_agenerate": generate, "_generate": model._generate})


def agent_tools(config: RunnableConfig) -> dict[str, Any]:
    """Return all the tools of the agent whose node has this config, by name."""
    return dict(_loop_of(config["configurable"]).nodes["tools"].bound.tools_by_name)


def runs_around(config: RunnableConfig) -> list[tuple[Loop, str]]:
    """Return each checkpointed run around a task, with its task's id, from the innermost out."""
    runs, own = [], config.get("configurable", {})
    while "__pregel_call" in own and "__pregel_task_id" in own:
        loop = _loop_of(own)
        if loop.checkpointer is not None:
            runs.append((loop, own["__pregel_task_id"]))
        own = loop.config["configurable"]
    return runs


class NodeRun:
    """One run of a node of a checkpointed graph, as a subgraph that it starts sees it.

    Attributes:
        identity: Shared by all that this run starts, and freed with it.
        is_resuming: Whether those subgraphs go on from their checkpoints, whatever their input.
        saver: The checkpointer.
    """

    def __init__(self, configurable: dict[str, Any]) -> None:
        self._own, self._pad = configurable, configurable["__pregel_scratchpad"]
        self.identity: object = self._pad.get_null_resume
        is_replay = configurable.get("__pregel_replay_state")
        self.is_resuming = bool(configurable.get("__pregel_resuming") and not is_replay)
        self.saver: BaseCheckpointSaver[Any] = configurable["__pregel_checkpointer"]

    @classmethod
    def around(cls, config: RunnableConfig | None) -> Self | None:
        """Return the run that a graph would be part of, if it were started here with a config."""
        whole = ensure_graph_config(config)
        return (
            cls(whole["configurable"]) if runs_around(whole) and has_checkpointer(whole) else None
        )

    @cached_property
    def shown(self) -> set[str]:
        """The ids of the interrupts that the thread had paused on."""
        root, _ = runs_around({"configurable": self._own})[-1]
        return interrupts_in(list(root.checkpoint_pending_writes))

    def is_calling(self) -> bool:
        """Say whether the node's own function is on this stack, or the node is no function."""
        name = self._own["checkpoint_ns"].rpartition("|")[2].partition(":")[0]
        bound = getattr(_loop_of(self._own).nodes.get(name), "bound", None)
        functions = (unwrap(getattr(bound, kind, unwrap)) for kind in ("func", "afunc"))
        own = {getattr(function, "__code__", None) for function in functions}
        return isinstance(bound, Pregel) or any(f.f_code in own for f, _ in walk_stack(None))

    def next_number(self) -> int:
        """Return the number that LangGraph would give the next subgraph."""
        return int(self._pad.subgraph_counter())

    def address(self, number: int) -> RunnableConfig:
        """Return where the subgraph with a number is saved."""
        namespace = self._own["checkpoint_ns"] + (f"|{number}" if number else "")
        thread = str(self._own["thread_id"])
        return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace}}

    def as_subgraph(self, number: int, *, may_resume: bool) -> dict[str, Any]:
        """Return the `configurable` of that subgraph. It may be kept from a resume with no id."""
        pad = replace(self._pad, subgraph_counter=lambda: number)
        pad = pad if may_resume else replace(pad, get_null_resume=lambda consume: None)
        return {**self._own, "__pregel_scratchpad": pad}


def interrupts_in(writes: Iterable[tuple[str, str, Any]] | None) -> set[str]:
    """Return the ids of the interrupts among a checkpoint's pending writes."""
    found = (value for _, channel, value in writes or () if channel == "__interrupt__")
    return {each.id for value in found for each in value}


def began_at(config: RunnableConfig) -> str | None:
    """Return the id of the checkpoint that this run found its thread at, unless that was new."""
    if not ((runs := runs_around(config)) and runs[-1][0]._has_persisted_parent):
        return None
    return str(runs[-1][0]._initial_checkpoint_config["configurable"]["checkpoint_id"])


def reader_of(loop: Loop) -> Pregel[Any, Any, Any, Any] | None:
    """Return a graph that reads a run's thread, unless the run has gone back in that."""
    if loop._addressed:
        return None
    keys = [key for key in loop.specs if ":" not in key and not key.startswith("__")]
    return Pregel(
        nodes=loop.nodes,
        channels=dict(loop.specs),
        input_channels=loop.input_keys,
        output_channels=keys,
        stream_channels=keys,
        checkpointer=loop.checkpointer,
        auto_validate=False,
    )


def is_sent_to_end(config: RunnableConfig) -> bool:
    """Say whether this task was waiting when its thread was given `Command(goto=END)`."""
    if not (runs := runs_around(config)):
        return False
    root = runs[-1][0]
    given = root.input
    if not (isinstance(given, Command) and given.resume is None and given.goto in (END, [END])):
        return False
    is_fork: bool = root.checkpoint_metadata["source"] == "fork"
    return is_fork or root.checkpoint["id"] == began_at(config)


def event_loop_of(loop: Loop) -> asyncio.AbstractEventLoop | None:
    """Return the event loop of a run, if it is async."""
    return getattr(loop.submit.__self__, "loop", None)


def start_saving(loop: Loop, submit: Callable[..., Any]) -> list[Any]:
    """Return the saves to wait for. A run that would save as it exits does so from now on."""
    started = []

    def start(*call: Any) -> Any:
        started.append(submit(*call))
        return started[-1]

    with _saving:
        if loop.durability == "exit":
            loop.durability = "async"
            twin = copy(loop)
            twin.submit = start
            before = dict(vars(twin))
            twin._put_exit_delta_writes()
            twin._put_checkpoint(twin.checkpoint_metadata)
            twin._put_pending_writes()
            twin._exit_delta_writes = None
            loop.__dict__.update({k: v for k, v in vars(twin).items() if v is not before.get(k)})
        return [*started, *filter(None, [getattr(loop, "_put_checkpoint_fut", None)])]


def _loop_of(configurable: Mapping[str, Any]) -> Loop:
    return configurable["__pregel_call"].keywords["schedule_task"].__self__


def batched_edits(state: Mapping[str, Any]) -> dict[str | None, Any]:
    """Return the edits that `HumanInTheLoopMiddleware` will apply in this turn, by call id."""
    return dict(state.get("hitl_edited_tool_calls") or {})


def per_call_edits(config: RunnableConfig) -> list[Any]:
    """Return the edits that a tool call's own task was resumed with."""
    resumes = config["configurable"]["__pregel_scratchpad"].resume
    return [r.get("edited_action") for r in resumes if isinstance(r, Mapping)]


def is_resumed(config: RunnableConfig) -> bool:
    """Say whether a value is waiting for the first `interrupt` of the node with this config."""
    pad = config["configurable"].get("__pregel_scratchpad")
    return pad is not None and (bool(pad.resume) or pad.get_null_resume(False) is not None)


def drop_bare_resume(config: RunnableConfig) -> None:
    """Use up a resume that names no interrupt, so that none of this task's gets it."""
    config["configurable"]["__pregel_scratchpad"].get_null_resume(True)


def has_provider_strategy(model: BaseChatModel, tools: list[Any]) -> bool:
    """Say whether `create_agent` leaves a response format to the provider."""
    from langchain.agents.factory import _supports_provider_strategy

    return _supports_provider_strategy(model, tools)


def needs_strict_tools(model: BaseChatModel) -> bool:
    """Say whether `create_agent` binds strict tools beside the provider's response format."""
    from langchain.agents.factory import _is_openai_compatible_model

    return _is_openai_compatible_model(model) and not getattr(model, "use_responses_api", False)
