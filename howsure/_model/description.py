"""Describe a model: as data for a policy or a run, and as Python source that makes it again."""

import re
import sys
from collections.abc import Mapping
from enum import Enum
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from langchain_core.decisions import BaseDecisionModel
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from pydantic import BaseModel, SecretStr
from pydantic.alias_generators import to_snake

from howsure._core.internals import configured, is_configurable
from howsure._model.providers import kind_of, provider_of
from howsure._model.wrappers import Model, chat_models

Description = dict[str, Any]
"""What `describe_model` returns. Its entries differ from client to client."""

# Only these attributes and the settings of thinking are read, so that no key can reach a file.
_NAMES = ("model_name", "model", "model_id", "deployment_name")
_ADDRESSES = ("openai_api_base", "anthropic_api_url", "azure_endpoint", "base_url")
PARAMETERS = (
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"),
    *("reasoning_effort", "reasoning", "thinking", "thinking_budget"),
    *("top_p", "top_k", "temperature", "quantization"),
)
_THINKING = re.compile(r"(?<![a-z])(?:think|thinking|reasoning|effort|task_budget)(?![a-z])")
_OTHER = re.compile(r"header|key|secret|auth|password|token(?!s)|metadata|schema")
_PLAIN_PATH = re.compile(r"(/[a-z]{1,12}(\d[a-z]{0,5})?)*/?")

NO_KEY = "none"
"""The key for a server that needs none, where the client insists on one."""


def describe_model(model: Model, config: RunnableConfig | None = None) -> Description:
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
        bound = _plain({parameter: model.kwargs.get(parameter) for parameter in PARAMETERS})
        inner = describe_model(model.bound, merge_configs(model.config, config))
        return inner | bound | ({"name": names[0]} if names else {}) | _thinking(model.kwargs)
    if is_configurable(model) and config:
        model = model.with_config(configurable=config.get("configurable", {}))
    client = model
    if is_configurable(model) and _first_text(model, _NAMES)[1]:
        client = configured(model, {})
    return {
        "name": _own_name(model),
        "class": type(model).__name__,
        **({"decides": True} if isinstance(model, BaseDecisionModel) else {}),
        "host": urlsplit(address_of(model)[1] or address_of(client)[1]).hostname,
        **_plain({parameter: getattr(model, parameter, None) for parameter in PARAMETERS}),
        **_thinking(getattr(client, "__dict__", {})),
    }


def name_of(model: Model, config: RunnableConfig | None = None) -> str:
    """Return the name in a model's description."""
    if isinstance(model, BaseChatModel | BaseDecisionModel):
        return _own_name(model)
    return str(describe_model(model, config)["name"])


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
    if path in PARAMETERS or _OTHER.search(to_snake(path)):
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


class Snippet(NamedTuple):
    """An expression, or `None` where only the user can make the model, and the line before it."""

    expression: str | None = None
    setting_up: str | None = None


def source_of(given: Model | str, model: Model) -> Snippet:
    """Return the source of a model, from what the user gave for it."""
    if isinstance(given, str) and given.partition(":")[0] != "local":
        return Snippet(repr(given))
    if not isinstance(model, BaseChatModel):
        return Snippet()
    if type(model).__name__ == "NoModel":
        return Snippet("None")
    kind, described = type(model), describe_model(model)
    arguments: dict[str, Any] = {
        name: value
        for name, value in described.items()
        if name in model.model_fields_set - {"name"}
    }
    for path in (path for path in described if "." in path):
        *steps, last = path.split(".")
        place = reduce(lambda held, step: held.setdefault(step, {}), steps, arguments)
        place[last] = described[path]
    package = kind.__module__.partition(".")[0]
    if provider_of(model).is_embedded:
        path = vars(model)["path"]
        if not arguments:
            return Snippet(repr(f"local:{path}" if path else "local"))
        package, arguments = "howsure.local", {"path": path and str(path), **arguments}
    elif package.startswith("langchain_"):
        arguments = {"model": described["name"], **_server(model), **arguments}
    else:
        return Snippet()
    if getattr(sys.modules[package], kind.__name__, None) is not kind:
        return Snippet()
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    importing = f"from {package} import {kind.__name__}"
    if address_of(model)[1] != _public(address_of(model)[1]):
        importing += "  # its address below lacks a part that may be secret"
    return Snippet(f"{kind.__name__}({listed})", importing)


def _server(model: BaseChatModel) -> dict[str, str]:
    field, address = address_of(model)
    if not address:
        return {}
    info = type(model).model_fields.get(field)
    keys = [
        value.get_secret_value() for value in vars(model).values() if isinstance(value, SecretStr)
    ]
    name = info.alias if info and info.alias else field
    return {name: _public(address), **({"api_key": NO_KEY} if NO_KEY in keys else {})}


def _public(address: str) -> str:
    """Return an address without its credentials, its query, or a path of more than plain words."""
    parts = urlsplit(address)
    path = parts.path if _PLAIN_PATH.fullmatch(parts.path) else ""
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, path=path, query="", fragment="").geturl()
