"""Count a queue's reviews. Each count reads an index, and none reads the cases."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, func, select

from howsure.nodes.gate.cases import Case
from howsure.review._clock import now
from howsure.review._store import ReviewStore
from howsure.review._tables import reviews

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
        audits: Those of the answers that it accepted.
        last_used: When its latest review or audit was queued.
        latest: The conditions that find that one.
    """

    id: str | None
    audits: Audits
    last_used: datetime
    latest: Sequence[ColumnElement[bool]]


def policies_in(store: ReviewStore) -> list[PolicyUse]:
    """Return the policies that have queued something, the latest first."""
    group = (_c.kind, _c.policy_id, _c.correct)
    figures = func.count().label("size"), func.max(_c.created_at).label("latest")
    query = select(*group, *figures).where(_c.queue == store.queue).group_by(*group)
    groups: dict[str | None, list[Row[*tuple[Any, ...]]]] = defaultdict(list)
    with store.database.connect() as connection:
        for row in connection.execute(query):
            groups[row.policy_id].append(row)
    uses = []
    for id, rows in groups.items():
        sizes = {row.correct: row.size for row in rows if row.kind == "audit"}
        audits = Audits(*(sizes.get(correct, 0) for correct in (True, False, None)))
        last = max(rows, key=lambda row: row.latest)
        found = [
            c == value
            for c, value in zip((*group, _c.created_at), (*last[:3], last.latest), strict=True)
        ]
        uses.append(PolicyUse(id, audits, last.latest, found))
    return sorted(uses, key=lambda use: use.last_used, reverse=True)


def latest_case(store: ReviewStore, use: PolicyUse) -> Case | None:
    """Return a policy's latest case, which says what it promised, unless that was just decided."""
    return next((review.case for review in store.fetch(store.select(*use.latest).limit(1))), None)


def count_waiting(store: ReviewStore, ages: Sequence[timedelta]) -> list[int]:
    """Count the open reviews that are younger than each of some rising ages, and then the rest."""
    bounds = [None, *(now() - age for age in ages), None]
    return [
        _count(
            store,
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


def count_closed(store: ReviewStore, within: timedelta) -> int:
    """Count the reviews that have lately left the queue."""
    return _count(store, _c.decided_at > now() - within)


def _count(store: ReviewStore, *conditions: ColumnElement[bool]) -> int:
    query = select(func.count()).select_from(reviews).where(_c.queue == store.queue, *conditions)
    with store.database.connect() as connection:
        return connection.scalar(query) or 0
