"""Report how a check came out and what its turn has cost: in messages, streams and traces."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import (
    AIMessageChunk,
    BaseMessage,
    messages_from_dict,
    messages_to_dict,
)
from langchain_core.messages.ai import add_usage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import Runnable, RunnablePassthrough, ensure_config
from langchain_core.tracers import BaseTracer
from langgraph.config import get_config
from langgraph.graph.message import add_messages, push_message
from typing_extensions import override

from howsure._core.estimate import Usage
from howsure._core.internals import was_streamed
from howsure._core.messages import last_reply, without_reasoning
from howsure._gate.case import Case, Outcome
from howsure._gate.follow_ups import rewriting
from howsure._question import load_question
from howsure.nodes.claims.evidence import references

Stamp = dict[str, Any]
Claims = list[dict[str, Any]]

RELEASED = ("accepted", "approved", "flagged")
"""The outcomes at which the model's own answer goes out."""

_RESULT: Runnable[Stamp, Stamp] = RunnablePassthrough(name="howsure-result")
_FIELDS = ("confidence", "calibrated_confidence", "outcome")
_KEYS = {f"howsure_{name}" for name in _FIELDS}
_WORSE = (
    *("accepted", "approved", "edited", "responded", "rejected"),
    *("abstained", "queued", "waiting", "flagged"),  # the last went out in doubt
)
_NO_USAGE = Usage().model_dump()


class Meter(BaseCallbackHandler):
    """Adds each call that it sees to the turn's total so far."""

    run_inline = ignore_chain = True

    def __init__(self, total: dict[str, Any] | None) -> None:
        self.total: Any = total or _NO_USAGE
        self._lock = threading.Lock()

    @override
    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        """Without this, LangChain would write the whole conversation out for `on_llm_start`."""

    @override
    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        # Where one request has several replies, each repeats the usage of all.
        message = getattr(response.generations[0][0], "message", None)
        used: Any = {**(getattr(message, "usage_metadata", None) or {}), "calls": 1}
        with self._lock:
            self.total = add_usage(self.total, used)


def billed(response: ModelResponse[Any], total: dict[str, Any] | None) -> ModelResponse[Any]:
    """Put a turn's total on its final reply.

    It cannot go into `usage_metadata`, which `SummarizationMiddleware` reads as the size of the
    conversation, and which people add up over messages.
    """
    if total is None or (reply := last_reply(response.result)) is None:
        return response
    extras = {**reply.additional_kwargs, "turn_usage": total}
    return _replacing(response, reply, reply.model_copy(update={"additional_kwargs": extras}))


def claims_of(case: Case, *replies: BaseMessage, at: int = 0) -> Claims:
    """Return a case's claims, for a text in which its answer starts `at` some place.

    The user may read them, so a source becomes a reference to its passage.
    """
    if not case.estimate.claims:
        return []
    asked = case.question
    asked = load_question({"question": asked["question"]}) if isinstance(asked, dict) else asked
    known = references([*(() if isinstance(asked.question, str) else asked.question), *replies])
    return [
        {
            **claim.model_dump(),
            "start": claim.start + at,
            "end": claim.end + at,
            "source": claim.source and (known.get(claim.source) or _digest(claim.source)),
        }
        for claim in case.estimate.claims
    ]


def hide_reasoning(response: ModelResponse[Any]) -> tuple[ModelResponse[Any], dict[str, Any]]:
    """Return a response as it may be streamed, and the update that keeps the whole of its reply."""
    reply = last_reply(response.result)
    if reply is None or (bare := without_reasoning(reply)) is reply:
        return response, {}
    return _replacing(response, reply, bare), {"howsure_reasoned": messages_to_dict([reply])}


def with_reasoning(state: Any) -> list[BaseMessage]:
    """Return the last reply whole again, for its provider. A known id is not streamed twice."""
    if not (stored := state.get("howsure_reasoned")):
        return []
    (whole,), reply = messages_from_dict(stored), last_reply(state["messages"])
    if not (reply and reply.id == whole.id and reply.content == without_reasoning(whole).content):
        return []  # other middleware has changed it, and it is valid as it is
    restored = {
        "content": whole.content,
        "additional_kwargs": reply.additional_kwargs | whole.additional_kwargs,
        "response_metadata": whole.response_metadata | reply.response_metadata,
    }
    return [reply.model_copy(update=restored)]


def for_parent(messages: Any, changes: Any) -> dict[str, Any]:
    """Return the update that ends a turn without reasoning, if a graph around it would stream that.

    A provider needs it only until then.
    """
    if "|" not in get_config()["metadata"].get("langgraph_checkpoint_ns", ""):
        return {}
    now: Any = add_messages(messages, changes)
    bare = list(map(without_reasoning, now))
    return {} if bare == now else rewriting(messages, bare)


def stream_without_reasoning(messages: Iterable[BaseMessage]) -> None:
    """Stream the messages that have reasoning, before a node's output would stream them whole."""
    for message in messages:
        if message.id and (bare := without_reasoning(message)) is not message:
            push_message(bare, state_key=None)


def stream_metadata(id: str | None, metadata: Stamp, **extras: Any) -> None:
    """Send metadata as one more chunk of a reply that has gone out, and will not go out again."""
    if was_streamed(get_config(), id):
        chunk = AIMessageChunk(
            content="", id=id, response_metadata=metadata, additional_kwargs=extras
        )
        push_message(chunk, state_key=None)


def is_traced() -> bool:
    """Say whether any callback follows this run."""
    return bool(getattr(get_config().get("callbacks"), "handlers", None))


def trace(case: Case, outcome: Outcome | None) -> None:
    """Make a run that has a case's outcome as its output and its metadata."""
    if not is_traced():
        return
    config = ensure_config()
    manager: Any = config["callbacks"]
    stamp = case.stamp(outcome)
    shown = {**stamp, "outcome": outcome or "waiting"}
    metadata = {f"howsure_{name}": shown[name] for name in _FIELDS if name in shown}
    # Traces are listed by their root, which therefore shows the worst outcome in them.
    for runs in (each.run_map for each in manager.handlers if isinstance(each, BaseTracer)):
        run = runs.get(str(manager.parent_run_id))
        if root := run and runs.get(str(run.trace_id)):
            kept = {key: value for key, value in root.metadata.items() if key not in _KEYS}
            known = {key: root.metadata[key] for key in _KEYS & root.metadata.keys()}
            root.extra["metadata"] = kept | max(metadata, known or metadata, key=_gravity)
    if outcome in RELEASED and (claims := claims_of(case)):
        stamp["claims"] = claims
    _RESULT.invoke(stamp, {**config, "metadata": {**config["metadata"], **metadata}})


def _replacing(
    response: ModelResponse[Any], old: BaseMessage, new: BaseMessage
) -> ModelResponse[Any]:
    return replace(response, result=[new if each is old else each for each in response.result])


def _gravity(metadata: Stamp) -> tuple[int, float]:
    return _WORSE.index(metadata["howsure_outcome"]), -metadata["howsure_confidence"]


def _digest(passage: str) -> str:
    return f"sha256:{sha256(passage.encode(errors='replace')).hexdigest()[:16]}"
