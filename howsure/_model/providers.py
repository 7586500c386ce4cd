"""What differs from one provider's client to another's. Other files read this table.

A client is known by the name of its class or of a base, so none has to be installed.
"""

from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Provider:
    """One row of the table. The defaults are for a client of which nothing is known.

    Attributes:
        seed: The client's name for a seed, if it takes one.
    """

    seed: str | None = None


UNKNOWN = Provider()

# OpenAI's row also serves Azure, DeepSeek and the other clients that are built on it.
_PROVIDERS = {
    "BaseChatOpenAI": Provider(seed="seed"),
    "ChatAnthropic": Provider(),
    "ChatBedrockConverse": Provider(),
    "ChatGoogleGenerativeAI": Provider(seed="seed"),
    "ChatGroq": Provider(seed="seed"),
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
