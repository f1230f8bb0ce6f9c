"""A back-off model in KenLM's hash tables, and the loops that score running text with it."""
