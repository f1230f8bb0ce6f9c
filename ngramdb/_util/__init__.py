"""Helpers that know nothing of language: arrays, threads, progress and safe output files."""
