"""Keep a client from retrying a 429 by itself, and leave its other retries as they are.

A retry that howsure cannot see slows no other call, and its sleep counts against the deadline.
"""

from typing import Any

from langchain_core.language_models import BaseChatModel

from howsure._core.internals import is_patched, without_rate_retries
from howsure._model.providers import provider_of


class Unretried:
    """Copies of one model, made again whenever it or its SDK's clients change."""

    def __init__(self, model: BaseChatModel) -> None:
        self._model, self._provider = model, provider_of(model)
        self._copies: dict[bool, tuple[object, BaseChatModel]] = {}

    def get(self, *, is_async: bool) -> BaseChatModel:
        """Return the model for sync or for async calls."""
        model = self._model
        names = [name for name in self._provider.sdk if ("async" in name) is is_async]
        held = [vars(model)[name] for name in names if hasattr(vars(model).get(name), "__dict__")]
        if not names or any(map(is_patched, held)):  # a copy would lose a test's or tracer's patch
            return model
        state = [vars(each).copy() for each in (model, *held)]
        made_from, copy = self._copies.get(is_async, (None, model))
        if made_from != state:
            copy = model.model_copy()
            vars(copy).update({name: without_rate_retries(getattr(copy, name)) for name in names})
            self._copies[is_async] = state, copy
        return copy

    def arguments(self, bound: dict[str, Any]) -> dict[str, Any]:
        """Add to a call's arguments which statuses to retry, if the client takes that."""
        if not (statuses := self._provider.retried):
            return bound
        attempts = (vars(self._model) | bound)["max_retries"]
        options = {"attempts": attempts, "http_status_codes": [*statuses]}
        return {"http_options": {"retry_options": options}, **bound}
