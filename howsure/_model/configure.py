"""Derive the chat model for one call from the user's, which is never changed.

No one way of setting a temperature works for all models: binding fails on Ollama, and copying has
no effect on a wrapper. So wrappers are opened, and the chat models inside them are copied.
"""

import logging
import warnings
import zlib
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import SystemRandom
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.messages.utils import merge_message_runs
from langchain_core.runnables import RunnableConfig, RunnableSequence
from pydantic import BaseModel
from pydantic.alias_generators import to_snake

from howsure._core.concurrency import Step, invoking
from howsure._core.internals import forget_description, withholds_temperature
from howsure._core.reply_format import ReplyFormat, explaining, json_schema, reworded
from howsure._core.tools import ToolData, harmless, may_act, only_reads
from howsure._model.caller import Clock, Excused
from howsure._model.description import name_of
from howsure._model.errors import NoProbabilitiesError
from howsure._model.limits import unpooled
from howsure._model.prompt_cache import MARKER, Scope, with_markers
from howsure._model.providers import (
    STOP,
    UNKNOWN,
    Provider,
    guards_reasoning,
    kind_of,
    places,
    provider_of,
    reasoning_efforts,
)
from howsure._model.wrappers import Model, bindings, chat_models

BIND_KEY = "howsure_bind"
"""Where an agent leaves its own way of binding, which has settings that are not JSON data."""

NONCE = "nonce"
"""A random value that keeps draws apart where there is no seed, as a rejected parameter's name."""

Bind = Callable[[BaseChatModel], Model]

_NO_REASONING = 'reasoning_effort="none" (on the command line, --setting reasoning_effort=none)'
_LOGPROBS = ("logprobs", "top_logprobs")
_ON_SERVER = ("history", "workspace")
_NARROWEST_TOP_P = 0.1  # the likeliest token alone nearly always reaches this
_MOST_STOPS = 4  # OpenAI refuses more

_logger = logging.getLogger("howsure")
_random = SystemRandom()  # or a program that seeds `random` would repeat its requests


def binder(tools: Sequence[ToolData], config: RunnableConfig) -> Bind:
    """Return what offers a model these tools."""
    offered: list[Any] = list(map(harmless, tools))
    return config.get("configurable", {}).get(BIND_KEY) or (lambda model: model.bind_tools(offered))


@dataclass(frozen=True)
class Tuning:
    """What one call needs of the model.

    Attributes:
        clock: The call's, which stops while the model's rate limiter waits.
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
        rejected: The parameters that the provider has turned down.
        copies: What earlier calls have made or found out, such as their copies of the model.
    """

    clock: Clock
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
    rejected: frozenset[str] = frozenset()
    copies: dict[object, Any] = field(default_factory=dict)

    def key(self, model: BaseChatModel) -> object:
        """Return what is equal for calls that a provider treats alike."""
        return type(model), name_of(model), self.temperature


def tuned_call(
    model: BaseChatModel,
    input: Any,
    config: RunnableConfig | None,
    bound: Mapping[str, Any],
    tuning: Tuning,
    *,
    is_async: bool,
) -> Step:
    """Return the call of a model that is set up for it. `bound` has the model's arguments."""
    if tuning.bind:
        equipped = tuning.bind(model)
        model = chat_models(equipped)[0]
        bound = {**bound, **ChainMap(*bindings(equipped))}
    provider, name = provider_of(model, bound), str(bound.get("model") or name_of(model))
    if tuning.top is not None:
        _check_efforts(name, reasoning_efforts(model, bound))
    _note_history(model, bound, tuning)
    if tuning.temperature is not None and _drops_temperature(model, bound, provider, tuning):
        tuning = replace(tuning, rejected=tuning.rejected | {"temperature"})
    update = _changed_fields(model, provider, tuning)
    arguments = _overridden(bound, tuning, provider.whole)
    is_wanted = tuning.temperature is not None and "temperature" not in tuning.rejected
    if is_wanted and "temperature" not in update:
        arguments["temperature"] = tuning.temperature
    if tuning.top is not None:
        arguments |= {"logprobs": True, **({"top_logprobs": tuning.top} if tuning.top else {})}
    _set_apart(vars(model), update, arguments, provider, tuning)
    # A model that needs no change is not copied: LangChain's fakes lose their place in a copy.
    if update or model.cache or get_llm_cache() is not None:
        model = _copy(model, update, tuning)
    if is_async:
        model = unpooled(model)
    tuned: Model = model
    if tuning.schema and "schema" not in tuning.rejected and _has_structured_output(model):
        tuned = _structured(model, name, tuning.schema)
        arguments |= getattr(tuned, "kwargs", {})
    # A step of the user's that comes before the model may have made something else of the messages.
    if input and isinstance(input, list) and isinstance(input[0], BaseMessage):
        input, added = _adapted(model, name, arguments, provider, tuning, input)
        arguments |= added
    return invoking(tuned, input, config, **arguments)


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
    # Some providers would continue a closing assistant message, or refuse it, and not answer it.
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
    """Make the instructions the start of the user's first message."""
    spoken = [HumanMessage(m.content) if isinstance(m, SystemMessage) else m for m in messages]
    merged: list[BaseMessage] = merge_message_runs(spoken, chunk_separator="\n\n")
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
    key = type(model), name, provider.nonce, repr(efforts), is_ruled_out
    if key not in tuning.copies:
        with suppress(Exception):  # a client that raises does so again in the call itself
            is_ruled_out = is_ruled_out or withholds_temperature(model, bound)
        found = [is_ruled_out]  # a new object, so that of several threads only the first logs
        if tuning.copies.setdefault(key, found) is found and is_ruled_out:
            way = f"; it takes one with {_NO_REASONING}" if "none" in levels else ""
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


