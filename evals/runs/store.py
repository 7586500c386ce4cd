"""The SQLite file of a run. Every write is committed at once, so a kill loses nothing."""

import json
import sqlite3
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout
from pydantic_core import to_jsonable_python

from howsure._core.estimate import Call
from howsure._estimator.setup import Setup, upgrade_run
from howsure._model.caller import dump_call, load_call
from howsure._question import dump_question, load_question, load_untyped
from howsure.evals.data import Row
from howsure.evals.data.files.cells import as_texts
from howsure.parsers.types import answer_type_of

FORMAT_VERSION = 2
FILE = "run.sqlite"

_APPLICATION_ID = int.from_bytes(b"HOWS")
_TABLES = {
    "facts": "name TEXT PRIMARY KEY, value TEXT",
    "rows": "position INTEGER PRIMARY KEY, data TEXT",
    "calls": "position INTEGER, key TEXT, purpose TEXT, call TEXT, PRIMARY KEY (position, key)",
    "results": "position INTEGER, method TEXT, estimate TEXT, error TEXT, done INTEGER, "
    "PRIMARY KEY (position, method)",
}


class Stored(NamedTuple):
    """A method's result for a row. It is `done` unless a call failed."""

    estimate: str | None
    error: str | None
    done: bool


class RunStore:
    """One connection to a run. Any thread may use it, but only one at a time."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    @classmethod
    @contextmanager
    def read(cls, folder: Path) -> Iterator[Self]:
        """Open a run, which another process may be writing."""
        if not (folder / FILE).is_file():
            if folder.is_dir() or not folder.exists():
                raise FileNotFoundError(f"there is no run at {folder}: {FILE} is not found there")
            raise ValueError(f"{folder} is not a howsure run: a run is a folder with a {FILE}")
        with closing(_connect(folder / FILE)) as db:
            if not _is_set_up(db, folder) or not cls(db).facts():
                raise FileNotFoundError(f"the run at {folder} has not started")
            yield cls(db)

    @classmethod
    @contextmanager
    def write(cls, folder: Path) -> Iterator[Self]:
        """Open or create a run, and keep other writers out."""
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"{folder} is a file, but a run is a folder")
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder), closing(_connect(folder / FILE)) as db:
            is_set_up = _is_set_up(db, folder)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            if not is_set_up:
                _set_up(db)
            try:
                yield cls(db)
            finally:
                # Out of WAL mode a run is one file, which opens on a read-only disk. While
                # somebody reads it the mode cannot change, and that is not worth waiting for.
                db.execute("PRAGMA busy_timeout = 0")
                with suppress(sqlite3.OperationalError):
                    db.execute("PRAGMA journal_mode = DELETE")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make several writes happen together or not at all. They are in today's format."""
        self._db.execute("BEGIN")
        with self._db:
            self.put_facts(**self.facts())
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield

    def clear(self) -> None:
        """Forget everything."""
        for table in _TABLES:
            self._db.execute(f"DELETE FROM {table}")

    def copy_from(self, other: "RunStore") -> None:
        """Take over another run's rows and calls."""
        for table, marks in (("rows", "?, ?"), ("calls", "?, ?, ?, ?")):
            records = other._db.execute(f"SELECT * FROM {table}")
            self._db.executemany(f"INSERT INTO {table} VALUES ({marks})", records)

    def facts(self) -> dict[str, Any]:
        """Return what the run is of: its data, models and examples, and each method's `Setup`."""
        found = self._db.execute("SELECT * FROM facts, pragma_user_version").fetchall()
        if not (facts := {name: json.loads(text) for name, text, _ in found}):
            return {}
        if found[0][-1] < FORMAT_VERSION:
            facts = upgrade_run(facts)
        return facts | {"methods": {name: Setup.load(s) for name, s in facts["methods"].items()}}

    def put_facts(self, **facts: Any) -> None:
        """Add or replace facts."""
        items = ((name, json.dumps(value, default=Setup.dump)) for name, value in facts.items())
        self._db.executemany("REPLACE INTO facts VALUES (?, ?)", items)

    def put_rows(self, rows: Iterable[Row]) -> None:
        """Store the rows, so that the run can be read without its source."""
        self._db.executemany("REPLACE INTO rows VALUES (?, ?)", enumerate(map(_dump_row, rows)))

    def row(self, position: int, *, typed: bool = True) -> Row:
        """Return the row at a position, counted from 0."""
        data = json.loads(self._row_text(position))
        question = (load_question if typed else load_untyped)(data["question"])
        units = (*data.get("gold_units", ()),)
        return Row(
            data["id"], question, (*data["gold"],), data["columns"], units, data.get("correct")
        )

    def holds(self, position: int, row: Row) -> bool:
        """Say whether the row at a position has this one's question, and its gold or none."""
        old, new = json.loads(self._row_text(position)), json.loads(_dump_row(row))
        # Version 0.1 took a cell's list of passages for one passage.
        passages = list(map(as_texts, old["question"].get("context", ())))
        if row.question.context and passages == [row.question.context]:
            old["question"]["context"] = row.question.context
        # Before 0.3, a context that had found nothing was stored as none.
        if row.question.found_nothing and not old["question"].get("context"):
            old["question"]["context"] = new["question"]["context"]
        # Version 0.1 kept an existing number without its unit.
        if row.question.answer_type == "number" and not isinstance(old["question"]["answer"], str):
            new["question"]["answer"] = answer_type_of(row.question).given()
        return old["question"] == new["question"] and old["gold"] in (new["gold"], [])

    def spread(self, positions: Sequence[int]) -> None:
        """Move each row's calls and results to its new position, which is no lower."""
        for table in ("calls", "results"):
            last_first = reversed(range(len(positions)))
            moves = ((positions[old], old) for old in last_first if positions[old] != old)
            self._db.executemany(f"UPDATE {table} SET position = ? WHERE position = ?", moves)

    def has_calls(self) -> bool:
        """Say whether anything has been paid for."""
        return self._db.execute("SELECT 1 FROM calls LIMIT 1").fetchone() is not None

    def calls(self, position: int) -> dict[str, Call]:
        """Return a row's calls by key. Exemplars have the positions below 0."""
        found = self._db.execute("SELECT key, call FROM calls WHERE position = ?", (position,))
        return {key: load_call(json.loads(call)) for key, call in found}

    def put_call(self, position: int, key: str, call: Call) -> None:
        """Store a reply."""
        record = (position, key, call.purpose, json.dumps(dump_call(call)))
        self._db.execute("REPLACE INTO calls VALUES (?, ?, ?, ?)", record)

    def results(self, position: int) -> dict[str, Stored]:
        """Return a row's results by method."""
        query = "SELECT method, estimate, error, done FROM results WHERE position = ?"
        return {method: Stored(*rest) for method, *rest in self._db.execute(query, (position,))}

    def put_result(self, position: int, method: str, result: Stored) -> None:
        """Store a result, in place of any earlier try."""
        self._db.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?)", (position, method, *result))

    def pending(self, methods: Collection[str]) -> Sequence[int]:
        """Return the rows that some method has not done.

        Rows that have failed come last, the latest failure at the very end, so that a stretch of
        rows that always fail cannot stop every run before it reaches the others.
        """
        marks = ", ".join("?" * len(methods))
        query = f"""
            SELECT position FROM rows LEFT JOIN (
                SELECT position, total(done) AS done, max(rowid * (NOT done)) AS failed_at
                FROM results WHERE method IN ({marks}) GROUP BY position
            ) USING (position)
            WHERE coalesce(done, 0) < ? ORDER BY coalesce(failed_at, 0), position"""
        return array("q", (at for (at,) in self._db.execute(query, (*methods, len(methods)))))

    def counts(self, method: str) -> Mapping[str, int]:
        """Return how many rows are `done`, are to be retried for `lost` calls, or have `failed`."""
        query = """
            SELECT CASE WHEN done THEN 'done' WHEN estimate IS NULL THEN 'failed' ELSE 'lost' END,
            count(*) FROM results WHERE method = ? GROUP BY 1"""
        return {"done": 0, "lost": 0, "failed": 0} | dict(self._db.execute(query, (method,)))

    def _row_text(self, position: int) -> str:
        query = "SELECT data FROM rows WHERE position = ?"
        return str(self._db.execute(query, (position,)).fetchone()[0])


