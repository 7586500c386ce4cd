"""Read a client's error, tell whether later calls can escape it, and keep keys out of it."""

import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple, Self

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelAuthenticationError,
    ModelError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
    ModelRateLimitError,
)
from langchain_core.messages import BaseMessage
from pydantic import BaseModel, SecretStr

from howsure._core.validate import OptionError
from howsure._model.providers import ERRORS, Cause

_CLASSES: dict[type, int] = {
    ModelAuthenticationError: 401,
    ModelPermissionDeniedError: 403,
    ModelNotFoundError: 404,
    ModelRateLimitError: 429,
}
_STATUSES: dict[int | None, Cause] = {
    401: "key",
    402: "credit",
    403: "forbidden",
    404: "missing",
    413: "size",
    429: "rate",
}
_OVERFLOW = re.compile("context.(?:length|size|window)")  # clients miss other servers' words

# The fields of an error's body, in lower case.
_CODES = ("code", "type", "status", "reason", "error_code")
_WORDS = ("message", "msg", "error", "detail", "description", "param", "loc", "field", "raw")
_NESTS = ("details", "metadata", "innererror", "fieldviolations")
_DELAYS = {"retry-after-ms": 0.001, "retry-after": 1, "x-amz-retry-after": 0.001, "retrydelay": 1}

_NO_MODEL = "the provider does not know the model, or the address is wrong"
_MISTAKES: dict[Cause | None, str] = {
    "key": "the provider did not accept the API key",
    "model": _NO_MODEL,
    "missing": _NO_MODEL,
    "credit": "the account has no credit left, or has reached its spending limit",
    "permission": "the account may not use this model from here",
}
_FORBIDDEN = "the provider forbids the request"
_MISSING = "the provider did not find something that this request refers to"

# Servers echo keys, and errors end up in logs, runs and checkpoints.
_KEY_SHAPED = re.compile(
    r"\b(?:sk|gsk|xai|hf)[-_][\w*-]{12,}|\bAIza[\w-]{20,}|(?<=Bearer )[\w.~+/=-]{8,}"
    r"|(?<=://)[^\s/@:]{1,100}:[^\s/@]{1,200}(?=@)|(?<=x-amz-security-token:)[\w+/=]+"
)
_SECRET_HEADER = re.compile(r"key|auth|token|secret", re.IGNORECASE)
_SHORTEST = 8  # a shorter key, such as "none", may be a word of the message


@dataclass(frozen=True)
class Failure:
    """A failed call, whichever client made it.

    Only the provider's own fields count, since an error's text can hold the user's words too.

    Attributes:
        status: The HTTP status, if a server answered.
        message: The provider's explanation in lower case, or else the client's.
        cause: What went wrong, where that is known.
        retry_after: The seconds that the provider asks to be left alone.
    """

    status: int | None
    message: str
    cause: Cause | None
    retry_after: float | None

    @property
    def may_be_of_a_parameter(self) -> bool:
        """Whether the provider or the client has turned the request down, for no known cause."""
        return self.status in (None, 400, 422) and self.cause is None

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Read an error, or the one from the provider's SDK that it was raised from."""
        answers = filter(None, map(_answer, (error, error.__cause__)))
        status, headers, body = next(answers, (None, {}, None))
        fields = list(_fields(body))
        if not _is_status(status):  # a gateway may have sent 200 before its provider failed
            given = [value for name, value in fields if name == "code" and _is_status(value)]
            given += [usual for kind, usual in _CLASSES.items() if isinstance(error, kind)]
            status = next(iter(given), status)
        words = [text.lower() for name, text in fields if name in _WORDS and isinstance(text, str)]
        words = words or [str(error).lower()]
        codes = {*(kind.__name__ for kind in type(error).__mro__), *(name for name, _ in fields)}
        codes |= {str(value) for name, value in fields if name in _CODES}
        # With no server behind it, the text may be the user's or the model's. It stops no batch.
        said = words if status or body else []
        known = (
            cause
            for sign, cause in ERRORS.items()
            if _fits(sign, codes, words if cause == "filter" else said)
        )
        is_web_page = isinstance(body, str) and body.lstrip().startswith("<")
        # A firewall forbids a request for what it holds, so the next may pass.
        usual = None if status == 403 and is_web_page else _STATUSES.get(status)
        message = " ".join(words)
        if isinstance(error, ContextOverflowError) or (status == 400 and _OVERFLOW.search(message)):
            usual = "size"
        return cls(status, message, next(known, usual), _delay({**headers, **dict(fields)}))


def _fits(sign: str, codes: set[str], words: list[str]) -> bool:
    return any(re.match(sign, text) for text in words) if " " in sign else sign in codes


