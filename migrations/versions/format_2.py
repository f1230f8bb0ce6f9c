"""The second format: imported models, saved tokenizers, and checksums."""

from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.execute("ALTER TABLE _settings ADD COLUMN token_rules INTEGER NOT NULL DEFAULT 1")
    op.execute("ALTER TABLE _settings ADD COLUMN checksum INTEGER")
    op.execute("ALTER TABLE _parameters ADD COLUMN checksum INTEGER")
    op.execute("ALTER TABLE _sources ADD COLUMN origin TEXT")