def _check_efforts(model: str, efforts: list[str]) -> None:
    """Raise if a model is set to reason. `efforts` are then those that it takes."""
    if "none" in efforts:
        raise NoProbabilitiesError(model, "it reasons otherwise", _NO_REASONING)
    if efforts:
        raise NoProbabilitiesError(model, "its reasoning cannot be turned off")


def _is_greedy(name: str, value: Any) -> bool:
    """Say whether a parameter leaves a model no choice of token, at any temperature."""
    if not isinstance(value, int | float):
        return False
    kind = kind_of(name)
    is_narrow = kind == "top_p" and 0 <= value <= _NARROWEST_TOP_P
    return is_narrow or (kind, value) in (("top_k", 1), ("do_sample", False))


def _is_left_out(name: str, value: Any, tuning: Tuning) -> bool:
    """Say whether to drop a parameter: one that makes a draw greedy, or a `top_p` at temperature 0.

    There it changes nothing, and Mistral refuses it.
    """
    if tuning.temperature == 0:
        return kind_of(name) == "top_p" and "temperature" not in tuning.rejected
    return tuning.temperature is not None and _is_greedy(name, value)


def warn_if_greedy(model: Model, temperature: float | None) -> None:
    """Warn of a setting on the model that would make all its samples the same."""
    held = [*map(vars, chat_models(model)), *bindings(model)]
    greedy = {
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for parameters in held
        for place in places(parameters)
        for name, value in place.items()
        if _is_greedy(name, value) or (temperature is None and (name, value) == ("temperature", 0))
    }
    outcome = (
        "will always agree"
        if temperature is None
        else "are drawn without it, or they would always agree"
    )
    for setting in sorted(greedy):
        warnings.warn(f"the model has {setting}, so its samples {outcome}", stacklevel=5)


def _changed_fields(model: BaseChatModel, provider: Provider, tuning: Tuning) -> dict[str, Any]:
    """Return the fields in which a call's copy of a model differs from it."""
    values, fields = vars(model), type(model).model_fields

    def unset(name: str) -> Any:
        """Return what sends no value. A known client would send its default, so it gets `None`."""
        return fields[name].get_default() if provider is UNKNOWN and name in fields else None

    update: dict[str, Any] = {}
    for name, value in values.items():
        if value is None and name != "seed":
            continue
        kind = kind_of(name)
        # An unknown client may mean something else by such a name.
        is_state = kind in _ON_SERVER and (provider is not UNKNOWN or name == "mcp_servers")
        if kind == "extras" and isinstance(value, Mapping):
            update[name] = _overridden(value, tuning)
        elif kind == "seed":
            update[name] = _seed_for(value, tuning)
        elif is_state or (kind == "format" and value and not tuning.verbatim):
            update[name] = None
        elif kind == "stop" and value and not tuning.verbatim:
            update[name] = _harmless(value)
        elif _is_left_out(name, value, tuning):
            update[name] = True if kind == "do_sample" else unset(name)
    if tuning.temperature is not None and "temperature" in fields:
        is_refused = "temperature" in tuning.rejected
        update["temperature"] = unset("temperature") if is_refused else tuning.temperature
    return update | _requested(model, tuning)


def _requested(model: BaseChatModel, tuning: Tuning) -> dict[str, Any]:
    values, update = vars(model), dict[str, Any]()
    if tuning.top is not None and values.get("top_logprobs"):
        update["top_logprobs"] = None
    if "n" in values and tuning.n and "n" not in tuning.rejected:
        update["n"] = tuning.n
    if model.rate_limiter:
        update["rate_limiter"] = Excused(model.rate_limiter, tuning.clock)
    return update


