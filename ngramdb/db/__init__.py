"""The store's file: its schema, its views, and all the SQL that reads or changes it."""
