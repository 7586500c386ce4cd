"""Reach the chat models inside `with_retry`, `with_fallbacks`, `bind` and the like."""

from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import (
    Runnable,
    RunnableConfig,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable

from howsure._core.internals import configured, is_configurable

Model = Runnable[Any, Any]

Opened = tuple[list[Model], Callable[[list[Any]], Model]]
"""What a runnable holds, and a function that makes the same runnable of other parts."""


def opened(model: Model) -> Opened:
    """Open one wrapper. Anything else holds nothing."""

    def copy(**update: Any) -> Model:
        return model.model_copy(update=update)  # type: ignore[attr-defined, no-any-return]

    if isinstance(model, RunnableSequence):
        return model.steps, lambda new: RunnableSequence(*new, name=model.name)
    if isinstance(model, RunnableBindingBase):
        return [model.bound], lambda new: copy(bound=new[0])
    if isinstance(model, RunnableWithFallbacks):
        return [*model.runnables], lambda new: copy(runnable=new[0], fallbacks=new[1:])
    if isinstance(model, DynamicRunnable):
        return [model.default], lambda new: copy(default=new[0])
    return [], lambda new: model


def rewrap(
    model: Model,
    change: Callable[[BaseChatModel], Model],
    config: RunnableConfig,
    opening: Callable[[Model], Opened] = opened,
) -> Model:
    """Return the same wrappers, around changed chat models. The config picks among variants."""
    if isinstance(model, BaseChatModel):
        return change(model)
    if isinstance(model, DynamicRunnable):
        return rewrap(model.prepare(config)[0], change, config, opening)
    if is_configurable(model):
        return rewrap(configured(model, config), change, config, opening)
    if isinstance(model, RunnableBindingBase):
        config = merge_configs(model.config, config)
    old, close = opening(model)
    new = [rewrap(each, change, config, opening) for each in old]
    return model if all(a is b for a, b in zip(old, new, strict=True)) else close(new)


def chat_models(model: Model) -> list[BaseChatModel]:
    """Return the chat models that a wrapper holds by default."""
    return [layer for layer in _layers(model) if isinstance(layer, BaseChatModel)]


def bindings(model: Model) -> list[dict[str, Any]]:
    """Return the arguments of each `bind`."""
    layers = _layers(model)
    return [dict(layer.kwargs) for layer in layers if isinstance(layer, RunnableBindingBase)]


def _layers(model: Model) -> Iterator[Model]:
    yield model
    for inner in opened(model)[0]:
        yield from _layers(inner)
