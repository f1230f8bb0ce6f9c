"""Searching the text that a store keeps: concordances, collocations, keywords and overlap."""
