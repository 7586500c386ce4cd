"""What differs from one provider's client to another's. Other files read this table.

A client is known by the name of its class or of a base, so none has to be installed.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal


@dataclass(frozen=True)
class Provider:
    """One row of the table. The defaults are for a client of which nothing is known.

    Attributes:
        seed: The client's name for a seed, if it takes one.
        sdk: Its attributes that hold a part of an SDK which retries a 429.
        retried: The statuses that it retries besides 429, if a call can list them.
    """

    seed: str | None = None
    sdk: tuple[str, ...] = ()
    retried: tuple[int, ...] = ()


UNKNOWN = Provider()

# OpenAI's row also serves Azure, DeepSeek and the other clients that are built on it.
_PROVIDERS = {
    "BaseChatOpenAI": Provider(
        seed="seed", sdk=("client", "async_client", "root_client", "root_async_client")
    ),
    "ChatAnthropic": Provider(sdk=("_client", "_async_client")),
    "ChatBedrockConverse": Provider(),
    "ChatGoogleGenerativeAI": Provider(seed="seed", retried=(408, 500, 502, 503, 504, 529)),
    "ChatGroq": Provider(seed="seed", sdk=("client", "async_client")),
    "ChatMistralAI": Provider(seed="random_seed"),
    "ChatOllama": Provider(seed="seed"),
    "ChatOpenRouter": Provider(seed="seed"),
}


def provider_of(model: object) -> Provider:
    """Return a chat model's row."""
    client: type = type(model)
    return _row(client)


@cache
def _row(client: type) -> Provider:
    names = (base.__name__ for base in client.__mro__)
    return next((_PROVIDERS[name] for name in names if name in _PROVIDERS), UNKNOWN)


Cause = Literal[
    "key", "model", "credit", "permission", "forbidden", "rate", "size", "filter", "length", "reply"
]
"""Why a call failed. `size` is a request that no wait lets pass; `reply` is a malformed one."""

ERRORS: dict[str, Cause] = {
    "ModelRefusalError": "filter",
    # OpenAI and Azure
    "insufficient_quota": "credit",
    "billing_hard_limit_reached": "credit",
    "billing_not_active": "credit",
    "invalid_api_key": "key",
    "model_not_found": "model",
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
