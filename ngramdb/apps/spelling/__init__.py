"""Spelling correction, by a noisy channel model of typing over any language model."""
