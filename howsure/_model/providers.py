"""What differs from one provider's client to another's. Other files read this table.

A client is known by the name of its class or of a base, so none has to be installed.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel
from pydantic.alias_generators import to_snake

from howsure._core.internals import uses_responses_api

STOP = ("stop",)
# The names that clients and their providers have for one kind of parameter.
_KINDS = {
    "extras": (
        *("model_kwargs", "extra_body", "options", "generation_config", "inference_config"),
        *("additional_model_request_fields", "output_config", "text"),
    ),
    "format": (
        *("format", "response_format", "output_format", "text_format"),
        *("response_mime_type", "response_schema", "response_json_schema"),
    ),
    "stop": ("stop", "stop_sequences"),
    "seed": ("seed", "random_seed"),
    "tool option": ("tools", "tool_choice", "parallel_tool_calls"),
    # What a request adds to on the server. An earlier response's id only reads, so it is not here.
    "history": ("conversation", "conversation_id", "thread"),
    "workspace": ("container", "reuse_last_container", "mcp_servers"),
}
_CLAUDE = re.compile(r"claude-([a-z]+)-(?:latest|(\d\d?)(?:[-.](\d\d?))?(?!\d))")
_GPT = re.compile(r"GPT-(\d+)")
Cause = Literal[
    "key",
    "model",
    "missing",  # a 404 that does not say whether it is of the model
    "credit",
    "permission",
    "forbidden",
    "rate",
    "size",  # a request that no wait lets pass
    "filter",
    "length",
    "reply",  # a malformed one
]
"""Why a call failed."""
ERRORS: dict[str, Cause] = {
    "ModelRefusalError": "filter",
    # OpenAI and Azure
    "insufficient_quota": "credit",
    "billing_hard_limit_reached": "credit",
    "billing_not_active": "credit",
    "invalid_api_key": "key",
    "model_not_found": "model",
    "DeploymentNotFound": "model",
    "unsupported_country_region_territory": "permission",
    "request too large for": "size",
    "rate_limit_exceeded": "rate",
    "content_filter": "filter",
    "content_policy_violation": "filter",
    "image_content_policy_violation": "filter",
    "bio_policy": "filter",
    "invalid prompt: (your prompt was flagged|we.ve limited access)": "filter",
    "azure has not provided the response due to a content filter": "filter",
    "ContentFilterFinishReasonError": "filter",
    "LengthFinishReasonError": "length",
    # Anthropic
    "your credit balance is too low": "credit",
    "you have reached your specified (workspace )?api usage limits": "credit",
    "enforced_spend_limit_reached": "credit",
    "contract_spend_limit_reached": "credit",
    "linked_organization_spend_limit_reached": "credit",
    "output blocked by content filtering": "filter",
    # Gemini
    "API_KEY_INVALID": "key",
    "api key (not valid|expired)": "key",
    "DefaultCredentialsError": "key",
    "user location is not supported": "permission",
    "SERVICE_DISABLED": "permission",
    # Bedrock
    "UnrecognizedClientException": "key",
    "ExpiredTokenException": "key",
    "InvalidSignatureException": "key",
    "NoCredentialsError": "key",
    "AccessDeniedException": "permission",
    "ResourceNotFoundException": "model",
    "the provided model identifier is invalid": "model",
    r"invocation of model id \S+ with on-demand throughput": "model",
    "ThrottlingException": "rate",
    # Groq
    "model_decommissioned": "model",
    "blocked_api_access": "credit",
    "tool_use_failed": "reply",
    "json_validate_failed": "reply",
    "output_parse_failed": "reply",
    # Mistral, DeepSeek, OpenRouter and LiteLLM's gateway
    "invalid_model": "model",
    "model not exist": "model",
    "content exists risk": "filter",
    r"\S+ is not a valid model id": "model",
    "flagged_input": "filter",
    "budget_exceeded": "credit",
}
"""The errors that their status does not explain. The first row that fits counts.

