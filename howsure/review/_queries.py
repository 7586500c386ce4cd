"""Pages of reviews, and figures about them. Only a search reads more as the inbox grows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Text, cast, func, literal, select, true, tuple_

from howsure._gate.case import CaseData
from howsure.review._clock import now
from howsure.review._review import Review
from howsure.review._rows import COLUMNS, folded, storable, tags_of
from howsure.review._schema import reviews, tags, tallies
from howsure.review._store import Query, ReviewStore, unexpired

_c = reviews.c
_BATCH = 500
_FEW = 100
_SHORT_ID = 8
_IN_USE = timedelta(days=1)
_CURSOR = tuple_(_c.decided_at, _c.id)


class Cursor(NamedTuple):
    """A review's place in the order of decision."""

    decided_at: datetime
    id: str


class Waiting:
    """The open reviews whose metadata has some values, in the order in which they are offered."""

    def __init__(self, store: ReviewStore, metadata: Mapping[str, Any] | None = None) -> None:
        if not isinstance(metadata, Mapping | None):
            raise TypeError(f"metadata is a dict of values, not {type(metadata).__name__}")
        self._store, self._tags = store, tags_of(store.queue, metadata or {})
        if len(self._tags) > 1:  # the rarest tag leads, and the others are looked up
            pairs = [{key: value} for key, value in (metadata or {}).items()]
            counts = [Waiting(store, pair).count(_FEW) for pair in pairs]
            self._tags = [tag for _, tag in sorted(zip(counts, self._tags, strict=True))]
        self._table = tags if self._tags else reviews
        self._order = [self._table.c[name] for name in ("rank", "created_at", "id")]
        self.id = self._table.c.id

    def ids(self) -> Query:
        """Return the query for their ids."""
        query: Query = select(self.id).where(unexpired(self._table)).order_by(*self._order)
        if not self._tags:
            return query.where(_c.queue == self._store.queue, _c.status == "open")
        for tag in self._tags[1:]:
            other = tags.alias()  # not by EXISTS, with which PostgreSQL may lead with this one
            found = select(other.c.id).where(other.c.id == self.id, other.c.tag == tag)
            query = query.where(found.scalar_subquery().is_not(None))
        return query.where(tags.c.tag == self._tags[0])

    def page(self, limit: int, after: Review | None = None) -> list[Review]:
        """Return those that follow a review."""
        ids = self.ids().limit(limit)
        if after is not None:
            place = (-after.priority, after.created_at, after.id)
            values = (literal(v, column.type) for v, column in zip(place, self._order, strict=True))
            ids = ids.where(tuple_(*self._order) > tuple_(*values))
        found = self._store.fetch(select(*COLUMNS).where(_c.id.in_(ids.correlate(None))))
        return sorted(found, key=lambda review: (-review.priority, review.created_at, review.id))

    def count(self, at_most: int) -> int:
        """Count them, and stop at a bound."""
        return self._store.count(self.ids(), at_most)


def decided_page(
    store: ReviewStore, limit: int, after: Review | None, search: str, last: Cursor | None = None
) -> list[Review]:
    """Return the decided reviews that hold every word of a search, newest first.

    A search has no index. It reads until it has a page, or has read the `last` review.
    """
    if not isinstance(search, str):
        raise TypeError(f"search is text, not {type(search).__name__}")
    words = dict.fromkeys(storable(search).split())
    query = _newest_first(store, after).where(*map(_found_by, words))
    return store.fetch((query.where(_cursor(last) <= _CURSOR) if last else query).limit(limit))


def end_of_stretch(store: ReviewStore, size: int, after: Review | None) -> Cursor | None:
    """Return the last of so many decided reviews, newest first, unless none comes after it."""
    cursors = _newest_first(store, after).with_only_columns(_c.decided_at, _c.id)
    found = store.database.rows(cursors.offset(size - 1).limit(2))
    return Cursor(*found[0]) if len(found) == 2 else None


