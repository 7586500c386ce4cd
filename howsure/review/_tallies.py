"""Running counts for each policy, which change in the same transaction as its reviews."""

from collections import Counter

from sqlalchemy import Connection, func, select

from howsure.review._review import Review, Status
from howsure.review._rows import insert_into
from howsure.review._tables import reviews, tallies

_VERDICTS = {True: "right", False: "wrong", None: "undecided"}


def count_move(
    connection: Connection,
    queue: str,
    review: Review,
    was: Status | None,
    correct: tuple[bool | None, bool | None],
) -> None:
    """Count a review's new status. `correct` is its verdict before and after."""
    change = Counter(waiting=(review.status == "open") - (was == "open"))
    if review.kind == "audit":
        change[_VERDICTS[correct[0]]] -= was is not None
        change[_VERDICTS[correct[1]]] += 1
    if not any(change.values()):
        return
    key = {"queue": queue, "policy_id": review.case["estimate"].get("policy_id") or ""}
    used = {"last_used": review.created_at}
    sums = {name: tallies.c[name] + step for name, step in change.items()}
    first = insert_into(connection, tallies).values(**key, **used, **change)
    connection.execute(
        first.on_conflict_do_update(index_elements=key, set_=sums if was else sums | used)
    )


def recount(connection: Connection) -> None:
    """Count all the reviews anew."""
    c = reviews.c
    audits = {
        name: func.count().filter(c.kind == "audit", c.correct.is_(correct))
        for correct, name in _VERDICTS.items()
    }
    figures = {
        "queue": c.queue,
        "policy_id": func.coalesce(c.policy_id, ""),
        "last_used": func.max(c.created_at),
        "waiting": func.count().filter(c.status == "open"),
        **audits,
    }
    counted = select(*figures.values()).group_by(c.queue, c.policy_id)
    connection.execute(tallies.delete())
    connection.execute(tallies.insert().from_select(list(figures), counted))
