"""Describe a chain for a policy or a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.output_parsers import BaseLLMOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import (
    Runnable,
    RunnableConfig,
    RunnableLambda,
    RunnableParallel,
    RunnablePick,
    RunnableSequence,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from pydantic import BaseModel

from howsure._core.functions import describe_function
from howsure._core.policy import digest
from howsure._model.chain.steps import Step, is_model, rebuild, walk
from howsure._model.description import describe_model, name_of

_SHAPING = ("format", "response_format", "stop", "stop_sequences", "model_kwargs", "system")
_SEARCH = ("search_type", "search_kwargs", "k")
# Keys rotate and traces are renamed while the replies stay the same.
_INCIDENTAL = ("extra_headers", "headers", "api_key", "metadata", "tags", "name", "id", "user")
_DERIVED = ("input_types",)


def describe_chain(chain: Step, config: RunnableConfig | None) -> dict[str, Any]:
    """Return the chain's models, and a digest of its prompts, schemas and other steps."""
    steps = list(_steps(chain, config))
    models = [describe_model(step, config) for step in steps if is_model(step)]
    for model in models:  # the first run keeps it, whatever the samples use
        model["own_temperature"] = model.pop("temperature", None)
    first, *others = models or [{"name": chain.get_name()}]
    outlines = [outline for step in steps if (outline := _outline(step)) is not None]
    return {**first, "others": others, "prompt, schema or steps": digest(outlines)}


def name_of_chain(chain: Step, config: RunnableConfig) -> str:
    """Return the name in that description, which is its first model's."""
    names = (name_of(step, config) for step in _steps(chain, config) if is_model(step))
    return next(names, None) or chain.get_name()


def _steps(chain: Step, config: RunnableConfig | None) -> Iterator[Step]:
    return walk(rebuild(chain, lambda model: model, config or {}), hidden=True)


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
    if isinstance(step, BasePromptTemplate | BaseLLMOutputParser | RunnablePick):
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
