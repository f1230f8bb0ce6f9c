"""Counting the n-grams in streams of token ids, in sorted order and bounded memory."""
