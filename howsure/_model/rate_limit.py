"""Wait out a rate limit, so that a 429 costs time and not a sample."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from pydantic import SecretStr
from typing_extensions import override

from howsure._core.concurrency import Steps, invoking, sleeping
from howsure._core.internals import without_rate_retries
from howsure._core.validate import is_number
from howsure._model.caller import Clock
from howsure._model.errors import Failure, add_note
from howsure._model.limits import began
from howsure._model.pace import Pace, Ticket
from howsure._model.providers import UNKNOWN, provider_of
from howsure._model.wrappers import Model, StandIn, inside, walk

MAX_WAIT = 120.0
"""Long enough for a limit by the minute to renew twice."""

_MOST_MODELS = 32  # a configurable model makes a new one for every call
_ACCOUNT = re.compile("headers|api_key|token_provider|credentials")

_Wrap = Callable[[BaseChatModel], Model]

_logger = logging.getLogger("howsure")
_lock = threading.Lock()


class Unretried:
    """Copies of one model that leave a 429 to us, made again whenever it or its clients change.

    A client's own retry slows no other call, and its sleep would count against the timeout.
    """

    def __init__(self, model: BaseChatModel) -> None:
        self._model, self._provider = model, provider_of(model)
        self._copies: dict[bool, tuple[object, BaseChatModel]] = {}

    def get(self, *, is_async: bool) -> BaseChatModel:
        """Return the model for sync or for async calls."""
        model = self._model
        names = [name for name in self._provider.sdk if ("async" in name) is is_async]
        held = [vars(model)[name] for name in names if hasattr(vars(model).get(name), "__dict__")]
        if not names:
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

    def note(self, error: Exception) -> None:
        """Keep a 429 for the calls that give up before they are sent, and log the first."""
        with _lock:
            is_first, self.refusal = self.refusal is None, _copied(error)
        if is_first:
            _logger.warning("the provider limits the rate of calls, so they are slowed down")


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

    def applied(self, wrap: _Wrap, clock: Clock) -> _Wrap:
        """Return a maker of stand-ins that also wait, while the clock stands still."""
        return lambda model: self._around(model, wrap, clock)

    def _around(self, model: BaseChatModel, wrap: _Wrap, clock: Clock) -> Model:
        handled = () if id(model) in self._last_resorts else self._handled
        if not self._seconds or issubclass(Exception, handled):
            return wrap(model)
        if (known := self._known.get(id(model))) is None:
            known = _limit_of(model), Unretried(model)
            self._known = dict([*self._known.items(), (id(model), known)][-_MOST_MODELS:])
        limit, unretried = known
        return _Retrying(unretried, wrap, limit, clock, self._seconds, handled)


@dataclass(eq=False)
class _Retrying(StandIn):
    """Makes a call again after each 429, unless a fallback handles that error."""

    model: Unretried
    wrap: _Wrap
    limit: _Limit
    clock: Clock
    seconds: float
    handled: tuple[type[BaseException], ...]

    @override
    def steps(
        self, input: Any, config: RunnableConfig | None, bound: dict[str, Any], *, is_async: bool
    ) -> Steps[Any]:
        model, arguments = self.wrap(self.model.get(is_async=is_async)), self.model.arguments(bound)
        pace, ticket = self.limit.pace, Ticket(began(config or {}), max_wait=self.seconds)
        refusal: Exception | None = None
        while (yield from self._wait(ticket)):
            used = self.clock.used()
            try:
                reply = yield invoking(model, input, config, **arguments)
            except Exception as error:
                failure = Failure.of(error)
                if failure.cause != "rate" or isinstance(error, self.handled):
                    raise
                self.limit.note(refusal := error)
                pace.refused(ticket, time.monotonic(), failure.retry_after)
                self.clock.rewind(used)  # a refused attempt does not count against the timeout
            else:
                pace.answered(ticket)
                return reply
        refusal = refusal or _copied(self.limit.refusal)
        add_note(refusal, f"The rate limit outlasts max_wait, which is {self.seconds:g} s.")
        raise refusal

    def _wait(self, ticket: Ticket) -> Steps[bool]:
        """Wait in line, and say whether the call may go. If not, it has to give up."""
        seconds = None
        try:
            while seconds := self.limit.pace.ask(ticket, time.monotonic()):
                with self.clock.paused():
                    yield sleeping(seconds)
        finally:
            if seconds != 0:
                self.limit.pace.leave(ticket)
        return seconds == 0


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
