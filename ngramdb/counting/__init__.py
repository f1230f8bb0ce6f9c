"""Token ids to sorted counts, in bounded memory."""