def _answer(error: Any) -> tuple[int | None, Mapping[str, str], Any] | None:
    """Return the status, the headers and the body that an error holds, if it holds any."""
    response = getattr(error, "raw_response", None) or getattr(error, "response", None)
    if isinstance(response, Mapping) and ("Error" in response or "ResponseMetadata" in response):
        sent = response.get("ResponseMetadata") or {}  # botocore's
        return sent.get("HTTPStatusCode"), sent.get("HTTPHeaders", {}), response.get("Error")
    statuses = [getattr(each, "status_code", None) for each in (error, response)]
    statuses += filter(_is_status, [getattr(error, "code", None)])
    if status := next((each for each in statuses if isinstance(each, int) and each > 0), None):
        bodies = [getattr(error, name, None) for name in ("body", "details", "error")]
        with suppress(AttributeError, RuntimeError):  # a stream that was never read has no text
            bodies.append(response.text)  # type: ignore[union-attr]
        body = next((each for each in bodies if each and isinstance(each, str | dict | list)), None)
        return status, getattr(response, "headers", None) or {}, _parsed(body)
    # OpenAI's client passes on an error that came with status 200 as the argument of a ValueError.
    body = next(iter(error.args), None) if type(error) is ValueError else None
    return (None, {}, body) if isinstance(body := getattr(body, "__dict__", body), dict) else None


def _is_status(value: object) -> bool:
    return isinstance(value, int) and 400 <= value < 600


def _parsed(body: Any) -> Any:
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(parsed := json.loads(body), dict | list):
            return parsed
    return body


def _fields(value: Any, name: str = "message") -> Iterator[tuple[str, Any]]:
    """Yield a body's fields by name. Those that may echo a prompt or a reply are not opened."""
    if name not in (*_WORDS, *_NESTS):
        yield name, value
    elif isinstance(value := _parsed(value), Mapping):  # a gateway quotes its provider's JSON
        for key, item in value.items():
            yield from _fields(item, str(key).lower())
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, name)
    else:
        yield name, value


def _delay(fields: Mapping[str, Any]) -> float | None:
    """Read seconds, milliseconds, a date, or Google's `1.5s`."""
    given = {name.lower(): str(value) for name, value in fields.items()}
    for name, unit in _DELAYS.items():
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(given[name].removesuffix("s")) * unit) < math.inf:
                return seconds
    if (then := _date(given.get("retry-after"))) is None:
        return None
    return max(0, then - (_date(given.get("date")) or time.time()))  # by the server's own clock


def _date(text: str | None) -> float | None:
    with suppress(ValueError, OverflowError):
        return mktime_tz(parts) if (parts := parsedate_tz(text)) else None
    return None


class NoProbabilitiesError(ValueError):
    """The model gives no token probabilities. No later call can do better."""

    def __init__(self, model: str, cause: str, setting: str = "") -> None:
        super().__init__(model, cause, setting)

    def __str__(self) -> str:
        model, cause, setting = self.args
        if setting:
            return f"{model} gives token probabilities only with {setting}, since {cause}"
        way = "use_responses_api=False, or " if "Responses." in cause else ""
        return (
            f"{model} gives no token probabilities, which this method needs. Use {way}the method "
            f"'support', on this model or on a panel. The cause: {cause}"
        )


class Sent(NamedTuple):
    """A call, by its model's name and its messages."""

    model: str | None
    messages: Sequence[BaseMessage]


def note_mistake(error: Exception, failure: Failure, sent: Sent, *, has_answered: bool) -> None:
    """Name the mistake, if it is one, on an error that a model has raised.

    A 404 is of the model if it names the model, or if nothing else can be missing: the messages
    are text alone, and the model has yet to answer any call.
    """
    mistake = _FORBIDDEN if failure.cause == "forbidden" else _MISTAKES.get(failure.cause)
    if failure.cause == "missing":
        is_named = sent.model and re.search(rf"(?i)\b{re.escape(sent.model)}\b", failure.message)
        if not is_named and (has_answered or not all(map(_is_text, sent.messages))):
            mistake = _MISSING
    if mistake:
        add_note(error, _sentence(mistake))


def mistake_in(error: Exception) -> str | None:
    """Return the mistake that makes further calls pointless, if an error shows one.

    Such an error is raised, or every question would go to review.
    """
    if isinstance(error, NoProbabilitiesError | OptionError):
        return str(error)
    if _has_note(error, _MISSING):
        return None
    cause = Failure.of(error).cause
    # The 404 of a chain's retriever says nothing about the model.
    is_models = isinstance(error, ModelError) or _has_note(error, _MISTAKES.get(cause, ""))
    return _MISTAKES.get(cause) if is_models or cause == "key" else None


def is_forbidden(error: Exception) -> bool:
    """Say whether a model answered 403 and gave no reason that is known. It may be one call's."""
    return _has_note(error, _FORBIDDEN)


def add_note(error: BaseException, note: str) -> None:
    """Add a note, unless the error has it."""
    if note not in getattr(error, "__notes__", ()):
        error.add_note(note)


def _is_text(message: BaseMessage) -> bool:
    blocks = [] if isinstance(message.content, str) else message.content
    return all(isinstance(block, str) or block.get("type") == "text" for block in blocks)


def _has_note(error: Exception, mistake: str) -> bool:
    return _sentence(mistake) in getattr(error, "__notes__", ())


def _sentence(mistake: str) -> str:
    return f"{mistake[:1].upper()}{mistake[1:]}."


def scrub(error: BaseException, models: Iterable[object]) -> None:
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
    """Return the failed request's headers, which show keys that a function or a binding gave."""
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
