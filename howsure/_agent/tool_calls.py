"""An agent's tool calls, put to the gate with the request that the agent itself has sent."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from inspect import iscoroutinefunction
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import (
    AutoStrategy,
    OutputToolBinding,
    ProviderStrategy,
    ToolStrategy,
)
from langchain_core.decisions import BaseDecisionModel
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config

from howsure._agent.gate import threshold_of
from howsure._agent.scorers import Scorers
from howsure._core.concurrency import Step
from howsure._core.internals import agent_tools, has_provider_strategy, needs_strict_tools
from howsure._core.tools import harmless, is_built_in, tool_data, tool_name
from howsure._core.validate import share
from howsure._estimator.factory import create_estimator
from howsure._estimator.setup import check_tools
from howsure._gate.gate import Gate
from howsure._gate.tool_calls import Rule, ToolGate
from howsure._model.configure import BIND_KEY
from howsure._model.connect import resolve_model
from howsure._model.wrappers import Model, chat_models
from howsure._policy import Policy, check_kind, is_for_calls

ToolsOption = Iterable[str | BaseTool] | Mapping[str, float | Policy]

_TOO_EARLY = "This response was not taken. Give it again once the other tools have returned."

_logger = logging.getLogger("howsure")


def tool_gate(gate: Gate, tools: ToolsOption, hold_if: Rule | None, declined: str) -> ToolGate:
    """Read the `tools` option. A tool with no threshold or policy of its own has the gate's."""
    if isinstance(tools, str | BaseTool) or not isinstance(tools, Iterable):
        raise TypeError(f"tools is a list of names, such as ['issue_refund'], not {tools!r}")
    if not (hold_if is None or callable(hold_if)) or iscoroutinefunction(hold_if):
        raise TypeError(f"hold_if is a plain function of a call and the messages, not {hold_if!r}")
    thresholds = {}
    for tool in tools:
        if not isinstance(name := tool.name if isinstance(tool, BaseTool) else tool, str):
            raise TypeError(f"tools holds the names of tools, not {tool!r}")
        own = tools[name] if isinstance(tools, Mapping) else None
        if isinstance(own, Policy):
            thresholds[name] = threshold_of(None, own, gate.stronger)
        else:
            thresholds[name] = gate.thresholds[0] if own is None else share("threshold", own)
    for name, policy in thresholds.items():
        if isinstance(policy, Policy):
            check_kind(policy, tool_calls=True)
            check_tools(policy, [other for other, bar in thresholds.items() if bar == policy])
            if not is_for_calls(policy):
                unsaid = "the policy for %s does not say that it was fitted on tool calls"
                _logger.warning(unsaid, name)
    if hold_if is not None and not thresholds:
        raise ValueError("hold_if is asked about the calls to gated tools: name them in tools=")
    gate = replace(gate, thresholds=tuple(thresholds.values()))
    return ToolGate(gate, thresholds, hold_if, declined=declined)


def with_critic(tools: ToolGate, critic: Any, scorers: Scorers) -> ToolGate:
    """Read the `critic` option."""
    if critic is None and not scorers.samples_calls:
        raise ValueError("with samples=0 only a critic scores a call, so give critic=")
    if critic is None:
        return tools
    if not tools.thresholds:
        raise ValueError("a critic is asked about the calls to gated tools: name them in tools=")
    model = resolve_model(critic)
    method = "support" if isinstance(model, BaseDecisionModel) else "cot"
    return replace(
        tools, critic=create_estimator(model, method, answer_type="boolean", repair=False)
    )


def handling(handler: Any, request: Any) -> Step:
    """Return the step that calls a hook's handler, which is sync or async as its driver is."""
    return Step(call := partial(handler, request), call)


def names_of(tools: Iterable[Any]) -> set[str]:
    """Return the names of the tools that the agent itself runs."""
    return {
        tool.name if isinstance(tool, BaseTool) else tool_name(tool_data(tool))
        for tool in tools
        if not is_built_in(tool)
    }


def check_names(gated: Iterable[str], offered: set[str]) -> None:
    """Refuse a name that the agent has no tool for: misspelt, it would leave one ungated."""
    if offered.issuperset(gated):
        return
    names = offered | agent_tools(get_config()).keys()  # other middleware may offer only some
    if unknown := sorted(set(gated) - names):
        raise ValueError(
            f"ConfidenceMiddleware cannot gate {unknown[0]!r}: the agent runs no such tool. "
            f"It runs {', '.join(sorted(names)) or 'none'}. "
            "If other middleware adds the tool to a request, list that before the gate"
        )


def with_reply(draft: ModelResponse[Any], old: AIMessage, new: AIMessage) -> ModelResponse[Any]:
    """Replace a draft's reply. A structured response beside it presumes that its calls have run."""

    def change(message: BaseMessage) -> BaseMessage:
        if isinstance(message, ToolMessage) and draft.structured_response is not None:
            return message.model_copy(update={"content": _TOO_EARLY, "status": "error"})
        return new if message is old else message

    return ModelResponse(list(map(change, draft.result)))


def conversation(request: ModelRequest[Any]) -> list[BaseMessage]:
    """Return the messages that the model was sent."""
    return [*filter(None, [request.system_message]), *request.messages]


def binding(request: ModelRequest[Any]) -> dict[str, Any]:
    """Return the config's keys under which samples get the request's tools, settings and format."""
    return {BIND_KEY: partial(_bind, request)}


def _bind(request: ModelRequest[Any], model: BaseChatModel) -> Model:
    """Bind as `create_agent` does, which offers no way to do so apart from calling the model."""
    tools: list[Any] = list(map(harmless, request.tools))
    own = chat_models(request.model)
    # Another provider's client would refuse the agent's settings.
    settings = request.model_settings if not own or type(model) in map(type, own) else {}
    wanted: Any = request.response_format
    if wanted is None:
        return model.bind_tools(tools, **{"tool_choice": request.tool_choice, **settings})
    if not isinstance(wanted, ProviderStrategy | ToolStrategy):
        schema = wanted.schema if isinstance(wanted, AutoStrategy) else wanted
        wanted = (ProviderStrategy if has_provider_strategy(model, tools) else ToolStrategy)(schema)
    if isinstance(wanted, ProviderStrategy):
        strict = {"strict": True} if needs_strict_tools(model) else {}
        return model.bind_tools(tools, **{**wanted.to_model_kwargs(), **settings, **strict})
    formats = [OutputToolBinding.from_schema_spec(spec).tool for spec in wanted.schema_specs]
    return model.bind_tools([*tools, *formats], tool_choice="any", **settings)
