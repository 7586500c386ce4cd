"""Open the inbox's database in the present format, and hold locks that a crash frees."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import (
    URL,
    Connection,
    Executable,
    Row,
    bindparam,
    create_engine,
    func,
    inspect,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError
from sqlalchemy.schema import CreateColumn

from howsure.review._rows import COLUMNS, derived, recount, to_review
from howsure.review._schema import FORMAT_VERSION, metadata, reviews, tallies, versions

_BUSY_TIMEOUT = 30  # seconds to wait for another writer
_BATCH = 500


class InboxUnavailableError(OSError):
    """The inbox's database cannot be reached or read."""


class Database:
    """An SQLite file or a PostgreSQL database."""

    def __init__(self, location: str | os.PathLike[str], *, create: bool) -> None:
        url = _to_url(os.fspath(location))
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self._file or url.set(query={}).render_as_string(hide_password=True))
        if self._file and not create and not self._file.exists():
            raise FileNotFoundError(f"there is no inbox at {self.name}")
        if self._file and not self._file.parent.is_dir():
            raise FileNotFoundError(f"there is no folder {self._file.parent} to keep the inbox in")
        timeout = {"timeout": _BUSY_TIMEOUT} if self._file else {"connect_timeout": 10}
        try:
            self.engine = create_engine(
                url,
                connect_args={k: v for k, v in timeout.items() if k not in url.query},
                isolation_level="AUTOCOMMIT",
                hide_parameters=True,
                pool_pre_ping=not self._file,
                max_overflow=-1,  # whoever holds a lock's connection needs a second one
            )
        except ImportError as error:
            raise ImportError(
                f"an inbox on PostgreSQL needs its driver ({error}): "
                "pip install 'howsure[postgres]'"
            ) from None
        self._holders: dict[int, Connection] = {}  # of the locks that are held `alone`
        self._holding = threading.Lock()
        weakref.finalize(self, self.engine.dispose)
        self._prepare(create)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Lend a connection, on which each statement is a transaction of its own."""
        with self._reaching(), self.engine.connect() as connection:
            yield connection

    def rows(self, query: Executable) -> Sequence[Row[*tuple[Any, ...]]]:
        """Return the rows of one statement."""
        with self.connect() as connection:
            return connection.execute(query).all()

    def scalar(self, query: Executable) -> Any:
        """Return the first value of one statement, or `None`."""
        with self.connect() as connection:
            return connection.scalar(query)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            reason = str(error.orig).strip().partition("\n")[0]
            message = f"the inbox at {self.name} is not available: {reason}"
            raise InboxUnavailableError(message) from None

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[Connection]:
        """Lend a connection whose statements stand or fall together.

        Transactions that name the same `lock` run one at a time, as all do on SQLite.
        """
        with self.connect() as connection:
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self._file else "BEGIN")
                if lock and not self._file:
                    connection.execute(select(func.pg_advisory_xact_lock(_advisory_key(lock))))
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                connection.invalidate()  # closing it rolls back, in whatever state it is
                raise

    @contextmanager
    def lock(self, name: str, *, wait: bool = False, alone: bool = False) -> Iterator[bool]:
        """Hold a lock across threads and processes; yields whether it was had.

        On SQLite names share 4,096 files, since to delete one may give its lock two holders. A
        lock that can bear that may have a file `alone`, and then waits for no other name.
        On PostgreSQL such locks share a connection, since there may be more than it allows.
        """
        if self._file:
            path = Path(f"{self._file}-locks") / _digest(name).hex()[: None if alone else 3]
            path.parent.mkdir(exist_ok=True)
            lock = FileLock(path, thread_local=False)
            with suppress(Timeout):
                lock.acquire(timeout=-1 if wait else 0)
            try:
                yield lock.is_locked
            finally:
                if alone and lock.is_locked:
                    with suppress(OSError):  # Windows deletes it as it is released
                        path.unlink()
                lock.release()
            return
        key = _advisory_key(name)
        if alone:
            held = self._hold(key)
            try:
                yield held
            finally:
                if held:
                    self._let_go(key)
            return
        with self.connect() as connection:
            take = func.pg_advisory_lock if wait else func.pg_try_advisory_lock
            held = connection.scalar(select(take(key))) is not False
            try:
                yield held
            finally:
                with suppress(DBAPIError):  # a lost connection has freed it already
                    if held:
                        connection.execute(select(func.pg_advisory_unlock(key)))

    def scrub(self) -> None:
        """Leave nothing that was overwritten or deleted in SQLite's free space, or in its log."""
        if not self._file:
            return
        with self.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            is_busy, *_ = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
        if is_busy:
            raise InboxUnavailableError(
                f"the log of {self.name} still holds the erased content, since another process is "
                "reading it: delete again once that has ended"
            )

    def _hold(self, key: int) -> bool:
        with self._holding, self._reaching():
            if key in self._holders:  # PostgreSQL would give the same connection the lock again
                return False
            alive = (each for each in self._holders.values() if not each.invalidated)
            connection = next(alive, None) or self.engine.connect()
            try:
                if connection.scalar(select(func.pg_try_advisory_lock(key))):
                    self._holders[key] = connection
            finally:
                if connection not in self._holders.values():
                    connection.close()
            return key in self._holders

    def _let_go(self, key: int) -> None:
        with self._holding:
            connection = self._holders.pop(key)
            with suppress(SQLAlchemyError):  # a lost connection has freed it already
                connection.execute(select(func.pg_advisory_unlock(key)))
            if connection not in self._holders.values():
                connection.close()

    def _prepare(self, create: bool) -> None:
        version = self._version()
        if version is None and not create:
            raise FileNotFoundError(f"the database at {self.name} holds no inbox")
        if (version or 0) < FORMAT_VERSION:
            with self.lock("tables", wait=True):
                if ((version := self._version()) or 0) < FORMAT_VERSION:
                    self._upgrade()
        if version and version > FORMAT_VERSION:
            raise ValueError(
                f"the inbox at {self.name} has format {version}; upgrade howsure to read it"
            )

    def _version(self) -> int | None:
        with self.connect() as connection:
            if not inspect(connection).has_table(versions.name):
                return None
            return max(connection.scalars(select(versions.c.version)), default=None)

    def _upgrade(self) -> None:
        if self._file:
            with self.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.transaction() as connection:
            _add_missing(connection)


