"""How the time of a page grows with the inbox.

    python -m benchmarks.inbox

PostgreSQL is measured too if HOWSURE_TEST_POSTGRES names a server to make databases on. The exit
status is 1 if any page at 100,000 reviews takes more than twice its time at 1,000.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from uuid import uuid4

from howsure import Inbox, Question, create_estimator
from howsure.nodes.gate.cases import Case, new_case
from howsure.review._tables import reviews
from howsure.review.web._queue import PAGE_SIZE, read_page
from howsure.testing import ScriptedChatModel

SIZES = (1_000, 100_000)
ROUNDS = 200
TARGET = 2.0


def sample_case() -> Case:
    """Return a case with three samples."""
    question = Question("Which team takes this ticket?", choices=["billing", "legal", "support"])
    model = ScriptedChatModel([f"Answer: {letter}\nConfidence: 70%" for letter in "ABA"])
    return new_case(question, create_estimator(model, samples=2).invoke(question))


def fill(inbox: Inbox, size: int, case: Case) -> list[str]:
    """Add reviews, of which the oldest tenth is applied. Returns the open ones' ids in order."""
    random, start = Random(0), datetime(2025, 1, 1, tzinfo=UTC)
    rows = [
        {
            "id": f"{random.getrandbits(128):032x}",
            "queue": "default",
            "kind": "review",
            "status": "applied" if n < size // 10 else "open",
            "thread_id": str(n),
            "created_at": start + timedelta(seconds=n),
            "case_data": case,
        }
        for n in range(size)
    ]
    with inbox._store.database.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        for offset in range(0, size, 5000):
            connection.execute(reviews.insert(), rows[offset : offset + 5000])
        connection.exec_driver_sql("COMMIT")
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would
    return [str(row["id"]) for row in rows[size // 10 :]]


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


def pages(inbox: Inbox, ids: list[str]) -> dict[str, Callable[[], object]]:
    """Return the queries of the first page, and of the last full one just after a decision."""
    after = ids[-PAGE_SIZE - 2]
    assert len(read_page(inbox, after=after)["queue"]) == PAGE_SIZE
    return {
        "first": lambda: read_page(inbox),
        "deep": lambda: read_page(inbox, ids[-2], after, done=after),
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
    case, worst = sample_case(), 0.0
    print("| Database | Page | 1,000 reviews | 100,000 reviews | Ratio |\n|---|---|---|---|---|")
    for name, database in databases.items():
        with ExitStack() as stack:
            inboxes = {size: Inbox(stack.enter_context(database())) for size in SIZES}
            small, large = (pages(box, fill(box, size, case)) for size, box in inboxes.items())
            for page in small:
                few, many = medians(small[page], large[page])
                worst = max(worst, many / few)
                print(f"| {name} | {page} | {few:.1f} ms | {many:.1f} ms | {many / few:.2f} |")
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
