"""Wait out a rate limit, so that a 429 costs time and not a sample."""

import asyncio
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from pydantic import SecretStr
from typing_extensions import override

from howsure._core.internals import is_patched, without_rate_retries
from howsure._core.validate import is_number
from howsure._model.caller import Clock
from howsure._model.errors import Failure, add_note
from howsure._model.limits import began
from howsure._model.pace import Pace, Ticket
from howsure._model.providers import UNKNOWN, provider_of
from howsure._model.wrappers import Model, inside, walk

MAX_WAIT = 120.0
"""Long enough for a limit by the minute to renew twice."""

_MOST_MODELS = 32  # a configurable model makes a new one for every call
_ACCOUNT = re.compile("headers|api_key|token_provider|credentials")

_StandIn = Callable[[BaseChatModel], Model]

_logger = logging.getLogger("howsure")
_lock = threading.Lock()


class Unretried:
    """Copies of one model, made again whenever it or its SDK's clients change."""

    def __init__(self, model: BaseChatModel) -> None:
        self._model, self._provider = model, provider_of(model)
        self._copies: dict[bool, tuple[object, BaseChatModel]] = {}

    def get(self, *, is_async: bool) -> BaseChatModel:
        """Return the model for sync or for async calls."""
        model = self._model
        names = [name for name in self._provider.sdk if ("async" in name) is is_async]
        held = [vars(model)[name] for name in names if hasattr(vars(model).get(name), "__dict__")]
        if not names or any(map(is_patched, held)):  # a copy would lose a test's or tracer's patch
            return model
        state = [vars(each).copy() for each in (model, *held)]
        made_from, copy = self._copies.get(is_async, (None, model))
        if made_from != state:
            copy = model.model_copy()
            vars(copy).update({name: without_rate_retries(getattr(copy, name)) for name in names})
            self._copies[is_async] = state, copy
        return copy

    def arguments(self, bound: dict[str, Any]) -> dict[str, Any]:
        """Add to a call's arguments which statuses to retry, if the client takes that."""
        if not (statuses := self._provider.retried):
            return bound
        attempts = (vars(self._model) | bound)["max_retries"]
        options = {"attempts": attempts, "http_status_codes": [*statuses]}
        return {"http_options": {"retry_options": options}, **bound}


@dataclass
class _Limit:
    """What one account may send to one model. `refusal` is the provider's latest 429."""

    pace: Pace = field(default_factory=Pace)
    refusal: Exception | None = None


_limits: WeakValueDictionary[object, _Limit] = WeakValueDictionary()


class RateLimits:
    """Makes the chat models inside a wrapped model or a chain wait when they are told to.

    Args:
        whole: The model or the chain. Where it has a fallback for an error, that answers instead.
        seconds: How long a provider may turn calls away. With 0, only the client retries.
    """

    def __init__(self, whole: Model, seconds: float) -> None:
        if not is_number(seconds) or not seconds >= 0:
            raise ValueError(f"max_wait must be a number of seconds, 0 or more, not {seconds!r}")
        self._seconds = seconds
        forks = [step for step in walk(whole) if isinstance(step, RunnableWithFallbacks)]
        self._handled = tuple(kind for fork in forks for kind in fork.exceptions_to_handle)
        self._last_resorts = {id(step) for step in _last_resorts(whole)}
        self._known: dict[int, tuple[_Limit, Unretried]] = {}

    def applied(self, stand_in: _StandIn, clock: Clock) -> _StandIn:
        """Return a maker of stand-ins that also wait, while the clock stands still."""
        return lambda model: self._around(model, stand_in, clock)

    def _around(self, model: BaseChatModel, stand_in: _StandIn, clock: Clock) -> Model:
        handled = () if id(model) in self._last_resorts else self._handled
        if not self._seconds or issubclass(Exception, handled):
            return stand_in(model)
        if (known := self._known.get(id(model))) is None:
            known = _limit_of(model), Unretried(model)
            self._known = dict([*self._known.items(), (id(model), known)][-_MOST_MODELS:])
        limit, unretried = known
        return _Retrying(unretried, stand_in, _Terms(limit, clock, self._seconds, handled))


