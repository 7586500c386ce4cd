"""A loopback server that speaks the providers' chat protocols, and their real clients."""

from tests.provider_server.clients import CLIENTS, DECIDERS
from tests.provider_server.formats import Reply
from tests.provider_server.requests import but_sampling, markers, offered, prompt, sent
from tests.provider_server.server import ProviderServer

__all__ = [
    "CLIENTS",
    "DECIDERS",
    "ProviderServer",
    "Reply",
    "but_sampling",
    "markers",
    "offered",
    "prompt",
    "sent",
]
