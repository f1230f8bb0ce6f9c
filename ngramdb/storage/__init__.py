"""Access to a store's SQLite file. All SQL lives in this package."""
