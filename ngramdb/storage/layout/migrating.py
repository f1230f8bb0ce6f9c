"""The runner of the Alembic migrations in `migrations/`."""

import os
from importlib import resources

from ngramdb.storage.connection import Connection


def migrate(connection: Connection, version: int) -> None:
    """Migrate a store from a format version to the latest. A migration's id is its version."""
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(
        os.path.dirname(str(resources.files("ngramdb.migrations") / "__init__.py"))
    )
    with Operations.context(MigrationContext.configure(connection.core)):
        for script in reversed(list(scripts.walk_revisions())):
            if int(script.revision) > version:
                script.module.upgrade()
                connection.driver.execute(f"PRAGMA user_version = {int(script.revision)}")
