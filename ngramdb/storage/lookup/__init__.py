"""The read path: counts by id, from the file or from memory."""
