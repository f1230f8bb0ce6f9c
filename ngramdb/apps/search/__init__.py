"""Concordances, frequencies, collocations, keywords and overlap, from the kept text."""
