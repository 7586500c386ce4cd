"""What a step asks of a caller, which member of a panel answers, and what comes back."""

import asyncio
import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from langchain_core.decisions import Question
from langchain_core.messages import BaseMessage
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import Step, Steps, adrive, drive
from howsure._core.estimate import Call
from howsure._core.reply_format import ReplyFormat
from howsure._core.serialise import Packed, pack
from howsure._core.tools import ToolData

T = TypeVar("T")
Attempt = tuple[Call, Exception | None]
"""The record of a call, and its error if it failed."""


class Clock:
    """The time that a call has taken. It stands still while a rate limit holds any part back."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._paused = 0.0
        self._pauses = 0
        self._lock = threading.Lock()
        self._is_abandoned = False

    def used(self) -> float:
        """Return the seconds that count so far."""
        with self._lock:
            return self._now() - self._started

    def rewind(self, used: float) -> None:
        """Go back to an earlier reading."""
        with self._lock:
            self._started = max(self._started, self._now() - used)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock. A thread that was left behind ends here, and sends nothing more."""
        with self._lock:
            self._paused = self._now()
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                self._started += self._now() - self._paused
        if self._is_abandoned:
            raise asyncio.CancelledError  # which no retry or fallback catches

    def _now(self) -> float:
        return self._paused if self._pauses else time.monotonic()


class Excused(BaseRateLimiter):
    """A user's rate limiter, whose waits stop the clock."""

    def __init__(self, limiter: BaseRateLimiter, clock: Clock) -> None:
        self._limiter = limiter
        self._clock = clock

    @override
    def acquire(self, *, blocking: bool = True) -> bool:
        with self._clock.paused():
            return self._limiter.acquire(blocking=blocking)

    @override
    async def aacquire(self, *, blocking: bool = True) -> bool:
        with self._clock.paused():
            return await self._limiter.aacquire(blocking=blocking)


@dataclass(frozen=True)
class Request:
    """A call that a step wants made.

    Attributes:
        purpose: What the call is for, as its record will say.
        messages: What to send.
        form: The form of the reply.
        temperature: The temperature, or `None` to leave the model's own.
        draw: The index of the sample. Equal requests with different draws are independent.
        structured: Whether to use the provider's structured output.
        top: Asks for token probabilities, with so many of the top tokens in each place.
        replies: How many replies to ask for in the one request.
        verbatim: Whether this is the user's own request, whose tools, stops and format stay.
        asked: For a run of the user's chain, the answer type that holds its input.
        tools: The tools to bind. The record of the reply is then JSON, with its `calls`.
        clock: That of the call's deadline, which is stopped while a rate limit holds it back.
        divisible: Whether the step can ask in parts. A context overflow is then no failure, but a
            reply with the fault `too_long` and the provider's error, which a run stores.
        rewording: Our own texts in the messages, each with what to say in its place to a model
            that may refuse to write out its reasoning.
        questions: For a decision model, what to ask about the messages, by name.
    """

    purpose: str
    messages: Sequence[BaseMessage]
    form: ReplyFormat
    temperature: float | None
    draw: int = 0
    structured: bool = False
    replies: int = 1
    verbatim: bool = False
    asked: Any = None
    tools: Sequence[ToolData] = ()
    clock: Clock = field(default_factory=Clock, compare=False)
    top: int | None = None
    divisible: bool = False
    rewording: Mapping[str, str] = field(default_factory=dict)
    questions: Mapping[str, Question] = field(default_factory=dict)

    def asks(self) -> list[Any]:
        """Return its questions as JSON data, for a key or a fingerprint."""
        return [question.model_dump(mode="json") for question in self.questions.values()]


class SharedCall(Call):
    """A request for several replies. `parts` has those that came; the first bears the usage."""

    parts: list[Call]


class ChainCall(Call):
    """A run of the user's chain.

    `text` is a reply that declines to answer, or else the last. `output` may be `Packed`.
    """

    output: Any = None


def dump_call(call: Call) -> dict[str, Any]:
    """Return a call as a run stores it."""
    data = call.model_dump(exclude={"output"})
    return {**data, "output": pack(call.output)} if isinstance(call, ChainCall) else data


def load_call(data: dict[str, Any]) -> Call:
    """Rebuild a stored call."""
    if "output" not in data:
        return Call(**data)
    return ChainCall(**{**data, "output": Packed(data["output"])})


Calling = Generator[Request, Call, T]
"""Code that yields requests and is sent their replies. It runs unchanged sync and async."""


class Caller:
    """Answers requests. A failure is returned, not raised: it is a lost sample."""

    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        """Make a request, in steps that serve both `call` and `acall`."""
        raise NotImplementedError

    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        """Make a request."""
        return drive(self.steps(request, config))

    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        """The async twin of `call`."""
        return await adrive(self.steps(request, config))

    def asking(self, request: Request, config: RunnableConfig) -> Step:
        """Return the whole call as one step of another caller."""
        return Step(partial(self.call, request, config), partial(self.acall, request, config))

    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        """Return the model that answers under a config, as a policy or a run records it."""
        raise NotImplementedError

    def name(self, config: RunnableConfig) -> str | None:
        """Return the name in that description. Every call asks, so a shortcut is worth having."""
        return self.describe(config).get("name")

    def versions(self) -> set[tuple[str, str]]:
        """Return the name of each decision model with every version that has answered so far."""
        return set()


class Layer(Caller):
    """A caller that adds one thing to another: a limit, a deadline or a record."""

    def __init__(self, inner: Caller) -> None:
        self.inner = inner

    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        """Return the inner caller's model."""
        return self.inner.describe(config)

    def name(self, config: RunnableConfig) -> str | None:
        """Return its name."""
        return self.inner.name(config)

    def versions(self) -> set[tuple[str, str]]:
        """Return its versions."""
        return self.inner.versions()


class Offline(Caller):
    """Reaches no model. As it is, it serves a graph that is only drawn or described."""

    def __init__(self, description: dict[str, Any] | None = None) -> None:
        self._description = description or {}

    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        """Raise, unless a subclass has replies from elsewhere."""
        raise RuntimeError("this estimator has no model to call")

    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        """Do as `call` does, which does not wait."""
        return self.call(request, config)

    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        """Return the model that it stands in for."""
        return self._description


class Seat(NamedTuple):
    """A sample's member, by its place in the panel, and how many samples its model gave before."""

    member: int
    draw: int


@dataclass(frozen=True)
class Panel:
    """Members that give the samples in rotation. A model alone is a panel of one.

    Attributes:
        members: What tells each member's replies from those of any other.
        models: Equal for members that are one model. They count their draws together, so that
            only one of them gives the reply at temperature 0.
        deciders: The places of the members that are decision models.
    """

    members: tuple[str, ...] = ("",)
    models: tuple[str, ...] = ("",)
    deciders: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.members)

    def seat(self, index: int) -> Seat:
        """Return the seat of a sample. Its draw is the index that it has with the model alone."""
        rounds, member = divmod(index, len(self))
        model = self.models[member]
        return Seat(member, rounds * self.models.count(model) + self.models[:member].count(model))


ALONE = Panel()
