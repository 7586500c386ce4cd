"""Derive the chat model for one call from the caller's, which is never changed.

No one way of setting a temperature works for all models: binding fails on Ollama, and copying has
no effect on a wrapper. So wrappers are opened, and the chat models inside them are copied.
"""

import logging
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.messages.utils import merge_message_runs
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence
from typing_extensions import override

from howsure._core.internals import forget_description, withholds_temperature
from howsure._model import probabilities
from howsure._model.binding import Bind
from howsure._model.description import name_of
from howsure._model.draws import set_apart
from howsure._model.overrides import changed_fields, overridden
from howsure._model.prompt_cache import MARKER, Scope, with_markers
from howsure._model.providers import UNKNOWN, Provider, provider_of
from howsure._model.wrappers import Model, bindings, chat_models

_logger = logging.getLogger("howsure")


@dataclass(frozen=True)
class Tuning:
    """What one call needs of the model.

    Attributes:
        temperature: The temperature, or `None` to leave the model's own.
        seed: The estimator's seed, if it has one.
        draw: Tells this call from its siblings. It is mixed into any seed.
        schema: The JSON schema of the reply, for models with structured output.
        top: How many top tokens to ask for, if token probabilities are wanted.
        n: How many replies to ask for, if more than one.
        verbatim: Whether to change nothing but how the reply is sampled, and caching.
        cache: How much of the prompt other calls will repeat, if it is to be marked.
        bind: Binds the request's tools, if it has any.
        pace: Wraps the model's rate limiter.
        rejected: The parameters that the provider has turned down.
        copies: What earlier calls have made or found out, such as their copies of the model.
    """

    temperature: float | None = None
    seed: int | None = None
    draw: str = ""
    schema: Mapping[str, Any] | None = None
    top: int | None = None
    n: int | None = None
    verbatim: bool = False
    cache: Scope | None = None
    bind: Bind | None = None
    pace: Callable[[BaseRateLimiter], BaseRateLimiter] = lambda limiter: limiter
    rejected: frozenset[str] = frozenset()
    copies: dict[object, Any] = field(default_factory=dict)

    def key(self, model: BaseChatModel) -> object:
        """Return what is equal for calls that a provider treats alike."""
        return type(model), name_of(model), self.temperature


def tune(
    model: BaseChatModel,
    bound: Mapping[str, Any],
    tuning: Tuning,
    finish: Callable[[BaseChatModel], BaseChatModel] = lambda model: model,
) -> Model:
    """Return a model that is set up for one call.

    `bound` has the arguments bound to it, and `finish` makes a last change to its copy.
    """
    if tuning.bind:
        equipped = tuning.bind(model)
        model = chat_models(equipped)[0]
        bound = {**bound, **ChainMap(*bindings(equipped))}
    provider = provider_of(model, bound)
    if tuning.temperature is not None and _drops_temperature(model, bound, provider, tuning):
        tuning = replace(tuning, rejected=tuning.rejected | {"temperature"})
    update = changed_fields(model, provider, tuning)
    arguments = overridden(bound, tuning, provider.whole)
    is_wanted = tuning.temperature is not None and "temperature" not in tuning.rejected
    if is_wanted and "temperature" not in update:
        arguments["temperature"] = tuning.temperature
    if tuning.top is not None:
        arguments |= probabilities.arguments_for(tuning.top)
    set_apart(vars(model), update, arguments, provider, tuning)
    # A model that needs no change is not copied: LangChain's fakes lose their place in a copy.
    if update or model.cache or get_llm_cache() is not None:
        model = _copy(model, update, tuning)
    model = finish(model)
    tuned: Model = model
    if tuning.schema and "schema" not in tuning.rejected and _has_structured_output(model):
        tuned = _structured(model, tuning.schema)
        arguments |= getattr(tuned, "kwargs", {})
    adapt = _adapter(model, arguments, provider, tuning)
    return _Tuned(tuned, arguments, adapt) if arguments or adapt else tuned


_Adapt = Callable[[list[BaseMessage]], list[BaseMessage]]


class _Tuned(Runnable[Any, Any]):
    """Calls a model with arguments, and with the messages in the form that its provider needs."""

    def __init__(self, model: Model, arguments: dict[str, Any], adapt: _Adapt | None) -> None:
        self._model, self._arguments = model, arguments
        self._adapt = adapt or (lambda messages: messages)

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._model.invoke(self._adapt(input), config, **self._arguments)

    @override
    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._model.ainvoke(self._adapt(input), config, **self._arguments)


def _adapter(
    model: BaseChatModel, arguments: Mapping[str, Any], provider: Provider, tuning: Tuning
) -> _Adapt | None:
    if provider.marker and tuning.cache and MARKER not in tuning.rejected:
        return partial(with_markers, model, arguments, provider, tuning.cache)
    if (name := provider.hides_system) and not tuning.verbatim:
        return _without_system if arguments.get(name) or vars(model).get(name) else None
    return None


def _without_system(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Make the instructions the start of the user's first turn."""
    if not isinstance(messages, list):
        return messages
    turns = [HumanMessage(m.content) if isinstance(m, SystemMessage) else m for m in messages]
    merged: list[BaseMessage] = merge_message_runs(turns, chunk_separator="\n\n")
    return merged


def _drops_temperature(
    model: BaseChatModel, bound: Mapping[str, Any], provider: Provider, tuning: Tuning
) -> bool:
    """Say whether the model's profile or its client rules a temperature out, and log that once."""
    is_ruled_out = (model.profile or {}).get("temperature") is False
    if provider is UNKNOWN and not is_ruled_out:
        return False
    efforts = [p.get(n) for p in (vars(model), bound) for n in ("reasoning", "reasoning_effort")]
    name = name_of(model)
    key = type(model), name, provider.mark, repr(efforts), is_ruled_out
    if key not in tuning.copies:
        with suppress(Exception):  # a client that raises does so again in the call itself
            is_ruled_out = is_ruled_out or withholds_temperature(model, bound)
        found = [is_ruled_out]
        if tuning.copies.setdefault(key, found) is found and is_ruled_out:
            _logger.warning("%s is sent no temperature, so its calls use its default", name)
    return bool(tuning.copies[key][0])


def _copy(model: BaseChatModel, update: dict[str, Any], tuning: Tuning) -> BaseChatModel:
    """Return a changed copy: the last one again, if neither the model nor the changes differ.

    LangChain describes each new model object for callbacks, at a tenth of the cost of a call.
    """
    wanted = (id(model), vars(model).copy(), dict(model.__pydantic_private__ or {}), update)
    copy: BaseChatModel
    made_from, copy = tuning.copies.get(key := tuning.key(model), (None, model))
    if made_from != wanted:
        whole = {"disable_streaming": True}
        if getattr(model, "streaming", False):  # ChatOpenAI would still ask for a stream
            whole["streaming"] = False
        copy = model.model_copy(update={**update, **whole, "cache": False})
        forget_description(copy)
        tuning.copies[key] = wanted, copy
    return copy


def _has_structured_output(model: BaseChatModel) -> bool:
    has_own = type(model).with_structured_output is not BaseChatModel.with_structured_output
    return has_own and (model.profile or {}).get("structured_output") is not False


def _structured(model: BaseChatModel, schema: Mapping[str, Any]) -> Model:
    """Take the provider's way of asking for a schema, and leave the reading to our parsers."""
    chain = model.with_structured_output(dict(schema))
    return chain.first if isinstance(chain, RunnableSequence) else chain