def _digest(name: str) -> bytes:
    return sha256(f"howsure:{name}".encode()).digest()


def _advisory_key(name: str) -> int:
    return int.from_bytes(_digest(name)[:8], signed=True)


def _to_url(location: str) -> URL:
    # No message here repeats the location, which may hold a password.
    if "://" not in location and "password=" not in location:
        url = URL.create("sqlite", database=location)
    else:
        try:
            url = make_url(location)
        except (ArgumentError, ValueError):
            raise ValueError("the inbox's URL is not like postgresql://user@host/name") from None
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "postgresql":
        if "@" in f"{url.host}{url.database}":
            raise ValueError("write an @ in the inbox's password as %40")
        return url
    if url.get_backend_name() != "sqlite":
        raise ValueError(f"an inbox is kept in SQLite or PostgreSQL, not {url.get_backend_name()}")
    if url.database in (None, "", ":memory:"):
        raise ValueError("an inbox must outlive the process: give it a file, not memory")
    return url.set(drivername="sqlite", database=str(Path(url.database).expanduser().resolve()))


def _add_missing(connection: Connection) -> None:
    """Add what is missing. The caller's transaction makes it all or nothing."""
    metadata.create_all(connection)
    for table in (reviews, tallies):
        present = {column["name"] for column in inspect(connection).get_columns(table.name)}
        for column in table.columns:
            if column.name not in present:
                definition = CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
    _derive(connection)
    recount(connection)
    for table in metadata.tables.values():
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.execute(versions.delete())
    connection.execute(versions.insert().values(version=FORMAT_VERSION))


def _derive(connection: Connection) -> None:
    id, last = reviews.c.id, ""
    batch = select(*COLUMNS).where(~reviews.c.erased).order_by(id).limit(_BATCH)
    update = reviews.update().where(id == bindparam("key"))
    while rows := connection.execute(batch.where(id > last)).all():
        connection.execute(update, [{"key": row.id, **derived(to_review(row))} for row in rows])
        last = rows[-1].id
