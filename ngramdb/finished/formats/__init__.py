"""Finished models as other tools keep them: ARPA text, and KenLM's probing binary."""
