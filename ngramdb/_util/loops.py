"""The one way to write an inner loop: once, as plain Python over arrays.

    @inner
    def _is_gap(character: int) -> bool:
        return character == 32 or character == 10

    @loop(microseconds=0.1)
    def _find_gaps(text: Array, places: Array) -> int:
        count = 0
        for i in range(len(text)):
            places[count] = i
            count += _is_gap(text[i])
        return count

A loop runs as it stands until there has been enough work to repay loading its machine code, which
frees the GIL. Where numba is missing or fails, it stays interpreted. For the two ways to agree:

- Pass numbers, arrays of numbers, and tuples or named tuples of those. Return one int, or nothing.
  The caller allocates the results, and raises any error.
- Inside, use `len`, `range`, `min`, `max`, `abs`, `int`, `float`, `math`, `a[i]` and `a[i, j]`,
  `inner` functions, and constants by their bare names. Don't allocate, slice or raise. Interpreted,
  the arrays are memoryviews, which are several times as fast as numpy's, but have no methods.
- Compiled, no index is checked. Store only values that fit their array, and never divide by zero.
- Compiled, integers are 64 bits wide. Put `u64` around whatever may wrap. Don't compare or divide
  such a value and a signed one, or keep both in one variable, since numba would get that wrong.
- Call `float` on an element of a float32 array before doing arithmetic with it.
"""

import struct
from collections.abc import Callable
from functools import wraps
from time import perf_counter
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.machine_code import run_compiled

P = ParamSpec("P")
R = TypeVar("R")

# How long loops may be interpreted in all. Loading the first one's machine code takes as long,
# loading another's a twentieth of that, and calling it a seven-thousandth.
MICROSECONDS_TO_REPAY_COMPILING: float = 35_000

_spent_by_all = 0.0
_UINT64, _UINT32, _FLOAT32 = map(struct.Struct, ["<Q", "<I", "<f"])


def loop(microseconds: float) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a loop, which Python calls with positional arguments.

    Interpreted, it takes about `microseconds` for each element of its first argument.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        spent = 0.0

        @wraps(function)
        def run(*arguments: Any) -> R:
            global _spent_by_all
            nonlocal spent
            work, limit = microseconds * arguments[0].size, MICROSECONDS_TO_REPAY_COMPILING
            result: Any = None
            if min(7000 * work, 20 * (spent + work), _spent_by_all + work) >= limit:
                result = run_compiled(function, arguments, spent + work)
            if result is None:
                start = perf_counter()
                result = function(*map(interpreted, arguments))
                work = 1e6 * (perf_counter() - start)
            spent, _spent_by_all = spent + work, _spent_by_all + work
            return cast(R, result)

        return run

    return decorate


def inner(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that loops call. It follows their rules, but can return tuples and floats."""
    return function


def interpreted(argument: Any) -> Any:
    """Return an argument as an interpreted loop or `inner` function takes it."""
    if isinstance(argument, np.ndarray):
        return argument.data
    if isinstance(argument, tuple):
        return getattr(argument, "_make", tuple)(map(interpreted, argument))
    return argument.item() if isinstance(argument, np.generic) else argument


def u64(number: int) -> int:
    """Return the low 64 bits of an integer, without a sign. Compiled, it is a free cast."""
    return number & 0xFFFF_FFFF_FFFF_FFFF


def eight_bytes(data: Any, start: int) -> int:
    """Return eight elements of a contiguous array of bytes as one little-endian `u64`."""
    number: int = _UINT64.unpack_from(data, start)[0]
    return number


def float_of_bits(bits: int) -> float:
    """Return the 32-bit float that has these bits."""
    number: float = _FLOAT32.unpack(_UINT32.pack(bits))[0]
    return number


def prefetch(array: Array, index: int) -> None:
    """Start to fetch an element into the processor's cache. The index may be out of range."""
