"""Use a provider's prompt cache: mark the start that calls share, and send one call ahead."""

import re
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import Steps
from howsure._core.reply_format import INSTRUCTIONS_ID, TAIL_KEY
from howsure._model.caller import Attempt, Caller, Layer, Request
from howsure._model.limits import BLOCKING_KEY, began, waiting
from howsure._model.providers import Provider, places

Scope = Literal["instructions", "question", "all"]
"""What is repeated: only what all questions share, one question too, or the user's own request."""

MODES = ("mark", "warm", "off")

MARKER = "cache marker"
"""Its name among the parameters that a provider has turned down."""

KEPT_SECONDS = 240
"""How long a prefix is taken to stay cached. Providers keep one for five minutes."""

_REMEMBERED = 1024
_LONG = 4000  # bytes: about 1,024 tokens, below which few providers cache
_MOST_MARKERS = 4
_CONTROL = "cache_control"
_BREAKPOINT = "prompt_cache_breakpoint"
_OPTIONS = "prompt_cache_options"
_OWN_MARKER = re.compile(rf"'(?:{_CONTROL}|cachePoint|{_BREAKPOINT})': \{{")


class Caching:
    """How one model's calls use its provider's prompt cache.

    A write costs extra, and calls that are sent together all write. So a prefix is worth caching
    only if a later call will read it.

    Args:
        mode: The estimator's `prompt_cache`.
        repeats: Whether the model is sent one question more than once.
        in_sequence: Whether such calls follow one another, even if none is sent ahead.
    """

    def __init__(self, mode: str, *, repeats: bool, in_sequence: bool) -> None:
        self.mode = mode
        self._repeats, self._in_sequence = repeats, in_sequence or mode == "warm"
        self._sent: dict[int, list[float]] = {}
        self._lock = threading.Lock()

    def scope(self, request: Request, config: RunnableConfig) -> Scope | None:
        """Return how much of a request's prompt is worth caching."""
        if self.mode == "off":
            return None
        if self._in_sequence and request.verbatim:
            return "all"
        if self._in_sequence and self._repeats and _end(request.messages, "question"):
            return "question"
        # A conversation's system message may hold a context that is new with each question.
        is_shared = request.messages[0].id == INSTRUCTIONS_ID or self._was_sent(request, config)
        return "instructions" if is_shared else None

    def _was_sent(self, request: Request, config: RunnableConfig) -> bool:
        """Say whether another question has lately had the same long instructions."""
        if not (prefix := long_prefix(request.messages, "instructions", request.tools)):
            return False
        own = began(config)
        with self._lock:
            others = self._sent.pop(hash(prefix), [])
            self._sent[hash(prefix)] = sorted({*others, own})[-2:]
            if len(self._sent) > _REMEMBERED:
                del self._sent[next(iter(self._sent))]
        return any(0 < abs(own - other) < KEPT_SECONDS for other in others)


def long_prefix(messages: Sequence[BaseMessage], scope: Scope, tools: object = ()) -> str | None:
    """Return the shared start of a prompt as text, if it is long enough to be cached."""
    if (end := _end(messages, scope)) is None:
        return None
    at, tail = end
    contents = [*(m.content for m in messages[:at]), _cut(messages[at].content, tail)[0]]
    prefix = str([tools, contents])
    return prefix if len(prefix.encode(errors="replace")) >= _LONG else None


