"""Several models behind one caller, and the name of the model on each call."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, count
from typing import Any

from langchain_core.runnables import RunnableConfig
from typing_extensions import override

from howsure._core.estimate import Call
from howsure._core.panel import ALONE, Panel
from howsure._model.caller import Attempt, Caller, Layer, Request, SharedCall
from howsure._model.description import describe_model, name_of
from howsure._model.wrappers import Model, chat_models


class PanelCaller(Caller):
    """Passes each request to its sample's member, as the request that the model gets alone."""

    def __init__(self, panel: Panel, members: Sequence[Caller]) -> None:
        self._panel = panel
        self._members = members

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        member, turn = self._panel.seat(request.draw)
        return self._members[member].call(replace(request, draw=turn), config)

    @override
    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        member, turn = self._panel.seat(request.draw)
        return await self._members[member].acall(replace(request, draw=turn), config)

    @override
    def describe(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        """Return the first member, with the others under `panel` by their numbers."""
        first, *others = (member.describe(config) for member in self._members)
        return {**first, "panel": {f"member {n}": each for n, each in enumerate(others, start=2)}}


class Named(Layer):
    """Puts a name on each call: the one given, or else that of the model that was called."""

    def __init__(self, inner: Caller, name: str | None = None) -> None:
        super().__init__(inner)
        self._name = name

    @override
    def call(self, request: Request, config: RunnableConfig) -> Attempt:
        call, error = self.inner.call(request, config)
        return self._named(call, config), error

    @override
    async def acall(self, request: Request, config: RunnableConfig) -> Attempt:
        call, error = await self.inner.acall(request, config)
        return self._named(call, config), error

    def _named(self, call: Call, config: RunnableConfig) -> Call:
        name = self._name or call.model or self.name(config)
        update: dict[str, Any] = {"model": name}
        if isinstance(call, SharedCall):
            update["parts"] = [part.model_copy(update={"model": name}) for part in call.parts]
        return call.model_copy(update=update)


def panel_of(models: Sequence[Model]) -> Panel:
    """Return the panel of some models, with a name for each.

    Raises:
        ValueError: If a fallback could make one model answer for two members.
    """
    if len(models) == 1:
        return ALONE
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
    return Panel(tuple(names), tuple(names[firsts.index(first)] for first in firsts))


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
