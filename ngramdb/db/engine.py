"""The read-only SQLAlchemy engine that a user gets for a store."""

import sqlite3
from typing import Any

import sqlalchemy as sa

from ngramdb.db.connection import error_name, interruption
from ngramdb.db.database import Database
from ngramdb.db.readers import Reader
from ngramdb.db.tables import engine_over
from ngramdb.db.user_sql import Functions, prepare_for_user
from ngramdb.errors import StoreError


def read_only_engine(database: Database, functions: Functions) -> sa.Engine:
    """Return an engine each of whose statements sees the latest commit, as its functions do.

    It keeps no idle connection, which a fork or a replaced file would spoil.
    """
    with database.snapshot() as snapshot:
        functions(snapshot)  # which refuses a wrong choice of model
    engine = engine_over(lambda record: _connect(database, functions, record.info), sa.NullPool)
    sa.event.listen(engine, "before_cursor_execute", _begin)
    sa.event.listen(engine, "after_cursor_execute", _end)
    sa.event.listen(engine, "handle_error", _raise_cause)
    sa.event.listen(engine, "close", lambda _, record: record.info["reader"].snapshot.close())
    return engine


def _connect(database: Database, functions: Functions, info: dict[str, Any]) -> sqlite3.Connection:
    """Open a connection, and keep its reader and its functions' failures in `info`."""
    reader = Reader(database.snapshot, is_reusable=False)
    snapshot = reader.__enter__()
    info.update(reader=reader, failures=prepare_for_user(snapshot.driver, functions(snapshot)))
    snapshot.driver.commit()
    return snapshot.driver


def _begin(connection: sa.Connection, *_: object) -> None:
    """Move a connection on to the latest commit."""
    reader: Reader = connection.info["reader"]
    if not reader.is_current():
        raise StoreError(f"{reader.snapshot.path} has changed under this connection; connect again")
    reader.__enter__()


def _end(_connection: sa.Connection, cursor: sqlite3.Cursor, *_: object) -> None:
    """End the transaction. The statement itself keeps its commit until its last row is fetched."""
    cursor.connection.commit()


def _raise_cause(context: sa.engine.ExceptionContext) -> None:
    """End a failed statement's transaction, and raise what stopped it, which the driver drops."""
    if context.connection and not context.connection.invalidated:
        info = context.connection.info
        if not info["reader"].snapshot.connection.closed:
            info["reader"].snapshot.driver.commit()
        if info["failures"]:
            raise info["failures"].pop()
        is_stopped = error_name(context.original_exception) == "SQLITE_INTERRUPT"
        if is_stopped and (cause := interruption()):  # there is none if the caller stopped it
            raise cause
