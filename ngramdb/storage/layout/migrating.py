"""Running the migrations with Alembic. Only an upgrade imports this."""

import os
import sqlite3
from importlib import resources

import sqlalchemy as sa
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory


def run_migrations(driver: sqlite3.Connection, version: int, target: int) -> None:
    """Run the migrations after one format version up to another, in the caller's transaction."""
    package = resources.files("ngramdb.migrations") / "__init__.py"
    scripts = ScriptDirectory(os.path.dirname(str(package)))
    engine = sa.create_engine("sqlite://", creator=lambda: _Borrowed(driver), poolclass=sa.NullPool)
    try:
        with engine.connect() as core, Operations.context(MigrationContext.configure(core)):
            for script in reversed(list(scripts.walk_revisions())):
                if version < int(script.revision) <= target:  # a migration's id is its version
                    script.module.upgrade()
                    driver.execute(f"PRAGMA user_version = {int(script.revision)}")
    except sa.exc.DBAPIError as error:
        raise error.orig or error from None


class _Borrowed:
    """A connection for SQLAlchemy that leaves its transaction and its functions to its owner."""

    def __init__(self, driver: sqlite3.Connection) -> None:
        self.cursor = driver.cursor

    def _ignore(self, *_arguments: object, **_options: object) -> None:
        """Do nothing."""

    rollback = close = create_function = _ignore
