"""Keep keys out of errors. Servers echo them, and errors end up in logs, runs and checkpoints."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel, SecretStr

_KEY_SHAPED = re.compile(
    r"\b(?:sk|gsk|xai|hf)[-_][\w*-]{12,}|\bAIza[\w-]{20,}|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|(?<=://)[^\s/@:]{1,100}:[^\s/@]{1,200}(?=@)|(?<=x-amz-security-token:)[\w+/=]+"
)
_SECRET_HEADER = re.compile(r"key|auth|token|secret", re.IGNORECASE)
_SHORTEST = 8


def scrub(error: BaseException, models: Iterable[BaseChatModel]) -> None:
    """Blank the models' keys in an error and in its causes. The error keeps its class."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    holders = [*map(vars, models), *map(_headers_sent, causes)]
    keys = [key for holder in holders for key in _keys(holder)]
    for cause in causes:
        cause.args = _blanked(cause.args, keys)
        for name in ("message", "error", "body", "details", "response", "data"):
            with suppress(AttributeError):
                setattr(cause, name, _blanked(getattr(cause, name), keys))


def _headers_sent(error: BaseException) -> Mapping[str, Any]:
    """Return those of the failed request. They have the keys that a function or a binding gave."""
    with suppress(AttributeError, RuntimeError, TypeError, ValueError):
        return dict(error.request.headers)  # type: ignore[attr-defined]
    return {}


def _keys(fields: Mapping[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _keys(value)
        elif isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str) and _SECRET_HEADER.search(str(name)):
            yield value.rpartition(" ")[2]


def _blanked(value: Any, keys: list[str]) -> Any:
    if isinstance(value, str):
        for key in keys:
            value = value.replace(key, "[key]") if len(key) >= _SHORTEST else value
        return _KEY_SHAPED.sub("[key]", value)
    if type(value) is dict:
        return {name: _blanked(item, keys) for name, item in value.items()}
    if isinstance(value, BaseModel):
        return value.model_copy(update=_blanked(vars(value), keys))
    if type(value) in (list, tuple):
        return type(value)(_blanked(item, keys) for item in value)
    return value
