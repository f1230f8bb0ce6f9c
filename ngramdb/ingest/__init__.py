"""Text to counts: reading sources, reconciling them with the store, and counting the change."""
