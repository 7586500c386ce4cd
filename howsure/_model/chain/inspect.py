"""What a chain's steps show: its input and output, whether it may be repeated, and what it is."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from langchain_core import output_parsers, prompts  # as modules, which load classes lazily
from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    RunnablePick,
    RunnableSequence,
    RunnableWithFallbacks,
    RunnableWithMessageHistory,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.retry import RunnableRetry
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from pydantic import BaseModel

from howsure._core.functions import describe_function, digest_with_functions
from howsure._core.internals import is_configurable
from howsure._core.tools import may_act
from howsure._model.configure import warn_if_greedy
from howsure._model.description import describe_model
from howsure._model.providers import places
from howsure._model.wrappers import Model, inside, is_model, rebuild, split, walk

UNVARIED = (
    "so howsure cannot set its temperature or turn off its cache. Its samples are only independent "
    "if it samples at random by itself; otherwise they agree, and the confidence means nothing"
)
_SHAPING = ("format", "response_format", "stop", "stop_sequences", "model_kwargs", "system")
_SEARCH = ("search_type", "search_kwargs", "k")
# Keys rotate and traces are renamed while the replies stay the same.
_INCIDENTAL = ("extra_headers", "headers", "api_key", "metadata", "tags", "name", "id", "user")
_DERIVED = ("input_types",)


@dataclass(frozen=True)
class Signature:
    """A chain's input and output.

    Attributes:
        required: The variables of the prompt that it opens with, or `None` if it opens otherwise.
        optional: Those that the prompt can do without.
        takes_text: Whether its input goes straight to a model or a retriever.
        output: The pydantic class that it returns, if that is known.
    """

    required: tuple[str, ...] | None = None
    optional: tuple[str, ...] = ()
    takes_text: bool = False
    output: type[BaseModel] | None = None

    @classmethod
    def of(cls, chain: Model) -> Self:
        """Read a chain's signature."""
        firsts = _firsts(chain)
        templates = [step for step in firsts if isinstance(step, prompts.BasePromptTemplate)]
        required = dict.fromkeys(name for each in templates for name in each.input_variables)
        optional = (
            n for each in templates for n in (*each.optional_variables, *each.partial_variables)
        )
        return cls(
            tuple(required) if len(templates) == len(firsts) else None,
            tuple(optional),
            any(is_model(step) or isinstance(step, BaseRetriever) for step in firsts),
            _output_class(chain),
        )

    def select(self, input: Any) -> Any:
        """Return an input without the keys that the chain ignores, such as a graph's other state.

        Raises:
            ValueError: If it lacks a variable of the prompt.
        """
        if self.required is None or (not isinstance(input, Mapping) and len(self.required) == 1):
            return input
        given = input if isinstance(input, Mapping) else {}
        if missing := [name for name in self.required if name not in given]:
            raise ValueError(f"the chain's input lacks {', '.join(map(repr, missing))}")
        return {name: given[name] for name in (*self.required, *self.optional) if name in given}


def garbles_messages(model: Model) -> bool:
    """Say whether a list of messages would end up in a prompt's text, as its `repr`."""
    lead = _unbound(split(model)[0] or model)
    steps = lead.steps if isinstance(lead, RunnableSequence) else [lead]
    if isinstance(lead, RunnableWithFallbacks):
        return any(map(garbles_messages, lead.runnables))
    for before, step in zip([None, *steps], map(_unbound, steps), strict=False):
        if isinstance(step, prompts.BasePromptTemplate):
            slots = [
                m
                for m in getattr(step, "messages", ())
                if isinstance(m, prompts.MessagesPlaceholder)
            ]
            texts = set(step.input_variables) - {slot.variable_name for slot in slots}
            if isinstance(before, RunnableParallel):
                return any(type(before.steps__.get(name)) is RunnablePassthrough for name in texts)
            return not isinstance(before, RunnableLambda) and bool(texts)
    return False


def _unbound(step: Model) -> Model:
    return _unbound(step.bound) if type(step) in (RunnableBinding, RunnableRetry) else step  # type: ignore[attr-defined]


def _firsts(step: Model) -> list[Model]:
    """Return the steps that are handed the chain's input."""
    if isinstance(step := _unbound(step), RunnableSequence):
        return _firsts(step.first)
    adds_error = isinstance(step, RunnableWithFallbacks) and step.exception_key
    if isinstance(step, RunnableParallel | RunnableWithFallbacks) and not adds_error:
        return [first for each in inside(step) for first in _firsts(each)]
    return [step]


def _output_class(step: Model) -> type[BaseModel] | None:
    if isinstance(step, RunnableSequence):
        return _output_class(step.last)
    if isinstance(step, RunnableBindingBase) and not step.custom_output_type:
        return _output_class(step.bound)
    kind: Any = None
    if isinstance(step, output_parsers.PydanticToolsParser):
        kind = step.tools[0] if step.first_tool_only and len(step.tools) == 1 else None
    else:
        with suppress(Exception):  # a step need not know its type
            kind = step.OutputType
    is_class = isinstance(kind, type) and issubclass(kind, BaseModel)
    return kind if is_class and not issubclass(kind, BaseMessage) else None


def check_chain(chain: Model, temperature: float | None) -> None:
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


def _effect(step: Model) -> str | None:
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


def describe_chain(chain: Model, config: RunnableConfig | None) -> dict[str, Any]:
    """Return the chain's models, and a digest of its prompts, schemas and other steps."""
    steps = list(walk(rebuild(chain, lambda model: model, config or {}), hidden=True))
    models = [describe_model(step, config) for step in steps if is_model(step)]
    for model in models:  # a model's own temperature counts, since the first run keeps it
        model["own_temperature"] = model.pop("temperature", None)
    first, *others = models or [{"name": chain.get_name()}]
    outlines = [outline for step in steps if (outline := _outline(step)) is not None]
    return {**first, "others": others, "prompt, schema or steps": digest_with_functions(outlines)}


def _outline(step: Any) -> Any:
    if isinstance(step, RunnableBindingBase):
        return _plain({k: v for k, v in step.kwargs.items() if k not in _INCIDENTAL}) or None
    if isinstance(step, RunnableLambda):
        return describe_function(getattr(step, "func", None) or step.afunc)
    if isinstance(step, RunnableParallel):
        return list(step.steps__)
    if isinstance(step, RunnableSequence | DynamicRunnable):
        return None
    if isinstance(step, BaseLanguageModel):
        return _plain({name: value for name in _SHAPING if (value := vars(step).get(name))})
    if isinstance(
        step, prompts.BasePromptTemplate | output_parsers.BaseLLMOutputParser | RunnablePick
    ):
        return _plain(step)
    # Any other may hold data that changes, such as a retriever's documents.
    return [type(step).__name__, _plain([getattr(step, "__dict__", {}).get(n) for n in _SEARCH])]


def _plain(value: Any) -> Any:
    if isinstance(value, type) and issubclass(value, BaseModel):
        return value.model_json_schema()
    if isinstance(value, BaseModel):
        # Fields at their defaults are left out, so that a newer LangChain changes nothing.
        given = {
            name: _plain(held)
            for name, field in type(value).model_fields.items()
            if name not in _INCIDENTAL + _DERIVED
            if (held := vars(value).get(name)) and held != field.default
        }
        return [type(value).__name__, given]
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, str | int | float | None):
        return value
    is_function = callable(value) and not isinstance(value, Runnable | type)
    return describe_function(value) if is_function else type(value).__name__
