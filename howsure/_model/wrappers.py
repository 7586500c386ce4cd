"""Reach the chat models inside a chain, or inside `with_retry`, `bind` and the like."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from langchain_core.decisions import BaseDecisionModel
from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.runnables import (
    RouterRunnable,
    Runnable,
    RunnableAssign,
    RunnableBinding,
    RunnableBranch,
    RunnableConfig,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase, RunnableEachBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.retry import RunnableRetry
from langgraph.pregel import Pregel
from typing_extensions import override

from howsure._core.concurrency import Steps, adrive, drive
from howsure._core.internals import configured, is_configurable

Model = Runnable[Any, Any]

Opened = tuple[list[Model], Callable[[list[Any]], Model]]
"""What a runnable holds, and a function that makes the same runnable of other parts."""


class StandIn(Runnable[Any, Any]):
    """Takes a model's place inside the user's wrappers, and calls it in steps."""

    def steps(
        self, input: Any, config: RunnableConfig | None, bound: dict[str, Any], *, is_async: bool
    ) -> Steps[Any]:
        """Return the model's reply. `bound` has the arguments that are bound to it."""
        raise NotImplementedError

    @override
    def invoke(self, input: Any, config: RunnableConfig | None = None, **bound: Any) -> Any:
        return drive(self.steps(input, config, bound, is_async=False))

    @override
    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **bound: Any) -> Any:
        return await adrive(self.steps(input, config, bound, is_async=True))


def opened(model: Model) -> Opened:
    """Open one wrapper. Anything else holds nothing."""
    copy = partial(_copy, model)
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
    change: Callable[[Any], Model],
    config: RunnableConfig,
    opening: Callable[[Model], Opened] = opened,
    kind: type = BaseChatModel,
) -> Model:
    """Return the same wrappers, around changed models. The config picks among variants."""
    if isinstance(model, kind):
        return change(model)
    if isinstance(model, DynamicRunnable):
        return rewrap(model.prepare(config)[0], change, config, opening, kind)
    if is_configurable(model):
        return rewrap(configured(model, config), change, config, opening, kind)
    if isinstance(model, RunnableBindingBase):
        config = merge_configs(model.config, config)
    old, close = opening(model)
    new = [rewrap(each, change, config, opening, kind) for each in old]
    return model if all(a is b for a, b in zip(old, new, strict=True)) else close(new)


def chat_models(model: Model) -> list[BaseChatModel]:
    """Return the chat models that a wrapper holds by default."""
    return [layer for layer in _layers(model) if isinstance(layer, BaseChatModel)]


def decision_models(model: Model) -> list[BaseDecisionModel]:
    """Return the decision models that a wrapper holds, unless they are steps of a chain."""
    layers = list(_layers(model))
    is_chain = any(isinstance(layer, RunnableSequence) for layer in layers)
    return [] if is_chain else [layer for layer in layers if isinstance(layer, BaseDecisionModel)]


def bindings(model: Model) -> list[dict[str, Any]]:
    """Return the arguments of each `bind`."""
    layers = _layers(model)
    return [dict(layer.kwargs) for layer in layers if isinstance(layer, RunnableBindingBase)]


def _layers(model: Model) -> Iterator[Model]:
    yield model
    for inner in opened(model)[0]:
        yield from _layers(inner)


def inside(step: Model) -> list[Model]:
    """Return the steps that a step is made of, as far as they can be replaced."""
    return _opened(step)[0]


def walk(step: Model, *, hidden: bool = False) -> Iterator[Model]:
    """Yield a step and all inside. With `hidden`, also what its functions and graphs refer to."""
    waiting, seen = [step], set[int]()
    while waiting:
        if id(step := waiting.pop()) not in seen:
            seen.add(id(step))
            yield step
            waiting += reversed([*inside(step), *(_referred(step) if hidden else ())])


def is_model(step: Model) -> bool:
    """Say whether a step is a language model."""
    return isinstance(step, BaseLanguageModel) or is_configurable(step)


def rebuild(step: Model, change: Callable[[BaseChatModel], Model], config: RunnableConfig) -> Model:
    """Return the same chain around changed chat models. The config picks among variants."""
    return rewrap(step, change, config, _opened)


def split(chain: Model) -> tuple[Model | None, Model]:
    """Return the steps before the first that holds a model, if there are any, and the rest."""
    if type(chain) in (RunnableBinding, RunnableRetry) and not vars(chain)["kwargs"]:
        (bound,), close = _opened(chain)
        lead, rest = split(bound)
        return (None, chain) if lead is None else (close([lead]), close([rest]))
    if not isinstance(chain, RunnableSequence):
        return None, chain
    steps = chain.steps
    holding = (at for at, step in enumerate(steps) if any(map(is_model, walk(step, hidden=True))))
    if (start := next(holding, None)) is None:
        return None, chain
    lead, first = split(steps[start])
    before = [*steps[:start], *([lead] if lead else [])]
    return (_joined(before), _joined([first, *steps[start + 1 :]])) if before else (None, chain)


def _joined(steps: list[Model]) -> Model:
    return steps[0] if len(steps) == 1 else RunnableSequence(*steps)


def _opened(step: Any) -> Opened:
    """Open a model's wrapper, or a step that only a chain has."""
    copy = partial(_copy, step)
    if isinstance(step, RunnableParallel):
        named = step.steps__
        return [*named.values()], lambda new: copy(steps__=dict(zip(named, new, strict=True)))
    if isinstance(step, RouterRunnable):
        named = step.runnables
        return [*named.values()], lambda new: copy(runnables=dict(zip(named, new, strict=True)))
    if isinstance(step, RunnableAssign):
        return [step.mapper], lambda new: copy(mapper=new[0])
    if isinstance(step, RunnableEachBase):
        return [step.bound], lambda new: copy(bound=new[0])
    if isinstance(step, RunnableBranch):
        parts = [*(part for pair in step.branches for part in pair), step.default]
        return parts, lambda new: copy(
            branches=list(zip(new[:-1:2], new[1::2], strict=True)), default=new[-1]
        )
    return opened(step)


def _copy(step: Any, **update: Any) -> Model:
    return step.model_copy(update=update)  # type: ignore[no-any-return]


def _referred(step: Model) -> list[Model]:
    if isinstance(step, RunnableLambda):
        return step.deps
    if isinstance(step, Pregel):
        return [node.bound for node in step.nodes.values()]
    if isinstance(step, RunnablePassthrough) and step.func:
        return RunnableLambda(step.func).deps
    return []
