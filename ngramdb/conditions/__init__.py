"""A user's SQL on documents' fields: its syntax, and how each value in it is read."""