def verdicts(store: ReviewStore) -> Iterator[Review]:
    """Yield every review with a person's final decision, in order, a batch at a time."""
    is_verdict = _c.decision.is_not(None) & (_c.status != "undoable") & ~_c.expired
    query = store.select(_c.decided_at.is_not(None), is_verdict)
    query = query.order_by(_c.decided_at, _c.id).limit(_BATCH)
    batch = store.fetch(query)
    while batch:
        yield from batch
        batch = store.fetch(query.where(_cursor(batch[-1]) < _CURSOR))


def _newest_first(store: ReviewStore, after: Review | None) -> Query:
    if after is not None and after.decided_at is None:
        raise LookupError(f"review {after.id[:8]} is not decided, so no page follows it")
    is_older = _c.decided_at.is_not(None) if after is None else _cursor(after) > _CURSOR
    return store.select(is_older).order_by(_c.decided_at.desc(), _c.id.desc())


def _cursor(review: Review | Cursor) -> ColumnElement[Any]:
    return tuple_(literal(review.decided_at, _c.decided_at.type), literal(review.id))


def _found_by(word: str) -> ColumnElement[bool]:
    """Ids are not searched as text, since any short number occurs in many of them."""
    found = _c.search_text.contains(folded(word), autoescape=True) | (_c.thread_id == word)
    if "=" in word:  # as the queue filters; the stored JSON ends a text with a quote
        key, value = map(json.dumps, word.split("=", 1))
        stored = cast(_c.metadata, Text)
        for start in (value[:-1], value[1:-1]):
            found |= stored.icontains(f"{key}: {start}", autoescape=True)
    return found | _c.id.startswith(word, autoescape=True) if len(word) >= _SHORT_ID else found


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
        drifted: Whether its recent audits have set off the alarm.
    """

    id: str | None
    waiting: int
    audits: Audits
    last_used: datetime
    drifted: bool


def policies_in(store: ReviewStore) -> list[PolicyUse]:
    """Return the policies that have queued something, the latest first."""
    own = select(tallies).where(tallies.c.queue == store.queue)
    return [
        PolicyUse(
            r.policy_id or None,
            r.waiting,
            Audits(r.right, r.wrong, r.undecided),
            r.last_used,
            r.drifted,
        )
        for r in store.database.rows(own.order_by(tallies.c.last_used.desc()))
    ]


def drifting(store: ReviewStore) -> list[PolicyUse]:
    """Return the policies whose alarm is on, but for those that have gone out of use."""
    uses = policies_in(store)
    return [use for use in uses if use.drifted and uses[0].last_used - use.last_used < _IN_USE]


def audits_of(store: ReviewStore, policy_id: str | None, correct: bool | None) -> list[Review]:
    """Return a policy's last few audits that were found wrong, or with `None` that are open."""
    found = _c.status == "open" if correct is None else _c.correct.is_(correct)
    own = store.select(_c.policy_id == policy_id, _c.kind == "audit", found)
    return store.fetch(own.order_by(_c.created_at.desc()).limit(5))


def latest_case(store: ReviewStore, policy_id: str) -> CaseData | None:
    """Return a policy's latest case, which says what it promised even if it was erased."""
    own = select(*COLUMNS).where(_c.queue == store.queue, _c.policy_id == policy_id)
    latest = own.order_by(_c.created_at.desc()).limit(1)
    return next((review.case for review in store.fetch(latest)), None)


def count_waiting(store: ReviewStore, ages: Sequence[timedelta], at_most: int) -> list[int]:
    """Count the open reviews that are younger than each of some rising ages, and then the rest."""
    bounds = [now() - age for age in ages]
    ends = [true(), *(_c.created_at <= bound for bound in bounds)]
    starts = [*(_c.created_at > bound for bound in bounds), true()]
    spans = zip(ends, starts, strict=True)
    return [_count(store, _c.created_at, at_most, _c.status == "open", *span) for span in spans]


def oldest_waiting(store: ReviewStore) -> datetime | None:
    """Return when the oldest open review was queued."""
    query = select(func.min(_c.created_at)).where(_c.queue == store.queue, _c.status == "open")
    oldest: datetime | None = store.database.scalar(query)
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
