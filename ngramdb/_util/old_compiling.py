"""What the loops that numba compiles have in common."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, cast

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from ngramdb._util.arrays import Array
from ngramdb.errors import InputError, warn


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function so that it frees the GIL, and keep the result for other processes."""
    return njit(nogil=True, cache=True, error_model="numpy")(function)


def _intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(function))


def or_else_in_numpy(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a loop so that its namesake in `array_loops` answers, once numba has failed.

    numba compiles, or reads its cache, at the first call with each set of types. So a failure can
    come at any call, but before the loop has changed anything.
    """
    works = not getattr(config, "DISABLE_JIT", False)  # the intrinsics can't run as plain Python

    array_loops = import_module(loop.__module__.replace("compiled_loops", "array_loops"))

    @wraps(loop)
    def either(*arguments: Any) -> Any:
        nonlocal works
        if works:
            try:
                return loop(*arguments)
            except (InputError, MemoryError):
                raise
            except Exception as error:
                works = False
                warn(
                    f"numba failed ({type(error).__name__}), so scoring is slower; if its cache "
                    "is damaged, delete the files compiled_loops.*.nbi and .nbc"
                )
        return getattr(array_loops, loop.__name__)(*arguments)

    return either


def read_only(*views: Array) -> tuple[Array, ...]:
    """Return the arrays read-only, like a mapped file's, so that one compilation serves both."""
    for view in views:
        view.flags.writeable = False
    return views


@_intrinsic
def prefetch(_typing: Any, address: Any) -> Any:
    """Ask the processor to start loading the memory at an address into its cache."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        int32, pointer = ir.IntType(32), cgutils.voidptr_t
        signature = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), int32(0), int32(3), int32(1)]
        )

    return types.void(address), emit


@_intrinsic
def eight_bytes(_typing: Any, address: Any) -> Any:
    """Read eight bytes at any address as one integer."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        int64 = ir.IntType(64)
        return builder.load(builder.inttoptr(arguments[0], int64.as_pointer()), align=1)

    return types.uint64(address), emit
