"""Estimators: pure functions of counts, with no I/O."""