def as_json(value: Any) -> Any:
    """Return a value as it will be once it has been stored and read back."""
    return json.loads(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str)


def _dump_row(row: Row) -> str:
    question, columns = dump_question(row.question), dict(row.columns)
    units = {"gold_units": row.gold_units} if row.gold_units else {}
    data = {"id": row.id, "question": question, "gold": row.gold, "columns": columns, **units}
    verdict = {} if row.correct is None else {"correct": row.correct}
    return json.dumps({**data, **verdict}, default=_plain)


def _connect(path: Path) -> sqlite3.Connection:
    try:
        return sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot open {path}: {error}") from None


def _is_set_up(db: sqlite3.Connection, folder: Path) -> bool:
    """Tell a run from an empty file, and refuse anything else."""
    try:
        application, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{folder} cannot be read as a howsure run: {error}") from None
    if tables and application != _APPLICATION_ID:
        raise ValueError(f"{folder} is not a howsure run: its {FILE} is another program's")
    if version > FORMAT_VERSION:
        raise ValueError(f"the run at {folder} has format {version}; upgrade howsure to read it")
    return bool(tables)


def _set_up(db: sqlite3.Connection) -> None:
    tables = "".join(f"CREATE TABLE {name} ({columns});" for name, columns in _TABLES.items())
    marks = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
    db.executescript(f"BEGIN; {marks} {tables} COMMIT;")


@contextmanager
def _lock(folder: Path) -> Iterator[None]:
    """The system releases the lock however the process ends."""
    try:
        held = FileLock(folder / "lock", thread_local=False).acquire(blocking=False)
    except Timeout:
        raise ValueError(f"the run at {folder} is in use by another process") from None
    with held:
        yield
