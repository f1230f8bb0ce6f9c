"""Finished models: n-grams with probabilities and back-off weights, and no counts.

This package makes them from counts, mixes and prunes them, searches them, and reads and writes
their files.
"""
