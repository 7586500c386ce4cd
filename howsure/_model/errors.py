"""Read what a provider said from a client's error.

Only the provider's own fields count. The error's whole text can hold the user's or the model's
words too.
"""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelAuthenticationError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
    ModelRateLimitError,
)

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
_OVERFLOW = re.compile("context.(?:length|size|window)")  # clients know only their own server's

# The fields of an error's body, in lower case.
_CODES = ("code", "type", "status", "reason", "error_code")
_WORDS = ("message", "msg", "error", "detail", "description", "param", "loc", "field", "raw")
_NESTS = ("details", "metadata", "innererror", "fieldviolations")
_DELAYS = {"retry-after-ms": 0.001, "retry-after": 1, "x-amz-retry-after": 0.001, "retrydelay": 1}


@dataclass(frozen=True)
class Failure:
    """A failed call, whichever client made it.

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
        with suppress(AttributeError, RuntimeError):  # of a response that was never read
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
