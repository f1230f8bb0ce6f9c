"""The parts of `stress.py`."""

import sys


def require(condition, message):
    if not condition:
        sys.exit(f"failed: {message}")
