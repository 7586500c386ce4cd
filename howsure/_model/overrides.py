"""Change the settings of the user's model that would win over ours, or spoil a reply."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel
from pydantic.alias_generators import to_snake

from howsure._core.tools import may_act, only_reads
from howsure._model import probabilities
from howsure._model.draws import seed_for
from howsure._model.providers import UNKNOWN, Provider, kind_of, places
from howsure._model.wrappers import Model, bindings, chat_models

if TYPE_CHECKING:
    from howsure._model.tuning import Tuning

_ON_SERVER = ("history", "workspace")
_NARROWEST_TOP_P = 0.1  # the likeliest token alone nearly always reaches this


def _is_greedy(name: str, value: Any) -> bool:
    """Say whether a parameter leaves a model no choice of token, at any temperature."""
    if not isinstance(value, int | float):
        return False
    kind = kind_of(name)
    is_narrow = kind == "top_p" and 0 <= value <= _NARROWEST_TOP_P
    return is_narrow or (kind, value) in (("top_k", 1), ("do_sample", False))


def _is_left_out(name: str, value: Any, tuning: "Tuning") -> bool:
    """A random draw needs a choice. At 0, `top_p` changes nothing, and Mistral refuses it."""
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


def changed_fields(model: BaseChatModel, provider: Provider, tuning: "Tuning") -> dict[str, Any]:
    """Return the fields in which a call's copy of a model differs from it."""
    values, fields = vars(model), type(model).model_fields

    def unset(name: str) -> Any:
        """A client's own default would be sent, in place of the provider's."""
        return fields[name].get_default() if provider is UNKNOWN and name in fields else None

    update: dict[str, Any] = {}
    for name, value in values.items():
        if value is None and name != "seed":
            continue
        kind = kind_of(name)
        # An unknown client may mean something else by such a name.
        is_state = kind in _ON_SERVER and (provider is not UNKNOWN or name == "mcp_servers")
        if kind == "extras" and isinstance(value, Mapping):
            update[name] = overridden(value, tuning)
        elif kind == "seed":
            update[name] = seed_for(value, tuning)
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


def overridden(
    parameters: Mapping[str, Any], tuning: "Tuning", whole: str | None = None
) -> dict[str, Any]:
    """Return a request's fixed parameters as a call needs them.

    `whole` names a set among them that takes the place of the model's own, temperature and all.
    """
    dropped = {
        *tuning.rejected,
        *_ON_SERVER,
        *(() if tuning.top is None else probabilities.PARAMETERS),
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


def _changed(name: str, value: Any, tuning: "Tuning", whole: str | None) -> Any:
    kind = kind_of(name)
    if kind == "temperature" and tuning.temperature is not None:
        return tuning.temperature
    if kind == "seed":
        return seed_for(value, tuning)
    if kind == "stop" and value and not tuning.verbatim:
        return _harmless(value)
    if kind == "extras" and isinstance(value, Mapping | BaseModel):
        inner = value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value
        is_whole = to_snake(name) == whole and tuning.temperature is not None
        changed = overridden({"temperature": 0, **inner} if is_whole else inner, tuning)
        # Bedrock's client takes no null inside a set of parameters.
        return {k: v for k, v in changed.items() if v is not None or inner.get(k) is None}
    return value


def _requested(model: BaseChatModel, tuning: "Tuning") -> dict[str, Any]:
    values = vars(model)
    update: dict[str, Any] = {}
    if tuning.top is not None and values.get("top_logprobs"):
        update["top_logprobs"] = None
    if "n" in values and tuning.n and "n" not in tuning.rejected:
        update["n"] = tuning.n
    if model.rate_limiter:
        update["rate_limiter"] = tuning.pace(model.rate_limiter)
    return update


def _harmless(stops: str | list[str]) -> list[str] | None:
    """Drop stops such as a blank line. A reply that they cut short would pass for a whole one."""
    stops = [stops] if isinstance(stops, str) else stops
    return [stop for stop in stops if any(map(str.isalpha, stop))] or None
