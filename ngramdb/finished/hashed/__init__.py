"""A finished model in hash tables like KenLM's, and the loops that score running text in them."""
