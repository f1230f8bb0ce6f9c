"""The stress tests that `stress.py` runs."""

import sys
from pathlib import Path

FIXTURES = Path(__file__).parents[2] / "tests/fixtures"


def require(condition, message):
    """Exit with a message of failure unless the condition holds."""
    if not condition:
        sys.exit(f"failed: {message}")
