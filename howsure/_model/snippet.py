"""Python source that makes a model again. It has no key, which a client finds by itself."""

import re
import sys
from functools import reduce
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from howsure._core.internals import client_name
from howsure._model.description import address_of, describe_model
from howsure._model.wrappers import Model

NO_KEY = "none"
"""The key for a server that needs none, where the client insists on one."""

_PLAIN_PATH = re.compile(r"(/[a-z]{1,12}(\d[a-z]{0,5})?)*/?")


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
    if client_name(model) == "howsure-local":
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
