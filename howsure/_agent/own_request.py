"""An agent's request, as samples of its tool calls send it again."""

from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain.agents.structured_output import (
    AutoStrategy,
    OutputToolBinding,
    ProviderStrategy,
    ToolStrategy,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from howsure._core.internals import has_provider_strategy, needs_strict_tools
from howsure._core.tools import harmless
from howsure._model.binding import BIND_KEY
from howsure._model.wrappers import Model, chat_models


def conversation(request: ModelRequest[Any]) -> list[BaseMessage]:
    """Return the messages that the model was sent."""
    return [*filter(None, [request.system_message]), *request.messages]


def binding(request: ModelRequest[Any]) -> RunnableConfig:
    """Return the config under which samples get the request's tools, settings and format."""
    return {"configurable": {BIND_KEY: partial(_bind, request)}}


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
