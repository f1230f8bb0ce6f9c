"""Fitting parameters on held-out text, and comparing estimators on it."""
