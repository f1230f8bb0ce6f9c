"""The write path: the ledger of sources, and the changes to counts that follow from it."""
