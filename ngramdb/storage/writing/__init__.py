"""The write path: the ledger of sources, and applying count changes."""
