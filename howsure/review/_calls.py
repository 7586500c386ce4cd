"""The record of gated calls that have started, by which none runs twice.

A call's row is written before its tool starts. Its lock says only whether the process that
started it is still at work, so a lost lock sends the call to a person and never runs it again.
"""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import ensure_config
from pydantic_core import to_jsonable_python
from sqlalchemy import func, select
from typing_extensions import override

from howsure._core.tools import CallData
from howsure._gate.case import calls_in
from howsure._gate.decisions import remaining
from howsure._gate.gate import Execution, Executions, thread_of
from howsure.parsers.types.calls import same_value
from howsure.review._clock import now
from howsure.review._rows import insert_into
from howsure.review._schema import calls, reviews
from howsure.review._store import ReviewStore

_c = calls.c
_TURN_DIGITS = 16  # at the start of a batch's name


class CallLog(Executions):
    """The calls of one queue."""

    def __init__(self, store: ReviewStore) -> None:
        self._store, self._database = store, store.database

    @override
    def lock(self, key: str) -> AbstractContextManager[bool]:
        return self._database.lock(f"call:{key}", alone=True)

    @override
    def start(self, key: str, batch: str, call: ToolCall, review_id: str | None) -> bool:
        row = {
            "key": key,
            "queue": self._store.queue,
            "thread_id": thread_of(ensure_config()),
            "batch": batch,
            "review_id": review_id,
            "call": {
                "id": call["id"],
                "name": call["name"],
                "args": to_jsonable_python(
                    call["args"], serialize_unknown=True, inf_nan_mode="strings"
                ),
            },
            "status": "started",
            "attempts": 1,
            "started_at": now(),
        }
        again = {"status": "started", "attempts": _c.attempts + 1, "text": None}
        with self._database.connect() as connection:
            insert = insert_into(connection, calls).values(row)
            upsert = insert.on_conflict_do_update(
                index_elements=["key"], set_=again, where=_c.status == "cleared"
            )
            is_new = connection.execute(upsert.returning(_c.key)).first() is not None
        if is_new:
            self._show(review_id)
        return is_new

    @override
    def change(self, key: str, attempt: int | None, **values: Any) -> int | None:
        is_same = [] if attempt is None else [_c.attempts == attempt]
        update = calls.update().where(_c.key == key, _c.status != "finished", *is_same)
        update = update.returning(_c.review_id, _c.attempts)
        with self._database.connect() as connection:
            row = connection.execute(update.where(~_c.erased).values(values)).first()
            # A call that was erased while it ran keeps no result.
            row = row or connection.execute(update.values(status=values["status"])).first()
        if row is None:
            return None
        self._show(row.review_id)
        return int(row.attempts)

    @override
    def of_batch(self, batch: str) -> list[Execution]:
        query = select(*(_c[name] for name in Execution._fields)).where(_c.batch == batch)
        return [Execution(*row) for row in self._database.rows(query.order_by(_c.started_at))]

    @override
    def in_doubt(self, answered: Mapping[str, list[str]], cut_off: list[str]) -> list[CallData]:
        if (thread_id := thread_of(ensure_config())) is None:
            return []
        r = reviews.c
        is_left = r.status.in_(("open", "undoable", "decided", "dropped")) & (r.kind == "review")
        left = self._store.fetch(self._store.select(r.thread_id == thread_id, is_left))
        turns = [*cut_off, *(each.case.get("batch", "")[:_TURN_DIGITS] for each in left)]
        turn = func.substr(_c.batch, 1, _TURN_DIGITS)
        query = select(_c.call, _c.status, turn).where(
            _c.queue == self._store.queue,
            _c.thread_id == thread_id,
            _c.status != "cleared",
            (_c.status != "finished") | turn.in_(turns),
        )
        return [
            call
            for call, status, name in self._database.rows(query)
            if status != "finished" or call["id"] not in answered.get(name, ())
        ]

    @override
    def queued(self, review_ids: Iterable[str]) -> list[CallData]:
        thread_id, r = thread_of(ensure_config()), reviews.c
        own = (r.thread_id == thread_id) if thread_id else r.id.in_(list(review_ids))
        waiting = self._store.still(("open", "undoable"), own, r.kind == "queued")
        return [call for review in waiting for call in calls_in(review.case)]

    def _show(self, review_id: str | None) -> None:
        """Put on a review what has come of its calls."""
        if review_id is None or (review := self._store.find(review_id)) is None or review.erased:
            return
        # They run side by side, so the order in which they start is not the reply's.
        made = (review.decision and remaining(calls_in(review.case), review.decision)) or []
        query = select(_c.call, _c.status, _c.text).where(_c.review_id == review_id)
        with self._database.transaction(f"results:{review_id}") as connection:
            results = [
                {"name": call["name"], "args": call["args"], "status": status, "text": text}
                for call, status, text in connection.execute(query.order_by(_c.started_at))
                if status != "cleared"
            ]
            results.sort(key=lambda result: _position(result, made))
            own = reviews.update().where(reviews.c.id == review_id, ~reviews.c.erased)
            connection.execute(own.values(results=results))


def _position(result: CallData, made: list[CallData]) -> int:
    call = {"name": result["name"], "args": result["args"]}
    return next((at for at, each in enumerate(made) if same_value(each, call)), len(made))