@dataclass(frozen=True)
class _Terms:
    limit: _Limit
    clock: Clock
    seconds: float
    handled: tuple[type[BaseException], ...]


class _Retrying(Runnable[Any, Any]):
    def __init__(self, model: Unretried, stand_in: _StandIn, terms: _Terms) -> None:
        self._model, self._stand_in, self._terms = model, stand_in, terms

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **bound: Any) -> Any:
        model = self._stand_in(self._model.get(is_async=False))
        attempts = _Attempts(self._terms, config)
        while True:
            while nap := attempts.nap():
                with attempts.waiting():
                    time.sleep(nap)
            with attempts.trying():
                return model.invoke(input, config, **self._model.arguments(bound))

    @override
    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **bound: Any) -> Any:
        model = self._stand_in(self._model.get(is_async=True))
        attempts = _Attempts(self._terms, config)
        while True:
            while nap := attempts.nap():
                with attempts.waiting():
                    await asyncio.sleep(nap)
            with attempts.trying():
                return await model.ainvoke(input, config, **self._model.arguments(bound))


class _Attempts:
    """One call's tries."""

    def __init__(self, terms: _Terms, config: RunnableConfig | None) -> None:
        self._terms, self._limit, self._pace = terms, terms.limit, terms.limit.pace
        self._ticket = Ticket(began(config or {}), max_wait=terms.seconds)
        self._refusal: Exception | None = None

    def nap(self) -> float:
        """Return the seconds to sleep, which are 0 at its attempts. Raise if it has to give up."""
        if (nap := self._pace.ask(self._ticket, time.monotonic())) is not None:
            return nap
        self._pace.leave(self._ticket)
        error = self._refusal or _copied(self._limit.refusal)
        add_note(error, f"The rate limit outlasts max_wait, which is {self._terms.seconds:g} s.")
        raise error

    @contextmanager
    def waiting(self) -> Iterator[None]:
        try:
            with self._terms.clock.paused():
                yield
        except BaseException:
            self._pace.leave(self._ticket)
            raise

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Swallow a 429, and give back the time that it took."""
        used = self._terms.clock.used()
        try:
            yield
        except Exception as error:
            if (failure := Failure.of(error)).cause != "rate":
                raise
            if isinstance(error, self._terms.handled):
                raise
            with _lock:
                is_first, self._limit.refusal = self._limit.refusal is None, _copied(error)
            if is_first:
                _logger.warning("the provider limits the rate of calls, so they are slowed down")
            self._refusal = error
            self._pace.refused(self._ticket, time.monotonic(), failure.retry_after)
            self._terms.clock.rewind(used)
        else:
            self._pace.answered(self._ticket)


def _limit_of(model: BaseChatModel) -> _Limit:
    """Clients share a limit if their name, address, key and other text settings are the same."""
    texts = tuple(value for value in vars(model).values() if isinstance(value, str | SecretStr))
    # A gateway may know its tenants by a header, and a key may come from a function.
    account = hash(repr([value for name, value in vars(model).items() if _ACCOUNT.search(name)]))
    key = id(model) if provider_of(model) is UNKNOWN else (type(model), texts, account)
    with _lock:
        return _limits.setdefault(key, _Limit())


def _last_resorts(step: Model) -> Iterator[Model]:
    """Yield the steps that have no fallback."""
    yield step
    parts = inside(step)
    for part in parts[-1:] if isinstance(step, RunnableWithFallbacks) else parts:
        yield from _last_resorts(part)


def _copied(error: Any) -> Exception:
    """Give each call an error of its own. Those of clients do not survive `copy.copy`."""
    copy: Exception = error.__new__(type(error))
    copy.args = error.args
    vars(copy).update(vars(error), __notes__=[])
    return copy
