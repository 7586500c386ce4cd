"""Who is working on which review. A lease keeps reviewers apart, and forbids no decision."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from howsure.review._clock import now
from howsure.review._queries import Waiting
from howsure.review._review import Review
from howsure.review._schema import leases
from howsure.review._store import ReviewStore

_c = leases.c
_SKIPPED_FOR = timedelta(hours=1)


class Reviewer(NamedTuple):
    """Someone who holds one review at a time. The key tells two of the same name apart."""

    key: str
    name: str | None

    @classmethod
    def named(cls, name: str) -> "Reviewer":
        """Return the reviewer whose name nobody shares."""
        return cls(f"name:{name}", name)


@dataclass(frozen=True)
class Leases:
    """The leases on one queue, which are given one at a time."""

    store: ReviewStore

    def take_next(
        self, reviewer: Reviewer, metadata: Mapping[str, Any] | None, lease: float
    ) -> Review | None:
        """Hold the review that someone has, or else the first that is free for them."""
        waiting = Waiting(self.store, metadata)
        is_own = _c.holder == reviewer.key
        leased = select(_c.id).where(_c.queue == self.store.queue)
        free = waiting.ids().where(waiting.id.not_in(leased.where(is_own | ~_c.is_skipped)))
        while True:
            with self._locked() as connection:
                id = connection.scalar(leased.where(is_own, ~_c.is_skipped))
                still = waiting.ids().where(waiting.id == id).order_by(None)
                id = (id and connection.scalar(still)) or connection.scalar(free.limit(1))
                if id is None:
                    return None
                self._hold(connection, reviewer, id, lease)
            if (review := self.store.find(id)) and review.status == "open":
                return review
            self.release(id, skip=True)  # it was decided in that instant

    def take(self, reviewer: Reviewer, id: str, lease: float, *, displace: bool = True) -> Reviewer:
        """Hold a given review, or renew its lease, unless it is another's. Returns who has it.

        It takes the place of any other that the reviewer holds, or without `displace` yields to it.
        """
        with self._locked() as connection:
            holders = self._holders(connection)
            holder = holders.pop(id, reviewer)
            has_another = any(other.key == reviewer.key for other in holders.values())
            if holder.key == reviewer.key and (displace or not has_another):
                self._hold(connection, reviewer, id, lease)
        return holder

    def release(self, id: str, *, skip: bool = False) -> None:
        """Free a review from whoever has it."""
        held = [_c.queue == self.store.queue, _c.id == id, ~_c.is_skipped]
        skipped = leases.update().values(is_skipped=True, until=now() + _SKIPPED_FOR)
        with self._locked() as connection:
            connection.execute((skipped if skip else leases.delete()).where(*held))

    def skip(self, reviewer: Reviewer, id: str) -> None:
        """Leave a review to others, whether or not the reviewer holds it."""
        own = {"queue": self.store.queue, "holder": reviewer.key, "id": id}
        row = {"name": reviewer.name, "until": now() + _SKIPPED_FOR, "is_skipped": True}
        with self._locked() as connection:
            connection.execute(leases.delete().filter_by(**own))
            connection.execute(leases.insert().values(**own, **row))

    def skipped_by(self, reviewer: Reviewer) -> set[str]:
        """Return the ids of the reviews that someone has lately skipped."""
        own = select(_c.id).filter_by(queue=self.store.queue, holder=reviewer.key, is_skipped=True)
        return {row.id for row in self.store.database.rows(own.where(_c.until > now()))}

    def holders(self) -> dict[str, Reviewer]:
        """Return who has each review that is held, by its id."""
        with self.store.database.connect() as connection:
            return self._holders(connection)

    def _holders(self, connection: Connection) -> dict[str, Reviewer]:
        held = select(leases).where(_c.queue == self.store.queue, _c.until > now(), ~_c.is_skipped)
        return {row.id: Reviewer(row.holder, row.name) for row in connection.execute(held)}

    def _hold(self, connection: Connection, reviewer: Reviewer, id: str, lease: float) -> None:
        own = {"queue": self.store.queue, "holder": reviewer.key}
        connection.execute(leases.delete().filter_by(**own).where(~_c.is_skipped | (_c.id == id)))
        until = now() + timedelta(seconds=lease)
        row = {"id": id, "name": reviewer.name, "until": until, "is_skipped": False}
        connection.execute(leases.insert().values(**own, **row))

    @contextmanager
    def _locked(self) -> Iterator[Connection]:
        queue = self.store.queue
        with self.store.database.transaction(f"claims:{queue}") as connection:
            connection.execute(leases.delete().where(_c.queue == queue, _c.until <= now()))
            yield connection
