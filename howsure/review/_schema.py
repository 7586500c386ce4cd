"""The inbox's tables. docs/reference/formats.md describes each column."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
)
from sqlalchemy.types import TypeDecorator
from typing_extensions import override

FORMAT_VERSION = 3
AGED = "aged"
"""The key in `walks` of the last shadow records that were erased by age."""


class _Utc(TypeDecorator[datetime]):
    """A time that comes back in UTC from both databases. SQLite keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    @override
    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


metadata = MetaData()

versions = Table(
    "howsure_format", metadata, Column("version", Integer, primary_key=True, autoincrement=False)
)

reviews = Table(
    "howsure_reviews",
    metadata,
    Column("id", Text, primary_key=True),
    Column("queue", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("thread_id", Text),
    Column("created_at", _Utc, nullable=False),
    Column("decision", JSON(none_as_null=True)),
    Column("decided_by", Text),
    Column("decided_at", _Utc),
    Column("applied_at", _Utc),
    Column("paused_checkpoint", Text),
    Column("attempts", Integer, nullable=False, default=0),
    Column("retry_at", _Utc),
    Column("error", Text),
    Column("failed_at", _Utc),
    # Not JSONB, which refuses a NUL in a model's reply.
    Column("case_data", JSON, nullable=False),
    # The rank is minus the priority, so that the queue's order runs one way in every column.
    Column("rank", Double, nullable=False, server_default="0"),
    Column("metadata", JSON, nullable=False, server_default="{}"),
    Column("expires_at", _Utc),
    Column("expired", Boolean, nullable=False, server_default=false()),
    Column("undo_until", _Utc),
    Column("draft", JSON(none_as_null=True)),
    Column("drafted_by", Text),
    Column("dismissed_error", Text),
    Column("is_watched", Boolean, nullable=False, server_default=false()),
    Column("pause", JSON(none_as_null=True)),
    Column("results", JSON, nullable=False, server_default="[]"),
    Column("policy_id", Text),
    Column("correct", Boolean),
    Column("search_text", Text),
    Column("erased", Boolean, nullable=False, server_default=false()),
    Index("howsure_reviews_by_age", "queue", "erased", "created_at"),
    Index("howsure_reviews_by_thread", "queue", "thread_id", "status"),
    Index("howsure_reviews_by_policy", "queue", "policy_id", "created_at"),
    Index("howsure_reviews_by_audit", "queue", "policy_id", "kind", "created_at", "correct"),
    Index("howsure_reviews_by_rank", "queue", "status", "rank", "created_at", "id", "expires_at"),
    Index("howsure_reviews_by_expiry", "queue", "status", "expires_at"),
    Index("howsure_reviews_by_status", "queue", "status", "created_at", "id"),
    Index("howsure_reviews_by_decision", "queue", "decided_at", "id"),
    Index("howsure_reviews_by_failure", "queue", "failed_at"),
)

calls = Table(
    "howsure_calls",
    metadata,
    Column("key", Text, primary_key=True),
    Column("queue", Text, nullable=False),
    Column("thread_id", Text),
    Column("batch", Text, nullable=False, index=True),
    Column("review_id", Text, index=True),
    Column("call", JSON, nullable=False),
    Column("status", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("started_at", _Utc, nullable=False),
    Column("text", JSON(none_as_null=True)),
    Column("result", JSON(none_as_null=True)),
    Column("erased", Boolean, nullable=False, server_default=false()),
    Index("howsure_calls_by_age", "queue", "erased", "started_at"),
    Index("howsure_calls_by_thread", "queue", "thread_id", "status"),
)

tags = Table(
    "howsure_tags",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tag", Text, primary_key=True),
    Column("rank", Double, nullable=False),
    Column("created_at", _Utc, nullable=False),
    Column("expires_at", _Utc),
    Index("howsure_tags_by_rank", "tag", "rank", "created_at", "id", "expires_at"),
)

tallies = Table(
    "howsure_tallies",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("policy_id", Text, primary_key=True),  # empty for plain thresholds
    Column("last_used", _Utc, nullable=False),
    *(
        Column(name, Integer, nullable=False, default=0)
        for name in ("waiting", "right", "wrong", "undecided")
    ),
    Column("drifted", Boolean, nullable=False, server_default=false()),
)

samples = Table(
    "howsure_samples",
    metadata,
    Column("number", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("queue", "id", "tool", "conversation")),
    *(Column(name, Text, nullable=False) for name in ("run", "setup", "system_prompt", "tools")),
    Column("versions", Text, nullable=False),
    Column("is_live", Boolean, nullable=False),
    Column("score", Double),
    Column("correct", Boolean),
    Column("dropped", Integer, nullable=False),
    # Digests of what was said, which no certificate needs.
    Column("content", Text),
    Column("history", Text),
    UniqueConstraint("id", "tool"),
    Index("howsure_samples_by_tool", "queue", "tool", "number"),
    Index("howsure_samples_by_history", "queue", "history", "number"),
    sqlite_autoincrement=True,
)

setups = Table(
    "howsure_setups",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("data", JSON, nullable=False),
)

deletions = Table(
    "howsure_deletions",
    metadata,
    Column("thread", Text, primary_key=True),  # a digest of the queue and the thread's id
    Column("deleted_at", _Utc, primary_key=True),
)

walks = Table(
    "howsure_walks",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("last", Integer, primary_key=True, autoincrement=False),
    Column("aged", Integer, nullable=False, default=0),
)

leases = Table(
    "howsure_claims",
    metadata,
    Column("queue", Text, primary_key=True),
    Column("holder", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("name", Text),
    Column("until", _Utc, nullable=False),
    Column("is_skipped", Boolean, nullable=False),
)

events = Table(
    "howsure_events",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("queue", Text, nullable=False),
    Column("id", Text, nullable=False, index=True),
    Column("event", Text, nullable=False),
    Column("due_at", _Utc, nullable=False),
    Column("failures", Integer, nullable=False, default=0),
    Index("howsure_events_by_time", "queue", "due_at"),
    sqlite_autoincrement=True,
)