def _overridden(
    parameters: Mapping[str, Any], tuning: Tuning, whole: str | None = None
) -> dict[str, Any]:
    """Return a request's fixed parameters as a call needs them.

    `whole` names a set among them that takes the place of the model's own, temperature and all.
    """
    dropped = {
        *tuning.rejected,
        *_ON_SERVER,
        *(() if tuning.top is None else _LOGPROBS),
    }
    offered = parameters.get("tools") or ()
    tools = [t for t in offered if (not may_act(t) if tuning.verbatim else only_reads(t))]
    dropped |= set() if tuning.verbatim else {"format", "tool option"}
    dropped |= {"tool option"} if offered and not tools else set()
    result: dict[str, Any] = {}
    for name, value in parameters.items():
        if _is_left_out(name, value, tuning):
            result |= {name: True} if kind_of(name) == "do_sample" else {}
        elif kind_of(name) not in dropped:
            result[name] = _changed(name, value, tuning, whole)
    return result | ({"tools": tools} if tools else {})


def _changed(name: str, value: Any, tuning: Tuning, whole: str | None) -> Any:
    kind = kind_of(name)
    if kind == "temperature" and tuning.temperature is not None:
        return tuning.temperature
    if kind == "seed":
        return _seed_for(value, tuning)
    if kind == "stop" and value and not tuning.verbatim:
        return _harmless(value)
    if kind == "extras" and isinstance(value, Mapping | BaseModel):
        inner = value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value
        is_whole = to_snake(name) == whole and tuning.temperature is not None
        changed = _overridden({"temperature": 0, **inner} if is_whole else inner, tuning)
        # Bedrock's client takes no null inside a set of parameters.
        return {k: v for k, v in changed.items() if v is not None or inner.get(k) is None}
    return value


def _harmless(stops: str | list[str]) -> list[str] | None:
    """Drop stops such as a blank line. A reply that they cut short would pass for a whole one."""
    stops = [stops] if isinstance(stops, str) else stops
    return [stop for stop in stops if any(map(str.isalpha, stop))] or None


# A gateway's cache answers equal requests with one reply, so a guess would look sure. The rest of
# this file makes each random draw a request of its own, with no change to its prompt.


def _seed_for(own: int | None, tuning: Tuning) -> int | None:
    """Give each draw a seed of its own: one shared seed would make all samples the same."""
    base = own if tuning.seed is None else tuning.seed
    if base is None or "seed" in tuning.rejected:
        return None
    return zlib.crc32(f"{base}:{tuning.draw}".encode()) >> 1


def apart_by(provider: Provider, tuning: Tuning) -> str | None:
    """Return what howsure adds to a call: a `seed`, or else a nonce, or nothing."""
    is_drawn = tuning.temperature != 0 and not tuning.n
    if provider.seed and "seed" not in tuning.rejected:
        return "seed" if is_drawn or tuning.seed is not None else None
    return NONCE if provider.nonce and is_drawn and NONCE not in tuning.rejected else None


def _set_apart(
    fields: Mapping[str, Any],
    update: dict[str, Any],
    arguments: dict[str, Any],
    provider: Provider,
    tuning: Tuning,
) -> None:
    """Put the seed or the nonce in the `update` of a model's fields, or in a call's arguments."""
    if (added := apart_by(provider, tuning)) == NONCE:
        _add_nonce({**fields, **update}, update, arguments, provider.nonce)
    elif added and provider.seed and not _has_seed(update, arguments):
        seed = _random.getrandbits(31) if tuning.seed is None else _seed_for(None, tuning)
        own = arguments if provider.binds else update
        arguments.get(provider.whole or "", own)[provider.seed] = seed


def _has_seed(*parameters: Mapping[str, Any]) -> bool:
    given = (pair for held in parameters for place in places(held) for pair in place.items())
    return any(value is not None and kind_of(name) == "seed" for name, value in given)


def _add_nonce(
    fields: Mapping[str, Any], update: dict[str, Any], arguments: dict[str, Any], at: Sequence[str]
) -> None:
    """Add metadata, or a stop sequence that no model will write."""
    nonce = f"howsure-{_random.getrandbits(48):012x}"
    if at != STOP:
        place = arguments if at[0] in arguments else update
        place[at[0]] = _with_entry(arguments.get(at[0], fields.get(at[0])), at[1:], nonce)
        return
    bound = [arguments.pop(name) for name in list(arguments) if kind_of(name) == "stop"]
    own: Any = next(filter(None, [*bound, fields.get("stop"), fields.get("stop_sequences")]), [])
    stops = [own] if isinstance(own, str) else list(own)
    arguments["stop"] = stops if len(stops) >= _MOST_STOPS else [*stops, nonce]


def _with_entry(held: Mapping[str, Any] | None, path: Sequence[str], nonce: str) -> dict[str, Any]:
    held = held or {}
    if not path:
        return {**held, "howsure": nonce}
    return {**held, path[0]: _with_entry(held.get(path[0]), path[1:], nonce)}
