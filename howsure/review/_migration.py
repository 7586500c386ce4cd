"""Bring a database to the present format, from an earlier one or from nothing."""

from sqlalchemy import Connection, bindparam, inspect, select
from sqlalchemy.schema import CreateColumn

from howsure.review._rows import COLUMNS, derived, to_review
from howsure.review._tables import FORMAT_VERSION, metadata, reviews, versions
from howsure.review._tallies import recount

_BATCH = 500


def upgrade(connection: Connection) -> None:
    """Add what is missing. The caller's transaction makes it all or nothing."""
    metadata.create_all(connection)
    present = {column["name"] for column in inspect(connection).get_columns(reviews.name)}
    for column in reviews.columns:
        if column.name not in present:
            definition = CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {reviews.name} ADD COLUMN {definition}")
    _derive(connection)
    recount(connection)
    for table in metadata.tables.values():
        for index in table.indexes:
            index.create(connection, checkfirst=True)
    connection.execute(versions.delete())
    connection.execute(versions.insert().values(version=FORMAT_VERSION))


def _derive(connection: Connection) -> None:
    id, last = reviews.c.id, ""
    batch = select(*COLUMNS).order_by(id).limit(_BATCH)
    update = reviews.update().where(id == bindparam("key"))
    while rows := connection.execute(batch.where(id > last)).all():
        connection.execute(update, [{"key": row.id, **derived(to_review(row))} for row in rows])
        last = rows[-1].id
