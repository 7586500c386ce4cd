"""From what a user names as the model, or as a panel of models, to a caller."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import combinations, count
from typing import Any, NoReturn

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig
from typing_extensions import override

from howsure._core.concurrency import Steps
from howsure._core.internals import is_configurable
from howsure._core.validate import one_of
from howsure._model.caller import ALONE, Attempt, Caller, Layer, Panel, Request, SharedCall
from howsure._model.chain.inspect import garbles_messages
from howsure._model.chat import ChatCaller
from howsure._model.decisions import DecisionCaller
from howsure._model.description import describe_model, name_of
from howsure._model.limits import Limited, Slots
from howsure._model.prompt_cache import Caching, Warming
from howsure._model.wrappers import Model, bindings, chat_models, decision_models

Models = Model | str | Sequence[Model | str] | None
"""One model, the members of a panel, or none for a method that can do without."""


class NoModel(BaseChatModel):
    """Takes the place of `None`, so that runs and policies describe it as they do any model."""

    model_name: str = "none"

    @property
    def _llm_type(self) -> str:
        return "none"

    def _generate(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError("with no model, only an existing answer can be checked: give `answer`")

    def bind_tools(self, *arguments: Any, **options: Any) -> NoReturn:
        """Raise, as it has no samples of a call to give."""
        raise ValueError("scoring tool calls needs a chat model, not None")


# `init_chat_model` has no counterpart for these.
_DECISION_MODELS = {
    "openai": ("langchain_openai.decisions", "OpenAIClassifier"),
    "google_genai": ("langchain_google_genai", "GoogleGenAIClassifier"),
}


def connect(
    model: Model,
    seed: int | None,
    timeout: float | str | None,
    max_wait: float,
    slots: Slots,
    caching: Caching,
) -> Caller:
    """Return a model's caller."""
    if decision_models(model):
        return Limited(DecisionCaller(model, max_wait), (), timeout, slots)
    caller = Limited(ChatCaller(model, seed, max_wait, caching), chat_models(model), timeout, slots)
    return Warming(caller, caching) if caching.mode == "warm" else caller


def listed(models: Models) -> list[Model | str]:
    """Return the members of a panel, or a list of the one model."""
    if models is None:
        return [NoModel()]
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
        if provider == "decision":
            maker, _, name = path.partition(":")
            module, kind = _DECISION_MODELS[one_of("decision provider", maker, _DECISION_MODELS)]
            return getattr(import_module(module), kind)(model=name, **options)  # type: ignore[no-any-return]
        from langchain.chat_models import init_chat_model

        return init_chat_model(model, **options)  # type: ignore[no-any-return]
    if not isinstance(model, BaseChatModel):
        _check_wrapped(model)
    return model


def _check_wrapped(model: Model) -> None:
    if not isinstance(model, Runnable):
        raise TypeError(f"expected a chat model or 'provider:name', not {type(model).__name__}")
    if decision_models(model):
        if chat_models(model):
            raise ValueError("a decision model and a chat model cannot be each other's fallback")
        return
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


class PanelCaller(Caller):
    """Passes each request to its sample's member, as the request that the model gets alone."""

    def __init__(self, panel: Panel, members: Sequence[Caller]) -> None:
        self._panel = panel
        self._members = members

    @override
    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        member, draw = self._panel.seat(request.draw)
        call, error = yield self._members[member].asking(replace(request, draw=draw), config)
        return call, error

    @override
    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        """Return the first member, with the others under `panel` by their numbers."""
        first, *others = (member.describe(config) for member in self._members)
        return {**first, "panel": {f"member {n}": each for n, each in enumerate(others, start=2)}}

    @override
    def versions(self) -> set[tuple[str, str]]:
        return {each for member in self._members for each in member.versions()}


class Named(Layer):
    """Puts a name on each call: the one given, or else that of the model that was called."""

    def __init__(self, inner: Caller, name: str | None = None) -> None:
        super().__init__(inner)
        self._name = name

    @override
    def name(self, config: RunnableConfig) -> str | None:
        return self._name or self.inner.name(config)

    @override
    def steps(self, request: Request, config: RunnableConfig) -> Steps[Attempt]:
        call, error = yield self.inner.asking(request, config)
        name = self._name or call.model or self.name(config)
        update: dict[str, Any] = {"model": name}
        if isinstance(call, SharedCall):
            update["parts"] = [part.model_copy(update={"model": name}) for part in call.parts]
        return call.model_copy(update=update), error


def panel_of(models: Sequence[Model]) -> Panel:
    """Return the panel of some models, with a name for each.

    Raises:
        ValueError: If a fallback could make one model answer for two members.
    """
    deciders = tuple(place for place, model in enumerate(models) if decision_models(model))
    if len(models) == 1:
        return replace(ALONE, deciders=deciders)
    names: list[str] = []
    for model in models:
        names.append(unused_name(name_of(model), names))
    reached = [_reached(model) for model in models]
    for (name, ours), (other, theirs) in combinations(zip(names, reached, strict=True), 2):
        if ours[0] != theirs[0] and any(model in theirs for model in ours):
            raise ValueError(
                f"through a fallback, one model could answer for both {name} and {other}, and "
                "agree with itself; a panel needs no fallback, since it outlasts a member"
            )
    firsts = [each[0] for each in reached]
    return Panel(tuple(names), tuple(names[firsts.index(first)] for first in firsts), deciders)


def unused_name(name: str, taken: Iterable[str]) -> str:
    """Return a name, with `#2` or a higher number after it if it is taken."""
    used = set(taken)
    return next(each for n in count(1) if (each := f"{name}#{n}" if n > 1 else name) not in used)


def _reached(model: Model) -> list[Any]:
    """Return the models that may answer for one: their names, or themselves if they have none."""
    first = describe_model(model)
    described = [first, *first.get("fallbacks", ())]
    if all(each["name"] != each["class"] for each in described):
        return [each["name"] for each in described]
    return [*chat_models(model)] or [model]
