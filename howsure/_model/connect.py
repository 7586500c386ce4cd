"""From what a user names as the model to a caller."""

import warnings
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from howsure._core.internals import client_name, is_configurable
from howsure._core.validate import is_number
from howsure._model.caller import Caller
from howsure._model.chat import ChatCaller
from howsure._model.deadline import Timed
from howsure._model.limiter import Limited, Slots
from howsure._model.prompt_cache import Caching
from howsure._model.sync_client import Threaded
from howsure._model.wrappers import Model, bindings, chat_models

Models = Model | str | Sequence[Model | str]
"""One model, or the members of a panel."""


def connect(
    model: Model,
    seed: int | None,
    timeout: float | str | None,
    max_wait: float,
    slots: Slots,
    caching: Caching,
) -> Caller:
    """Return a model's caller."""
    caller = limited(ChatCaller(model, seed, max_wait, caching), chat_models(model), timeout, slots)
    if caching.mode != "warm":
        return caller
    from howsure._model.warming import Warming  # which loads aiologic

    return Warming(caller, caching)


def limited(
    caller: Caller, models: list[BaseChatModel], timeout: float | str | None, slots: Slots
) -> Caller:
    """Add the limit and the deadline to a caller. The clock starts once a call has its slot."""
    return Limited(Timed(Threaded(caller), _seconds(timeout, models)), slots)


def listed(models: Models) -> list[Model | str]:
    """Return the members of a panel, or a list of the one model."""
    if isinstance(models, str) or not isinstance(models, Sequence):
        return [models]
    if not models:
        raise ValueError("the list of models is empty")
    return list(models)


def resolve_model(model: Model | str, **options: Any) -> Model:
    """Return the model that a name stands for, or the model itself."""
    if isinstance(model, str):
        provider, _, path = model.partition(":")
        if provider == "local":
            from howsure.local import LocalChatModel

            return LocalChatModel(**{"path": path, **options} if path else options)
        from langchain.chat_models import init_chat_model

        return init_chat_model(model, **options)  # type: ignore[no-any-return]
    if not isinstance(model, BaseChatModel):
        _check_wrapped(model)
    return model


def _check_wrapped(model: Model) -> None:
    from howsure._model.chain.reading import garbles_messages  # which loads the prompt templates

    if not isinstance(model, Runnable):
        raise TypeError(f"expected a chat model or 'provider:name', not {type(model).__name__}")
    if garbles_messages(model):
        raise ValueError(
            "this is a chain with a prompt of its own, which would be filled with howsure's "
            "messages. Give the model alone, or score the chain with with_confidence(chain)"
        )
    if any("ls_structured_output_format" in arguments for arguments in bindings(model)):
        raise ValueError(
            "give the model without with_structured_output, and its class as answer_type; or "
            "score it as it is with with_confidence"
        )
    if not (chat_models(model) or is_configurable(model)):
        warnings.warn(
            f"howsure finds no chat model inside this {type(model).__name__}, so it cannot set the "
            "temperature. Samples are only independent if the model samples at random by itself.",
            stacklevel=4,
        )


def load_weights(models: Sequence[Model]) -> None:
    """Fetch and load the embedded models, so that a failure is one error and not one for each call.

    Do so before they are described, since either of two files may come for the built-in one.
    """
    from howsure.local import LocalChatModel

    for model in (inner for each in models for inner in chat_models(each)):
        if isinstance(model, LocalChatModel):
            model.load()


def _seconds(timeout: float | str | None, models: list[BaseChatModel]) -> float | None:
    """Return the seconds that a call may take. The embedded model is slow, but cannot hang."""
    if timeout == "auto":
        is_embedded = any(client_name(inner) == "howsure-local" for inner in models)
        return None if is_embedded else 120.0
    if timeout is None:
        return None
    if not is_number(timeout) or not 0 < timeout < 1e6:
        raise ValueError(f"timeout must be a number of seconds above 0, or None, not {timeout!r}")
    return timeout
