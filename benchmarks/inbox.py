"""How the time of a page grows with the inbox.

    python -m benchmarks.inbox

PostgreSQL is measured too if HOWSURE_TEST_POSTGRES names a server to make databases on. The exit
status is 1 if any page at 100,000 reviews takes more than twice its time at 1,000.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any
from uuid import uuid4

from howsure import Inbox, Question, create_estimator
from howsure._gate.case import Case, CaseData
from howsure.review import Review
from howsure.review._leases import Reviewer
from howsure.review._resume import due
from howsure.review._rows import recount, tags_of
from howsure.review._schema import reviews, tags
from howsure.review.web.auth import Visit
from howsure.review.web.queue import PAGE_SIZE, read_decided, read_page
from howsure.review.web.statistics import read_statistics
from howsure.testing import ScriptedChatModel

SIZES = (1_000, 100_000)
ROUNDS = 60
TARGET = 2.0
SPAN = timedelta(days=10)


def sample_case() -> CaseData:
    """Return a case with three samples."""
    question = Question("Which team takes this ticket?", choices=["billing", "legal", "support"])
    model = ScriptedChatModel([f"Answer: {letter}\nConfidence: 70%" for letter in "ABA"])
    return Case.of(question, create_estimator(model, samples=2).invoke(question)).dump()


def fill(inbox: Inbox, size: int, case: CaseData) -> list[Review]:
    """Add reviews, of which the oldest tenth is applied. Returns the last open ones, in order.

    They have five priorities and three teams, and thirty of the open ones are one customer's.
    All were queued in the last ten days under one policy, and the applied ones closed today.
    """
    random, start = Random(0), datetime.now(UTC) - SPAN
    rare = set(random.sample(range(size // 10, size), 30))
    rows: list[dict[str, Any]] = []
    tagged = []
    for n in range(size):
        time, is_open = start + SPAN * n / size, n >= size // 10
        place = {"id": f"{random.getrandbits(128):032x}", "rank": -(n % 5), "created_at": time}
        metadata = {"team": "abc"[n % 3], "customer": "rare" if n in rare else str(n)}
        rows.append(
            {
                **place,
                "queue": "default",
                "kind": "review",
                "status": "open" if is_open else "applied",
                "thread_id": str(n),
                "case_data": case,
                "metadata": metadata,
                "decision": None if is_open else {"type": "approve"},
                "decided_at": None if is_open else start + SPAN - (time - start) / 2,
                "policy_id": "policy",
                "search_text": None if is_open else f"which team takes this ticket? {n}",
            }
        )
        tagged += [{**place, "tag": tag} for tag in tags_of("default", metadata) if is_open]
    with inbox._store.database.transaction() as connection:
        for table, values in ((reviews, rows), (tags, tagged)):
            for offset in range(0, len(values), 5000):
                connection.execute(table.insert(), values[offset : offset + 5000])
        recount(connection)
    with inbox._store.database.connect() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("VACUUM ANALYZE")  # as autovacuum would
    last = [row["id"] for row in rows if row["rank"] == 0][-PAGE_SIZE - 2 :]
    return [inbox.get(id) for id in last]


@contextmanager
def sqlite() -> Iterator[str]:
    """Yield the path of a new database."""
    with TemporaryDirectory() as folder:
        yield str(Path(folder) / "inbox.db")


@contextmanager
def postgres() -> Iterator[str]:
    """Yield the URL of a new database."""
    import psycopg

    server, name = os.environ["HOWSURE_TEST_POSTGRES"], f"howsure_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            yield f"{server.rpartition('/')[0]}/{name}"
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def pages(inbox: Inbox, last: list[Review]) -> dict[str, Callable[[], object]]:
    """Return the queries of each kind of page."""
    visit = Visit(Reviewer("browser", None))
    early = next(islice(inbox.export(), PAGE_SIZE, None))["id"]
    deep = replace(visit, after=last[0].id, done=(last[0].id,))
    common, rare = replace(visit, filters=("team=a",)), replace(visit, filters=("customer=rare",))
    both = replace(visit, filters=("team=a", "customer=rare"))
    for full in (visit, deep, common, rare):
        assert len(read_page(inbox, full)["queue"]) == PAGE_SIZE
    assert len(read_decided(inbox, "ticket", early)["found"]) == PAGE_SIZE

    def claim() -> None:
        review = inbox.claim()
        assert review is not None
        inbox.release(review.id)

    return {
        "first": lambda: read_page(inbox, visit),
        "last": lambda: read_page(inbox, deep, last[-2]),
        "a common filter": lambda: read_page(inbox, common),
        "a rare filter": lambda: read_page(inbox, rare),
        "both filters": lambda: read_page(inbox, both),
        "claim and release": claim,
        "looking for due decisions": lambda: due(inbox._store, False),
        "decided, first": lambda: read_decided(inbox),
        "decided, last": lambda: read_decided(inbox, after=early),
        "search, common word": lambda: read_decided(inbox, "ticket"),
        "search, no match": lambda: read_decided(inbox, "nowhere"),
        "statistics": lambda: read_statistics(inbox._store),
    }


def medians(*tasks: Callable[[], object]) -> list[float]:
    """Time tasks in turn, so that a busy machine slows them alike. Returns milliseconds."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(ROUNDS):
        for task, taken in zip(tasks, times, strict=True):
            start = perf_counter()
            task()
            taken.append(1000 * (perf_counter() - start))
    return [median(taken) for taken in times]


def main() -> int:
    """Print a table of times and ratios."""
    databases = {"SQLite": sqlite}
    if os.environ.get("HOWSURE_TEST_POSTGRES"):
        databases["PostgreSQL"] = postgres
    case, missed = sample_case(), []
    print("| Database | Page | 1,000 reviews | 100,000 reviews | Ratio |\n|---|---|---|---|---|")
    for name, database in databases.items():
        with ExitStack() as stack:
            inboxes = {size: Inbox(stack.enter_context(database())) for size in SIZES}
            small, large = (pages(box, fill(box, size, case)) for size, box in inboxes.items())
            for page in small:
                few, many = medians(small[page], large[page])
                if many / few > TARGET:
                    missed.append((name, page))
                print(f"| {name} | {page} | {few:.1f} ms | {many:.1f} ms | {many / few:.2f} |")
    for name, page in missed:
        print(f"\nOver the bound of {TARGET:g}: {page} on {name}.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
