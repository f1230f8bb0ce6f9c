"""Tokenizers, which turn text into tokens and back, and the chunks that hold tokenised text."""
