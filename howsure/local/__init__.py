"""Models that run in this process, with no key and no server: one chats, and one verifies."""

from howsure.local._model import LocalChatModel
from howsure.local._verifier import LocalVerifier

__all__ = ["LocalChatModel", "LocalVerifier"]
