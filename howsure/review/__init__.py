"""The review inbox: where unsure answers wait for a person."""

from howsure.review._application import review_app
from howsure.review._database import InboxUnavailableError
from howsure.review._inbox import Inbox
from howsure.review._review import AlreadyDecidedError, Resumed, Review

__all__ = [
    "AlreadyDecidedError",
    "Inbox",
    "InboxUnavailableError",
    "Resumed",
    "Review",
    "review_app",
]
