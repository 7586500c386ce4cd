"""What differs from one provider's client to another's. Other files read this table.

A client is known by the name of its class or of a base, so none has to be installed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, Literal

from pydantic.alias_generators import to_snake

from howsure._core.internals import uses_responses_api


@dataclass(frozen=True)
class Provider:
    """One row of the table. The defaults are for a client of which nothing is known.

    Attributes:
        seed: The client's name for a seed, if it takes one.
        mark: The path to what tells draws apart where there is no seed, or the seed is refused.
        binds: Whether a sampling parameter can be an argument of a call, and not only a field.
        whole: The argument that replaces all of the model's sampling parameters.
        marker: What ends a prefix that is to be cached, where the provider needs to be told.
        marks_any_model: Whether that goes for a model whose profile says nothing of caches.
        hides_system: The setting under which the client leaves out system messages.
        sdk: Its attributes that hold a part of an SDK which retries a 429.
        retried: The statuses that it retries besides 429, if a call can list them.
    """

    seed: str | None = None
    mark: tuple[str, ...] = ()
    binds: bool = True
    whole: str | None = None
    marker: Literal["cache_control", "cachePoint"] | None = None
    marks_any_model: bool = False
    hides_system: str | None = None
    sdk: tuple[str, ...] = ()
    retried: tuple[int, ...] = ()


UNKNOWN = Provider()
STOP = ("stop",)

# OpenAI's row also serves Azure, DeepSeek and the other clients that are built on it.
_PROVIDERS = {
    "BaseChatOpenAI": Provider(
        seed="seed", mark=STOP, sdk=("client", "async_client", "root_client", "root_async_client")
    ),
    "ChatAnthropic": Provider(
        mark=STOP, marker="cache_control", marks_any_model=True, sdk=("_client", "_async_client")
    ),
    "ChatBedrockConverse": Provider(
        mark=("request_metadata",), whole="inference_config", marker="cachePoint"
    ),
    "ChatGoogleGenerativeAI": Provider(
        seed="seed",
        mark=STOP,
        hides_system="cached_content",
        retried=(408, 500, 502, 503, 504, 529),
    ),
    "ChatGroq": Provider(seed="seed", mark=STOP, sdk=("client", "async_client")),
    "ChatMistralAI": Provider(seed="random_seed", mark=STOP),
    "ChatOllama": Provider(seed="seed", binds=False, whole="options"),
    "ChatOpenRouter": Provider(seed="seed", mark=STOP),
}
_RESPONSES = replace(_PROVIDERS["BaseChatOpenAI"], seed=None, mark=("extra_body", "metadata"))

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
}


def provider_of(model: object, arguments: Mapping[str, Any] | None = None) -> Provider:
    """Return a chat model's row. A call's arguments can send it to OpenAI's other API."""
    client: type = type(model)
    return _RESPONSES if uses_responses_api(model, arguments or {}) else _row(client)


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
