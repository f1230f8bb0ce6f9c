"""The Alembic migrations of a store. A revision's id is the format version that it produces."""
