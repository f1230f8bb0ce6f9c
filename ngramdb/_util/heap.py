"""Steering glibc's allocator, for the speed and the peak memory of a large write."""

import ctypes
import sys

import numpy as np


def reuse_freed_blocks(size: int) -> None:
    """Make the allocator keep freed blocks of up to this many bytes, and use them again.

    glibc gives a freed block back to the system unless it has seen a larger one freed. Faulting
    them in again for every batch would take a tenth of a build's time.
    """
    np.empty(size, np.uint8)


def release_freed_blocks() -> None:
    """Give freed memory back to the system. Each thread's heap would otherwise keep its own."""
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "malloc_trim"):
        library.malloc_trim(0)
