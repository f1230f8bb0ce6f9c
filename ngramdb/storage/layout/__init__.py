"""The tables and views of a store, and its format version."""
