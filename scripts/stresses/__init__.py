"""The five stress tests that `stress.py` runs."""

import sys


def require(condition, message):
    """Exit with a message of failure unless the condition holds."""
    if not condition:
        sys.exit(f"failed: {message}")
