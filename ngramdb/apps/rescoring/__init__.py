"""Choosing among a recogniser's hypotheses, and measuring and tuning that choice."""