Every row holds for every client, since a gateway passes one provider's errors to another's client.
A word is a code, or the name of a field or a class. A phrase is how the provider's message starts.
"""


@dataclass(frozen=True)
class Provider:
    """One row of the table. The defaults are for a client of which nothing is known.

    Attributes:
        seed: The client's name for a seed, if it takes one.
        nonce: Where a random value can tell draws apart, if there is no seed or it is refused.
        binds: Whether a sampling parameter can be an argument of a call, and not only a field.
        whole: The argument that replaces all of the model's sampling parameters.
        marker: What ends a prefix that is to be cached, where the provider needs to be told.
        marks_any_model: Whether that goes for a model whose profile says nothing of caches.
        prefills: Whether a closing assistant message is continued or refused, and not answered.
        hides_system: The setting under which the client leaves out system messages.
        sdk: Its attributes that hold a part of an SDK which retries a 429.
        retried: The statuses that it retries besides 429, if a call can list them.
        returns_broken_streams: Whether a stream that ends early comes back as if it were whole.
        traced_as: Its `ls_provider`, if its row is needed for a model that only callbacks show.
        is_embedded: Whether it runs in this process.
    """

    seed: str | None = None
    nonce: tuple[str, ...] = ()
    binds: bool = True
    whole: str | None = None
    marker: Literal["cache_control", "cachePoint", "prompt_cache_breakpoint"] | None = None
    marks_any_model: bool = False
    prefills: bool = True
    hides_system: str | None = None
    sdk: tuple[str, ...] = ()
    retried: tuple[int, ...] = ()
    returns_broken_streams: bool = False
    traced_as: str | None = None
    is_embedded: bool = False


UNKNOWN = Provider(prefills=False)

# OpenAI's row also serves Azure, DeepSeek and the other clients that are built on it.
_PROVIDERS = {
    "BaseChatOpenAI": Provider(
        seed="seed",
        nonce=STOP,
        marker="prompt_cache_breakpoint",
        prefills=False,
        sdk=("client", "async_client", "root_client", "root_async_client"),
    ),
    "ChatAnthropic": Provider(
        nonce=STOP, marker="cache_control", marks_any_model=True, sdk=("_client", "_async_client")
    ),
    "ChatBedrockConverse": Provider(
        nonce=("request_metadata",), whole="inference_config", marker="cachePoint"
    ),
    "ChatGoogleGenerativeAI": Provider(
        seed="seed",
        nonce=STOP,
        hides_system="cached_content",
        retried=(408, 500, 502, 503, 504, 529),
    ),
    "ChatGroq": Provider(seed="seed", nonce=STOP, sdk=("client", "async_client")),
    "ChatMistralAI": Provider(seed="random_seed", nonce=STOP),
    "ChatOllama": Provider(
        seed="seed", binds=False, whole="options", returns_broken_streams=True, traced_as="ollama"
    ),
    "ChatOpenRouter": Provider(seed="seed", nonce=STOP),
    "GoogleGenAIClassifier": Provider(),
    "OpenAIClassifier": Provider(sdk=("_client", "_async_client")),
    "LocalChatModel": Provider(prefills=False, is_embedded=True),
}
_RESPONSES = replace(_PROVIDERS["BaseChatOpenAI"], seed=None, nonce=("extra_body", "metadata"))


def provider_of(model: object, arguments: Mapping[str, Any] | None = None) -> Provider:
    """Return a chat model's row. A call's arguments can send it to OpenAI's other API."""
    client: type = type(model)
    return _RESPONSES if uses_responses_api(model, arguments or {}) else _row(client)


def traced_provider(name: str | None) -> Provider:
    """Return the row of a model by the `ls_provider` that callbacks are shown."""
    return next((row for row in _PROVIDERS.values() if name and row.traced_as == name), UNKNOWN)


def guards_reasoning(name: str) -> bool:
    """Say whether a model may refuse to write out its reasoning: Claude from 5, bar Sonnet 5."""
    if not (found := _CLAUDE.search(name.lower())):
        return False
    family, major, minor = found.groups()
    first = (5, 1) if family == "sonnet" else (5, 0)
    return major is None or (int(major), int(minor or 0)) >= first


def reasoning_efforts(model: BaseChatModel, arguments: Mapping[str, Any]) -> list[str]:
    """Return the efforts that a GPT model takes, if it is set to reason, and otherwise none.

    While it reasons, it takes neither a temperature nor a request for token probabilities.
    """
    profile = model.profile or {}
    if not (found := _GPT.match(profile.get("name", ""))):
        return []
    given = (
        place.get("reasoning_effort") or (place.get("reasoning") or {}).get("effort")
        for held in (arguments, vars(model))
        for place in places(held)
    )
    default = profile.get("reasoning_effort_default", "none" if int(found[1]) < 6 else None)
    is_off = next(filter(None, given), default) == "none"
    return [] if is_off else profile.get("reasoning_effort_levels", [])


@lru_cache(maxsize=1024)
def kind_of(name: object) -> str:
    """Return the kind of a parameter, in either spelling: `topK` is `top_k`. Most are their own."""
    spelt = to_snake(str(name))
    return next((kind for kind, names in _KINDS.items() if spelt in names), spelt)


def places(parameters: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield some parameters, and each set of further ones inside them."""
    yield parameters
    for name, value in parameters.items():
        if value and kind_of(name) == "extras" and isinstance(value, Mapping):
            yield from places(value)


@cache
def _row(client: type) -> Provider:
    names = (base.__name__ for base in client.__mro__)
    return next((_PROVIDERS[name] for name in names if name in _PROVIDERS), UNKNOWN)
