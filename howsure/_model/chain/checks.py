"""Refuse a chain that is not safe to run again, and warn of one that cannot be varied."""

import warnings
from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableWithMessageHistory
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from howsure._core.internals import is_configurable
from howsure._core.tools import may_act
from howsure._model.chain.steps import Step, is_model, split, walk
from howsure._model.overrides import warn_if_greedy
from howsure._model.providers import places

UNVARIED = (
    "so howsure cannot set its temperature or turn off its cache. Its samples are only independent "
    "if it samples at random by itself; otherwise they agree, and the confidence means nothing"
)


def check_chain(chain: Step, temperature: float | None) -> None:
    """Check the steps that every sample runs again."""
    if not isinstance(chain, Runnable):
        raise TypeError(f"expected a chain, such as prompt | model, not {type(chain).__name__}")
    rest = split(chain)[1]
    for step in walk(rest, hidden=True):
        if effect := _effect(step):
            raise ValueError(
                f"every sample would {effect}. Give with_confidence only the steps that lead to "
                "the answer, or gate an agent with ConfidenceMiddleware"
            )
    reached = [s for s in walk(rest) if isinstance(s, BaseChatModel) or is_configurable(s)]
    if not reached or len(reached) < sum(map(is_model, walk(rest, hidden=True))):
        warnings.warn(
            f"this chain has a model that is no chat model, or is hidden in a function, {UNVARIED}",
            stacklevel=3,
        )
    for step in walk(rest):
        if isinstance(step, BaseChatModel | RunnableBindingBase):
            warn_if_greedy(step, temperature)


def _effect(step: Step) -> str | None:
    if isinstance(step, BaseTool):
        return f"run the tool {step.name}"
    if isinstance(step, ToolNode) and step.tools_by_name:
        return f"run the agent's tools ({', '.join(step.tools_by_name)})"
    if isinstance(step, RunnableWithMessageHistory) or (
        isinstance(step, Pregel) and step.checkpointer
    ):
        return "write to the conversation's history"
    held = [step.kwargs] if isinstance(step, RunnableBindingBase) else []
    held += [vars(step)] if isinstance(step, BaseChatModel) else []
    acts = any(_acts_on_server(place) for parameters in held for place in places(parameters))
    return "let the provider run a tool that may act" if acts else None


def _acts_on_server(parameters: Mapping[str, Any]) -> bool:
    """Say whether a request offers a tool of the provider's that is not known to only read."""
    return bool(parameters.get("mcp_servers")) or any(map(may_act, parameters.get("tools") or ()))
