"""Describe a model for a policy or a run."""

import re
from collections.abc import Mapping
from enum import Enum
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from pydantic import BaseModel
from pydantic.alias_generators import to_snake

from howsure._core.internals import configured, is_configurable
from howsure._model.providers import kind_of
from howsure._model.wrappers import Model, chat_models

ADDED = "added since 0.1"
"""Lists a description's entries that version 0.1 did not see, and so could not have recorded."""

# Only these attributes and the settings of thinking are read, so that no key can reach a file.
_NAMES = ("model_name", "model", "model_id", "deployment_name")
_ADDRESSES = ("openai_api_base", "anthropic_api_url", "azure_endpoint", "base_url")
_PARAMETERS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"),
    *("reasoning_effort", "reasoning", "thinking", "thinking_budget"),
    *("top_p", "top_k", "temperature", "quantization"),
)
_THINKING = re.compile(r"(?<![a-z])(?:think|thinking|reasoning|effort|task_budget)(?![a-z])")
_OTHER = re.compile(r"header|key|secret|auth|password|token(?!s)|metadata|schema")


def describe_model(model: Model, config: RunnableConfig | None = None) -> dict[str, Any]:
    """Return a model's name, its server's host, and the parameters that shape its replies.

    Wrappers are opened as they are for a call, so this is the model that `config` would reach.
    """
    if isinstance(model, DynamicRunnable):
        return describe_model(model.prepare(config)[0], config)
    if isinstance(model, RunnableSequence) and (steps := list(filter(chat_models, model.steps))):
        return describe_model(steps[0], config)
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (describe_model(option, config) for option in model.runnables)
        return {**first, "fallbacks": others}
    if isinstance(model, RunnableBindingBase):
        names = [model.kwargs[name] for name in _NAMES if isinstance(model.kwargs.get(name), str)]
        bound = _plain({parameter: model.kwargs.get(parameter) for parameter in _PARAMETERS})
        inner = describe_model(model.bound, merge_configs(model.config, config))
        return _with(inner | bound | ({"name": names[0]} if names else {}), _thinking(model.kwargs))
    if is_configurable(model) and config:
        model = model.with_config(configurable=config.get("configurable", {}))
    address = address_of(model)[1]
    described = {
        "name": _own_name(model),
        "class": type(model).__name__,
        "host": urlsplit(address).hostname,
        **_plain({parameter: getattr(model, parameter, None) for parameter in _PARAMETERS}),
    }
    if is_configurable(model) and _first_text(model, _NAMES)[1]:
        chosen = describe_model(configured(model, {}))
        return _with(described, {entry: chosen[entry] for entry in chosen[ADDED]})
    added = _thinking(getattr(model, "__dict__", {}))
    if address and not _first_text(model, _ADDRESSES)[1]:
        added["host"] = described["host"]
    return _with(described, added)


def name_of(model: Model, config: RunnableConfig | None = None) -> str:
    """Return the name in a model's description."""
    if isinstance(model, BaseChatModel):
        return _own_name(model)
    return str(describe_model(model, config)["name"])


def as_released(data: Any) -> Any:
    """Return data with each description in it as version 0.1 would have written it."""
    if isinstance(data, list):
        return list(map(as_released, data))
    if not isinstance(data, dict):
        return data
    added = data.get(ADDED, ())
    kept = {name: as_released(data[name]) for name in data if name not in (ADDED, *added)}
    return kept | ({"host": None} if "host" in added else {})


def address_of(model: object) -> tuple[str, str]:
    """Return the field that holds a server's address, and the address, which may hold a secret."""
    options = getattr(model, "__dict__", {}).get("base_url")
    if isinstance(options, Mapping):  # Gemini's
        return "base_url", options.get("api_endpoint", "")
    client: type = type(model)
    return _first_text(model, _address_fields(client))


@cache
def _address_fields(client: type) -> tuple[str, ...]:
    """Each client has its own name for the field, and takes it as `base_url`."""
    fields = getattr(client, "model_fields", {})
    return *_ADDRESSES, *(name for name, field in fields.items() if field.alias == "base_url")


def _own_name(model: Model) -> str:
    return _first_text(model, _NAMES)[1] or type(model).__name__


def _with(described: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    return {**described, **added, ADDED: sorted({*described.get(ADDED, ()), *added})}


def _thinking(parameters: Mapping[str, Any], path: str = "") -> dict[str, Any]:
    """Return the settings of thinking and effort, by their paths. Each client has its own place."""
    found: dict[str, Any] = {}
    for name, given in parameters.items():
        if given is None or not _may_hold_setting(at := f"{path}{name}"):
            continue
        value = given.model_dump(mode="json") if isinstance(given, BaseModel) else given
        if isinstance(value, Mapping):
            found |= _thinking(value, f"{at}.")
        elif isinstance(value, str | int | float) and _THINKING.search(to_snake(at)):
            found[at] = value.value if isinstance(value, Enum) else value
    return found


@lru_cache(maxsize=1024)
def _may_hold_setting(path: str) -> bool:
    if path in _PARAMETERS or _OTHER.search(to_snake(path)):
        return False
    return kind_of(path.partition(".")[0]) == "extras" or bool(_THINKING.search(to_snake(path)))


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _plain(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if isinstance(value, str | int | float | dict)
    }


def _first_text(model: object, names: tuple[str, ...]) -> tuple[str, str]:
    for name in names:
        if (text := getattr(model, name, None)) and isinstance(text, str):
            return name, text
    return "", ""
