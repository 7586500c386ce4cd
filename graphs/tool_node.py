"""The graph inside a gated tool node: score a reply's calls, and settle those that do not pass.

Its state is only the reply and what is known of its calls. The conversation before them stays in
the graph around it, which would otherwise be checkpointed twice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, messages_from_dict, messages_to_dict
from langgraph.config import get_config
from langgraph.graph import END, START
from langgraph.graph.message import add_messages
from typing_extensions import TypedDict

from howsure._core.concurrency import Steps, as_node, blocking
from howsure._core.internals import drop_bare_resume
from howsure._gate.case import Case
from howsure._gate.execution import in_doubt, settle_calls
from howsure._gate.tool_calls import ToolGate, Update
from howsure.graphs.compiled import Builder

SCENE = "howsure_scene"
"""The config's key for the `Scene`."""


@dataclass(frozen=True)
class Scene:
    """What a reply was made in.

    Attributes:
        system: The system message that the model was sent, if there was one.
        before: The messages that the reply follows.
        tools: The node's tools, by name.
    """

    system: Sequence[BaseMessage]
    before: Sequence[BaseMessage]
    tools: Mapping[str, Any]


class Batch(TypedDict):
    """A reply and its results so far, as plain data, and the other keys of a `CallState`."""

    reply: list[dict[str, Any]]
    known: Update


def wire_tool_node(tools: ToolGate) -> Builder:
    """Review is a node of its own. A resume reruns only that node, so nothing is scored again."""
    graph = Builder(Batch)

    def start(batch: Batch) -> str:
        return "review" if any(in_doubt(messages_from_dict(batch["reply"]))) else "assess"

    def choose(batch: Batch) -> str:
        return "review" if batch["known"].get("howsure_turn") else END

    graph.add_node("assess", as_node(partial(_assess, tools), "assess"))
    graph.add_node("review", as_node(partial(_review, tools), "review"))
    graph.add_conditional_edges(START, start, ["assess", "review"])
    graph.add_conditional_edges("assess", choose, ["review", END])
    graph.add_edge("review", END)
    return graph


def state_of(scene: Scene, batch: Batch) -> Any:
    """Return a batch as the gate's own state."""
    return {**batch["known"], "messages": [*scene.before, *messages_from_dict(batch["reply"])]}


def updated(batch: Batch, update: Update) -> Batch:
    """Return a batch with an update to the gate's state."""
    messages: Any = add_messages(messages_from_dict(batch["reply"]), update.get("messages", []))  # type: ignore[arg-type]
    known = {key: value for key, value in update.items() if key.startswith("howsure_")}
    return Batch(reply=messages_to_dict(messages), known=batch["known"] | known)


def settle(tools: ToolGate, scene: Scene, batch: Batch) -> Batch:
    """Settle the calls that are held, or one whose outcome is unknown."""
    return updated(batch, settle_calls(tools, state_of(scene, batch), scene.tools))


def case_of(tools: ToolGate, scene: Scene, batch: Batch, reply: AIMessage) -> Steps[Case]:
    """Return the case for a batch's reply. It is the same live and in shadow."""
    state: Any = {**batch["known"], "messages": scene.before}
    return tools.assess(state, [*scene.system, *scene.before], list(scene.tools.values()), reply)


def _assess(tools: ToolGate, batch: Batch) -> Steps[Batch]:
    drop_bare_resume(config := get_config())  # nobody has seen these calls
    scene: Scene = config["configurable"][SCENE]
    state = {**batch["known"], "messages": scene.before}
    reply = cast("AIMessage", messages_from_dict(batch["reply"])[0])
    case = yield from case_of(tools, scene, batch, reply)
    shown, update = yield blocking(tools.admit, state, reply, case)
    return updated(batch, {**update, "messages": [shown]})


def _review(tools: ToolGate, batch: Batch) -> Steps[Batch]:
    return (yield blocking(settle, tools, get_config()["configurable"][SCENE], batch))  # type: ignore[no-any-return]
