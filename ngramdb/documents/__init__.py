"""What a source holds: its documents, with their tokens, fields and wording. No SQL is here."""
