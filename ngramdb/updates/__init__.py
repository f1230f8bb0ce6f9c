"""Changing and verifying what a store holds."""