def with_markers(
    model: BaseChatModel,
    arguments: Mapping[str, Any],
    provider: Provider,
    scope: Scope,
    messages: list[BaseMessage],
    *,
    verbatim: bool,
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """Return the messages with a marker after the instructions and one after the question.

    Each comes only after a long prefix. The user's own markers stay, and may outlive ours, which
    must then come later. With the messages come any arguments that the markers need.
    """
    policy = (model.profile or {}).get("cache")
    takes = provider.marks_any_model if policy is None else policy and policy.get("explicit")
    settings = [place for held in (vars(model), arguments) for place in places(held)]
    if not takes or any(p.get(_CONTROL) for p in settings):
        return messages, {}
    tools = arguments.get("tools", ())
    given = [*(m.content for m in messages), tools, *(p.get("system") for p in settings)]
    own = len(_OWN_MARKER.findall(str(given)))
    scopes: list[Scope] = [] if own else ["instructions"]
    scopes += [scope] if scope != "instructions" and own < _MOST_MARKERS else []
    marked = list(messages)
    for each in scopes:
        if long_prefix(messages, each, tools) and (end := _end(messages, each)):
            marked[end[0]] = _marked(messages[end[0]], end[1], provider)
    # OpenAI also writes each whole prompt, at a surcharge, unless it is told not to. The user's own
    # request goes on doing so, since that is how it reads what the agent's call wrote.
    is_ours = not (own or verbatim or any(p.get(_OPTIONS) for p in settings))
    if provider.marker == _BREAKPOINT and is_ours and long_prefix(messages, "all"):
        return marked, {_OPTIONS: {"mode": "explicit"}}
    return marked, {}


def _end(messages: Sequence[BaseMessage], scope: Scope) -> tuple[int, int] | None:
    """Return the message in which a prefix ends, and how many of its characters come after."""
    if scope == "all":
        return len(messages) - 1, 0
    if scope == "instructions":
        return (0, 0) if isinstance(messages[0], SystemMessage) else None
    tails = (message.response_metadata.get(TAIL_KEY) for message in messages)
    return next(((at, tail) for at, tail in enumerate(tails) if tail is not None), None)


def _cut(content: str | list[Any], tail: int) -> tuple[list[Any], list[Any]]:
    """Return the blocks of a message without its last characters, and a block with those."""
    parts = [content] if isinstance(content, str) else content
    blocks = [_text(part) if isinstance(part, str) else part for part in parts if part]
    if not tail:
        return blocks, []
    *blocks, last = blocks
    head, rest = last["text"][:-tail], last["text"][-tail:]
    return [*blocks, _text(head)] if head else blocks, [_text(rest)]


def _marked(message: BaseMessage, tail: int, provider: Provider) -> BaseMessage:
    shared, rest = _cut(message.content, tail)
    if not shared or _OWN_MARKER.search(str(shared[-1])):
        return message
    if provider.marker == _CONTROL:
        shared[-1] = {**shared[-1], _CONTROL: {"type": "ephemeral"}}
    elif provider.marker == _BREAKPOINT:
        shared[-1] = {**shared[-1], _BREAKPOINT: {"mode": "explicit"}}
    else:
        shared.append({provider.marker: {"type": "default"}})
    return message.model_copy(update={"content": [*shared, *rest]})


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


class Warming(Layer):
    """Holds a call back until the first with its prefix has ended, in whatever way.

    It goes outside the limit and the deadline, so that waiting takes no slot and no time of those.
    """

    def __init__(self, inner: Caller, caching: Caching) -> None:
        super().__init__(inner)
        self._caching = caching
        self._leads: dict[object, tuple[float, Future[None]]] = {}
        self._lock = threading.Lock()

    @override
    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        ended = Future[None]()
        ended.set_running_or_notify_cancel()  # or a cancelled waiter would cancel it for all
        try:
            if (lead := self._lead(request, config, ended)) is not ended:
                yield from waiting(lead)
            call, error = yield self.inner.asking(request, config)
        finally:
            ended.set_result(None)
        return call, error

    def _lead(self, request: Request, config: RunnableConfig, own: Future[None]) -> Future[None]:
        """Return the end of the first call with this one's prefix, which may be its own."""
        scope = self._caching.scope(request, config)
        if not (prefix := scope and long_prefix(request.messages, scope, request.tools)):
            return own
        # A run that holds up an event loop cannot wait for one of that loop's tasks.
        key = hash(prefix), request.structured, config.get("configurable", {}).get(BLOCKING_KEY)
        now = time.monotonic()
        with self._lock:
            while self._leads and next(iter(self._leads.values()))[0] < now - KEPT_SECONDS:
                del self._leads[next(iter(self._leads))]
            return self._leads.setdefault(key, (now, own))[1]
