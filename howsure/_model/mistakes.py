"""Errors that no later call can escape. They are raised, or every question would go to review."""

from langchain_core.exceptions import ModelError

from howsure._model.errors import Failure
from howsure._model.probabilities import NoProbabilitiesError
from howsure._model.providers import Cause

_MISTAKES: dict[Cause | None, str] = {
    "key": "the provider did not accept the API key",
    "model": "the provider does not know the model, or the address is wrong",
    "credit": "the account has no credit left, or has reached its spending limit",
    "permission": "the account may not use this model from here",
}
_FORBIDDEN = "the provider forbids the request"


def note_mistake(error: Exception) -> None:
    """Name the mistake, if it is one, on an error that a model has raised."""
    cause = Failure.of(error).cause
    if mistake := _FORBIDDEN if cause == "forbidden" else _MISTAKES.get(cause):
        add_note(error, _sentence(mistake))


def mistake_in(error: Exception) -> str | None:
    """Return the mistake that makes further calls pointless, if an error shows one."""
    if isinstance(error, NoProbabilitiesError):
        return str(error)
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


def _has_note(error: Exception, mistake: str) -> bool:
    return _sentence(mistake) in getattr(error, "__notes__", ())


def _sentence(mistake: str) -> str:
    return f"{mistake[:1].upper()}{mistake[1:]}."
