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
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.messages.utils import merge_message_runs
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence
from typing_extensions import override

from howsure._core.internals import forget_description, withholds_temperature
from howsure._core.reply_format import ReplyFormat, explaining, json_schema, reworded
from howsure._model import probabilities
from howsure._model.binding import Bind
from howsure._model.description import name_of
from howsure._model.draws import set_apart
from howsure._model.overrides import changed_fields, overridden
from howsure._model.prompt_cache import MARKER, Scope, with_markers
from howsure._model.providers import (
    UNKNOWN,
    Provider,
    guards_reasoning,
    kind_of,
    places,
    provider_of,
    reasoning_efforts,
)
from howsure._model.wrappers import Model, bindings, chat_models

_logger = logging.getLogger("howsure")


@dataclass(frozen=True)
class Tuning:
    """What one call needs of the model.

    Attributes:
        temperature: The temperature, or `None` to leave the model's own.
        seed: The estimator's seed, if it has one.
        draw: Tells this call from its siblings. It is mixed into any seed.
        schema: The form of the reply, if it is to be asked for by structured output.
        rewording: What to say in place of some texts, to a model that guards its reasoning.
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
    schema: ReplyFormat | None = None
    rewording: Mapping[str, str] = field(default_factory=dict)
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
    provider, name = provider_of(model, bound), str(bound.get("model") or name_of(model))
    if tuning.top is not None:
        probabilities.check_efforts(name, reasoning_efforts(model, bound))
    _note_history(model, bound, tuning)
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
        tuned = _structured(model, name, tuning.schema)
        arguments |= getattr(tuned, "kwargs", {})
    return _Tuned(tuned, arguments, partial(_adapted, model, name, arguments, provider, tuning))


_Adapt = Callable[[list[BaseMessage]], tuple[list[BaseMessage], dict[str, Any]]]


class _Tuned(Runnable[Any, Any]):
    """Calls a model with arguments, and with the messages in the form that its provider needs."""

    def __init__(self, model: Model, arguments: dict[str, Any], adapt: _Adapt) -> None:
        self._model, self._arguments, self._adapt = model, arguments, adapt

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        input, added = self._adapt(input) if _is_messages(input) else (input, {})
        return self._model.invoke(input, config, **self._arguments, **added)

    @override
    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        input, added = self._adapt(input) if _is_messages(input) else (input, {})
        return await self._model.ainvoke(input, config, **self._arguments, **added)


def _is_messages(input: Any) -> bool:
    """A step of the user's that comes before the model may have made something else of them."""
    return bool(input and isinstance(input, list) and isinstance(input[0], BaseMessage))


def _adapted(
    model: BaseChatModel,
    name: str,
    arguments: Mapping[str, Any],
    provider: Provider,
    tuning: Tuning,
    messages: list[BaseMessage],
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """Return the messages as this model needs them, and any arguments that go with them."""
    messages = reworded(messages, tuning.rewording if guards_reasoning(name) else {})
    is_open = tuning.bind and isinstance(messages[-1], AIMessage)
    if is_open and (provider.prefills or "claude" in name.lower()):
        messages.append(HumanMessage("Go on."))
    if provider.marker and tuning.cache and MARKER not in tuning.rejected:
        scope, verbatim = tuning.cache, tuning.verbatim
        return with_markers(model, arguments, provider, scope, messages, verbatim=verbatim)
    hider = None if tuning.verbatim else provider.hides_system
    is_hidden = hider and (arguments.get(hider) or vars(model).get(hider))
    return _without_system(messages) if is_hidden else messages, {}


def _without_system(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Make the instructions the start of the user's first turn."""
    turns = [HumanMessage(m.content) if isinstance(m, SystemMessage) else m for m in messages]
    merged: list[BaseMessage] = merge_message_runs(turns, chunk_separator="\n\n")
    return merged


def _drops_temperature(
    model: BaseChatModel, bound: Mapping[str, Any], provider: Provider, tuning: Tuning
) -> bool:
    """Say whether the model's profile or its client rules a temperature out, and log that once."""
    levels = reasoning_efforts(model, bound)
    is_ruled_out = bool(levels) or (model.profile or {}).get("temperature") is False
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
            way = f"; it takes one with {probabilities.NO_REASONING}" if "none" in levels else ""
            _logger.warning("%s is sent no temperature, so its calls use its default%s", name, way)
    return bool(tuning.copies[key][0])


def _note_history(model: BaseChatModel, bound: Mapping[str, Any], tuning: Tuning) -> None:
    """Log once that calls go without the turns that a provider keeps, which they would add to."""
    _, *extras = places(vars(model))
    for place in (*places(bound), *extras):
        for name in (name for name in place if kind_of(name) == "history" and place[name]):
            if tuning.copies.setdefault(name, first := object()) is first:
                _logger.warning(
                    "samples do not join the model's %s, so pass its earlier turns as messages",
                    name,
                )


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


def _structured(model: BaseChatModel, name: str, form: ReplyFormat) -> Model:
    """Take the provider's way of asking for a schema, and leave the reading to our parsers."""
    if guards_reasoning(name):  # a call that is forced is refused, or leaves no room to think
        return model.bind_tools([json_schema(explaining(form))])
    chain = model.with_structured_output(json_schema(form))
    return chain.first if isinstance(chain, RunnableSequence) else chain
