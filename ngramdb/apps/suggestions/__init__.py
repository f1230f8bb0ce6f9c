"""Suggestions that an editor can apply to its text as it stands."""
