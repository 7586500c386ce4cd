"""A review as a row, and what is kept beside it so that it can be found and counted."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from hashlib import sha256
from typing import Any

from sqlalchemy import Connection, Row, Table, func, select
from sqlalchemy.dialects import postgresql, sqlite

from howsure._core.display import as_text
from howsure._gate.decisions import OUTCOMES, separate
from howsure._walk import drift_alarm
from howsure.review._review import Review, Status, is_correct
from howsure.review._schema import leases, reviews, samples, tags, tallies, walks

_RENAMED = {"case": reviews.c.case_data, "priority": 0 - reviews.c.rank}
COLUMNS = [
    _RENAMED[f.name].label(f.name) if f.name in _RENAMED else reviews.c[f.name]
    for f in fields(Review)
]
_ACCENTS = re.compile("[\u0300-\u036f]")
_WATCHED = 1000  # audits, after which an alarm that has not come again is over
_VERDICTS = {True: "right", False: "wrong", None: "undecided"}


def to_review(row: Row[*tuple[Any, ...]]) -> Review:
    """Return the review in a row that begins with `COLUMNS`."""
    return Review(*row[: len(COLUMNS)])


def insert_into(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Return an INSERT that can be told what to do on a conflict."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def storable(text: str) -> str:
    """Return text without the NULs and lone surrogates that databases refuse."""
    return text.replace("\0", " ").encode(errors="replace").decode()


def tags_of(queue: str, metadata: Mapping[str, Any]) -> list[str]:
    """Return a digest of each value under its key. Values count as text, as a page gives them."""
    pairs = (json.dumps([queue, key, as_text(value)]) for key, value in metadata.items())
    return [sha256(pair.encode()).hexdigest()[:32] for pair in pairs]


def folded(text: str) -> str:
    """Return text without case, width or accents. Neither database does so in every language."""
    plain = unicodedata.normalize("NFKD", storable(text)).casefold()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", plain))


def derived(review: Review) -> dict[str, Any]:
    """Return the columns that repeat a review in a form that the database can query."""
    correct = None
    with suppress(Exception):  # a fault in a user's validator must not stop the queue
        correct = is_correct(review)
    return {
        "policy_id": review.case["estimate"].get("policy_id"),
        "correct": correct,
        "search_text": None if review.decided_at is None else _search_text(review),
    }


def keep_in_step(connection: Connection, queue: str, review: Review, was: Status | None) -> None:
    """Bring a review's tags and leases into line with its new status."""
    id = review.id
    if was == "open":
        connection.execute(tags.delete().where(tags.c.id == id))
        connection.execute(leases.delete().where(leases.c.id == id))
    elif review.status == "open" and review.metadata:
        times = {"created_at": review.created_at, "expires_at": review.expires_at}
        insert = tags.insert().values(id=id, rank=-review.priority, **times)
        connection.execute(insert, [{"tag": t} for t in tags_of(queue, review.metadata)])


def _search_text(review: Review) -> str:
    found = [review.question, review.case["question"].get("context"), review.answer]
    for decision in separate(review.decision) if review.decision else ():
        edit = decision.get("edited_action", {}).get("args")
        found += [OUTCOMES[decision["type"]], edit, decision.get("message")]
    found += ["expired" if review.expired else review.decided_by, review.metadata]
    return folded("\n".join(dict.fromkeys(_values(found))))


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values(item)
    elif data is not None:
        yield as_text(data)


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


def recent_audits(connection: Connection, queue: str, policy_id: str | None) -> list[bool]:
    """Return the verdicts on a policy's latest audits, in the order of their answers."""
    c = reviews.c
    own = select(c.correct).filter_by(queue=queue, policy_id=policy_id, kind="audit")
    latest = own.where(c.correct.is_not(None)).order_by(c.created_at.desc()).limit(_WATCHED)
    return list(connection.scalars(latest))[::-1]


def note_drift(connection: Connection, queue: str, audit: Review) -> bool:
    """Set or clear the alarm of an audit's policy. Returns whether it has just gone off."""
    policy_id, max_error = audit.case["estimate"].get("policy_id"), audit.case.get("max_error")
    if not (policy_id and max_error):
        return False
    drifted = drift_alarm(recent_audits(connection, queue, policy_id), max_error) is not None
    other = tallies.update().filter_by(queue=queue, policy_id=policy_id, drifted=not drifted)
    if connection.execute(other.values(drifted=drifted)).rowcount != 1:
        return False
    # The cases so far are of traffic that has changed, so each walk over them starts afresh.
    for tool in connection.scalars(select(samples.c.tool).filter_by(id=audit.id)).all():
        own = {"queue": queue, "key": drift_key(tool)}
        if drifted:
            last = select(func.max(samples.c.number)).filter_by(queue=queue, tool=tool)
            insert = insert_into(connection, walks).values(**own, last=connection.scalar(last))
            connection.execute(insert.on_conflict_do_nothing())
        elif audit.status == "open":  # a verdict behind the alarm was taken back
            latest = connection.scalar(select(func.max(walks.c.last)).filter_by(**own))
            connection.execute(walks.delete().filter_by(**own, last=latest))
    return drifted


def drift_key(tool: str) -> str:
    """Return the key in `walks` of the last case before each alarm on a tool, or on replies."""
    return f"drift {tool}"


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
