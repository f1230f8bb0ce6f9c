"""Alembic migrations. A revision's id is the format version that it leads to."""
