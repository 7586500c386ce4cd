"""Errors that no later call can escape. They are raised, or every question would go to review."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.exceptions import ModelError
from langchain_core.messages import BaseMessage

from howsure._model.errors import Failure
from howsure._model.probabilities import NoProbabilitiesError
from howsure._model.providers import Cause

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
    """Return the mistake that makes further calls pointless, if an error shows one."""
    if isinstance(error, NoProbabilitiesError):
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
