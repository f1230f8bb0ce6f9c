"""The SQLite file. All SQL lives in this package."""
