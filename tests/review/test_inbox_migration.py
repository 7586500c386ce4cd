"""A released inbox is upgraded whole or not at all."""

import json
import multiprocessing
import os
import signal
from datetime import UTC

import pytest
from langchain.agents import create_agent
from sqlalchemy import (
    Boolean,
    DateTime,
    DefaultClause,
    MetaData,
    NullPool,
    create_engine,
    event,
    false,
    inspect,
    select,
)
from sqlalchemy.engine import Engine

from howsure import ConfidenceMiddleware, Inbox, fit_policy
from howsure.review import _database
from howsure.testing import FakeEstimator, ScriptedChatModel
from tests.private import _to_url, policies_in
from tests.released.files import RELEASES, read, restore, within
from tests.review.desk import at_once

RELEASE = next(release for release in RELEASES if release.name == "0c2065a")


def engine_for(url):
    return create_engine(_to_url(url), poolclass=NullPool)


def contents(url):
    """Return each table's rows and indexes."""
    tables = MetaData()
    with engine_for(url).connect() as connection:
        tables.reflect(connection)
        return {
            name: {
                "rows": [
                    dict(row)
                    for row in connection.execute(
                        select(table).order_by(*table.primary_key)
                    ).mappings()
                ],
                "columns": {(c.name, str(c.type), c.nullable) for c in table.columns},
                "indexes": {
                    (index["name"], *index["column_names"])
                    for index in inspect(connection).get_indexes(name)
                },
            }
            for name, table in tables.tables.items()
        }


@pytest.fixture
def released(database, tmp_path, request):
    """The URL of the released inbox. For PostgreSQL, its tables and rows are copied over."""
    release = getattr(request, "param", RELEASE)
    source = f"sqlite:///{restore(release / 'inbox.sql', tmp_path / 'released.db')}"
    if database.startswith("sqlite"):
        return source
    tables = MetaData()
    tables.reflect(engine_for(source))
    with engine_for(database).begin() as connection:
        for name, table in tables.tables.items():
            for column in table.columns:
                column.type = column.type.as_generic()
                if isinstance(column.type, DateTime):
                    column.type = DateTime(timezone=True)
                if isinstance(column.type, Boolean) and column.server_default:
                    column.server_default = DefaultClause(false())
                if column.name in ("decision", "draft", "pause"):
                    column.type.none_as_null = True
            table.create(connection)
            for row in contents(source)[name]["rows"]:
                zoned = {k: v.replace(tzinfo=UTC) for k, v in row.items() if hasattr(v, "tzinfo")}
                connection.execute(table.insert(), row | zoned)
    return database


def test_nothing_is_lost_and_old_rows_take_part_in_what_is_new(released, monkeypatch):
    monkeypatch.setattr(_database, "_BATCH", 4)
    before = contents(released)["howsure_reviews"]["rows"]
    inbox = Inbox(released, queue="desk", create=False)
    after = contents(released)
    assert after["howsure_format"]["rows"] == [{"version": 3}]
    assert within(after["howsure_reviews"]["rows"], before) == before

    verdicts = list(read(RELEASE / "verdicts.json").values())
    assert within(json.loads(json.dumps(list(inbox.export()))), verdicts) == verdicts
    correct = {row["id"]: row["correct"] for row in after["howsure_reviews"]["rows"]}
    assert [correct[row["id"]] for row in verdicts] == [row["correct"] for row in verdicts]
    assert [r.thread_id for r in inbox.decided(search="ASK again")] == ["applied"]
    assert sum(use.waiting for use in policies_in(inbox._store)) == len(inbox.pending()) == 2
    review = inbox.claim(by="day-shift")
    assert (review.thread_id, review.priority, review.metadata) == ("open", 0, {})
    assert inbox.decide(review.id, "approve") == inbox.decided()[0]


@pytest.mark.parametrize("released", RELEASES, indirect=True, ids=lambda release: release.name)
def test_an_upgraded_inbox_keeps_its_reviews_and_takes_a_shadow(released):
    before = contents(released)["howsure_reviews"]["rows"]
    inbox = Inbox(released, queue="desk", create=False)
    assert within(contents(released)["howsure_reviews"]["rows"], before) == before
    waiting, gate = inbox.pending(), ConfidenceMiddleware(FakeEstimator(), inbox=inbox, shadow=True)
    create_agent(ScriptedChatModel("Yes."), middleware=[gate]).invoke({"messages": "Is it late?"})
    gate.flush()
    inbox.decide(inbox.next_to_label().id, "approve")
    assert (fit_policy(inbox).rows, inbox.pending()) == (1, waiting)
    assert not any(use.drifted for use in policies_in(inbox._store))


def test_an_upgraded_inbox_has_the_tables_of_a_new_one(released):
    def shapes():
        Inbox(released)
        return {name: (t["columns"], t["indexes"]) for name, t in contents(released).items()}

    upgraded, tables = shapes(), MetaData()
    tables.reflect(engine_for(released))
    tables.drop_all(engine_for(released))
    assert upgraded == shapes()


def test_many_may_open_it_at_once(released):
    assert at_once(4, lambda n: len(Inbox(released, queue="desk").pending())) == [2] * 4
    assert contents(released)["howsure_format"]["rows"] == [{"version": 3}]


def open_and_die(url, words):
    @event.listens_for(Engine, "after_cursor_execute")
    def die(connection, cursor, statement, *_):
        if words in statement:
            os.kill(os.getpid(), signal.SIGKILL)

    Inbox(url)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_step_leaves_format_1_as_it_was(released):
    before = contents(released)
    steps = ["CREATE TABLE", "ADD COLUMN", "UPDATE howsure", "by_rank ON howsure_reviews"]
    for words in [*steps, "DELETE FROM howsure_format", "INSERT INTO howsure_format"]:
        process = multiprocessing.get_context("fork").Process(
            target=open_and_die, args=(released, words)
        )
        process.start()
        process.join(60)
        assert process.exitcode == -signal.SIGKILL, words
        assert contents(released) == before, words
    assert len(Inbox(released, queue="desk").pending()) == 2
