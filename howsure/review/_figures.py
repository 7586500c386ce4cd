"""Count a queue's reviews. Each count is kept or bounded, so none reads more as the inbox grows."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, func, select

from howsure._gate.case import CaseData
from howsure.review._clock import now
from howsure.review._store import ReviewStore
from howsure.review._tables import reviews, tallies

_c = reviews.c


class Audits(NamedTuple):
    """How many audits found the answer right, found it wrong, or have no verdict either way."""

    right: int = 0
    wrong: int = 0
    undecided: int = 0


class PolicyUse(NamedTuple):
    """What a queue holds of one policy, or with an `id` of `None`, of all plain thresholds.

    Attributes:
        id: The policy's.
        waiting: How many of its reviews and audits are open.
        audits: Those of the answers that it accepted.
        last_used: When its latest review or audit was queued.
    """

    id: str | None
    waiting: int
    audits: Audits
    last_used: datetime


def policies_in(store: ReviewStore) -> list[PolicyUse]:
    """Return the policies that have queued something, the latest first."""
    own = select(tallies).where(tallies.c.queue == store.queue)
    with store.database.connect() as connection:
        rows = connection.execute(own.order_by(tallies.c.last_used.desc())).all()
    return [
        PolicyUse(
            r.policy_id or None, r.waiting, Audits(r.right, r.wrong, r.undecided), r.last_used
        )
        for r in rows
    ]


def latest_case(store: ReviewStore, policy_id: str) -> CaseData | None:
    """Return a policy's latest case, which says what it promised."""
    latest = store.select(_c.policy_id == policy_id).order_by(_c.created_at.desc()).limit(1)
    return next((review.case for review in store.fetch(latest)), None)


def count_waiting(store: ReviewStore, ages: Sequence[timedelta], at_most: int) -> list[int]:
    """Count the open reviews that are younger than each of some rising ages, and then the rest."""
    bounds = [None, *(now() - age for age in ages), None]
    return [
        _count(
            store,
            _c.created_at,
            at_most,
            _c.status == "open",
            *([_c.created_at <= newest] if newest else []),
            *([_c.created_at > oldest] if oldest else []),
        )
        for newest, oldest in pairwise(bounds)
    ]


def oldest_waiting(store: ReviewStore) -> datetime | None:
    """Return when the oldest open review was queued."""
    query = select(func.min(_c.created_at)).where(_c.queue == store.queue, _c.status == "open")
    with store.database.connect() as connection:
        oldest: datetime | None = connection.scalar(query)
    return oldest


def count_closed(store: ReviewStore, within: timedelta, at_most: int) -> int:
    """Count the reviews that have lately left the queue."""
    return _count(store, _c.decided_at, at_most, _c.decided_at > now() - within)


def _count(
    store: ReviewStore, time: Column[Any], at_most: int, *conditions: ColumnElement[bool]
) -> int:
    """The order of a time keeps the planner to that time's index."""
    found = select(time).where(_c.queue == store.queue, *conditions).order_by(time)
    return store.count(found, at_most)
